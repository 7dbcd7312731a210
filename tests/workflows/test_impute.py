import numpy as np
import pandas as pd
import pytest
from sklearn.impute import KNNImputer

import nimiss
from nimiss.impute.phenotypes import IMPUTERS, impute
from nimiss.options.cpm import CONNECTOME_IMPUTERS
from tests.impute.tables import deleted, mixed, nrmse, scores

TABLE = """participant_id,zip,note,dose,sex,iq,memory
007,01234,"left, early",1.50,F,100,10.0
008,12345678901234567890,NA,2.00,M,,12.0
009,00001,Zoë,999,,120,n/a
010,00002,,4.25,F,110,14.50
"""


def cells(path):
    return pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)


def test_only_the_gaps_of_the_named_columns_change(cli, tmp_path):
    (tmp_path / "t.csv").write_text(TABLE, encoding="utf-8")
    done = cli("impute", tmp_path / "t.csv", "--method", "mean", "--columns", "sex,iq,mem*", "--out", tmp_path / "out")
    assert done.code == 0 and "leaks" in done.out
    expected = pd.read_csv(tmp_path / "t.csv", dtype=str, keep_default_na=False)
    expected.loc[1, "iq"], expected.loc[2, "sex"], expected.loc[2, "memory"] = "110", "F", "12.1666666667"
    expected.loc[3, "note"] = "n/a"
    pd.testing.assert_frame_equal(cells(tmp_path / "out/imputed.tsv"), expected)
    assert cells(tmp_path / "out/imputed_mask.tsv").agg(" ".join, axis=1).tolist() == [
        *("007 0 0 0", "008 0 1 0", "009 1 0 1", "010 0 0 0")
    ]
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "imputed-values" in page and ">008" not in page


def test_a_european_spreadsheet_with_codes_gives_the_same_table(tmp_path):
    text = "Study export\r\n\r\nID;Größe;Score;Other\r\na;1,5;999;0,25\r\nb;;3;1\r\nc;2,5;5;2\r\n"
    (tmp_path / "t.csv").write_bytes(text.encode("cp1252"))
    result = nimiss.impute_table(tmp_path / "t.csv", method="mean", columns="Größe,Score", na_values="Score=999")
    written = cells(result.save(tmp_path / "out", report=False) / "imputed.tsv")
    assert written.to_numpy().tolist() == [["a", "1.5", "4", "0.25"], ["b", "2", "3", "1"], ["c", "2.5", "5", "2"]]
    assert result.imputed["Größe"].tolist() == [1.5, 2, 2.5]


def test_a_workbook_keeps_whole_numbers_whole(tmp_path):
    pd.DataFrame({"id": [7, 8, 9], "site": [1, 2, 3], "x": [1.5, None, 2.5]}).to_excel(tmp_path / "t.xlsx", index=False)
    folder = nimiss.impute_table(tmp_path / "t.xlsx", method="mean").save(tmp_path / "out", report=False)
    assert cells(folder / "imputed.tsv").iloc[1].tolist() == ["8", "2", "2"]


@pytest.mark.parametrize("method", IMPUTERS)
def test_a_dataframe_keeps_its_rows_and_gets_the_engine_s_values(method):
    values = deleted(scores(60, 4))
    values[5] = np.nan
    frame = pd.DataFrame(values, columns=[*"abcd"], index=np.arange(60)[::-1] * 2)
    before = frame.copy()
    result = nimiss.impute_table(frame, method=method, seed=3, jobs=2)
    expected = impute(method, values, np.zeros(4, bool), np.random.default_rng(3))
    pd.testing.assert_frame_equal(result.imputed, pd.DataFrame(expected, frame.index, frame.columns))
    pd.testing.assert_frame_equal(result.imputed_mask, frame.isna().astype(int))
    pd.testing.assert_frame_equal(frame, before)
    from_array = nimiss.impute_table(values[::-1], method=method, seed=3, jobs=1)
    np.testing.assert_array_equal(from_array.imputed[::-1], result.imputed)
    np.testing.assert_allclose(from_array.accuracy["nrmse"], result.accuracy["nrmse"])


