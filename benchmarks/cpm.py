"""Prediction beside its peers: the paper's recipe in NumPy and scikit-learn, soft-impute, and cccpm.

cccpm needs PyTorch, so it has its own environment: `pip install cccpm==0.7.1` there, and name that environment's
Python in NIMISS_CCCPM_PYTHON.
"""

import json
import os
import resource
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit

import nimiss
from benchmarks.timing import Row, median_time
from nimiss.cpm.features import Features
from nimiss.cpm.imputers import rmc
from nimiss.cpm.inputs import Columns, Settings, Target
from nimiss.cpm.panels import EdgePanel, Scans
from nimiss.cpm.plan import make_plan
from nimiss.cpm.problem import Problem
from nimiss.data.connectomes import Connectomes
from nimiss.parallel import allocated_cores, thread_map

PAPER = {"tuning": "paper", "baselines": "none", "repeats": 1}
RECIPE = "NumPy and scikit-learn"
SHAPE = "855 people × 7 tasks × 35,778 edges"


def study(people=855, tasks=7, nodes=268, incomplete=0.25, lost_nodes=0, targets=1):
    """Edges with a mean, 20 personal factors and noise. One edge in 50 carries a factor that the targets share."""
    rng = np.random.default_rng(0)
    first, second = np.triu_indices(nodes, 1)
    factors = rng.standard_normal((people, 21), np.float32)
    loadings = 0.025 * rng.standard_normal((21, len(first)), np.float32)
    loadings[0] *= 2 * (rng.random(len(first)) < 0.02)
    means = rng.normal(0.25, 0.2, len(first)) + rng.normal(0, 0.05, (tasks, len(first)))
    means = means.astype(np.float32)
    edges = np.empty((people, tasks, len(first)), np.float32)

    def draw(person):
        own = np.random.default_rng([1, person])
        scans = own.standard_normal(dtype=np.float32, out=edges[person])
        scans *= 0.2
        scans += means + np.einsum("f,fe->e", factors[person], loadings)
        for scan in scans if lost_nodes else ():
            lost = np.isin(np.arange(nodes), own.choice(nodes, lost_nodes, replace=False))
            scan[lost[first] | lost[second]] = np.nan
        if own.random() < incomplete:
            scans[own.choice(tasks, own.integers(1, min(4, tasks)), replace=False)] = np.nan

    thread_map(draw, range(people), allocated_cores())
    y = 0.6 * factors[:, :1] + 0.8 * rng.normal(size=(people, targets))
    table = pd.DataFrame(y, columns=[f"y{number}" for number in range(targets)])
    return edges, table.assign(age=rng.uniform(8, 22, people), site=rng.choice(list("abcd"), people))


def predict(edges, table, **options):
    """The whole call, with the tables that a user looks at."""
    result = nimiss.run_cpm(edges, table=table, **{"target": "y*"} | options)
    return result.summary, result.predictions, result


def first_fold(edges, table):
    """Training people, test people, and the training people's inner folds, as nimiss draws them."""
    connectomes = Connectomes(edges, ~np.isnan(edges[:, :, 0]), None, tuple(map(str, range(edges.shape[1]))))
    plan = make_plan(connectomes, Target("y0", Columns.numbers(table["y0"])), Settings(repeats=1))
    train, test = map(np.flatnonzero, plan.split(0, 0))
    return train, test, plan.inner_folds(0, 0)[train]


def recipe_selection(edges, y, train):
    chosen = []
    for task in range(edges.shape[1]):
        rows = train[~np.isnan(edges[train, task, 0])]
        x, target = edges[rows, task], (y[rows] - y[rows].mean()).astype(np.float32)
        x -= x.mean(axis=0)
        r = target @ x / np.sqrt(np.einsum("ij,ij->j", x, x) * (target @ target))
        t = r * np.sqrt((len(rows) - 2) / (1 - r**2))
        chosen.append(np.flatnonzero(2 * stats.t.sf(np.abs(t), len(rows) - 2) < 0.01))
    return chosen, np.hstack([edges[:, task, columns] for task, columns in enumerate(chosen)])


def recipe_ridge(x, y, new, inner, sample=1):
    """The predictions, and the seconds that were saved by trying only one penalty in `sample`."""
    penalties = np.logspace(-3, 3, 50)[::sample] * x.var(axis=0).sum()
    folds = PredefinedSplit(inner)

    def squared_error(model, x, y):
        return -((model.predict(x) - y) ** 2).sum()

    start = time.perf_counter()
    search = GridSearchCV(Ridge(), {"alpha": penalties}, cv=folds, scoring=squared_error).fit(x, y)
    return search.predict(new), (time.perf_counter() - start - search.refit_time_) * (sample - 1)


