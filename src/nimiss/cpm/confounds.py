"""Covariates as a design matrix, and least squares on it when each edge has its own missing rows."""

from dataclasses import dataclass

import numpy as np

from nimiss.cpm.inputs import Columns


@dataclass(frozen=True)
class Coding:
    """How covariates become a design. Everything in it comes from training people."""

    level_counts: np.ndarray  # covariates; 0 for a number
    fill: np.ndarray  # covariates; the mean or the mode
    centre: np.ndarray  # design columns after the intercept
    scale: np.ndarray

    @classmethod
    def fit(cls, covariates: Columns, train: np.ndarray) -> "Coding":
        values = covariates.values[train]
        counts = np.array([len(levels) for levels in covariates.levels])
        fill = np.array(
            [_typical(column[~np.isnan(column)], count) for column, count in zip(values.T, counts, strict=True)]
        )
        spread = _spread_out(values, counts, fill)
        constant = (spread == spread[0]).all(axis=0)
        return cls(
            counts, fill, spread.mean(axis=0), np.where(constant, 0, 1 / np.where(constant, 1, spread.std(axis=0)))
        )

    def design(self, values: np.ndarray) -> np.ndarray:
        """An intercept, the numbers and an indicator for each level. With no reference level, labels do not count."""
        spread = _spread_out(values, self.level_counts, self.fill)
        return np.column_stack([np.ones(len(values)), (spread - self.centre) * self.scale])


def _typical(observed: np.ndarray, level_count: int) -> float:
    if not observed.size:
        return 0.0
    if not level_count:
        return float(observed.mean())
    codes = observed.astype(int)
    return float(codes[np.bincount(codes)[codes].argmax()])


def _spread_out(values: np.ndarray, level_counts: np.ndarray, fill: np.ndarray) -> np.ndarray:
    columns = np.where(np.isnan(values), fill, values).T[..., None]
    return np.hstack([c == np.arange(n) if n else c for c, n in zip(columns, level_counts, strict=True)], dtype=float)


def orthonormal(design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A basis of the design's columns, and the matrix that takes its coefficients to the shortest of the design's."""
    basis, sizes, directions = np.linalg.svd(design, full_matrices=False)
    rank = np.count_nonzero(sizes > 1e-8 * sizes.max(initial=0))
    return basis[:, :rank], directions[:rank].T / sizes[:rank]


def column_pairs(basis: np.ndarray) -> np.ndarray:
    """The products of each pair of columns, as pairs × rows. Their sums over some rows are normal equations."""
    first, second = np.triu_indices(basis.shape[1])
    return basis.T[first] * basis.T[second]


def solve_by_edge(lost: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Coefficients (basis × edges) on an orthonormal basis, given the sums of `column_pairs` over each edge's gaps."""
    size = len(moments)
    damped = 1 + 1e-6  # an edge may have lost everyone of some level
    if size == 1:
        return moments / (damped - lost)
    coefficients = moments.astype(float)
    first, second = np.triu_indices(size)
    with_gaps = np.flatnonzero(lost.any(axis=0))
    for edges in np.array_split(with_gaps, 1 + len(with_gaps) * size**2 // 2**22):
        normal = np.empty((len(edges), size, size))
        normal[:, first, second] = normal[:, second, first] = damped * (first == second) - lost[:, edges].T
        coefficients[:, edges] = np.linalg.solve(normal, coefficients.T[edges, :, None])[..., 0].T
    return coefficients
