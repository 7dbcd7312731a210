"""Scores of held-out predictions, and the corrected resampled t-test on them.

A score comes as one value for each fold, whose mean is the score. For one that pools the folds, a fold's value is the
score plus what its people add to it (their influence), so that every score has paired differences.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

CHANCE = {"r2": 0.0, "auc": 0.5}


def lead_metric(classes: int) -> str:
    return "auc" if classes else "r2"


def metric_names(classes: int) -> tuple[str, ...]:
    return ("auc", "balanced_accuracy") if classes else ("r2", "r", "mae", "paper_r")


def fold_values(held_out: np.ndarray, folds: np.ndarray, classes: int) -> np.ndarray:
    """Responses × metrics × the folds that occur; NaN for a fold without a value.

    `held_out` is responses × people × (observed, predicted, scores...).
    """
    order = np.argsort(folds, kind="stable")
    starts = np.unique(folds[order], return_index=True)[1]
    held_out = held_out[:, order]
    if np.isnan(held_out[..., 1]).any():  # a score on only some of the folds would flatter the method
        return np.full((len(held_out), len(metric_names(classes)), len(starts)), np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        if classes:
            values = np.array([_of_classes(one, starts, classes) for one in held_out])
        else:
            values = _of_numbers(held_out[..., 0].copy(), held_out[..., 1].copy(), starts)
    return np.where(np.isfinite(values), values, np.nan)


def mean_of_folds(values: np.ndarray) -> np.ndarray:
    """Along the last axis, over the folds that have a value."""
    count = np.isfinite(values).sum(axis=-1)
    return np.nansum(values, axis=-1) / np.where(count, count, np.nan)


def _of_numbers(observed: np.ndarray, predicted: np.ndarray, starts: np.ndarray) -> np.ndarray:
    people = observed.shape[1]

    def spread_over_folds(terms: np.ndarray) -> np.ndarray:
        """Values whose mean over the folds is the terms' mean over people."""
        return np.add.reduceat(terms, starts, axis=1) * len(starts) / people

    def pooled(terms: np.ndarray) -> np.ndarray:
        mean = terms.mean(axis=1, keepdims=True)
        return mean + spread_over_folds(terms - mean)

    errors = observed - predicted
    x, z = (values - values.mean(axis=1, keepdims=True) for values in (observed, predicted))
    variance = (x**2).mean(axis=1, keepdims=True)
    r2 = pooled(x**2 - errors**2) / variance
    sizes = np.diff(starts, append=people)
    if np.median(sizes) < 3:  # a fold of one or two has no R² of its own
        paper_r = np.broadcast_to(np.sqrt(np.maximum(r2.mean(axis=1, keepdims=True), 0)), r2.shape)
    else:
        within = x - np.repeat(np.add.reduceat(x, starts, axis=1) / sizes, sizes, axis=1)
        unexplained = spread_over_folds(errors**2) / spread_over_folds(within**2)
        paper_r = np.sqrt(np.maximum(1 - unexplained, 0))
    x, z = x / np.sqrt(variance), z / np.sqrt((z**2).mean(axis=1, keepdims=True))
    r = (x * z).mean(axis=1, keepdims=True)
    return np.stack([r2, r + spread_over_folds(x * z - r * (x**2 + z**2) / 2), pooled(np.abs(errors)), paper_r], axis=1)


def _of_classes(held_out: np.ndarray, starts: np.ndarray, classes: int) -> np.ndarray:
    observed, predicted, scores = held_out[:, 0].astype(int), held_out[:, 1], held_out[:, 2:]
    sizes = np.bincount(observed, minlength=classes)
    right = predicted == observed
    recalls = np.bincount(observed, right, classes) / sizes
    influence = (right - recalls[observed]) / sizes[observed] / np.count_nonzero(sizes)
    accuracy = recalls[sizes > 0].mean() + len(starts) * np.add.reduceat(influence, starts)
    folds = zip(np.split(observed, starts[1:]), np.split(scores, starts[1:]), strict=True)
    auc = np.array([area_under_curve(*fold)[0] if len(fold[0]) > 1 else np.nan for fold in folds])
    if np.isnan(auc).mean() > 0.5:  # most folds hold one class, as when one person is left out
        area, influence = area_under_curve(observed, scores)
        auc = area + len(starts) * np.add.reduceat(influence, starts)
    return np.array([auc, accuracy if np.count_nonzero(sizes) > 1 else accuracy * np.nan])


def area_under_curve(observed: np.ndarray, scores: np.ndarray) -> tuple[float, np.ndarray]:
    """The AUC, for three or more classes the mean of each against the rest, and each person's influence on it."""
    areas, influence = [], np.zeros(len(observed))
    for column, score in enumerate(scores.T):
        member = observed == (1 if scores.shape[1] == 1 else column)
        if member.any() and not member.all():
            wins = _share_below(score[member], score[~member])
            areas.append(wins.mean())
            influence[member] += (wins - areas[-1]) / len(wins)
            influence[~member] += (1 - _share_below(score[~member], score[member]) - areas[-1]) / (~member).sum()
    return (float(np.mean(areas)), influence / len(areas)) if areas else (np.nan, influence)


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    others = np.sort(others)
    return (others.searchsorted(values, "left") + others.searchsorted(values, "right")) / (2 * len(others))


@dataclass(frozen=True)
class Estimate:
    mean: float = np.nan
    low: float = np.nan  # of the 95% interval
    high: float = np.nan
    p: float = np.nan  # two-sided, against 0


def corrected_t_test(values: np.ndarray) -> Estimate:
    """Nadeau and Bengio's test on repeats × folds, which allows for the overlap of training sets."""
    mean = float(mean_of_folds(values).mean())
    known = values[np.isfinite(values)]
    folds = len(known) / len(values)
    if np.isnan(mean) or folds <= 1:
        return Estimate(mean)
    error = float(np.sqrt(known.var(ddof=1) * (1 / len(known) + 1 / (folds - 1))))
    if error < 1e-12:
        return Estimate(mean, mean, mean, 1.0) if abs(mean) < 1e-12 else Estimate(mean)
    margin = float(stdtrit(len(known) - 1, 0.975)) * error
    return Estimate(mean, mean - margin, mean + margin, 2 * float(stdtr(len(known) - 1, -abs(mean) / error)))
