"""Connectome imputers.

Each is `prepare(features) -> Fill`. It learns from the training rows, and fills a test row from that row and the
training rows alone.
"""

from collections.abc import Callable

import numpy as np

from nimiss.cpm.features import Features, Fill
from nimiss.cpm.imputers import averages, knn, rmc
from nimiss.cpm.panels import EdgePanel, Scans
from nimiss.cpm.problem import Problem

IMPUTERS: dict[str, Callable[[Features], Fill]] = {
    "task-average": averages.task_average,
    "mean": averages.mean,
    "constant": averages.constant,
    "rmc": rmc.prepare,
    "knn": knn.prepare,
}
NEED_TRAINING_DATA = ("rmc", "knn")  # to fill a new person, so their models cannot be shared
EDGE_BY_EDGE = ("task-average", "mean")  # the fill of an edge does not depend on which others were selected


def fill_connectomes(
    imputer: str, edges: np.ndarray, present: np.ndarray | None = None, training: np.ndarray | None = None
) -> np.ndarray:
    """A copy of `edges` (people × tasks × edges) with its NaN, and scans that are not `present`, filled.

    The imputer is fitted on `training`, or else on `edges`. An edge that no training person has stays NaN.
    """
    first = 0 if training is None else len(training)
    everyone = edges if training is None else np.concatenate([training, edges])
    scans = Scans.of(everyone, None if present is None else np.pad(present, ((first, 0), (0, 0)), constant_values=True))
    problem = Problem.without_target(len(everyone), first or len(edges))
    columns = np.arange(everyone.shape[2])
    features = Features(problem, [(EdgePanel(scans, task), columns) for task in range(everyone.shape[1])])
    fill = IMPUTERS[imputer](features)
    filled = scans.edges[first:].copy()
    for block in features:
        wanted = block.gappy >= first
        rows = block.gappy[wanted]
        guesses = fill(block)[rows] + np.where(block.counts > 0, block.offset, np.nan)
        span = filled[:, block.panel.task, block.columns[0] : block.columns[-1] + 1]
        span[rows - first] = np.where(block.missing[wanted], guesses, span[rows - first])
    return filled