def agreement(result, expected, edge_count, y):
    """In float32 an edge whose p is 0.0100000 may fall on either side, which moves the predictions a little."""
    difference = np.abs(result.predictions.query("fold == 1")["predicted"] - expected).max() / y.std()
    return f"{result.tuning['edges'][0]:,} edges against {edge_count:,}; predictions within {difference:.0e} SD"


def kernel(edges, result):
    """Each fold's three sums over every scan, and its symmetric Gram matrix."""
    sums = 6 * np.count_nonzero(~np.isnan(edges[:, :, 0])) * edges.shape[2]
    short, long = np.sort(result.tuning[["n_train", "edges"]].to_numpy(float), axis=1).T
    return {"kernel_flops": float(np.sum(sums + short**2 * long)), "single_precision": True}


def against_the_recipe(name, imputer):
    edges, table = study()
    y = table["y0"].to_numpy()
    seconds, (_, _, result) = median_time(lambda: predict(edges, table, imputers=imputer, **PAPER))
    train, test, inner = first_fold(edges, table)

    def one_fold():
        x = recipe_selection(edges, y, train)[1]
        filler = SimpleImputer() if imputer == "mean" else KNNImputer(n_neighbors=5)
        return recipe_ridge(filler.fit_transform(x[train]), y[train], filler.transform(x[test]), inner)[0], x.shape[1]

    peer_seconds, expected = median_time(one_fold, repeats=1, warm=False)
    work = f"{SHAPE}, 10 folds, {imputer}, the paper's tuning"
    agreed = agreement(result, *expected, y)
    return Row(name, work, RECIPE, seconds, 10 * peer_seconds, agreed, **kernel(edges, result))


def soft_impute_steps(x, objective):
    """How many steps soft-impute takes from the column means to this objective. Counted by a quicker SVD."""
    observed = ~np.isnan(x)
    a = np.nanmean(x, axis=0)
    for step in range(1, 5000):
        y = np.where(observed, x, a)
        squares, u = np.linalg.eigh(y @ y.T)
        s = np.sqrt(np.maximum(squares, rmc.TAU**2))
        a = ((u * (1 - rmc.TAU / s)) @ u.T) @ y
        if (s - rmc.TAU).sum(dtype=float) + np.sum((y - a) ** 2 * observed, dtype=float) / (2 * rmc.TAU) <= objective:
            return step
    raise RuntimeError("soft-impute did not reach the objective")


def against_soft_impute():
    edges, table = study()
    seconds, _ = median_time(lambda: predict(edges, table, imputers="rmc", **PAPER), repeats=1)
    train = first_fold(edges, table)[0]
    chosen, x = recipe_selection(edges, table["y0"].to_numpy(), train)
    x, scans = x[train], Scans.of(edges, ~np.isnan(edges[train, :, 0]), train)
    parts = [(EdgePanel(scans, task), columns) for task, columns in enumerate(chosen)]
    features = Features(Problem.without_target(len(train), len(train)), parts)
    fill = rmc.prepare(features)
    a = np.hstack([fill(block) + block.offset for block in features]).astype(float)
    objective = np.linalg.svd(a, compute_uv=False).sum() + np.nansum((x - a) ** 2) / (2 * rmc.TAU)
    steps = soft_impute_steps(x, objective)

    def one_step():
        u, s, vt = np.linalg.svd(np.where(np.isnan(x), a, x), full_matrices=False)
        return (u * np.maximum(s - rmc.TAU, 0)) @ vt

    peer_seconds = 10 * steps * median_time(one_step)[0]
    work = f"{SHAPE}, 10 folds, rmc, the paper's tuning"
    return Row("C3", work, "soft-impute alone", seconds, peer_seconds, f"the same objective after {steps} steps")


CCCPM = """
import json, logging, sys, time
import numpy as np
from cccpm import CPMAnalysis, PThreshold, TaskType, UnivariateEdgeSelection
from sklearn.model_selection import PredefinedSplit

data = np.load("study.npz")
selection = UnivariateEdgeSelection("pearson", edge_selection=[PThreshold([0.01], [None])])
analysis = CPMAnalysis(
    "out", TaskType.regression, cv=PredefinedSplit(data["folds"]), edge_selection=selection, n_permutations=1000
)
logging.disable()
analysis.has_covariates = False
x, y, covariates = data["x"], data["y"], np.empty((len(data["y"]), 0))
seconds = []
for _ in range(4):  # only the folds and permutations: its run() adds figures, edge statistics and a report
    start = time.perf_counter()
    analysis._single_run(x, y[:, None], covariates)
    analysis._single_run(x, analysis._create_permuted_y(y), covariates, perm_run=True)
    seconds.append(time.perf_counter() - start)
json.dump(float(np.median(seconds[1:])), open("seconds.json", "w"))
"""


