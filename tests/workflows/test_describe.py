import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import nimiss
from nimiss import InputError
from tests.missingness.studies import TABLE_5, dropout_study, table_5_study

TABLES = ("patterns", "retention", "differences", "dropout_model", "covariates", "mcar")


def report_text(result, folder):
    return (result.save(folder) / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("conditions", [("self",), ("self", "other")])
def test_table_5_of_matta_et_al(conditions):
    result = nimiss.describe_missing(table_5_study(conditions), outcomes="y", exclude="mean_fd > 0.5")
    assert {row.pattern: (row.n, row.n_after_exclusion) for row in result.patterns.itertuples()} == TABLE_5
    assert result.retention["n_usable"].tolist() == [58, 46, 34]
    assert result.retention[["n_dropped_out", "n_gap"]].to_numpy().tolist() == [[6, 17], [30, 5], [47, 0]]


def test_the_nimh_trial_has_102_dropouts(real_data):
    path = real_data / "trials" / "nimh_schizophrenia.csv"
    result = nimiss.describe_missing(path, visit="Week", visits="0,1,3,6", outcomes="imps79", covariates="TxDrug")
    last = result.retention.query("visit == '6'").set_index("group")
    assert last["n_dropped_out"].to_dict() == {"all": 102, "TxDrug=0": 38, "TxDrug=1": 64}


def test_advice_tells_a_confounder_from_a_mere_predictor_of_dropout(tmp_path):
    table = dropout_study(people=1500, on_outcome=0, on_siblings=1.0)
    text = report_text(nimiss.describe_missing(table, outcomes="y", covariates="group,siblings,site"), tmp_path)
    assert "Put group in the model" in text
    assert "For siblings there is a link to who is missing, but no clear one to the outcome" in text
    assert "No test can confirm" in text
    assert "sub-0" not in text.split("base64,")[0] + "".join(part.partition('"')[2] for part in text.split("base64,"))


def test_the_headline_follows_the_mechanism():
    def headline(strength):
        table = dropout_study(on_outcome=strength, on_group=0)
        return nimiss.describe_missing(table, outcomes="y").findings.headline[1]

    assert "speak against" in headline(1.0)
    assert "a lower last y" in headline(-1.0)
    assert "no clear link" in headline(0.0)


def test_row_order_units_and_jobs_change_nothing():
    table = dropout_study()
    values = table[["y"]].to_numpy() + np.random.default_rng(0).normal(size=(len(table), 500))
    values[::7, ::3] = np.nan
    order = np.random.default_rng(1).permutation(len(table))
    first = nimiss.describe_missing(table, data=values, covariates="group,age", jobs=1)
    threads = nimiss.describe_missing(table, data=values, covariates="group,age", jobs=2)
    other = table.iloc[order].assign(age=lambda rows: rows["age"] * 365)
    second = nimiss.describe_missing(other, data=values[order] * 1e6, covariates="group,age")
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(first, name), getattr(threads, name), check_exact=True)
        unitless = [getattr(result, name).filter(regex="^(p|p_.*|n|n_.*|z|smd|chisq)$") for result in (first, second)]
        pd.testing.assert_frame_equal(*unitless, rtol=1e-5)


def test_one_outcome_among_several_gives_what_it_gives_alone():
    table = dropout_study().assign(z=lambda rows: rows["y"].mask(rows["wave"] == 2) ** 2)
    both, alone = (nimiss.describe_missing(table, outcomes=names) for names in ("z,y", "y"))
    for name in ("dropout_model", "mcar"):
        own = getattr(both, name).query("outcome == 'y'").reset_index(drop=True)
        pd.testing.assert_frame_equal(own, getattr(alone, name))
    assert both.dropout_model["n"].nunique() == 2  # z falls back on wave 1, which a few people missed


def test_images_get_maps(tmp_path):
    table = dropout_study(people=120)
    volumes = np.random.default_rng(0).normal(5, 1, size=(4, 4, 4, len(table)))
    volumes[1, 2, 3] = table["y"]
    result = nimiss.describe_missing(table, data=nib.Nifti1Image(volumes, np.eye(4)))
    folder = result.save(tmp_path, report=False)
    z = nib.load(folder / "maps" / "analysis-dropout_contrast-lastoutcome_stat-z_statmap.nii.gz").get_fdata()
    assert z[1, 2, 3] == pytest.approx(nimiss.describe_missing(table, outcomes="y").dropout_model["z"].iloc[-1], 1e-5)
    assert result.mcar["outcome"].tolist() == ["average outcome"]


def test_connectomes_count_excluded_scans_and_people_with_none(tmp_path, cli):
    rng = np.random.default_rng(0)
    people = [f"p{number:03}" for number in range(200)]
    age = rng.normal(size=200)
    edges = rng.normal(size=(195, 2, 10)).astype(np.float32)
    absent = age[:195] + rng.logistic(size=195) > 1
    edges[absent, 1] = np.nan
    moved = np.flatnonzero(~absent)[:3]
    np.savez(tmp_path / "c.npz", edges=edges, subject=people[:195], task=["rest", "nback"])
    pd.DataFrame({"id": people, "<script>": age})[::-1].to_csv(tmp_path / "t.csv", index=False)
    motion = pd.DataFrame({"id": np.array(people)[moved], "task": "rest", "mean_fd": 0.9})
    motion.to_csv(tmp_path / "m.csv", index=False)
    options = ["--table", tmp_path / "t.csv", "--motion", tmp_path / "m.csv", "--max-fd", 0.5]
    assert cli("describe", tmp_path / "c.npz", *options, "--out", tmp_path / "out").code == 0
    tables = nimiss.read_results(tmp_path / "out").tables
    whole = 195 - absent.sum()
    counts = {row.pattern: (row.n, row.n_after_exclusion) for row in tables["patterns"].itertuples()}
    assert counts == {"11": (whole, whole - 3), "10": (absent.sum(),) * 2, "00": (5, 5), "01": (0, 3)}
    assert tables["dropout_model"].set_index("term").loc["<script>", "z"] > 3
    text = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "Lacking a scan depends on &lt;script&gt;" in text
    assert "<script>" not in text


@pytest.mark.parametrize("rows", ["wave > 0", "wave == 1", "id == 'sub-0000'"])
def test_a_study_with_nothing_missing_has_a_report(tmp_path, rows):
    table = dropout_study(people=20, on_group=-50, on_outcome=0, gaps=0).query("group == 'patient' or id == 'sub-0000'")
    table = table.groupby("id").filter(lambda person: len(person) == 4).query(rows)
    result = nimiss.describe_missing(table, outcomes="y", covariates="age")
    assert result.dropout_model.empty
    assert result.mcar["p"].isna().all()
    assert result.plot().axes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": "grop"}, "Did you mean 'group'"),
        ({"covariates": "id"}, "single people out"),
        ({"visit": "age"}, "Name the column of waves"),
        ({"visit": "wave", "visits": "1,2,5"}, "--visits names '5'"),
        ({"exclude": "age > 0"}, "leaves no row"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        nimiss.describe_missing(dropout_study(), **options)
