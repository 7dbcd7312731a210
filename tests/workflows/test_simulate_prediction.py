import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nimiss
from tests.cpm.studies import study

QUICK = {"folds": 3, "penalty": 3.0, "select": 0.05}


def with_table(people=60, missing=0.0, **more):
    edges, y = study(people, missing=missing, **more)
    noise = np.random.default_rng(9).normal(0, 0.5, (3, people))
    columns = {"y": y, "sex": np.where(y > 0, "f", "m"), **{f"aux{at}": y + noise[at] for at in range(3)}}
    return edges, pd.DataFrame(columns)


def curve(summary, metric, **where):
    rows = summary[(summary["metric"] == metric) & (summary[list(where)] == pd.Series(where)).all(axis=1)]
    return rows.set_index("rate" if "rate" in rows else "added")["mean"]


@pytest.fixture(scope="module")
def scans_deleted():
    edges, table = with_table(signal=0.05)
    options = {"imputers": "task-average,mean,constant", "rates": [0, 0.3, 0.65, 0.8], "patterns": 4, **QUICK}
    return nimiss.simulate_connectomes(edges, table=table, target="y,sex", **options)


def test_prediction_falls_as_scans_are_deleted(scans_deleted):
    for metric in ("r2", "auc"):
        scores = curve(scans_deleted.summary, metric, imputer="mean")
        assert scores[0] > scores[0.3] > scores[0.65]
        assert scores[0] == pytest.approx(curve(scans_deleted.summary, metric, imputer="complete-case")[0], abs=1e-5)


def test_nrmse_is_what_the_generator_implies(scans_deleted):
    """Variances: 0.04 of the edge's mean in a task, 0.0235 of the person, 0.04 of noise. At 65% one scan is left."""
    expected = {"constant": 1, "mean": np.sqrt(0.0635 / 0.1035), "task-average": np.sqrt(2 * 0.08 / 0.1035)}
    for imputer, error in expected.items():
        found = curve(scans_deleted.summary, "nrmse", imputer=imputer, target="y")
        assert found[0.65] == pytest.approx(error, rel=0.06)


def test_intervals_are_monte_carlo_error(scans_deleted):
    chosen = "rate == 0.3 and imputer == 'mean' and metric == 'r2'"
    row, values = scans_deleted.summary.query(chosen).iloc[0], scans_deleted.scores.query(chosen)["value"]
    assert values.nunique() == 4 and row["mc_error"] == pytest.approx(stats.sem(values))
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_a_rate_that_leaves_nothing_to_fit_says_so(scans_deleted):
    summary = scans_deleted.summary
    too_few, impossible = summary.query("rate == 0.65 and imputer == 'complete-case'"), summary.query("rate == 0.8")
    assert set(too_few["status"]) == {"too few people in 4 of 4 patterns"} and too_few["mean"].isna().all()
    assert set(impossible["status"]) == {"impossible: everyone keeps one scan"} and impossible["mean"].isna().all()
    assert (summary["mean"].notna() == (summary["status"] == "ok")).all()


def test_patterns_that_could_be_fitted_are_not_averaged_alone():
    edges, table = with_table()
    result = nimiss.simulate_connectomes(
        edges, table=table, target="y", imputers="mean", rates=0.48, patterns=8, **QUICK
    )
    chosen = "imputer == 'complete-case' and metric == 'mae'"
    assert 0 < result.scores.query(chosen)["value"].count() < 8
    assert result.summary.query(chosen)["mean"].isna().all()


def test_motion_deletes_the_scans_that_moved():
    """Only the first task predicts, and only it has motion."""
    edges, table = with_table(tasks=2)
    edges[:, 1] = edges[::-1, 1]
    table["id"] = [f"s{person}" for person in range(60)]
    motion = pd.DataFrame({"id": np.repeat(table["id"], 2), "task": [1, 2] * 60, "mean_fd": [1, 0.01] * 60})
    options = {"imputers": "mean", "rates": 0.4, "patterns": 3, "mechanism": "all", "motion": motion, **QUICK}
    summary = nimiss.simulate_connectomes(edges, table=table, target="y", **options).summary
    at_random, by_motion = (curve(summary, "r2", imputer="mean", mechanism=name)[0.4] for name in ("mcar", "motion"))
    assert by_motion < at_random - 0.2


def test_imputing_a_mostly_missing_target_beats_complete_cases_and_the_mean_is_worst():
    edges, table = with_table(150, signal=0.04)
    table[["aux3", "aux4", "aux5"]] = table[["y"]].to_numpy() + np.random.default_rng(1).normal(0, 0.5, (150, 3))
    options = {"auxiliary": "aux*", "rates": [0, 0.6], "patterns": 3, **QUICK}
    summary = nimiss.simulate_phenotypes(edges, table=table, target="y", **options).summary
    r2, error = (
        summary.query(f"rate == 0.6 and metric == '{metric}'").set_index("phenotype_imputer")["mean"]
        for metric in ("r2", "nrmse")
    )
    assert r2[["pca", "pmm", "forest"]].min() > max(r2["none"], r2["mean"])
    assert error[["pca", "pmm", "forest"]].max() < 0.8 < 1 <= error["mean"]
    assert np.ptp(summary.query("rate == 0 and metric == 'r2'")["mean"]) < 1e-5