def against_cccpm():
    edges, table = study(300, 1, 100, incomplete=0)
    options = {"model": "sum", "permutations": 1000, "baselines": "none", "repeats": 1}
    seconds, (_, predictions, _) = median_time(lambda: predict(edges, table, **options))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        np.savez(folder / "study.npz", x=edges[:, 0], y=table["y0"], folds=predictions["fold"])
        subprocess.run([os.environ["NIMISS_CCCPM_PYTHON"], "-c", CCCPM], cwd=folder, check=True, capture_output=True)
        peer_seconds = json.loads((folder / "seconds.json").read_text())
        theirs = pd.read_csv(folder / "out" / "cv_predictions.csv")
    theirs = theirs.query("model == 'connectome' and network == 'both'").sort_values("sample_index")
    difference = np.abs(theirs["y_pred"].to_numpy() - predictions["predicted"]).max() / table["y0"].std()
    work = "300 people, 100 nodes, sum, 1,000 permutations"
    return Row("C4", work, "cccpm 0.7.1", seconds, peer_seconds, f"predictions within {difference:.0e} SD")


def nested_against_paper():
    edges, table = study()
    paper, _ = median_time(lambda: predict(edges, table, imputers="mean", **PAPER))
    nested, _ = median_time(lambda: predict(edges, table, imputers="mean", **PAPER | {"tuning": "nested"}))
    return Row("C5", "C1 with nested tuning", "C1", nested, paper)


def large_cohort():
    edges, table = study(11_000, 4)
    predict(edges[:100], table[:100], imputers="mean", **PAPER)
    seconds, (_, _, result) = median_time(lambda: predict(edges, table, imputers="mean", **PAPER), 1, warm=False)
    peak_gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # before the peer adds its own
    y = table["y0"].to_numpy()
    train, test, inner = first_fold(edges, table)
    start = time.perf_counter()
    x, filler = recipe_selection(edges, y, train)[1], SimpleImputer()
    x, new = filler.fit_transform(x[train]), filler.transform(x[test])
    saved = recipe_ridge(x, y[train], new, inner, sample=50)[1]
    peer_seconds = 10 * (time.perf_counter() - start + saved)
    expected = Ridge(alpha=result.tuning["penalty"][0]).fit(x, y[train]).predict(new)
    work = "11,000 people × 4 tasks × 35,778 edges, 10 folds, mean, the paper's tuning"
    agreed = agreement(result, expected, x.shape[1], y)
    return Row("C6", work, RECIPE, seconds, peer_seconds, agreed, peak_gib, **kernel(edges, result))


def wide(name, work, shape, **options):
    edges, table = study(**shape)
    predict(edges[:60, :, :780].copy(), table[:60], **options | {"repeats": 1})
    seconds, _ = median_time(lambda: predict(edges, table, **{"repeats": 1} | options), repeats=1, warm=False)
    return Row(name, work, "", seconds, None)


def cores(name, work, shape, **options):
    edges, table = study(*shape)
    predict(edges, table, repeats=1)
    seconds = [median_time(partial(predict, edges, table, **options, jobs=jobs), warm=False)[0] for jobs in (None, 1)]
    return Row(name, work, "one core", *seconds)


SMALL = {"people": 584, "tasks": 3, "nodes": 160, "incomplete": 0.8}
WIDE = {
    "cpm-default": ("584 people × 3 tasks × 12,720 edges, all defaults: 10 × 10 folds", SMALL, {"repeats": 10}),
    "cpm-baselines": (f"{SHAPE}, 10 folds, nested, with the baselines", {}, {}),
    "cpm-400-nodes": ("the same with 400 nodes", {"nodes": 400}, {}),
    "cpm-node-gaps": ("the same with 268 nodes, 3 of them lost in every scan", {"lost_nodes": 3}, {}),
    "cpm-covariates": ("the same without gaps, adjusted for age and site", {}, {"covariates": "age,site"}),
    "cpm-select-none": (f"{SHAPE}, 10 folds, nested, with the baselines, every edge", {}, {"select": "none"}),
    "cpm-20-targets": ("584 people × 3 tasks × 12,720 edges, 10 folds, 20 targets", SMALL | {"targets": 20}, {}),
}
CASES = {
    "C1": partial(against_the_recipe, "C1", "mean"),
    "C2": partial(against_the_recipe, "C2", "knn"),
    "C3": against_soft_impute,
    "C4": against_cccpm,
    "C5": nested_against_paper,
    "C6": large_cohort,
    "cpm-cores": partial(cores, "cpm-cores", f"{SHAPE}, defaults, 2 × 10 folds", (855, 7), repeats=2),
    "cpm-permutations": partial(
        cores,
        "cpm-permutations",
        "150 people × 2 tasks × 35,778 edges, defaults, 200 permutations",
        (150, 2),
        repeats=1,
        permutations=200,
    ),
    **{name: partial(wide, name, work, shape, **options) for name, (work, shape, options) in WIDE.items()},
}
