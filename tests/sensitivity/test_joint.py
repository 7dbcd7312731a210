import numpy as np
import pandas as pd
import pytest

import nimiss
from benchmarks import sensitivity_studies as studies
from nimiss.data.design import Design, RandomTerm
from nimiss.sensitivity.analysis import reference
from nimiss.sensitivity.ascent import climb, curvature, inverse_of, settle
from nimiss.sensitivity.joint import JointModel, lay_out
from nimiss.sensitivity.plan import Plan, Question
from tests.sensitivity.oracles import PLAN, JointOracle, maximum, small_study


def rows_of(result, method):
    return result.sensitivity.query("method == @method")


@pytest.mark.parametrize(("method", "links"), [("selection", [0.3]), ("shared-parameter", [0.0, 0.0])])
def test_the_fit_is_the_maximum_of_the_brute_force_integral(method, links):
    table = small_study()
    theta, se, deviance = maximum(getattr(JointOracle(table), method.replace("-", "_")), links)
    result = nimiss.run_sensitivity(table, method=method, **PLAN)
    assert result.dependence["deviance"].item() == pytest.approx(deviance, abs=1e-3)
    np.testing.assert_allclose(rows_of(result, method)["estimate"], theta[[1, 3]], atol=2e-4)
    np.testing.assert_allclose(rows_of(result, method)["se"], se[[1, 3]], rtol=2e-3)
    if method == "selection":
        np.testing.assert_allclose(rows_of(result, method)["setting"], theta[13] * table["y"].std(), rtol=2e-3)
        assert result.dependence["chisq"].item() == pytest.approx((theta[13] / se[13]) ** 2, rel=5e-3)


@pytest.mark.parametrize("psi", [-1.0, 5.0])
def test_a_fixed_psi_is_per_sd_of_the_outcome(psi):
    table = small_study()
    oracle = JointOracle(table)
    oracle.y, oracle.last = oracle.y - 3, oracle.last - 3  # keeps the αs near the oracle's start
    theta, se, _ = maximum(lambda t: oracle.selection(np.r_[t[0] - 3, t[1:], psi / table["y"].std()]), [])
    found = rows_of(nimiss.run_sensitivity(table, method="selection", psi=[psi], **PLAN), "selection")
    np.testing.assert_allclose(found["estimate"], theta[[1, 3]], atol=2e-4)
    np.testing.assert_allclose(found["se"], se[[1, 3]], rtol=2e-3)
    assert (found["setting"] == psi).all()


@pytest.mark.parametrize("random", ["(1 + time | id)", "(1 | id)", "(time || id)", "(0 + factor(wave) | id)"])
def test_psi_zero_gives_the_mar_fit(random):
    table = small_study()
    if "factor" not in random:  # some unplanned visits
        table = pd.concat([table, table[:40:4].assign(wave=1.5, time=1.5, y=2.0)])
    plan = PLAN | {"formula": f"y ~ time * group + {random}"}
    result = nimiss.run_sensitivity(table, method="selection", psi=[0], ml=True, **plan)
    for column in ("estimate", "se", "p"):
        np.testing.assert_allclose(rows_of(result, "selection")[column], rows_of(result, "mar")[column], 2e-3, 1e-9)


def engine_model(selection, columns=2):
    table = small_study().sort_values("y", kind="stable")
    time, group, person = (table[name].to_numpy() for name in ("time", "group", "id"))
    x, seen = np.column_stack([np.ones(len(table)), time, group, time * group]), table["y"].count()
    term = RandomTerm("id", person, np.vander(time, columns, increasing=True), ())
    plan = Plan(Design(x, (), (term,), person), seen, table["wave"].to_numpy(float), 4, np.arange(120.0)[:, None] % 2)
    question = Question(np.eye(4), np.empty(0), reml=False)
    mar = reference(plan, question, table[["y"]].to_numpy()[:seen].copy())
    model = JointModel(lay_out(plan), selection, mar.y, x @ mar.fits.solution.T, mar.reached)
    return model, model.start(mar.fits.random[0], mar.fits.sigma**2), mar


@pytest.mark.parametrize("selection", [True, False])
@pytest.mark.parametrize("columns", [1, 2, 3])
def test_the_gradient_is_that_of_the_likelihood(selection, columns):
    model, start, _ = engine_model(selection, columns)
    theta = start + np.random.default_rng(0).normal(0, 0.3, model.size)
    up, down = (model(np.zeros(model.size, int), theta + step * np.eye(model.size))[0] for step in (1e-5, -1e-5))
    np.testing.assert_allclose(model(np.zeros(1, int), theta)[1][0], (up - down) / 2e-5, atol=1e-5)


