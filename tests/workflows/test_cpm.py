"""`nimiss cpm` and `run_cpm`, as a user meets them."""

import numpy as np
import pandas as pd
import pytest

import nimiss
from tests.cpm.studies import QUICK, save_study, study, table_of

TABLES = ("summary", "scores", "predictions", "tuning", "edges", "nodes")


def means(result, metric):
    return result.summary.query("metric == @metric").set_index("imputer")["mean"]


def test_on_slim_every_imputer_beats_complete_cases(real_data):
    slim = real_data / "slim"
    options = {"target": "sex", "imputers": "all", "repeats": 1, "folds": 5}
    auc = means(nimiss.run_cpm(slim / "connectomes.npz", table=slim / "participants.tsv", **options), "auc")
    assert 0.6 < auc["complete-case"] < 0.78
    assert (auc[["task-average", "mean", "constant", "rmc", "knn", "only-1"]] > 0.85).all()


def test_pure_noise_gives_no_r2_and_no_claim():
    edges, y = study(people=150, nodes=20, signal=0)
    result = nimiss.run_cpm(edges, table=table_of(y), target="y", imputers="all", folds=3, repeats=1, select=0.02)
    assert len(means(result, "r2")) == 9
    assert means(result, "r2").between(-0.15, 0.02).all()
    assert "no gain is claimed" in result.findings.headline[0]


def test_imputing_a_mostly_missing_target_beats_complete_cases():
    edges, y = study(people=500, nodes=25, missing=0.05, signal=0.012)
    rng = np.random.default_rng(1)
    table = table_of(np.where(np.arange(500) < 100, y, np.nan))
    table[["a1", "a2", "a3"]] = y[:, None] + 0.4 * rng.normal(size=(500, 3))
    options = QUICK | {"auxiliary": "a*", "phenotype_imputers": "all", "baselines": "complete-case"}
    summary = nimiss.run_cpm(edges, table=table, target="y", **options).summary.query("metric == 'r2'")
    assert summary.query("imputer == 'complete-case'")["phenotype_imputer"].tolist() == ["none"]
    gains = summary.query("imputer == 'task-average'").set_index("phenotype_imputer")["gain"]
    assert (gains[["pca", "pmm", "forest"]] > 0.1 + gains[["mean", "none"]].max()).all()


def test_the_first_component_follows_the_first_column():
    edges, y = study(missing=0)
    table = table_of(y).assign(y2=-50 * y + 20 * np.random.default_rng(1).normal(size=70))
    for first, sign in (("y,y2", 1), ("y2,y", -1)):
        predictions = nimiss.run_cpm(edges, table=table, target=first, pc1=True, **QUICK).predictions
        lead = predictions.query("phenotype_imputer == 'pca' and target == 'pc1'")
        assert sign * np.corrcoef(lead["observed"], y)[0, 1] > 0.95


@pytest.mark.parametrize("fits_for_processes", [np.inf, 0])
def test_jobs_order_and_labels_change_no_bit(tmp_path, monkeypatch, fits_for_processes):
    monkeypatch.setattr("nimiss.cpm.validation._MANY_FITS", fits_for_processes)
    edges, y = study(people=48, nodes=10, gaps=0.02)
    table = table_of(y).assign(family=np.arange(48) // 2, site=np.tile(list("abc"), 16))
    table.loc[::7, "y"] = np.nan
    options = {"target": "y,kind", "imputers": "all", "groups": "family", "covariates": "site", "auxiliary": "age"}
    options |= QUICK | {"permutations": 2, "baselines": "complete-case"}
    first = nimiss.run_cpm(edges, table=table, **options | {"jobs": 1})
    order = np.random.default_rng(0).permutation(48)
    np.savez(tmp_path / "c.npz", edges=edges[order], subject=[f"sub-{label}" for label in table["id"][order]])
    renamed = table.assign(family="f" + (99 - table["family"]).astype(str)).sample(frac=1, random_state=1)
    second = nimiss.run_cpm(tmp_path / "c.npz", table=renamed, **options | {"jobs": 3})
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)


