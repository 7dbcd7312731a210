"""Studies of prediction's error rates: `python -m benchmarks.cpm_studies permutations|noise [STUDIES]`."""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from nimiss.cpm.inputs import Columns, Settings, Target
from nimiss.cpm.plan import make_plan
from nimiss.cpm.validation import cross_validate
from nimiss.cpm.verdict import beats_chance
from nimiss.data.connectomes import Connectomes
from nimiss.options.cpm import CONNECTOME_IMPUTERS
from nimiss.parallel import Runner, one_blas_thread


def null_study(seed, sizes, edges=45):
    """Groups of these sizes, alike in their scans and alike in their target, and no link between the two.

    A third of the people lack one of the two scans, and their target is higher.
    """
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    values = 0.9 * rng.normal(size=(len(sizes), 2, edges))[groups] + 0.4 * rng.normal(size=(len(groups), 2, edges))
    y = 0.9 * rng.normal(size=len(sizes))[groups] + 0.4 * rng.normal(size=len(groups))
    present = np.ones((len(groups), 2), bool)
    incomplete = np.flatnonzero(rng.random(len(groups)) < 1 / 3)
    present[incomplete, rng.integers(2, size=len(incomplete))] = False
    y[incomplete] += 0.5
    values[~present] = np.nan
    return Connectomes((0.2 * values).astype(np.float32), present, None, ("a", "b")), y, groups


def validated(connectomes, y, groups, classes=False, **settings):
    columns = Columns(("y",), (y > 0).astype(float)[:, None], (("low", "high"),)) if classes else Columns.numbers(y)
    plan = make_plan(connectomes, Target("y", columns), Settings(**settings), groups=groups)
    with one_blas_thread():
        return cross_validate(connectomes, [plan], Runner())[0]


def permutation_p(seed, sizes, grouped, permutations, **settings):
    connectomes, y, groups = null_study(seed, sizes)
    settings |= {"folds": 3, "repeats": 1, "baselines": (), "select": ("0.2",), "permutations": permutations}
    found = validated(connectomes, y, groups if grouped else None, seed=seed, **settings)
    return found.permutation_p((found.plan.methods[0], "complete"), found.metrics[0])


SINGLES, FAMILIES, SITES = [1] * 60, [1] * 8 + [2] * 14 + [3] * 8, [20] * 3
SUM, RIDGE = {"model": "sum", "permutations": 99}, {"model": "ridge", "penalty": 1.0, "permutations": 19}
DESIGNS = {
    "unrelated people, sum": partial(permutation_p, sizes=SINGLES, grouped=False, **SUM),
    "families, sum": partial(permutation_p, sizes=FAMILIES, grouped=True, **SUM),
    "sites, sum": partial(permutation_p, sizes=SITES, grouped=True, **SUM),
    "unrelated people, ridge": partial(permutation_p, sizes=SINGLES, grouped=False, **RIDGE),
    "families, ridge on two classes": partial(permutation_p, sizes=FAMILIES, grouped=True, classes=True, **RIDGE),
    "families without --groups, sum": partial(permutation_p, sizes=FAMILIES, grouped=False, **SUM),
}


def uniformity(p, permutations):
    """The p of Kolmogorov and Smirnov's test, once each value is spread over its step."""
    jitter = np.random.default_rng(0).random(len(p)) / (permutations + 1)
    return stats.kstest(np.array(p) - jitter, "uniform").pvalue


def permutations(pool, studies):
    for name, design in DESIGNS.items():
        p = np.array(list(pool.map(design, range(studies), chunksize=20)))
        uniform = uniformity(p, design.keywords["permutations"])
        print(f"{name}: p ≤ 0.05 in {np.mean(p <= 0.05):.1%}, mean p {p.mean():.3f}, KS p {uniform:.2f}", flush=True)


def noise_scores(seed):
    rows = []
    for tuning in ("nested", "paper"):
        connectomes = null_study(seed, [1] * 150, edges=1225)[0]
        y = np.random.default_rng([seed, 1]).normal(size=150)
        settings = {"imputers": CONNECTOME_IMPUTERS, "folds": 5, "repeats": 1, "tuning": tuning, "seed": seed}
        found = validated(connectomes, y, None, **settings)
        summary = found.summary().query("metric == 'r2'")
        claimed = [beats_chance(found, method, "complete") for method in found.plan.methods]
        rows.append(summary.assign(tuning=tuning, beats_chance=claimed, gains=summary["gain_low"] > 0))
    return pd.concat(rows)


def noise(pool, studies):
    scores = pd.concat(pool.map(noise_scores, range(studies)))
    print(scores.groupby(["tuning", "imputer"], sort=False)[["mean", "beats_chance", "gains"]].mean().round(3))


if __name__ == "__main__":
    study, default = {"permutations": (permutations, 5000), "noise": (noise, 100)}[sys.argv[1]]
    with ProcessPoolExecutor() as processes:
        study(processes, int(sys.argv[2]) if len(sys.argv) > 2 else default)
