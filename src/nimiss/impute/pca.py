"""Regularised iterative PCA (Josse and Husson, 2016). Classes enter as indicators, weighted as in FAMD."""

from dataclasses import dataclass

import numpy as np

from nimiss.compiled import kernel
from nimiss.impute.columns import Columns

MOST_COMPONENTS = 5  # that cross-validation tries
LEAST_PASSES, MOST_PASSES, THRESHOLD = 5, 1000, 1e-6


@dataclass(frozen=True)
class Fit:
    """A row x, with classes as indicators, is fitted by centre + (x - centre) @ smoother."""

    components: int
    filled: np.ndarray  # the training rows
    centre: np.ndarray
    smoother: np.ndarray


def fill(columns: Columns, rng: np.random.Generator, components: int | None) -> np.ndarray:
    model = fit(columns, components)
    rows = model.filled
    if columns.training < len(columns.values):
        rows = np.vstack([rows, _fixed_points(model, _encoded(columns, slice(columns.training, None)))])
    return np.column_stack([columns.decode(column, rows[:, span]) for column, span in enumerate(columns.spans())])


def fit(columns: Columns, components: int | None) -> Fit:
    """With no number of components given, take the first local minimum of generalised cross-validation.

    The search starts at one. With few columns the criterion often prefers none, even at a correlation of 0.8,
    whereas one component of unrelated columns is shrunk to almost nothing.
    """
    rows = _encoded(columns, slice(columns.training))
    n, width = rows.shape
    indicator = np.repeat(columns.classes > 0, np.maximum(columns.classes, 1))
    p = width - np.count_nonzero(columns.classes)  # the indicators of a column sum to 1
    gaps = np.isnan(rows)
    gap_rows, gap_columns = np.divmod(np.flatnonzero(gaps), width)
    centre = np.where(gaps, 0, rows).sum(axis=0) / (n - gaps.sum(axis=0))
    start = np.where(gaps, centre, rows)

    def with_components(count: int) -> Fit:
        if not count:
            return Fit(0, start, centre, np.zeros((width, width)))
        filled = start.copy()
        return Fit(count, filled, *_iterate(filled, gap_rows, gap_columns, indicator, p, count))

    most = min(n - 2, p - 1)
    if components is not None or most <= 1:
        return with_components(most if components is None else min(components, most))

    cells = int((~np.isnan(columns.values[:n])).sum(axis=0) @ np.maximum(columns.classes - 1, 1))
    weights = ~gaps / np.where(indicator, centre, 1)

    def criterion(model: Fit) -> float:
        freedom = cells - p - model.components * (n + p - model.components - 1)
        residuals = (model.filled - model.centre) @ (np.eye(width) - model.smoother)
        return np.vdot(weights, residuals**2) / freedom**2 if freedom > 0 else np.inf

    best = with_components(1)
    least = criterion(best)
    for count in range(2, min(most, MOST_COMPONENTS) + 1):
        model = with_components(count)
        if (score := criterion(model)) >= least:
            break
        best, least = model, score
    return best


def _encoded(columns: Columns, rows: slice) -> np.ndarray:
    return np.hstack([columns.encode(column, cells) for column, cells in enumerate(columns.values[rows].T)])


def _fixed_points(model: Fit, rows: np.ndarray) -> np.ndarray:
    """Where the passes would take new rows if the components stood still."""
    patterns, pattern_of = np.unique(np.isnan(rows), axis=0, return_inverse=True)
    centred = np.nan_to_num(rows - model.centre)
    for index, gaps in enumerate(patterns):
        members = np.flatnonzero(pattern_of.ravel() == index)
        feedback = np.linalg.pinv(np.eye(gaps.sum()) - model.smoother[np.ix_(gaps, gaps)], rcond=1e-10)
        centred[np.ix_(members, gaps)] = centred[members] @ model.smoother[:, gaps] @ feedback
    return centred + model.centre


@kernel
def _iterate(
    x: np.ndarray, gap_rows: np.ndarray, gap_columns: np.ndarray, indicator: np.ndarray, p: int, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Fill x (n × width, of rank p at most) in place, and return the centre and the smoother of `Fit`."""
    n, width = x.shape
    centre, scale, offset = np.zeros(width), np.empty(width), np.empty(width)
    smoother = np.empty((width, width))
    for i in range(n):
        for j in range(width):
            centre[j] += x[i, j] / n
    previous = np.inf
    for done in range(1, MOST_PASSES + 1):
        gram = np.dot(x.T, x)
        for j in range(width):
            scale[j] = np.sqrt(max(centre[j] if indicator[j] else gram[j, j] / n - centre[j] ** 2, 1e-12))
        for j in range(width):
            for k in range(width):
                gram[j, k] = (gram[j, k] / n - centre[j] * centre[k]) / (scale[j] * scale[k])
        squares, vectors = np.linalg.eigh(gram)  # d², the smallest first
        objective = 0.0  # the mean squared distance of a row from its fit, on the common scale
        for s in range(width - count):
            objective += max(squares[s], 0.0)
        noise = n * p / min(p, n - 1) * objective / ((n - 1 - count) * (p - count))
        noise = min(noise, max(squares[width - count - 1], 0.0))
        smoother.fill(0.0)
        for s in range(width - count, width):
            if squares[s] > 1e-12:
                objective += noise**2 / squares[s]
                for j in range(width):
                    for k in range(width):
                        smoother[j, k] += (1 - noise / squares[s]) * vectors[j, s] * vectors[k, s] * scale[k] / scale[j]
        for k in range(width):
            offset[k] = centre[k]
            for j in range(width):
                offset[k] -= centre[j] * smoother[j, k]
        fitted = np.dot(x, smoother)
        for gap in range(len(gap_rows)):  # only observed cells count
            i, j = gap_rows[gap], gap_columns[gap]
            objective -= ((fitted[i, j] + offset[j] - x[i, j]) / scale[j]) ** 2 / n
        settled = abs(1 - objective / previous) < THRESHOLD or objective < THRESHOLD
        if done == MOST_PASSES or (settled and done >= LEAST_PASSES):
            break
        previous = objective
        for gap in range(len(gap_rows)):
            i, j = gap_rows[gap], gap_columns[gap]
            centre[j] += (fitted[i, j] + offset[j] - x[i, j]) / n
            x[i, j] = fitted[i, j] + offset[j]
    return centre, smoother
