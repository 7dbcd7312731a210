import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nimiss import InputError, read_results, simulate_dropout
from nimiss.options.simulate_dropout import DropoutOptions
from nimiss.simulate.dropout_study import generate_studies
from nimiss.simulate.dropout_summary import size_for_power, smoothed


def column(result, name="mean", **where):
    rows = result.summary
    return rows.loc[(rows[list(where)] == pd.Series(where)).all(axis=1), name].to_numpy()


def test_tables_2_and_3_of_the_paper():
    result = simulate_dropout(mechanism="covariate", strength=[0.201, 0.62, 1.1], omit_covariate=True, jobs=1)
    retained = 100 * result.retention["retained"].to_numpy().reshape(3, 6)
    table_2 = [[100, 90, 76, 100, 88, 72], [100, 90, 77, 100, 83, 62], [100, 90, 76, 100, 75, 50]]
    np.testing.assert_allclose(retained, table_2, atol=2)
    table_3 = [[5.50, -1.38, 1.24, 0.62, -0.22], [5.51, -1.40, 1.24, 0.62, -0.22], [5.50, -1.44, 1.25, 0.61, -0.22]]
    np.testing.assert_allclose(column(result, analysis="available").reshape(3, 5), table_3, atol=0.02)


def test_table_4_of_the_paper():
    result = simulate_dropout(mechanism="auxiliary", strength=1.1, jobs=1)
    for analysis, means, coverage in (
        ("complete", [5.50, -1.75, 0.75, 1.24, 0.48, -0.26], [0.96, 0.95, 0.94]),
        ("available", [5.50, -1.75, 0.75, 1.24, 0.48, -0.27], [0.95, 0.96, 0.94]),
    ):
        np.testing.assert_allclose(column(result, analysis=analysis), means, atol=0.02)
        np.testing.assert_allclose(column(result, "coverage", analysis=analysis)[:3], coverage, atol=0.02)


def test_mar_biases_only_complete_cases_and_mnar_biases_both():
    result = simulate_dropout(mechanism="mar,mnar", strength=1.25, jobs=1)
    independent = [[5.5, -1.75, 0.75], [4.86, -1.64, 0.69], [5.49, -1.945, 0.59], [5.09, -1.82, 0.56]]
    np.testing.assert_allclose(result.summary["mean"].to_numpy().reshape(4, 6)[:, :3], independent, atol=0.02)


def test_the_generator_has_the_population_that_was_asked_for():
    options = DropoutOptions(waves=[0, 1, 3, 4], attrition=[0.3, 0.1], group_share=0.25, psi22=2, rho21=0.5, sigma=3)
    studies = generate_studies(options, "mar", 400, np.zeros(500), np.random.default_rng(0))
    z = np.vander(options.waves, 2, increasing=True)
    covariance = z @ [[1.25**2, 1.25], [1.25, 4]] @ z.T + 9 * np.eye(4)
    values = studies.values[studies.group == 0].transpose(1, 0, 2).reshape(4, -1)
    assert studies.group.sum() == 100
    np.testing.assert_allclose(np.cov(values), covariance, rtol=0.03)
    np.testing.assert_allclose(studies.seen.mean(axis=(0, 2)), [1, 0.7, 0.63, 0.567], atol=0.005)


def test_a_rate_of_attrition_may_come_again():
    assert DropoutOptions(waves="0,1,2,3", attrition="0.1,0.3,0.1").attrition == (0.1, 0.3, 0.1)


def test_power_and_its_monte_carlo_error_agree_with_theory_when_no_one_leaves():
    sizes = np.array([60, 240, 480])
    result = simulate_dropout(mechanism="mar", attrition=0, subjects=sizes, beta3=0.3, replications=600, jobs=1)
    z = np.vander([0, 1, 2], 2, increasing=True)
    v = z @ [[1.25**2, -0.1875], [-0.1875, 0.25]] @ z.T + np.eye(3)
    information = sum(x.T @ np.linalg.solve(v, x) for x in (np.column_stack([z, g * z[:, 1]]) for g in (0, 1))) / 2
    se = np.sqrt(np.linalg.inv(information)[2, 2] / sizes)
    power = stats.nct.sf(stats.t.isf(0.025, sizes - 2), sizes - 2, 0.3 / se)
    where = {"analysis": "available", "parameter": "beta3"}
    error = np.sqrt(power * (1 - power) / 600)
    assert (np.abs(column(result, "power", **where) - power) < 3 * error).all()
    np.testing.assert_allclose(column(result, "power_mc_error", **where)[:2], error[:2], rtol=0.15)
    np.testing.assert_allclose(column(result, "mc_error", **where), se / np.sqrt(600), rtol=0.1)
    np.testing.assert_allclose(column(result, "mean_se", **where), se, rtol=0.02)


