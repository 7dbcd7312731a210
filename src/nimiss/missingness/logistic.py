"""Logistic regression, for many outcomes at once that each add one column to a shared design."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

_MOST_STEPS = 30
_TOLERANCE = 1e-6  # of a Newton step, in standard errors; the error after that step is about its square
_RIDGE = 1e-12  # lets a column that an outcome's rows leave empty show up as a huge standard error
_WIDEST_SE = 100.0  # log odds per SD. Beyond it an estimate is running to infinity, or is not identified.


@dataclass(frozen=True)
class Logistic:
    """Each array leads with outcomes. A coefficient with no finite estimate is NaN."""

    estimate: np.ndarray
    se: np.ndarray
    deviance: np.ndarray
    rows: np.ndarray
    events: np.ndarray


def p_of_z(z: np.ndarray) -> np.ndarray:
    return 2 * ndtr(-np.abs(z))


def fit_logistic(strata: np.ndarray, x: np.ndarray, event: np.ndarray, own: np.ndarray | None = None) -> Logistic:
    """An intercept for each stratum, then the columns of `x`, then a column of `own` (rows × outcomes, NaN allowed).

    `strata` is rows × intercepts, with a single 1 in each row.
    """
    centres, scales = x.mean(axis=0), _spread(x)
    shared = np.column_stack([strata, (x - centres) / scales])
    rate = (event @ strata + 0.5) / (strata.sum(axis=0) + 1)
    start = np.concatenate([np.log(rate / (1 - rate)), np.zeros(x.shape[1])])[None]
    present = np.ones((1, len(event)), dtype=bool)
    beta, covariance, deviance = _newton(shared, None, present, event, start)
    centres, scales = centres[None], scales[None]
    if own is not None:
        present = ~np.isnan(own.T)
        filled = np.where(present, own.T, 0.0)
        counts = np.maximum(present.sum(axis=1, keepdims=True), 1)
        centre = filled.sum(axis=1, keepdims=True) / counts
        filled = (filled - centre) * present
        scale = np.sqrt((filled**2).sum(axis=1, keepdims=True) / counts)
        scale[scale <= 1e-12 * np.abs(centre)] = np.inf  # a constant outcome
        start = np.tile(np.append(np.clip(beta[0], -10, 10), 0.0), (len(filled), 1))
        beta, covariance, deviance = _newton(shared, filled / scale, present, event, start)
        centres = np.column_stack([np.repeat(centres, len(beta), axis=0), centre])
        scales = np.column_stack([np.repeat(scales, len(beta), axis=0), scale])
    estimate, se = _in_own_units(beta, covariance, centres, scales)
    return Logistic(estimate, se, deviance, present.sum(axis=1), (present & event).sum(axis=1))


def _spread(x: np.ndarray) -> np.ndarray:
    scales = x.std(axis=0)
    return np.where(scales > 0, scales, 1.0)


def _newton(
    shared: np.ndarray, own: np.ndarray | None, present: np.ndarray, event: np.ndarray, beta: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`own` and `present` are outcomes × rows. An outcome stops once it has converged, whatever its neighbours do."""
    p, size = shared.shape[1], beta.shape[1]
    upper = np.triu_indices(p)
    products = shared[:, upper[0]] * shared[:, upper[1]]
    beta, covariance = beta.copy(), np.empty((len(beta), size, size))
    active = np.arange(len(beta))

    def linear(chosen: np.ndarray) -> np.ndarray:
        eta = beta[chosen, :p] @ shared.T
        return np.clip(eta if own is None else eta + beta[chosen, p:] * own[chosen], -30, 30)

    for _ in range(_MOST_STEPS):
        chance = 1 / (1 + np.exp(-linear(active)))
        weight, residual = chance * (1 - chance) * present[active], (event - chance) * present[active]
        score, information = np.empty((len(active), size)), np.empty((len(active), size, size))
        score[:, :p] = residual @ shared
        information[:, upper[0], upper[1]] = information[:, upper[1], upper[0]] = weight @ products
        if own is not None:
            column = own[active]
            weight *= column
            score[:, p] = np.vecdot(residual, column)
            information[:, p, :p] = information[:, :p, p] = weight @ shared
            information[:, p, p] = np.vecdot(weight, column)
        covariance[active] = np.linalg.inv(information + _RIDGE * len(event) * np.eye(size))
        step = (covariance[active] @ score[:, :, None])[:, :, 0]
        beta[active] += step / np.maximum(1, np.abs(step).max(axis=1, keepdims=True) / 2)  # a long step overshoots
        active = active[np.vecdot(step, score) > _TOLERANCE**2]
        if not len(active):
            break
    signed = np.where(event, -1.0, 1.0) * linear(np.arange(len(beta)))
    return beta, covariance, 2 * np.vecdot(np.log1p(np.exp(signed)), present.astype(float))


def _in_own_units(
    beta: np.ndarray, covariance: np.ndarray, centres: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    size = beta.shape[1]
    intercepts = size - scales.shape[1]
    back = np.tile(np.eye(size), (len(beta), 1, 1))
    back[:, :intercepts, intercepts:] = -(centres / scales)[:, None, :]
    back[:, intercepts:, intercepts:] /= scales[:, None, :]
    variance = np.einsum("mij,mij->mi", back @ covariance, back)
    # Where one level's estimate runs off, the centred intercepts follow it, though the plain ones need not.
    unit = np.sqrt(np.einsum("mij,mij->mi", back, back))
    finite = (variance > 0) & (variance < (_WIDEST_SE * unit) ** 2)
    return np.where(finite, (back @ beta[:, :, None])[:, :, 0], np.nan), np.sqrt(np.where(finite, variance, np.nan))
