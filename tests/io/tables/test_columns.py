import numpy as np
import pandas as pd
import pytest

from nimiss import InputError
from nimiss.options.base import TableOptions
from nimiss.workflows.inputs.table import id_column, load_table, select_columns
from nimiss.workflows.run import Run
from tests.io.tables.reading import as_lists, load, saved


def column(tmp_path, cells, other="1.5", sep="\t", **options):
    rows = [sep.join([f"s{number}", cell, other]) for number, cell in enumerate(cells)]
    return load(saved(tmp_path, "\n".join([sep.join(["id", "x", "other"]), *rows])), ["x"], **options)["x"]


def test_the_usual_words_for_missing(tmp_path):
    values = column(tmp_path, ["1", "", "n/a", "NA", "NaN", ".", "N/a ", "999"])
    np.testing.assert_array_equal(values, [1, *[np.nan] * 6, 999])


def test_none_is_a_level(tmp_path):
    assert column(tmp_path, ["None", "mild", "null"]).tolist() == ["None", "mild", "null"]


def test_na_values_apply_to_their_columns_only(tmp_path):
    path = saved(tmp_path, "id,bdi_1,bdi_2,site\na,777,refused,999\nb,3,999.0,1\nc,4,5,1\n")
    table = as_lists(load(path, ["bdi*"], na_values="bdi*=777,999,Refused"))
    assert (table["bdi_1"], table["bdi_2"], table["site"]) == ([None, 3, 4], [None, None, 5], [999, 1, 1])
    with pytest.raises(InputError, match="--na-values names 'bdi_3'"):
        load(path, na_values="bdi_3=777")
    with pytest.raises(InputError, match="COLUMNS=VALUES"):
        load(path, na_values="777")


@pytest.mark.parametrize(
    ("cells", "other", "expected"),
    [
        (["1,234.5", "12"], "1", [1234.5, 12]),
        (["1,234", "12"], "1.5", [1234, 12]),
        (["1,234", "12"], "1,5", [1.234, 12]),
        (["1,234", "0,5"], "1", [1.234, 0.5]),
        (["1.234,5", "12"], "1", [1234.5, 12]),
        (["1.234", "12"], "1", [1.234, 12]),
        (["−1.5", "1e-3"], "1", [-1.5, 0.001]),
        (["1\u00a0234,5", "12"], "1", [1234.5, 12]),
    ],
)
def test_decimals_and_thousands(tmp_path, cells, other, expected):
    assert column(tmp_path, cells, other).tolist() == expected


@pytest.mark.parametrize(("cell", "other"), [("1,234", "1"), ("1.234", "1,5")])
def test_a_number_that_reads_two_ways_is_refused(tmp_path, cell, other):
    with pytest.raises(InputError, match=r"row 3, column 'x'.*decimals or thousands"):
        column(tmp_path, ["12", cell], other)


@pytest.mark.parametrize("cells", [["1", "2", "pending"], ["1", "2", *["pending"] * 9, "3"]])
def test_a_stray_word_is_an_error_that_names_the_cell(tmp_path, cells):
    with pytest.raises(InputError, match="row 4, column 'x' holds 'pending' among numbers"):
        column(tmp_path, cells)
    assert "pending" in column(tmp_path, cells, factors="x").cat.categories


def test_a_stray_word_in_an_unused_column_stops_nothing(tmp_path):
    assert load(saved(tmp_path, "id,x,y\na,1,1\nb,2,2\nc,3,late\n"), ["x"])["x"].tolist() == [1, 2, 3]


def test_infinity_is_refused_unless_declared_missing(tmp_path):
    with pytest.raises(InputError, match="row 3, column 'x' is infinite"):
        column(tmp_path, ["1", "-Inf"])
    assert column(tmp_path, ["1", "-Inf"], na_values="x=Inf,-Inf").isna().tolist() == [False, True]


