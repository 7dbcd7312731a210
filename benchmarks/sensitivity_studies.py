"""Simulations with a known truth for `nimiss sensitivity`: python -m benchmarks.sensitivity_studies [NAME...]."""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit, stdtrit

import nimiss
from nimiss.options.simulate_dropout import DropoutOptions
from nimiss.simulate.dropout_study import Studies, generate_studies

FORMULA = "~ wave + wave:group + (1 + wave | id)"
TRUTH = {"wave": -1.75, "wave:group": 0.75}
PLAN = {"formula": FORMULA, "visit": "wave", "visits": [0, 1, 2], "test": list(TRUTH)}
MECHANISMS = {
    "Eq. 15, by group": ("covariate", 1.1),
    "Eq. 18, by the last value": ("mar", 1.25),
    "Eq. 19, by the unseen value": ("mnar", 1.25),
    "by the random slope": ("slope", 2.0),
}


def generate(mechanism, strength, people, replications, seed=0):
    """The paper's population and mechanisms, or `slope`: log odds of leaving per unit of a person's random slope."""
    rng = np.random.default_rng(seed)
    if mechanism != "slope":
        return generate_studies(DropoutOptions(), mechanism, people, np.full(replications, strength), rng)
    waves, group = np.arange(3.0), np.arange(people) % 2.0
    effects = rng.multivariate_normal([0, 0], [[1.5625, -0.1875], [-0.1875, 0.25]], (people, 1, replications))
    slopes = -1.75 + 0.75 * group[:, None, None] + effects[..., 1]
    values = 5.5 + effects[..., 0] + slopes * waves[:, None] + rng.standard_normal((people, 3, replications))
    hazard = expit(np.array([-np.inf, -2.197, -1.735])[:, None] + strength * effects[..., 1])
    return Studies(waves, group, group, values, np.logical_and.accumulate(rng.random(values.shape) > hazard, axis=1))


def bias(mechanism, strength, people, replications, methods=("selection", "shared-parameter")):
    """Each method's mean error, its Monte Carlo error, and how often its 95% interval covers."""
    studies = generate(mechanism, strength, people, replications)
    rows = nimiss.run_sensitivity(studies.table(), data=studies.outcomes(), method=methods, **PLAN).sensitivity
    rows["error"] = rows["estimate"] - rows["term"].map(TRUTH)
    rows["covers"] = (rows["error"].abs() < 1.96 * rows["se"]).where(rows["error"].notna()).astype(float)
    rows["fitted"] = rows["error"].notna()
    return rows.groupby(["method", "term"]).agg(
        bias=("error", "mean"),
        mc_error=("error", "sem"),
        sd=("error", "std"),
        mean_se=("se", "mean"),
        coverage=("covers", "mean"),
        fitted=("fitted", "mean"),
    )


def joint_models():
    parts = {name: bias(*how, 2000, 500) for name, how in MECHANISMS.items()}
    return pd.concat(parts, names=["dropout"])


def small_studies():
    parts = {name: bias(*how, 200, 1000) for name, how in MECHANISMS.items()}
    return pd.concat(parts, names=["dropout"])


def _tipped(table, data, delta, shift):
    rows = nimiss.run_sensitivity(table, data=data, delta=[delta], shift=shift, **PLAN).sensitivity
    return rows[rows["method"] == "tipping"]


def imputed(studies, delta, moved, imputations, seed=0):
    """δ-adjusted multiple imputation of the first replication, by Rubin's rules. `moved` marks people.

    Each imputation draws the coefficients, then the unseen values given the person's own, and adds δ to those.
    """
    rng, table, y = np.random.default_rng(seed), studies.table(), studies.outcomes()[:, 0]
    random = nimiss.fit_lme(table, formula=FORMULA, data=y[:, None])
    (sd0, sd1), rho = (random.random.query("parameter.str.startswith(@kind)")["estimate"] for kind in ("sd", "cor"))
    z, cross = np.column_stack([np.ones(3), studies.waves]), sd0 * sd1 * rho.item()
    v = z @ np.array([[sd0**2, cross], [cross, sd1**2]]) @ z.T + random.fits["sigma"].item() ** 2 * np.eye(3)
    x = np.column_stack([np.ones(len(y)), table["wave"], table["wave"] * table["group"]]).reshape(-1, 3, 3)
    y, seen = y.reshape(-1, 3), studies.seen[:, :, 0]
    information = sum(xi[o].T @ np.linalg.solve(v[o][:, o], xi[o]) for xi, o in zip(x, seen, strict=True))
    betas = rng.multivariate_normal(random.fixed["estimate"][:3], np.linalg.inv(information), imputations).T
    filled = np.repeat(y[:, :, None], imputations, axis=2)
    for person in np.flatnonzero(~seen.all(axis=1)):
        o, mean = seen[person], x[person] @ betas
        gain = v[~o][:, o] @ np.linalg.inv(v[o][:, o])
        noise = rng.multivariate_normal(np.zeros((~o).sum()), v[~o][:, ~o] - gain @ v[o][:, ~o], imputations).T
        filled[person, ~o] = mean[~o] + gain @ (filled[person, o] - mean[o]) + noise + delta * moved[person]
    fixed = nimiss.fit_lme(table, formula=FORMULA, data=filled.reshape(-1, imputations)).fixed
    each = fixed.assign(variance=fixed["se"] ** 2).groupby("term")
    se = np.sqrt(each["variance"].mean() + (1 + 1 / imputations) * each["estimate"].var())
    return pd.DataFrame({"estimate": each["estimate"].mean(), "se": se}).loc[list(TRUTH)]


def against_imputation(people=200, imputations=20_000, deltas=(-2.0, 0.0, 1.0, 2.0)):
    studies, parts = generate("covariate", 1.1, people, 1), {}
    for shift, moved in (("group >= 0", np.ones(people)), ("group == 1", studies.group)):
        for delta in deltas:
            ours = _tipped(studies.table(), studies.outcomes(), delta, shift).set_index("term")[["estimate", "se"]]
            parts[shift, delta] = ours.join(imputed(studies, delta, moved, imputations).add_suffix("_imputed"))
    return pd.concat(parts, names=["shift", "delta"])


def coverage(people=200, replications=4000, deltas=(-2.0, 1.0), mechanisms=(("covariate", 1.1), ("mar", 1.25))):
    """Values after dropout really are δ higher. The truth is the mean estimate when nothing is missing."""
    parts = {}
    for mechanism, strength in mechanisms:
        studies = generate(mechanism, strength, people, replications)
        for shift, moved in (("group >= 0", np.ones(people)), ("group == 1", studies.group)):
            for delta in deltas:
                whole = (studies.values + delta * moved[:, None, None] * ~studies.seen).reshape(-1, replications)
                truth = nimiss.fit_lme(studies.table(), formula=FORMULA, data=whole).fixed.groupby("term")["estimate"]
                rows = _tipped(studies.table(), studies.outcomes(), delta, shift)
                error = rows["estimate"] - rows["term"].map(truth.mean())
                covers = error.abs() < stdtrit(people, 0.975) * rows["se"]
                parts[mechanism, shift, delta] = (
                    pd.DataFrame({"bias": error, "coverage": covers}).groupby(rows["term"]).mean()
                )
    return pd.concat(parts, names=["dropout", "shift", "delta"])


STUDIES = {"imputation": against_imputation, "coverage": coverage, "joint": joint_models, "small": small_studies}

if __name__ == "__main__":
    for name in sys.argv[1:] or STUDIES:
        print(name, STUDIES[name]().round(3).to_string(), sep="\n", end="\n\n", flush=True)