def test_the_size_for_80_percent_power_is_interpolated():
    sizes = np.array([50, 100, 800])
    assert size_for_power(sizes, stats.norm.cdf(2.8016 * np.sqrt(sizes / 330) - 1.96)) == 330


def test_loess_follows_a_curve_within_its_error():
    rng, at = np.random.default_rng(0), np.linspace(0, 1, 9)
    x = rng.random(500)
    curves, errors = np.array([smoothed(x, x**2 + rng.normal(0, 0.3, 500), at) for _ in range(100)]).swapaxes(0, 1)
    np.testing.assert_allclose(curves.mean(axis=0), at**2, atol=0.015)
    np.testing.assert_allclose(errors.mean(axis=0), curves.std(axis=0), rtol=0.25)


def test_only_the_seed_changes_a_condition():
    common = {"replications": 300, "strength": "0:1", "subjects": 30}
    alone = simulate_dropout(mechanism="mnar", jobs=1, **common).replications
    among = simulate_dropout(mechanism="mar,mnar", jobs=3, **common).replications.query("mechanism == 'mnar'")
    pd.testing.assert_frame_equal(among.reset_index(drop=True), alone, check_exact=True)
    assert alone["beta3"].nunique() == 600
    assert not simulate_dropout(mechanism="mnar", seed=1, **common).replications["beta3"].isin(alone["beta3"]).any()


def test_studies_with_nothing_to_fit_are_counted_not_averaged_away():
    result = simulate_dropout(mechanism="mar", strength=0, attrition="0.1,0.85", subjects=12, replications=100)
    [row] = result.summary.query("analysis == 'complete' and parameter == 'beta3'").itertuples()
    assert 0 < row.fitted < 100
    assert row.power <= row.fitted / 100
    assert f"In {100 - row.fitted} of 100 studies the complete cases gave no estimate" in repr(result)

    result = simulate_dropout(mechanism="mar", attrition="0.1,1", replications=5)
    assert "complete cases leave nothing to fit" in repr(result)
    assert np.isnan(column(result, analysis="complete")).all()
    assert "No study could be fitted" in [axes.get_title() for axes in result.plot("intervals-mar").axes]


def test_two_waves_report_no_variances():
    assert set(simulate_dropout(waves="0,1", replications=5).summary["parameter"]) == {"beta1", "beta2", "beta3"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strength": "1:0"}, "one rising range"),
        ({"strength": "0:1,2"}, "one rising range"),
        ({"strength": "nan"}, "--strength"),
        ({"strength": "0:1", "replications": 10}, "at least 100"),
        ({"attrition": 15}, "0.15"),
        ({"attrition": "0.1,0.1,0.1"}, "but the last"),
        ({"waves": "0,2,1"}, "rising"),
        ({"subjects": "20.5"}, "whole numbers"),
        ({"subjects": 10, "group_share": 0.05}, "under two"),
        ({"psi22": -1}, "--psi22"),
        ({"mechanism": "mcar"}, "Did you mean"),
        ({"subjects": 200_000, "replications": 100_000}, "the limits are"),
    ],
)
def test_bad_options_are_told_why(options, message):
    with pytest.raises(InputError, match=message):
        simulate_dropout(**options)


def test_the_command_writes_tables_and_figures(cli, tmp_path):
    arguments = ["--mechanism", "mnar", "--strength", "-1:0", "--subjects", "20,40", "--beta2", "-0.5"]
    done = cli("simulate", "dropout", *arguments, "--replications", 100, "--out", tmp_path)
    assert done.code == 0, done.err
    tables = read_results(tmp_path).tables
    assert sorted(set(tables["summary"]["strength"])) == [-0.9, -0.7, -0.5, -0.3, -0.1]
    assert tables["replications"]["strength"].between(-1, 0).all()
    assert {path.stem for path in tmp_path.glob("figures/*.pdf")} == {"power", "bias", "retention", "intervals-mnar"}
