"""All of a task's edges as no more columns than there are people, for `--select none`.

Centring, covariates and every imputer only mix whole rows, and ridge and the SVM see only the rows' inner products.
So any matrix with the task's Gram matrix gives the same predictions, and its Cholesky factor is the smallest.
The Gram matrix is computed once for all folds and targets. Edges with node gaps are not mixed by rows, and stay out.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from nimiss.cpm.panels import EdgePanel, Scans, pick
from nimiss.parallel import Arrays, Runner

_STEP = 2048  # edges at a time


@dataclass(frozen=True)
class RotatedPanel:
    task: int
    present: np.ndarray
    first_feature: int
    factor: np.ndarray  # (people + 1) × columns: each scan, or in its absence the own average; then a scan of ones
    pivots: np.ndarray  # the rows in which `factor` is triangular
    triangle: np.ndarray  # those rows, in double precision

    def read(self, people: np.ndarray, columns: np.ndarray, task: int) -> np.ndarray:
        return pick(self.factor, np.where(self.present[people, task], people, -1), columns)

    def own_average(self, people: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return pick(self.factor, people, columns)

    def ones(self, columns: np.ndarray) -> np.ndarray:
        return self.factor[-1, columns]


@dataclass(frozen=True)
class Rotation:
    panels: list[RotatedPanel]
    whole: np.ndarray  # the edges that were rotated
    gappy: np.ndarray  # the others

    def edge_weights(self, scans: Scans, task: int, weights: np.ndarray) -> np.ndarray:
        """Weights on a task's rotated columns (columns × outputs), as weights on its `whole` edges."""
        panel = self.panels[task]
        mix = solve_triangular(panel.triangle, weights, lower=True, trans="T")
        return np.vstack([rows[panel.pivots].T @ mix for rows in _rows(scans, task, self.whole)])


def rotate(scans: Scans, runner: Runner) -> Rotation | None:
    """None where too few edges are whole for it to pay."""
    people, tasks, count = scans.shape
    has_gap = np.zeros(count, bool)
    for person, task in np.argwhere(scans.present):
        has_gap |= np.isnan(scans.edges[scans.rows[person, task], task])
    whole = np.flatnonzero(~has_gap)
    if len(whole) < 2 * people:
        return None
    panels = []
    for task, found in enumerate(runner.map("Gram matrices", _factor, (scans, whole), range(tasks))):
        first_feature = tasks * count + task * (people + 1)
        factor, pivots = found["factor"], found["pivots"]
        panels.append(
            RotatedPanel(task, scans.present, first_feature, factor.astype(np.float32), pivots, factor[pivots])
        )
    return Rotation(panels, whole, np.flatnonzero(has_gap))


def _rows(scans: Scans, task: int, whole: np.ndarray) -> Iterator[np.ndarray]:
    panel, people = EdgePanel(scans, task), np.arange(len(scans.rows))
    absent = np.flatnonzero(~scans.present[:, task])
    for start in range(0, len(whole), _STEP):
        columns = whole[start : start + _STEP]
        rows = np.ones((len(people) + 1, len(columns)))
        rows[:-1] = panel.read(people, columns, task)
        rows[absent] = np.nan_to_num(panel.own_average(absent, columns))
        yield rows


def _factor(shared: tuple[Scans, np.ndarray], task: int) -> Arrays:
    scans, whole = shared
    gram = np.zeros((len(scans.rows) + 1,) * 2)
    for rows in _rows(scans, task, whole):
        gram += rows @ rows.T
    length = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    gram /= length
    gram /= length[:, None]
    lower, order, rank, _ = lapack.dpstrf(gram.T, lower=True, tol=1e-12, overwrite_a=True)
    factor = np.empty((len(gram), rank))
    factor[order - 1] = np.tril(lower[:, :rank])
    return {"factor": factor * length[:, None], "pivots": order[:rank] - 1}
