"""missForest (Stekhoven and Bühlmann, 2012): each column in turn is predicted from the others by a random forest."""

from math import isqrt

import numpy as np

from nimiss.impute.columns import Columns
from nimiss.impute.trees import forest_predictions

TREES, MOST_PASSES = 100, 10
LEAST_IN_LEAF = {"number": 5, "class": 1}


def fill(columns: Columns, rng: np.random.Generator, components: int | None) -> np.ndarray:
    gaps = np.isnan(columns.values)
    n, numeric = columns.training, columns.classes == 0
    order = [column for column in np.argsort(gaps[:n].sum(axis=0), kind="stable") if gaps[:, column].any()]
    seeds = rng.integers(2**63, size=(MOST_PASSES, gaps.shape[1]))
    # Trees magnify the last bit of a z-score, which depends on the column's units.
    filled = np.nan_to_num(columns.values).round(7)
    change = np.full(2, np.inf)
    for pass_seeds in seeds:
        before, earlier_change = filled.copy(), change
        for column in order:
            filled[gaps[:, column], column] = _predict(columns, filled, column, pass_seeds[column])
        moved = (filled - before)[:n]
        change = np.array(
            [np.sum(moved[:, numeric] ** 2) / (np.sum(filled[:n, numeric] ** 2) or 1), np.sum(moved[:, ~numeric] != 0)]
        )
        if not (change < earlier_change).any():
            return before
    return filled


def _predict(columns: Columns, filled: np.ndarray, column: int, seed: int) -> np.ndarray:
    gaps = np.isnan(columns.values[:, column])
    known = np.flatnonzero(~gaps[: columns.training])
    target, classes = filled[known, column], columns.classes[column]
    features = filled.T.copy()
    for other in np.flatnonzero(columns.classes):
        features[other] = _level_means(filled[:, other].astype(int), known, target == 0 if classes else target)
    features = np.delete(features, column, axis=0)
    x = features.take(known, axis=1)
    shares = forest_predictions(
        x,
        x.argsort(axis=1, kind="stable").astype(np.uint32),
        target.astype(np.uint32) if classes else np.zeros(len(known), np.uint32),
        np.ones(len(known)) if classes else target,
        features.compress(gaps, axis=1),
        max(int(classes), 1),
        TREES,
        isqrt(filled.shape[1]),
        LEAST_IN_LEAF["class" if classes else "number"],
        np.uint64(seed),
    )
    return columns.decode(column, shares)


def _level_means(codes: np.ndarray, known: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Classes have no order for a tree to split on, so give them that of the target."""
    sums, counts = (np.bincount(codes[known], weights, codes.max() + 1) for weights in (target, None))
    return ((sums + target.mean()) / (counts + 1))[codes]