def test_gamma_zero_gives_the_mar_fit():
    model, start, mar = engine_model(selection=False)
    one, free = np.zeros(1, int), np.arange(model.link_at)
    start[:, :4] += 0.3
    state = climb(model, one, start, inverse_of(*curvature(model, one, start, model(one, start)[1], free), 1), 6.0)
    covariance, settled = settle(model, state, free, 6.0)
    to_beta = model.layout.to_beta * model.unit
    assert settled.all() and not state.theta[:, model.link_at :].any()
    np.testing.assert_allclose(to_beta @ state.theta[0, :4], 0, atol=1e-4)
    np.testing.assert_allclose(np.sqrt(np.diag(to_beta @ covariance[0, :4, :4] @ to_beta.T)), mar.se[0], rtol=1e-3)


def test_an_unplanned_visit_is_the_last_value_and_delays_dropout():
    table = small_study().dropna()
    gone = table[table.groupby("id")["wave"].transform("max") == 1].query("wave == 1")
    extra = [gone.assign(wave=wave, time=wave, y=gone["y"] * sign) for wave, sign in ((2.6, 1), (2.3, -1))]
    table = pd.concat([table, *extra], ignore_index=True).astype({"wave": float})
    deviances = [
        nimiss.run_sensitivity(each, method="selection", **PLAN).dependence["deviance"].item()
        for each in (table, table[::-1], table.replace({"wave": {2.6: 2.1}}), table.replace({"wave": {2.6: 2.9}}))
    ]
    assert deviances[1] == pytest.approx(deviances[0], abs=1e-3) == deviances[3]
    assert abs(deviances[2] - deviances[0]) > 1


def test_selection_removes_the_bias_of_dropout_by_the_unseen_value():
    bias = studies.bias("mnar", 1.25, 2000, 40, ["selection"])["bias"]
    assert (bias["selection"].abs() < 0.03).all()
    assert bias["mar"].between(-0.22, -0.14).all()


@pytest.mark.parametrize(("mechanism", "strength"), [("covariate", 1.1), ("mar", 1.25)])
def test_neither_model_invents_a_bias_under_ignorable_dropout(mechanism, strength):
    found = studies.bias(mechanism, strength, 2000, 60)
    assert (found["bias"].abs() < 0.03).all() and (found["fitted"] > 0.95).all()


def test_the_shared_parameter_model_recovers_the_truth_when_the_slope_drives_dropout():
    bias = studies.bias("slope", 2.0, 2000, 60, ["shared-parameter"])["bias"]
    assert (bias["shared-parameter"].abs() < 0.03).all()
    assert bias["mar", "wave"] < -0.08


def test_a_fit_that_diverges_is_a_status_and_no_number():
    study = studies.generate("slope", 2.0, 200, 60)
    result = nimiss.run_sensitivity(study.table(), data=study.outcomes(), method="shared-parameter", **studies.PLAN)
    rows = rows_of(result, "shared-parameter")
    assert set(rows["status"]) == {"ok", "diverged"}
    for column in ("estimate", "se", "p"):
        assert (rows[column].isna() == (rows["status"] == "diverged")).all()
    assert (result.dependence["p"].isna() == (result.dependence["status"] == "diverged")).all()


def test_leaving_that_the_unseen_value_decides_outright_diverges():
    study = studies.generate("mnar", 50.0, 400, 10)
    result = nimiss.run_sensitivity(study.table(), data=study.outcomes(), method="selection", **studies.PLAN)
    assert (rows_of(result, "selection")["status"] == "diverged").mean() > 0.5


def test_a_group_or_a_visit_that_nobody_leaves_does_not_stop_the_fit():
    table, whole = small_study(), small_study(link=0)
    stays = (table["group"] == 0) | (table["wave"] == 1)
    table["y"] = table["y"].fillna(pd.Series(np.random.default_rng(1).normal(2, 1.5, len(whole))).where(stays))
    found = rows_of(nimiss.run_sensitivity(table, method="selection", **PLAN), "selection")
    assert (found["status"] == "ok").all() and (found["se"] < 0.3).all()
