import numpy as np
import pandas as pd
import pytest

import nimiss
from benchmarks import sensitivity_studies as studies
from tests.sensitivity.oracles import PLAN, WAVES, shift_effect, small_study


def tipped(result, **where):
    rows = result.sensitivity.query("method == 'tipping'")
    return rows[(rows[list(where)] == pd.Series(where)).all(axis=1)]


@pytest.mark.parametrize(
    ("groups", "conditions"), [(["id"], 1), (["id", "family"], 1), (["id", "site"], 1), (["id", "id:wave"], 2)]
)
def test_the_closed_form_equals_dense_algebra(groups, conditions):
    rng, table = np.random.default_rng(2), small_study()
    table = table.merge(pd.DataFrame({"cond": np.arange(conditions, dtype=float)}), how="cross")
    table["family"], table["site"] = table["id"] // 3, table["id"] % 7
    codes = {group: table.groupby(group.split(":")).ngroup().to_numpy() for group in groups}
    table["y"] += sum(rng.normal(size=len(table))[code] for code in codes.values()) + rng.normal(size=len(table))
    table.loc[table["id"] == 5, "y"] = np.nan
    plan = PLAN | {"formula": "y ~ time * group + " + " + ".join(f"(1 | {group})" for group in groups), "subject": "id"}
    fit = nimiss.fit_lme(table, formula=plan["formula"], subject="id")
    result = nimiss.run_sensitivity(table, delta=[0, 1.5], **plan)

    sds = dict(zip(fit.random["group"], fit.random["estimate"], strict=True))
    v = fit.fits["sigma"].item() ** 2 * np.eye(len(table))
    v += sum(sds[group] ** 2 * (code[:, None] == code) for group, code in codes.items())
    kept = (table["id"] != 5).to_numpy()
    x = np.column_stack([np.ones(len(table)), table["time"], table["group"], table["time"] * table["group"]])
    after = table["wave"] > table["wave"].where(table["y"].notna()).groupby(table["id"]).transform("max")
    blocks = table["family" if "family" in groups else "id"].to_numpy()
    for shift, moves in (("all", True), ("group=1", table["group"] == 1)):
        g, spread = shift_effect(x[kept], v[kept][:, kept], (after & moves).to_numpy(float)[kept], blocks[kept])
        at_zero, moved = (tipped(result, term="time:group", shift=shift, setting=delta) for delta in (0, 1.5))
        assert moved["estimate"].item() - at_zero["estimate"].item() == pytest.approx(1.5 * g[3], rel=1e-6)
        assert moved["se"].item() ** 2 - at_zero["se"].item() ** 2 == pytest.approx(1.5**2 * spread[3, 3], rel=1e-6)


def test_estimates_equal_those_of_delta_adjusted_imputation():
    found = studies.against_imputation(imputations=1500, deltas=(-2.0, 1.0))
    assert ((found["estimate"] - found["estimate_imputed"]).abs() < 0.12 * found["se"]).all()
    np.testing.assert_allclose(found["se"], found["se_imputed"], rtol=0.06)


def test_intervals_cover_at_the_true_delta():
    found = studies.coverage(replications=2000, deltas=(-2.0,), mechanisms=(("covariate", 1.1),))
    assert found["coverage"].between(0.93, 0.97).all()


@pytest.mark.parametrize("alpha", [0.05, 1e-12])
def test_p_is_alpha_at_the_tipping_point_and_crosses_it_nowhere_nearer(alpha):
    table, plan = small_study(), PLAN | {"test": "time:group", "alpha": alpha, "shift": "group == 1"}
    point = nimiss.run_sensitivity(table, **plan).tipping.iloc[0]
    deltas = [point["delta"], *(point["delta"] * np.linspace(-0.99, 0.99, 20))]
    p = tipped(nimiss.run_sensitivity(table, delta=deltas, **plan))["p"].to_numpy()
    assert p[0] == pytest.approx(alpha, rel=1e-6)
    assert ((p[1:] < alpha) == (point["p_mar"] < alpha)).all()
    assert point["delta_sd"] == pytest.approx(point["delta"] / table["y"].std())


def test_a_shift_that_cannot_move_the_estimate_never_tips():
    result = nimiss.run_sensitivity(small_study(), **PLAN | {"test": "time", "shift": "group == 1"})
    assert result.tipping["delta"].item() == np.inf
    assert "however far" in result.findings.headline[0]


def test_a_shift_may_name_visits_and_columns_outside_the_model():
    table = small_study()
    table["reason"] = np.where((table["wave"] == 0) & (table["id"] % 2 == 1), "illness", None)
    shifts = ["reason == 'illness'", "group == 1", f"wave < {WAVES - 1}", f"wave == {WAVES - 1}", "wave >= 0"]
    rows = nimiss.run_sensitivity(table, delta=[1], shift=shifts, **PLAN | {"test": "time:group"}).sensitivity
    by_reason, by_group, early, late, always = rows["estimate"][1:] - rows["estimate"][0]
    assert by_reason == pytest.approx(by_group)
    assert early + late == pytest.approx(always)


def test_a_contrast_of_conditions_is_stressed_by_shifting_one_condition():
    table = small_study().merge(pd.DataFrame({"cond": ["neg", "pos"]}), how="cross")
    table["y"] += np.random.default_rng(0).normal(size=len(table)) + (table["cond"] == "pos") * table["group"]
    plan = PLAN | {"formula": "y ~ time + group * cond + (1 + time | id)", "test": "group:cond"}
    result = nimiss.run_sensitivity(table.dropna(), **plan)
    delta = result.tipping.set_index("shift")["delta"]
    assert np.isinf(delta[["all", "group=0", "group=1"]]).all()
    by_hand = nimiss.run_sensitivity(table, shift="group == 1 & cond == 'pos'", **plan)
    assert delta["group=1 & cond=pos"] == pytest.approx(by_hand.tipping["delta"].item(), rel=0.01)
    assert "alone) then scored" in result.findings.headline[0]


def test_the_antidepressant_trial_tips_sooner_when_one_arm_moves(real_data):
    formula = "CHANGE ~ BASVAL + THERAPY*VISIT + (VISIT|PATIENT)"
    result = nimiss.run_sensitivity(
        real_data / "trials" / "antidepressant.csv", formula=formula, visit="VISIT", visits="4,5,6,7"
    )
    size = result.tipping.set_index("shift")["delta_sd"].abs()
    assert 2.2 < size["all"] < 2.8
    assert size[["THERAPY=DRUG", "THERAPY=PLACEBO"]].round(1).between(0.7, 0.8).all()
    assert f"{size.min():.2g} SD" in result.findings.headline[0]
