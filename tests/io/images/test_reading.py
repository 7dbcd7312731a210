"""Every form gives the same numbers, and bad files are named."""

import gzip
import re
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nimiss.data.space import Grid, Mesh
from nimiss.errors import InputError
from nimiss.io.images import image, staging
from nimiss.io.images.sources import locate
from tests.io.images import forms
from tests.io.images.forms import AFFINE, FORMS, SHAPE, SIZE, load, save_study

TABLE, VALUES = forms.study(people=4)
NIBABEL_DATA = Path(nib.__file__).parent / "tests" / "data"


@pytest.fixture
def saved(tmp_path):
    return save_study(tmp_path, "nii", TABLE, VALUES)


def with_files(source, **cells):
    table = pd.read_csv(source, sep="\t")
    for row, name in cells.items():
        table.loc[int(row.removeprefix("row")), "file"] = name
    table.to_csv(source, sep="\t", index=False)


@pytest.mark.parametrize("form", FORMS)
def test_a_column_of_files_gives_the_numbers(form, tmp_path):
    space, values, _ = load(save_study(tmp_path, form, TABLE, VALUES), images="file", zeros="missing")
    assert_allclose(values, VALUES, rtol=0, atol=2e-6 if "int16" in form else 0)
    if isinstance(space, Grid):
        assert_allclose(space.affine, AFFINE, atol=1e-5)


@pytest.mark.parametrize("form", FORMS)
def test_one_file_of_all_rows_follows_where(form, tmp_path, monkeypatch):
    monkeypatch.setattr(image, "_BYTES_AT_ONCE", 200)
    monkeypatch.setattr(staging, "_MOST_SCANS_A_BLOCK", 3)
    name = FORMS[form](tmp_path / "all", VALUES)
    _, values, _ = load(TABLE, data=tmp_path / name, where="wave != 2", zeros="missing")
    assert_allclose(values, VALUES[TABLE.wave != 2], rtol=0, atol=2e-6)


@pytest.mark.parametrize("make", [forms.nifti, forms.mgh_surface, forms.gifti, forms.dscalar, forms.pscalar])
def test_nibabel_images_are_taken_and_left_unchanged(make):
    whole, each = make(VALUES), [make(row) for row in VALUES]
    before = whole.to_bytes()
    assert_array_equal(load(TABLE, data=whole)[1], VALUES)
    assert_array_equal(load(TABLE, data=each)[1], VALUES)
    column = np.empty(len(each), object)
    for row, scan in enumerate(each):
        column[row] = scan
    assert_array_equal(load(TABLE.assign(file=column), images="file", where="wave > 1")[1], VALUES[TABLE.wave > 1])
    assert whole.to_bytes() == before


@pytest.mark.parametrize("form", ["scaled int16", "dscalar"])
def test_a_loaded_image_is_read_from_its_file(form, tmp_path):
    loaded = nib.load(tmp_path / FORMS[form](tmp_path / "all", VALUES))
    assert_allclose(load(TABLE, data=loaded)[1], VALUES, rtol=0, atol=2e-6)


@pytest.mark.parametrize(
    "name", ["example4d+orig.HEAD", "scaled+tlrc.HEAD", "example4d.nii.gz", "example_nifti2.nii.gz", "functional.nii"]
)
def test_files_of_real_tools_read_as_nibabel_reads_them(name):
    opened, expected = locate(NIBABEL_DATA / name, Path(), "").open(), nib.load(NIBABEL_DATA / name)
    found = np.stack([volume.values() for volume in opened.read(range(opened.count))], axis=1)
    assert_allclose(found, expected.get_fdata().reshape(-1, opened.count, order="F"), rtol=1e-6)
    assert_allclose(opened.space.affine, expected.affine)


def test_jobs_and_block_sizes_change_nothing(saved, monkeypatch):
    monkeypatch.setattr(staging, "_MOST_SCANS_A_BLOCK", 5)
    monkeypatch.setattr(staging, "_TILE", 7)
    assert_array_equal(load(saved, images="file", jobs=3)[1], VALUES)


@pytest.mark.parametrize("written", ["s+tlrc[2]", "s+tlrc.HEAD[$]", "s+tlrc.BRIK'[move[0]#0]'", "s+tlrc.[2]"])
def test_selectors(written, tmp_path):
    forms.save_brik(tmp_path / "s+tlrc", VALUES[:3], ["a", "b", "move[0]#0"])
    source = locate(written, tmp_path, "")
    assert source.volume(source.open()) == 2


def test_afni_labels_in_a_nifti_file(tmp_path):
    scan = forms.nifti(VALUES[:2])
    text = '<AFNI_attributes>\n<AFNI_atr\n ni_type="String"\n atr_name="BRICK_LABS" >\n "F~a&amp;b#0_Coef"\n</AFNI_atr>'
    scan.header.extensions.append(nib.nifti1.Nifti1Extension(4, text.encode()))
    scan.to_filename(tmp_path / "stats.nii.gz")
    source = locate("stats.nii.gz[a&b#0_Coef]", tmp_path, "")
    assert source.volume(source.open()) == 1


