import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nimiss
from nimiss.data.file_names import file_labels
from nimiss.io.results import read_written_table, write_table
from tests.workflows.make_ladder_answers import study

FORMAT_1 = Path(__file__).with_name("results_format_1")


def test_a_table_comes_back_as_it_was_and_holds_no_spreadsheet_formula(tmp_path):
    texts = ["=1+1", "-x", "@sum", "'=y", 'a\t"b"', "007", "-1.5", "größe", None]
    numbers = [np.pi, -1e-300, np.nan, 0.0, 1e22, 1 / 3, -2.0, 5e-324, 7.0]
    table = pd.DataFrame({"outcome": texts, "=p": numbers, "df": [np.inf, *numbers[1:]], "n": range(9)})
    write_table(table, tmp_path / "t.tsv")
    pd.testing.assert_frame_equal(read_written_table(tmp_path / "t.tsv"), table, check_exact=True)
    lines = (tmp_path / "t.tsv").read_text(encoding="utf-8").splitlines()
    assert lines[0] == "outcome\t'=p\tdf\tn" and lines[3] == "'@sum\tn/a\tn/a\t2"
    assert [line.split("\t")[0] for line in (*lines[1:3], lines[7])] == ["'=1+1", "'-x", "-1.5"]


def test_file_labels_are_safe_and_distinct():
    labels = file_labels(["../a:b", "A*B", "ab2", "<>", "(Intercept)"])
    assert list(labels.values()) == ["ab", "AB2", "ab22", "x", "Intercept"]


def test_a_saved_result_opens_whole(tmp_path):
    result = nimiss.fit_lme(study(), formula="y ~ age * group + (age | id)", visit="wave")
    saved = nimiss.read_results(result.save(tmp_path / "out", report=False))
    assert saved.run["options"]["visit"] == "wave" and saved.run["format_version"] == 1
    for name in result.findings.tables:
        pd.testing.assert_frame_equal(saved.tables[name], getattr(result, name), check_dtype=False, check_exact=True)
    with pytest.raises(nimiss.InputError, match="finished run"):
        result.save(tmp_path / "out")


def test_a_folder_of_format_1_still_opens():
    saved = nimiss.read_results(FORMAT_1)
    assert set(saved.tables) == {"fixed", "fits", "random", "terms", "comparison"}
    assert saved.tables["fits"].deviance[0] == pytest.approx(726.466834)


def test_a_later_format_and_a_lost_file_are_named(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "copy")
    (folder / "fits.tsv").unlink()
    with pytest.raises(nimiss.InputError, match=r"fits\.tsv is gone"):
        nimiss.read_results(folder)
    (folder / "run.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(nimiss.InputError, match="format 99, from a later nimiss"):
        nimiss.read_results(folder)