def test_class_targets_and_first_components_are_deleted_too():
    edges, table = with_table()
    options = {"table": table, "rates": 0.3, "patterns": 2, "phenotype_imputers": "pca,mean", **QUICK}
    for metric, more in (
        ("share_wrong", {"target": "sex", "auxiliary": "aux*"}),
        ("nrmse", {"target": "aux*", "pc1": True}),
    ):
        summary = nimiss.simulate_phenotypes(edges, **options, **more).summary
        pca, mean = (curve(summary, metric, phenotype_imputer=name)[0.3] for name in ("pca", "mean"))
        assert pca < 0.8 * mean and (summary["status"] == "ok").all()


def test_inclusion_starts_at_complete_cases_and_adds_the_least_incomplete_first():
    """Twenty people lack one scan. Twenty lack two, and their target is noise."""
    edges, table = with_table(70, signal=0.06)
    edges[:20, 1:] = edges[20:40, 2] = np.nan
    table.loc[:19, "y"] = np.random.default_rng(0).normal(0, 5, 20)
    summary = nimiss.simulate_inclusion(
        edges, table=table, target="y", imputers="mean", steps=2, repeats=3, **QUICK
    ).summary
    imputed, complete = (curve(summary, "r2", imputer=name) for name in ("mean", "complete-case"))
    assert imputed.index.tolist() == [0, 20, 40]
    assert complete.tolist() == pytest.approx([imputed[0]] * 3, abs=1e-5)
    assert imputed[20] > imputed[0] > imputed[40]


@pytest.mark.parametrize(
    ("kind", "more"),
    [
        ("connectomes", ["--rates", "0,0.3", "--patterns", 2, "--imputers", "knn,mean"]),
        ("phenotypes", ["--rates", "0.3", "--patterns", 2, "--auxiliary", "aux*", "--phenotype-imputers", "pmm"]),
        ("inclusion", ["--repeats", 2, "--steps", 1, "--imputers", "task-average"]),
    ],
)
def test_commands_give_the_same_numbers_on_any_jobs_and_row_order(cli, tmp_path, kind, more):
    edges, table = with_table(missing=0.1)
    table.insert(0, "subject", [f"person{at}" for at in range(60)])
    np.savez(tmp_path / "c.npz", edges=edges, subject=table["subject"].to_numpy(str))
    for jobs, rows in ((1, table), (2, table[::-1])):
        rows.rename(columns={"y": "<b>y"}).to_csv(tmp_path / "t.csv", index=False)
        inputs = [tmp_path / "c.npz", "--table", tmp_path / "t.csv", "--target", "<b>y", "--select", "0.05,20%"]
        output = ["--out", tmp_path / str(jobs), "--jobs", jobs, *["--no-report"] * (jobs - 1)]
        assert cli("simulate", kind, *inputs, "--folds", 3, *more, *output).code == 0
    assert (tmp_path / "1/summary.tsv").read_text() == (tmp_path / "2/summary.tsv").read_text()
    page = (tmp_path / "1/report.html").read_text(encoding="utf-8")
    assert f"figures/{kind}.pdf" in page and "figures/selection.pdf" in page
    assert "<b>y" not in page and "person1" not in page


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("simulate_connectomes", {"rates": [20]}, "0.2 for 20%"),
        ("simulate_connectomes", {"mechanism": "motion"}, "--motion"),
        ("simulate_connectomes", {"tasks": ["1"]}, "nothing to delete"),
        ("simulate_connectomes", {"where": "y > 1.5"}, "this simulation needs 10"),
        ("simulate_phenotypes", {}, "--auxiliary is needed"),
        ("simulate_phenotypes", {"auxiliary": "y"}, "no column but the target"),
        ("simulate_inclusion", {}, "Nobody incomplete"),
    ],
)
def test_what_cannot_be_simulated_is_refused(function, options, message):
    edges, table = with_table()
    with pytest.raises(nimiss.InputError, match=message):
        getattr(nimiss, function)(edges, table=table, target="y", **options)


def test_the_headline_names_the_best_predictor_and_the_most_accurate_imputer(scans_deleted):
    rows = scans_deleted.summary.query("target == 'y' and rate == 0.65").set_index(["metric", "imputer"])["mean"]
    line = scans_deleted.findings.headline[0]
    assert f"65% of scans deleted at random, {rows['r2'].idxmax()} predicted best" in line
    assert (
        f"R² {rows['r2'].max():.3f} ±" in line and f"{rows['nrmse'].idxmin()} (NRMSE {rows['nrmse'].min():.3f}" in line
    )
    assert "Complete cases were too few" in line