def test_spellings_of_one_level_merge_under_the_commonest(tmp_path):
    cells = ["Control", "control ", "CONTROL.", "control", "Malmö", "Malmo\u0308"]
    assert column(tmp_path, cells).tolist() == ["control"] * 4 + ["Malmö"] * 2


def test_levels_stand_in_the_order_of_r(tmp_path):
    assert list(column(tmp_path, ["b", "Z", "É", "a"]).cat.categories) == ["a", "b", "É", "Z"]
    assert list(column(tmp_path, ["10", "2.0", "006", "2"], factors="x").cat.categories) == ["2", "006", "10"]


def test_a_dataframe_keeps_its_levels_and_is_left_unchanged():
    frame = pd.DataFrame(
        {
            "dose": pd.Categorical(["low", "high", "low"], ["low", "unused", "high"]),
            "flag": [True, False, True],
            "count": pd.array([1, None, 999], dtype="Int64"),
            "text": ["1.5", "n/a", 2],
        },
        index=pd.Index([7.0, 8.0, 9.0], name="subject"),
    )
    before = frame.copy()
    table = load(frame, ["text"], na_values={"count": 999})
    assert list(table["dose"].cat.categories) == ["low", "high"]
    assert as_lists(table.drop(columns="dose")) == {
        "subject": ["7", "8", "9"],
        "flag": ["TRUE", "FALSE", "TRUE"],
        "count": [1, None, None],
        "text": [1.5, None, 2],
    }
    pd.testing.assert_frame_equal(frame, before)


def test_text_in_a_dataframe_that_reads_two_ways_is_refused():
    with pytest.raises(InputError, match="decimals or thousands"):
        load(pd.DataFrame({"thickness": ["2,345", "2,678"]}), ["thickness"])


def test_where_keeps_positions_and_names_no_participant():
    frame = pd.DataFrame({"id": ["anna", "ben", "cy"], "age": [1, 2, 3]})
    for where, note in (
        ("age > 1", '--where "age > 1" keeps 2 of 3 rows.'),
        ("ID != 'anna'", "--where keeps 2 of 3 rows."),
    ):
        run = Run(TableOptions(where=where))
        table = load_table(frame, run.options, run, named=[])
        assert (list(table.index), table.attrs["rows"], run.notes[-1]) == ([1, 2], 3, note)
    with pytest.raises(InputError, match="keeps no row"):
        load(frame, where="age > 9")


def test_selecting_columns():
    table = pd.DataFrame(columns=["lh_a", "rh_a", "x[1]", "x1", "Age"])
    assert select_columns(table, ["?h_*", "x[1]", "AGE", "lh_a"], "--outcomes") == ["lh_a", "rh_a", "x[1]", "Age"]
    with pytest.raises(InputError, match=r"--outcomes names 'lh_b'.*Did you mean 'lh_a'"):
        select_columns(table, ["lh_b"], "--outcomes")


def test_row_names_are_ids_only_if_they_are_names():
    assert id_column(load(pd.DataFrame({"iq": [1, 2]}, index=["sub-1", "sub-2"])), None) == "rownames"
    assert id_column(load(pd.DataFrame({"iq": [1, 2]}, index=["1", "5"])), None) is None


def test_a_real_aparc_table(real_data):
    path = real_data / "native" / "lh.aparc.a2009s.thickness.tsv"
    table, plain = load(path), pd.read_csv(path, sep="\t")
    assert id_column(table, None) == "lh.aparc.a2009s.thickness"
    pd.testing.assert_frame_equal(table.iloc[:, 1:], plain.iloc[:, 1:].replace(0.0, np.nan))
    assert "lh_G&S_cingul-Mid-Ant_thickness" in table


def test_only_a_structure_that_cannot_be_empty_is_missing_at_zero(tmp_path):
    table = load(saved(tmp_path, "Measure:volume\tLeft-Amygdala\t5th-Ventricle\na\t0.0\t0.0\nb\t1500.5\t2.0\n"))
    assert as_lists(table.iloc[:, 1:]) == {"Left-Amygdala": [None, 1500.5], "5th-Ventricle": [0, 2]}
