"""`lme` on images: every form gives the table's answer, and what goes wrong in other tools does not."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nimiss
from tests.io.images import forms

FORMULA = "~ age * group + (1 | id)"
TABLE, VALUES = forms.study()
NUMBERS = ["estimate", "se", "df", "p"]


def as_table(table, values, **options):
    wide = pd.concat([table, pd.DataFrame(values).add_prefix("v")], axis=1)
    return nimiss.fit_lme(wide, formula=FORMULA, outcomes="v*", jobs=1, **options)


def read_map(folder, term, stat):
    index = pd.read_csv(folder / "maps" / "index.tsv", sep="\t", keep_default_na=False)
    (name,) = index.file[(index.analysis == "available") & (index.term == term) & (index.stat == stat)]
    return nib.load(folder / "maps" / name).get_fdata().ravel()


@pytest.fixture(scope="module")
def expected():
    return as_table(TABLE, VALUES, visit="wave").fixed


@pytest.mark.parametrize("form", forms.FORMS)
def test_every_form_gives_the_answer_of_the_same_numbers_in_a_table(form, expected, tmp_path):
    source = forms.save_study(tmp_path, form, TABLE, VALUES)
    fixed = nimiss.fit_lme(source, formula=FORMULA, images="file", visit="wave", zeros="missing", jobs=1).fixed
    assert fixed.term.tolist() == expected.term.tolist()
    assert_allclose(fixed[NUMBERS], expected[NUMBERS], rtol=1e-4 if "int16" in form else 1e-10, atol=1e-9)


@pytest.mark.parametrize("way", ["images", "data"])
def test_rows_left_out_do_not_shift_the_images_against_the_table(way, tmp_path):
    table = TABLE.assign(age=TABLE.age.mask(TABLE.index == 4), fd=1.0 * (TABLE.index == 7))
    source = forms.save_study(tmp_path, "nii", table, VALUES)
    given = {"images": "file"} if way == "images" else {"data": forms.nifti(VALUES)}
    fixed = nimiss.fit_lme(source, formula=FORMULA, where="id != 'p00'", exclude="fd > 0.5", jobs=1, **given).fixed
    kept = ~TABLE.index.isin([0, 1, 2, 4, 7])
    assert_allclose(fixed[NUMBERS], as_table(TABLE[kept].reset_index(drop=True), VALUES[kept]).fixed[NUMBERS], 1e-8)


def test_maps_hold_the_fits_with_their_df_and_nan_where_there_is_none(cli, tmp_path):
    values = VALUES.copy()
    values[TABLE.group == "b", 50] = np.nan
    values[:, 51] = 7
    source = forms.save_study(tmp_path, "nii.gz with zeros", TABLE, values)
    forms.nifti(np.where(np.arange(forms.SIZE) == 52, 0, 100), "u1").to_filename(tmp_path / "mask.nii")
    given = ["--images", "file", "--mask", tmp_path / "mask.nii", "--out", tmp_path / "out", "--no-report"]
    assert cli("lme", source, "--formula", FORMULA, *given).code == 0
    values[:, 52] = np.nan
    fixed = as_table(TABLE, values).fixed
    for stat, column in {"effect": "estimate", "se": "se", "df": "df", "t": "t", "p": "p"}.items():
        found = read_map(tmp_path / "out", "age:groupb", stat)
        assert np.flatnonzero(np.isnan(found)).tolist() == [50, 51, 52]
        assert_allclose(found, fixed[column][fixed.term == "age:groupb"], rtol=1e-6)
    assert np.isfinite(read_map(tmp_path / "out", "age", "effect")[50])  # the slope of group a


@pytest.mark.parametrize("fault", ["truncated", "absent", "other grid"])
def test_a_bad_file_stops_the_command_before_anything_is_written(fault, cli, tmp_path):
    source = forms.save_study(tmp_path, "nii.gz with zeros", TABLE, VALUES)
    last = tmp_path / "scans" / "scan35.nii.gz"
    if fault == "truncated":
        last.write_bytes(last.read_bytes()[:-30])
    elif fault == "absent":
        last.unlink()
    else:
        nib.Nifti1Image(np.ones(forms.SHAPE, "f4"), np.eye(4)).to_filename(last)
    done = cli("lme", source, "--formula", FORMULA, "--images", "file", "--out", tmp_path / "out")
    assert (done.code, "scan35.nii.gz" in done.err, (tmp_path / "out").exists()) == (2, True, False)


def test_an_afni_data_table(expected, tmp_path):
    names = [
        forms.FORMS["BRIK"](tmp_path / f"s{row}", scan).replace("[", "'[") + "'" for row, scan in enumerate(VALUES)
    ]
    rows = [
        f"{row.id} {row.wave} {row.group} {row.age} {name}" for row, name in zip(TABLE.itertuples(), names, strict=True)
    ]
    (tmp_path / "table.txt").write_text(" \\\n".join(["Subj wave group age InputFile", *rows]))
    formula = FORMULA.replace("id", "Subj")
    fixed = nimiss.fit_lme(tmp_path / "table.txt", formula=formula, images="InputFile", visit="wave", jobs=1).fixed
    assert_allclose(fixed[NUMBERS], expected[NUMBERS], rtol=1e-10)