@pytest.mark.parametrize(
    ("selector", "message"),
    [("", "has 2 volumes"), ("[0,1]", "has 2 volumes"), ("[2]", "no volume 2"), ("[pos#0_coef]", "'pos#0_Coef'")],
)
def test_a_row_needs_one_volume_that_exists(selector, message, saved):
    FORMS["BRIK"](saved.parent / "two", VALUES[0])
    with_files(saved, row0="two+tlrc" + selector)
    with pytest.raises(InputError, match=rf"two\+tlrc.*{message}"):
        load(saved, images="file")


def test_an_empty_cell_is_a_missed_visit_and_windows_paths_work(saved):
    with_files(saved, row2=None, row3="scans\\scan3.nii")
    expected = VALUES.copy()
    expected[2] = np.nan
    assert_array_equal(load(saved, images="file")[1], expected)


def test_all_absent_paths_are_listed(saved):
    for row in range(1, 12):
        (saved.parent / "scans" / f"scan{row}.nii").unlink()
    with pytest.raises(InputError, match="11 image files do not exist") as error:
        load(saved, images="file")
    assert len(re.findall(r"scan\d+\.nii", str(error.value))) == 11


def test_a_path_in_two_rows_is_pointed_out(saved):
    with_files(saved, row2="scans/scan0.nii")
    _, values, run = load(saved, images="file")
    assert_array_equal(values[2], VALUES[0])
    assert "Rows 2, 4 " in run.cautions[0]


@pytest.mark.parametrize("kept", [0, 0.1, 0.6, 0.9])
@pytest.mark.parametrize("form", FORMS)
def test_truncated_files_are_named(form, kept, tmp_path):
    source = save_study(tmp_path, form, TABLE[:4], VALUES[:4])
    for row in (1, 3):
        file = max((tmp_path / "scans").glob(f"scan{row}[.+]*"), key=lambda path: path.suffix not in (".HEAD", ".hdr"))
        file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    with pytest.raises(InputError, match=r"(?s)scan1.*truncated.*scan3.*truncated"):
        load(source, images="file")


def test_a_wrong_checksum_is_found(tmp_path):
    source = save_study(tmp_path, "nii.gz with zeros", TABLE, VALUES)
    file = tmp_path / "scans" / "scan2.nii.gz"
    content = bytearray(gzip.compress(gzip.decompress(file.read_bytes()), 0))
    content[-50] ^= 1
    file.write_bytes(content)
    with pytest.raises(InputError, match=r"scan2\.nii\.gz is truncated, damaged"):
        load(source, images="file")


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (nib.Nifti1Image(np.ones((5, 6, 5), "f4"), AFFINE), "it has 5 × 6 × 5 voxels"),
        (nib.Nifti1Image(np.ones(SHAPE, "f4"), AFFINE @ np.diag([-1, 1, 1, 1])), "affine"),
        (nib.Nifti1Image(np.ones(SHAPE, "f4"), AFFINE + np.eye(4, k=3)), "1 mm away"),
        (nib.Nifti1Image(np.ones(SHAPE, "c8"), AFFINE), "complex"),
    ],
)
def test_the_odd_image_is_named_even_when_it_is_first(odd, message, saved):
    odd.to_filename(saved.parent / "scans" / "scan0.nii")
    with pytest.raises(InputError, match=rf"^\S*scan0\.nii .*{message}"):
        load(saved, images="file")


def test_the_other_hemisphere_is_refused():
    scans = [forms.gifti(row, "CortexRight" if number == 5 else "CortexLeft") for number, row in enumerate(VALUES)]
    with pytest.raises(InputError, match=r"Image 6 .*other hemisphere"):
        load(TABLE, data=scans)
    with pytest.raises(InputError, match="other hemisphere"):
        load(TABLE, data=forms.gifti(VALUES), surface=forms.surface_image(forms.sheet(), "CortexRight"))


def test_a_header_past_the_limits_is_refused_unread(saved):
    header = forms.nifti(VALUES[0]).header
    header.set_data_shape((30000, 30000, 30000))
    (saved.parent / "scans" / "scan4.nii").write_bytes(header.binaryblock + bytes(400))
    with pytest.raises(InputError, match=r"scan4\.nii .*the limits are"):
        load(saved, images="file")


def test_volumes_must_match_the_rows():
    with pytest.raises(InputError, match="11 volumes, but the table has 12 rows"):
        load(TABLE, data=forms.nifti(VALUES[:11]))


@pytest.mark.parametrize("inside", [1, 255, -0.25])
def test_any_non_zero_mask_value_is_inside(inside, saved):
    mask = np.where(np.arange(SIZE) % 3, inside, 0.0)
    mask[1] = np.nan
    forms.nifti(mask).to_filename(saved.parent / "mask.nii.gz")
    _, values, _ = load(saved, images="file", mask=saved.parent / "mask.nii.gz")
    assert_array_equal(values, VALUES[:, np.nan_to_num(mask) != 0])


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (nib.Nifti1Image(np.ones(SHAPE, "u1"), np.eye(4)), "not on the images' grid"),
        (forms.nifti(np.zeros(SIZE)), "0 everywhere"),
        (np.ones((2, 2, 2)), "images' shape"),
        ("absent.nii", "does not exist"),
    ],
)
def test_bad_masks(mask, message, saved):
    with pytest.raises(InputError, match=message):
        load(saved, images="file", mask=mask)


