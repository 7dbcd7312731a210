"""Small generated studies, and a short way to cross-validate them."""

import numpy as np
import pandas as pd

from nimiss.cpm.inputs import Columns, Settings, Target
from nimiss.cpm.plan import make_plan
from nimiss.cpm.validation import cross_validate
from nimiss.data.connectomes import Connectomes
from nimiss.parallel import Runner

TASKS = ("rest", "nback", "faces")
QUICK = {"folds": 3, "repeats": 1, "select": 0.05, "jobs": 1}


def study(people=70, tasks=3, nodes=14, missing=0.2, gaps=0.0, signal=0.12, seed=0):
    """Edges with NaN for missing scans (everyone keeps one) and node gaps, and the number that they carry."""
    rng = np.random.default_rng(seed)
    first, second = np.triu_indices(nodes, 1)
    y = rng.normal(size=people)
    effect = signal * rng.normal(size=len(first)) * (rng.random(len(first)) < 0.4)
    own = 0.15 * rng.normal(size=(people, 1, len(first))) + np.outer(y, effect)[:, None]
    edges = rng.normal(0.3, 0.2, (tasks, len(first))) + own + 0.2 * rng.normal(size=(people, tasks, len(first)))
    absent = rng.random((people, tasks)) < missing
    absent[np.arange(people), rng.integers(tasks, size=people)] = False
    edges[absent] = np.nan
    lost = rng.random((people, tasks, nodes)) < gaps
    edges[lost[..., first] | lost[..., second]] = np.nan
    return edges.astype(np.float32), y


def as_connectomes(edges):
    tasks = tuple(str(task + 1) for task in range(edges.shape[1]))
    return Connectomes(edges, ~np.isnan(edges).all(axis=2), None, tasks)


def as_target(y, classes=0, auxiliary=None):
    columns = (
        Columns(("y",), np.array(y, float)[:, None], (tuple("abcdef"[:classes]),)) if classes else Columns.numbers(y)
    )
    return Target("y", columns, None if auxiliary is None else Columns.numbers(auxiliary))


def in_classes(y, classes):
    return np.searchsorted(np.quantile(y, np.arange(1, classes) / classes), y)


def validate(
    edges, y, *, classes=0, auxiliary=None, covariates=None, groups=None, given=None, explain=False, **settings
):
    settings = {"folds": 3, "repeats": 1, "baselines": (), "select": ("0.05",)} | settings
    connectomes = as_connectomes(edges)
    if isinstance(covariates, np.ndarray):
        covariates = Columns.numbers(covariates)
    target = as_target(y, classes, auxiliary)
    plan = make_plan(connectomes, target, Settings(**settings), covariates=covariates, groups=groups, folds=given)
    return cross_validate(connectomes, [plan], Runner(), explain=explain)[0]


def score(validation, imputer, metric, column="mean", **where):
    summary = validation.summary()
    for name, value in {"imputer": imputer, "metric": metric, **where}.items():
        summary = summary[summary[name] == value]
    return summary[column].item()


def table_of(y):
    ids = [f"p{person:03}" for person in range(len(y))]
    age = np.random.default_rng(9).uniform(8, 20, len(y))
    return pd.DataFrame({"id": ids, "y": y, "kind": np.where(y > 0, "high", "low"), "age": age})


def save_study(folder, edges, y):
    """The arguments that name its files."""
    table = table_of(y)
    np.savez(folder / "connectomes.npz", edges=edges, subject=table["id"].tolist(), task=TASKS)
    table.to_csv(folder / "people.csv", index=False)
    return [folder / "connectomes.npz", "--table", folder / "people.csv"]
