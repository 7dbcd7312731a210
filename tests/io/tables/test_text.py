import gzip
import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nimiss import InputError
from nimiss.io.tables import read_cells, sheet
from tests.io.tables.reading import as_lists, load, saved

TABLE = pd.DataFrame(
    {
        "id": ["007", "008", "010"],
        "site": ["Zürich", "São Paulo", "Zürich"],
        "age": [10.5, np.nan, 1234.25],
        "note": ["a, b; c", "5'10\" tall", "two\nlines"],
    }
)
PLAIN = {"id": ["s1", "s2"], "age": [10.5, 11.0], "group": ["a", "b"]}
DIALECTS = [(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ",")]


@pytest.mark.parametrize(
    ("dialect", "encoding"), list(itertools.product(DIALECTS, ["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
)
def test_every_dialect_and_encoding_gives_the_same_table(tmp_path, dialect, encoding):
    text = TABLE.to_csv(index=False, sep=dialect[0], decimal=dialect[1], lineterminator="\r\n")
    assert as_lists(load(saved(tmp_path, text, encoding=encoding), ["age"])) == as_lists(TABLE)


@pytest.mark.parametrize(
    "text",
    [
        "id,age,group\rs1,10.5,a\rs2,11,b",
        "Study of age, by group\n\nid,age,group\ns1,10.5,a\n\n  \n,,\ns2,11,b\n,,\n",
        "Exported,2024-01-01\nBy,the lab\n,,\nid,age,group\ns1,10.5,a\ns2,11,b\n",
        "sep=;\nid;age;group\ns1;10,5;a\ns2;11;b\n",
        "id , AGE , Group \n s1 , 10.5 , a \n s2 , 11 , b \n",
        "id,age,group,\ns1,10.5,a,\ns2,11,b,\n",
        "id,age,group\ns1,10.5,a,\ns2,11,b,\n",
        '"id","age","group"\n"s1","10.5","a"\n"","",""\n"s2","11","b"\n',
        'id,age,group\ns1,"10,5",a\ns2,11,b\n',
        "id,age,group,id\ns1,10.5,a,s1\ns2,11,b,s2\n",
        "  id    age   group\n  s1   10.5   a\n  s2     11   b\n",
        "# id age group\ns1 10.5 a\n#s3 12 c\ns2 11 b\n",
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    assert as_lists(load(saved(tmp_path, text), ["age", "group"])) == PLAIN


def test_a_title_is_passed_over_when_no_column_is_named(tmp_path):
    assert as_lists(load(saved(tmp_path, "Our study,,\nname,age,group\ns1,10.5,a\ns2,11,b\n")))["age"] == [10.5, 11]


@pytest.mark.parametrize(
    "text",
    [
        '"","id","age","group"\n"1","s1",10.5,"a"\n"2","s2",11,"b"\n',
        '"id" "age" "group"\n"1" "s1" 10.5 "a"\n"2" "s2" 11 "b"\n',
        "id\tage\tgroup\n1\ts1\t10.5\ta\n2\ts2\t11\tb\n",
    ],
)
def test_row_names_of_r_shift_no_column(tmp_path, text):
    assert as_lists(load(saved(tmp_path, text), ["age"])) == {"rownames": ["1", "2"], **PLAIN}


@pytest.mark.parametrize(
    "text",
    [
        "-dataTable \\\nSubj  cond\tInputFile \\\ns1 pos  s1+tlrc'[pos#0_Coef]'   \\\ns1\tneg\t\t'S1+tlrc[3]'\n",
        "Subj\t\tcond\tInputFile\ns1\tpos\t\ts1+tlrc[pos#0_Coef]\ns1  neg  S1+tlrc[3]\n",
        "Subj cond InputFile\ns1\tpos\ts1+tlrc[pos#0_Coef]\ns1\tneg\tS1+tlrc[3]\n",
        "Subj\tcond\tInputFile\ns1\tpos\ts1+tlrc[pos#0_Coef]\ns1\tneg\tS1+tlrc[3]\n",
    ],
)
def test_afni_data_table(tmp_path, text):
    assert as_lists(load(saved(tmp_path, text), ["cond"], paths=["InputFile"])) == {
        "Subj": ["s1", "s1"],
        "cond": ["pos", "neg"],
        "InputFile": ["s1+tlrc[pos#0_Coef]", "S1+tlrc[3]"],
    }


def test_a_scan_commented_out_of_a_qdec_table_stays_out(tmp_path):
    text = "fsid\tfsid-base\tyears\na_1\ta\t0\n#a_2\ta\t1\nb_1\tb\t0\n"
    assert load(saved(tmp_path, text))["fsid"].tolist() == ["a_1", "b_1"]


def test_the_descriptions_in_an_nda_download_are_not_a_person(tmp_path):
    text = '"src_subject_id"\t"interview_age"\n"Subject ID how it\'s defined in lab/project"\t"Age"\n"NDAR_A"\t"120"\n'
    assert as_lists(load(saved(tmp_path, text), ["interview_age"]))["interview_age"] == [120]


def test_missing_values_keep_their_rows_in_a_single_column(tmp_path):
    assert as_lists(load(saved(tmp_path, 'iq\n100\nn/a\n""\n90\n'), ["iq"])) == {"iq": [100, None, None, 90]}


@pytest.mark.parametrize("word", ["−", "µm²", "Гона", "筹订", "✅", "é"])
def test_utf_8_is_never_taken_for_windows_text(tmp_path, word):
    assert load(saved(tmp_path, f"id\tx\ns0\t{word}\n"))["x"].tolist() == [word]


def test_compressed_text(tmp_path):
    path = tmp_path / "table.tsv.gz"
    path.write_bytes(gzip.compress(b"id\tage\tgroup\ns1\t10.5\ta\ns2\t11\tb\n"))
    assert as_lists(load(path)) == PLAIN
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="cannot be read"):
        load(path)


@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (";", ","), (" ", ".")])
@pytest.mark.parametrize("site", ["north", "north, by the sea; upstairs"])
def test_a_wide_table_is_read_exactly(tmp_path, sep, decimal, site):
    values = np.random.default_rng(0).normal(size=(5, 600))
    values[0, 3] = values[4, -1] = np.nan
    table = pd.DataFrame({"id": list("abcde"), "site": site}).join(pd.DataFrame(values).add_prefix("y"))
    text = table.to_csv(index=False, sep=sep, decimal=decimal, na_rep="NA" if sep == " " else "")
    assert as_lists(load(saved(tmp_path, text), ["y*"])) == as_lists(table)


def test_a_word_in_a_wide_table_is_named(tmp_path):
    table = pd.DataFrame(np.ones((4, 600)), dtype=object).add_prefix("y")
    table.loc[2, "y555"] = "failed"
    with pytest.raises(InputError, match="row 4, column 'y555' holds 'failed'"):
        load(saved(tmp_path, table.to_csv(index=False)), ["y*"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (",,\n,,\n", "is empty"),
        ("id,age\n", "no rows"),
        ("id,age,y\ns1,10,1\ns2,2\ns3,12,3\n", "row 3, has 2 cells but the header has 3"),
        ("id,age,y\ns1,10,1\ns2,11,5,2\ns3,12,3\n", "row 3, has 4 cells"),
        ("id age y\ns1 10 1\ns2  2\ns3 12 3\n", "row 3, has 2 cells"),
        ('id,age,y\ns1,10,1\n"s2,11,2\ns3,12,3\n', "never closed"),
        ("id,age,age\ns1,10,11\n", "several columns called 'age'"),
        ("id,age\ns1,10\ns2,11\nTotal,21\n", "row 4, column 'id' says 'Total'"),
        ("\x00\x01\x02\x00binary", "not a table"),
    ],
)
def test_a_damaged_table_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(saved(tmp_path, text), ["age"])


@pytest.mark.parametrize(("limit", "unit"), [("BYTES", "bytes"), ("ROWS", "rows"), ("COLUMNS", "columns")])
def test_a_table_past_a_limit_is_refused(tmp_path, monkeypatch, limit, unit):
    monkeypatch.setattr(sheet, f"MAX_{limit}", 2)
    with pytest.raises(InputError, match=f"more than the 2 {unit}"):
        load(saved(tmp_path, "id,age,group\ns1,10.5,a\ns2,11,b\n"))


def test_read_cells_interprets_nothing(tmp_path):
    cells = read_cells(saved(tmp_path, "id,site,age\n007,006,1.50\n008,n/a,\n"))
    assert as_lists(cells) == {"id": ["007", "008"], "site": ["006", "n/a"], "age": ["1.50", None]}


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([*',;\t "\n\n\\#.-', "id", "age", "1", "2,5", "NA", "é", "TRUE"]), max_size=30))
def test_any_text_gives_a_table_or_a_message(tmp_path, pieces):
    try:
        table = load(saved(tmp_path, "".join(pieces)), ["age"])
    except InputError:
        return
    assert table.columns.is_unique
    assert {str(kind) for kind in table.dtypes} <= {"float64", "category"}
