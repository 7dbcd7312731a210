"""Tipping points: values after dropout are δ higher than MAR predicts. This is δ-adjusted imputation in closed form.

With d the 0/1 shift on the planned rows and g its GLS coefficient, β(δ) = β̂ + δg and SE²(δ) = SE² + δ²Σhᵢ², where
hᵢ = (X'V⁻¹X)⁻¹Xᵢ'Vᵢ⁻¹(dᵢ − Xᵢg) is what independent block i adds to g: who leaves is itself left to chance.
"""

from dataclasses import replace

import numpy as np

from nimiss.compiled import kernel
from nimiss.lme import gls
from nimiss.lme.fit import MixedModel
from nimiss.lme.fits import Fits
from nimiss.lme.inference import critical_t
from nimiss.parallel import Arrays
from nimiss.sensitivity.plan import NEVER_SEEN, Plan, Question, Reference

_RIDGE = 1e-12  # for outcomes whose people leave a column empty; MAR has no estimate there either
_NO_EFFECT = 1e-9


def tipping(plan: Plan, question: Question, mar: Reference) -> Arrays:
    """The slope g, the variance Σh² and the tipping point δ, each m × tests × shifts."""
    design, p = plan.design, plan.design.x.shape[1]
    x, contrasts = design.x @ plan.model.bases.x, question.contrasts @ plan.model.bases.x
    present = np.where(mar.reached > NEVER_SEEN, 0.0, np.nan)[design.subjects]
    weighted = np.ascontiguousarray(
        gls.solve(plan.model, _carried_over(mar.fits, plan.model), present, x)
    )  # V⁻¹X: rows × p × m

    place = (design.subjects, np.floor(plan.position).astype(np.int32), mar.reached, question.shifts.astype(float))
    information = np.nan_to_num(x.T @ weighted.reshape(len(x), -1)).reshape(p, p, -1).transpose(2, 0, 1)
    information += (_RIDGE * np.trace(information, axis1=1, axis2=2) + ~mar.fits.fitted)[:, None, None] * np.eye(p)
    inverse = np.linalg.inv(information).transpose(1, 2, 0)
    g = np.ascontiguousarray(np.einsum("abm,sbm->sam", inverse, _shift_sums(weighted, *place)))
    influence = np.ascontiguousarray(np.einsum("ka,abm->kbm", contrasts, inverse))
    blocks = plan.blocks
    variance = _sandwich(weighted, *place, x, g, influence, np.argsort(blocks, kind="stable"), blocks)
    slope, variance = np.einsum("ka,sam->mks", contrasts, g), variance.transpose(2, 0, 1)

    # Rounding leaves a trace where a shift cannot move the estimate at all.
    trace = (_NO_EFFECT * mar.se / mar.sd[:, None])[:, :, None]
    slope, variance = np.where(np.abs(slope) < trace, 0, slope), np.where(variance < trace**2, 0, variance)
    bound = critical_t(mar.df, question.alpha)[:, :, None]
    delta = _nearest_crossing(mar.estimate[:, :, None], mar.se[:, :, None], slope, variance, bound)
    return {"slope": slope, "variance": variance, "delta": delta}


def _carried_over(fits: Fits, model: MixedModel) -> Fits:
    """The same variance components, in the coordinates of a model of other rows."""
    roots = fits.optima.roots.copy()
    for term, (old, new) in enumerate(zip(fits.bases.z, model.bases.z, strict=True)):
        roots[:, term, : len(old), : len(old)] = np.linalg.solve(new, old) @ roots[:, term, : len(old), : len(old)]
    return replace(fits, optima=fits.optima._replace(roots=roots), bases=fits.bases._replace(z=model.bases.z))


def _nearest_crossing(
    estimate: np.ndarray, se: np.ndarray, slope: np.ndarray, variance: np.ndarray, bound: np.ndarray
) -> np.ndarray:
    """The δ nearest 0 with (β + δg)² = t²(SE² + δ²Σh²), or infinity where there is none."""
    a, b, c = slope**2 - bound**2 * variance, estimate * slope, estimate**2 - (bound * se) ** 2
    with np.errstate(divide="ignore", invalid="ignore"):
        delta = -c / (b + np.copysign(np.sqrt(b**2 - a * c), b))
    return np.where(np.isnan(c), np.nan, np.where(np.isfinite(delta), delta, np.inf))


@kernel
def _shift_sums(
    weighted: np.ndarray, subjects: np.ndarray, visit: np.ndarray, reached: np.ndarray, moves: np.ndarray
) -> np.ndarray:
    """X'V⁻¹d, shifts × p × m. A row lies after dropout if its visit is later than its person reached."""
    rows, p, m = weighted.shape
    sums = np.zeros((len(moves), p, m))
    for row in range(rows):
        person, after = subjects[row], 0
        for j in range(m):
            after += visit[row] > reached[person, j]
        for shift in range(len(moves)):
            if after and moves[shift, row]:
                for a in range(p):
                    for j in range(m):
                        sums[shift, a, j] += weighted[row, a, j] * (visit[row] > reached[person, j])
    return sums


@kernel
def _sandwich(
    weighted: np.ndarray,
    subjects: np.ndarray,
    visit: np.ndarray,
    reached: np.ndarray,
    moves: np.ndarray,
    x: np.ndarray,
    g: np.ndarray,  # shifts × p × m
    influence: np.ndarray,  # tests × p × m: c'(X'V⁻¹X)⁻¹
    order: np.ndarray,  # the rows, block by block
    blocks: np.ndarray,
) -> np.ndarray:
    """Σhᵢ², tests × shifts × m."""
    (rows, p, m), tests, shifts = weighted.shape, len(influence), len(moves)
    total, h = np.zeros((tests, shifts, m)), np.zeros((tests, shifts, m))
    leverage, residual = np.empty((tests, m)), np.empty(m)
    for place in range(rows):
        row = order[place]
        person, row_visit = subjects[row], visit[row]
        for test in range(tests):
            for j in range(m):
                leverage[test, j] = weighted[row, 0, j] * influence[test, 0, j]
            for a in range(1, p):
                for j in range(m):
                    leverage[test, j] += weighted[row, a, j] * influence[test, a, j]
        for shift in range(shifts):
            move = moves[shift, row]
            for j in range(m):
                residual[j] = move if row_visit > reached[person, j] else 0.0
            for a in range(p):
                entry = x[row, a]
                for j in range(m):
                    residual[j] -= entry * g[shift, a, j]
            for test in range(tests):
                for j in range(m):
                    h[test, shift, j] += leverage[test, j] * residual[j]
                if place == rows - 1 or blocks[order[place + 1]] != blocks[row]:
                    for j in range(m):
                        total[test, shift, j] += h[test, shift, j] * h[test, shift, j]
                        h[test, shift, j] = 0.0
    return total