def test_classes_stay_classes_and_auxiliaries_stay_gappy():
    frame = pd.DataFrame(deleted(mixed(100)[0]), columns=[*"abcde", "patient", "site"])
    frame["hand"] = frame["patient"].map({0: "left", 1: "right"})
    result = nimiss.impute_table(frame, columns="a,patient,site,hand", auxiliary="b,c", factors="site")
    filled = result.imputed
    assert set(filled["patient"]) == {0, 1} and set(filled["site"]) == {2, 4, 7}
    assert set(filled["hand"]) == {"left", "right"}
    pd.testing.assert_frame_equal(filled[[*"bcde"]], frame[[*"bcde"]])
    assert result.accuracy["share_wrong"].notna().tolist() == [False, True, True, True]


def test_the_check_on_hidden_values_tells_the_true_error():
    truth = scores(3000, 6)
    gappy = deleted(truth)
    result = nimiss.impute_table(gappy, method="pmm")
    estimated = np.sqrt((result.accuracy["nrmse"] ** 2).mean())
    assert estimated == pytest.approx(nrmse(result.imputed.to_numpy(), truth, gappy), rel=0.08)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,x\nsub-01,1\n01,\n02,3\n", [], "more than one row"),
        ("id,x\na,1\nb,\n", ["--columns", "y"], "no such column"),
        ("id,x,y\na,1,\nb,2,\n", ["--columns", "x,y"], "'y' has no value"),
        ("id,x\na,1\nb,oops\nc,3\nd,\n", [], "oops"),
        ("id,x\na,1\nb,\n", ["--method", "knn"], "no 'knn' for a table"),
        ("id,x\na,u\nb,\n", [], "no column to fill"),
        ("x,name\n" + "".join(f"{i},n{i}\n" for i in range(60)), ["--columns", "*"], "60 classes"),
        ("id,x\na,1\nb,\n", ["--method", "pmm", "--components", "2"], "belongs to --method pca"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(cli, tmp_path, text, options, message):
    (tmp_path / "t.csv").write_text(text)
    done = cli("impute", tmp_path / "t.csv", *options, "--out", tmp_path / "out")
    assert done.code == 2 and message in done.err and not (tmp_path / "out").exists()


def test_help_says_that_imputing_first_leaks(cli):
    assert "before cross-validation leaks" in " ".join(cli("impute", "--help").out.replace("│", "").split())


def gappy_scans():
    rng = np.random.default_rng(0)
    edges = rng.normal(size=(20, 3, 15)).astype(np.float32)
    edges[[1, 4, 4], [0, 1, 2]] = np.nan
    edges[7, 1, :5] = np.nan  # the first node
    return edges


@pytest.mark.parametrize("method", CONNECTOME_IMPUTERS)
def test_connectomes_keep_observed_values(method):
    edges = gappy_scans()
    result = nimiss.impute_connectomes(edges, method=method)
    np.testing.assert_array_equal(np.where(np.isnan(edges), np.nan, result.edges), gappy_scans())
    assert np.isfinite(result.edges).all() and result.scans["imputed_edges"].sum() == 50


def test_the_command_writes_connectomes_that_nimiss_reads(cli, tmp_path):
    edges, people = gappy_scans(), [f"{number:03}" for number in range(20, 0, -1)]
    np.savez(tmp_path / "c.npz", edges=edges, subject=people, task=["rest", "faces", "nback"])
    assert cli("impute", tmp_path / "c.npz", "--method", "knn", "--out", tmp_path / "out").code == 0
    again = nimiss.impute_connectomes(tmp_path / "out/imputed.npz")
    assert again.subject.tolist() == people and again.task.tolist() == ["rest", "faces", "nback"]
    np.testing.assert_allclose(
        again.edges.reshape(20, -1), KNNImputer().fit_transform(edges.reshape(20, -1)), atol=1e-5
    )
    refused = cli("impute", tmp_path / "c.npz", "--method", "pca", "--out", tmp_path / "no")
    assert refused.code == 2 and "for connectomes" in refused.err