def test_names_of_classes_and_units_of_numbers_change_no_score():
    edges, y = study(signal=0.05)
    table = table_of(y)
    other = table.assign(y=1e6 + 365 * y, kind=np.where(table["kind"] == "high", 7, 3), age=table["age"] * 365)
    first, second = (nimiss.run_cpm(edges, table=t, target="y,kind", covariates="age", **QUICK) for t in (table, other))
    for metric in ("r2", "auc", "balanced_accuracy"):
        np.testing.assert_allclose(means(first, metric), means(second, metric), atol=1e-5)


def test_several_targets_equal_separate_runs_and_inputs_stay_as_they_were():
    edges, y = study()
    table = table_of(np.where(np.arange(70) % 6, y, np.nan))
    copies = edges.copy(), table.copy()
    both = nimiss.run_cpm(edges, table=table, target=["y", "age"], **QUICK).summary
    alone = [nimiss.run_cpm(edges, table=table, target=name, **QUICK).summary for name in ("y", "age")]
    pd.testing.assert_frame_equal(both, pd.concat(alone, ignore_index=True), check_exact=True)
    np.testing.assert_array_equal(edges, copies[0])
    pd.testing.assert_frame_equal(table, copies[1])


def test_everyone_complete_is_tested_once_a_repeat_and_a_missing_target_never():
    edges, y = study(people=53)
    y[[3, 10]] = np.nan
    table = table_of(y)
    result = nimiss.run_cpm(edges, table=table, target="y", folds=7, repeats=2, select=0.05)
    complete = table["id"][~np.isnan(edges).any(axis=(1, 2)) & ~np.isnan(y)].tolist()
    for _, rows in result.predictions.groupby(["imputer", "repeat"]):
        assert rows["subject"].tolist() == complete
        assert set(rows["fold"]) == set(range(1, 8))


@pytest.mark.parametrize("model", ["ridge", "svm", "sum"])
def test_with_no_edge_selected_the_training_mean_is_predicted(model):
    edges, y = study(missing=0, signal=0)
    options = QUICK | {"select": 1e-12, "model": model, "imputers": "all", "permutations": 2}
    result = nimiss.run_cpm(edges, table=table_of(y), target="y,kind", **options)
    rows = result.predictions.query("imputer == 'rmc' and target == 'y'")
    expected = [y[rows["fold"] != fold].mean() for fold in rows["fold"]]
    np.testing.assert_allclose(rows["predicted"].astype(float), expected)
    assert (means(result, "auc") == 0.5).all()
    assert result.edges.empty
    assert "no edge passed" in result.findings.cautions[0]


@pytest.mark.parametrize("rule", ["0.9", "90%"])
def test_a_constant_or_empty_edge_is_never_selected(rule):
    edges, y = study(nodes=10)
    edges[:, :, 0] = edges[:, :, 0] * 0 + 0.7
    edges[:, :, 1] = np.nan
    result = nimiss.run_cpm(edges, table=table_of(y), target="y", imputers="all", **QUICK | {"select": (rule, "none")})
    assert result.summary["mean"].notna().all()
    assert result.edges.query("select == @rule and node1 == '1' and node2 in ('2', '3')").empty


def test_fewer_sites_than_folds_leaves_each_out():
    edges, y = study(missing=0)
    table = table_of(y).assign(site=np.tile(list("abcde"), 14))
    rows = nimiss.run_cpm(edges, table=table, target="y", groups="site", baselines="none").predictions
    assert len(rows) == 70
    assert len(set(zip(rows["fold"], table["site"], strict=True))) == rows["fold"].nunique() == 5


