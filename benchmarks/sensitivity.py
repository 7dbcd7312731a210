"""Sensitivity analysis beside our own mixed model on the same data: S1, and shapes that it was not tuned to."""

from functools import partial

import nimiss
from benchmarks.lme import L1, WIDE, cohort, outcomes
from benchmarks.timing import Row, median_time


def beside_lme(name, work, method, count, sample=None, formula=L1, gaps=0.0, **shape):
    """From the table to the method's result table. A `sample` of the outcomes is timed and scaled up."""
    table = cohort(**{"people": 200} | shape)
    y, sample = outcomes(table, count, gaps), sample or count
    plan = {"visit": "wave", "visits": sorted(table["wave"].unique()), "test": "age:group", "method": method}

    def analyse():
        result = nimiss.run_sensitivity(table, formula=formula, data=y[:, :sample], **plan)
        return result, result.tipping if method == "tipping" else result.sensitivity

    seconds, (result, _) = median_time(analyse)
    peer_seconds, fixed = median_time(lambda: nimiss.fit_lme(table, formula=formula, data=y).fixed)
    rows = result.sensitivity
    ours, theirs = rows[rows["method"] == "mar"], fixed[fixed["term"] == "age:group"][:sample]
    gap = abs(ours["estimate"].to_numpy() - theirs["estimate"].to_numpy()) / theirs["se"].to_numpy()
    fitted = rows["estimate"][rows["method"] == method].notna().mean()
    agreement = f"MAR estimates within {gap.max():.0e} SE; {fitted:.1%} have an estimate"
    return Row(name, work, "nimiss lme", seconds * count / sample, peer_seconds, agreement)


_CASES = [
    ("S1-tipping", "tipping points on L1's data, three shifts", "tipping", 20_000, {}),
    ("S1-selection", "the selection model on L1's data", "selection", 20_000, {}),
    ("sensitivity-shared", "the shared-parameter model on L1's data", "shared-parameter", 20_000, {"sample": 8000}),
    ("sensitivity-mixture", "the pattern-mixture model on L4's data", "pattern-mixture", 20_000, {"gaps": 0.1}),
    ("sensitivity-30-visits", "selection, 30 visits, 2,000 outcomes", "selection", 2000, {"sample": 200, "waves": 30}),
    (
        "sensitivity-12-rows",
        "tipping points, 12 rows a visit, 2,000 outcomes",
        "tipping",
        2000,
        {"formula": "~ age*group + factor(condition) + (1 + age | id)", "rows_a_visit": 12},
    ),
    (
        "sensitivity-crossed",
        "tipping points on L3's data, 200 outcomes",
        "tipping",
        200,
        {"formula": f"{WIDE} + (1 | family) + (1 | id) + (1 | site)", "people": 10_000},
    ),
    (
        "sensitivity-large",
        "selection on L2's data, 200 outcomes",
        "selection",
        200,
        {"formula": f"{WIDE} + (1 + age | id)", "people": 10_000, "sample": 32},
    ),
]
CASES = {case[0]: partial(beside_lme, *case[:-1], **case[-1]) for case in _CASES}