def test_the_default_mask_is_what_half_the_scans_observe():
    values = np.nan_to_num(VALUES)
    values[:6, 1], values[:7, 2], values[:, 3] = 0, 0, 0
    assert np.flatnonzero(~load(TABLE, data=forms.nifti(values))[0].mask).tolist() == [2, 3]
    space, found, _ = load(TABLE, data=forms.nifti(values), zeros="values")
    assert np.flatnonzero(~space.mask).tolist() == [3]
    assert_array_equal(found, np.delete(values, 3, axis=1))


def test_blank_volumes_are_missed_visits_and_do_not_shrink_the_default_mask():
    values = VALUES.copy()
    values[5:] = np.nan
    assert_array_equal(load(TABLE, data=forms.nifti(np.nan_to_num(values)))[1], values)


def test_bounds_and_infinity_are_missing():
    values = VALUES.copy()
    values[0, :3] = np.inf, 99, -1
    assert np.isnan(load(TABLE, data=forms.nifti(values))[1][0, :3]).tolist() == [True, False, False]
    _, found, run = load(TABLE, data=forms.nifti(values), bounds="0,50")
    assert np.isnan(found[0, :3]).all()
    assert "3 outside --bounds" in run.notes[-1]


def brains(seed=0):
    """Twelve scans of a cube within a background of zeros."""
    scans = np.zeros((14, 14, 14, 12), "f4")
    scans[2:12, 2:12, 2:12] = np.random.default_rng(seed).normal(size=(10, 10, 10, 12))
    return scans


@pytest.mark.parametrize("masked", [False, True])
def test_lost_coverage_is_missing_but_scattered_zeros_need_a_decision(masked):
    scans = brains()
    mask = {"mask": scans[..., 0] != 0} if masked else {}
    scans[:, :, :6, :4] = 0
    assert np.isnan(load(TABLE, data=nib.Nifti1Image(scans, AFFINE), **mask)[1]).sum() == 4 * 400
    scans[np.random.default_rng(1).random(scans.shape) < 0.04] = 0
    with pytest.raises(InputError, match=r"zeros away from .* --zeros"):
        load(TABLE, data=nib.Nifti1Image(scans, AFFINE), **mask)
    assert not np.isnan(load(TABLE, data=nib.Nifti1Image(scans, AFFINE), zeros="values", **mask)[1]).any()


def test_zeros_so_many_that_they_join_the_background_need_a_decision():
    scans = brains()
    mask = scans[..., 0] != 0
    scans[scans < 0.7] = 0
    with pytest.raises(InputError, match="--zeros"):
        load(TABLE, data=nib.Nifti1Image(scans, AFFINE), mask=mask)


def test_on_a_mesh_lost_coverage_joins_the_medial_wall():
    values = np.nan_to_num(VALUES, nan=20)
    values[:, :10] = 0
    values[:3, 10:40] = 0
    surface = forms.surface_image(forms.sheet())
    assert np.isnan(load(TABLE, data=forms.gifti(values), surface=surface)[1]).sum() == 90
    values[3:6, 70:100] = 0
    with pytest.raises(InputError, match="--zeros"):
        load(TABLE, data=forms.gifti(values), surface=surface)


def test_freesurfer_surfaces_and_labels(tmp_path):
    sheet = forms.sheet()
    nib.freesurfer.write_geometry(tmp_path / "lh.white", sheet.coordinates, sheet.faces)
    (tmp_path / "lh.cortex.label").write_text("#!ascii label\n2\n7 0 0 0 0\n31 0 0 0 0\n")
    space, values, _ = load(
        TABLE, data=forms.mgh_surface(VALUES), surface=tmp_path / "lh.white", mask=tmp_path / "lh.cortex.label"
    )
    assert_array_equal(values, VALUES[:, [7, 31]])
    assert_array_equal(space.positions(), [[0, 7, 0], [0, 1, 3]])


def test_vertices_that_freesurfer_folded_into_a_volume():
    folded = nib.Nifti1Image(VALUES.T.reshape((20, 1, 6, -1), order="F").astype("f4"), np.eye(4))
    space, values, _ = load(TABLE, data=folded, surface=forms.surface_image(forms.sheet()))
    assert isinstance(space, Mesh)
    assert_array_equal(values, VALUES)


def test_surfaces_must_fit():
    small = forms.surface_image(forms.sheet(10, 5))
    with pytest.raises(InputError, match="50 vertices, but the images have 120"):
        load(TABLE, data=forms.gifti(VALUES), surface=small)
    with pytest.raises(InputError, match="needs 2 files"):
        load(TABLE, data=forms.dscalar(VALUES), surface=small)
    with pytest.raises(InputError, match="holds no mesh"):
        load(TABLE, data=forms.gifti(VALUES), surface=forms.gifti(VALUES))
    assert not np.isnan(load(TABLE, data=forms.dscalar(VALUES), surface=[small, small])[0].positions()).any()