def test_nobody_complete_needs_test_on_all():
    edges, y = study(tasks=2, missing=1)
    with pytest.raises(nimiss.InputError, match="--test-on all"):
        nimiss.run_cpm(edges, table=table_of(y), target="y")
    result = nimiss.run_cpm(edges, table=table_of(y), target="y", test_on="all", permutations=2, **QUICK)
    assert result.summary.query("tested_on == 'all' and metric == 'r2'")["mean"].iloc[0] > 0.5
    assert result.summary.query("tested_on == 'complete'")["mean"].isna().all()


def test_the_planted_edge_leads_every_table_of_edges(tmp_path):
    edges, y = study(people=120, nodes=8, signal=0)
    first, second = np.triu_indices(8, 1)
    edges[:, 1, (first == 2) & (second == 6)] -= y[:, None].astype(np.float32)
    nodes = pd.DataFrame({"name": list("abcdefgh"), "network": ["front"] * 4 + ["back"] * 4})
    result = nimiss.run_cpm(edges, table=table_of(y), target="y", nodes=nodes, **QUICK | {"select": 1e-5})
    top = result.edges.iloc[0]
    assert top[["task", "node1", "node2", "share"]].tolist() == ["2", "c", "g", 1]
    assert top["weight"] < -0.5
    lead = "imputer == 'task-average' and negative > 0"
    assert result.nodes.query(lead)[["node", "negative"]].to_numpy().tolist() == [["c", 1], ["g", 1]]
    assert result.networks.query(lead)[["network1", "network2"]].to_numpy().tolist() == [["front", "back"]]
    folder = result.save(tmp_path / "out", report=False)
    matrix = np.loadtxt(folder / "edges" / "y_task-average_none_task-2_negative.txt")
    assert np.argwhere(matrix).tolist() == [[2, 6], [6, 2]]


def test_the_command_writes_its_tables_and_shareable_models(cli, tmp_path):
    files = save_study(tmp_path, *study())
    options = ["--imputers", "all", "--select", "0.05,5%", "--folds", 3, "--repeats", 1, "--tasks", "rest,faces"]
    done = cli("cpm", *files, "--target", "kind", *options, "--no-report", "--out", tmp_path / "out")
    assert (done.code, done.err) == (0, "")
    assert "kind: AUC" in done.out
    tables = nimiss.read_results(tmp_path / "out").tables
    for name in TABLES:
        assert list(tables[name])[:4] == ["target", "imputer", "phenotype_imputer", "select"]
    assert list(tables["predictions"])[4:] == ["repeat", "fold", "subject", "observed", "predicted", "score"]
    imputers = ("task-average", "mean", "constant", "complete-case", "only-rest", "only-faces")
    expected = {f"kind_{name}_none{ending}.npz" for name in imputers for ending in ("", "_select-5percent")}
    assert {path.name for path in (tmp_path / "out" / "models").iterdir()} == expected


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--target agee", "Did you mean 'age'"),
        ("--target id", "column of IDs"),
        ("", "--target is needed"),
        ("--target y --id kind", "more than one row"),
        ("--target y --id age", "No ID in the table"),
        ("--target y --covariates kind --groups kind", "cannot be both"),
        ("--target y --covariates y", "is a --target"),
        ("--target y --pc1", "two or more"),
        ("--target y,kind --pc1", "needs numbers"),
        ("--target y --folds 60", "--test-on all"),
        ("--target y --folds 1", "--folds takes"),
        ("--target y --select 5", "--select takes"),
        ("--target y --select auto --tuning paper", "--tuning nested"),
        ("--target y --imputers kn", "Did you mean 'knn'"),
        ("--target age --factors age", "classes"),
        ("--target y --covariates age --factors age", "too many to be categories"),
        ("--target kind --where y>0", "has one value"),
        ("--target age --groups kind --where y>0", "one group"),
    ],
)
def test_bad_input_gets_one_message_and_no_folder(cli, tmp_path, arguments, words):
    done = cli("cpm", *save_study(tmp_path, *study()), *arguments.split(), "--out", tmp_path / "out")
    assert done.code == 2
    assert words in done.err
    assert done.err.count("\n") == 1
    assert not (tmp_path / "out").exists()
