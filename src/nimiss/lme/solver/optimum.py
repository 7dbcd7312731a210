"""Finds the optimum of each outcome in a chunk."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nimiss.compiled import kernel, routine, stamp
from nimiss.lme.solver import dense, deviance, lanes, projection, steps
from nimiss.lme.solver.deviance import Derivatives, Evaluation
from nimiss.lme.solver.layout import Blocks, Layout, Structure
from nimiss.lme.solver.projection import Rows, Split
from nimiss.lme.solver.steps import Point, Stepper
from nimiss.lme.status import Status

_CONVERGED = 1e-7  # the promised fall in deviance: the variances are then within 0.0003 standard errors
_ROUNDING = 1e-5  # a promise this small that no step keeps is lost in rounding
_FAR = 6.0  # a promise above this calls for a scoring step
_MOST_EVALUATIONS = 400
# Where a few rows carry the likelihood, as in a small sample or with an outlier, it can have several optima.
_FEW_ROWS = 40.0  # (Σr²)²/Σr⁴, which is a third of the rows for normal residuals
_STARTS = (1.0, 20.0, 1.0, 0.1)  # the diagonal of Λ
_LARGEST_RATIO = 1e11  # of a random effect's variance to σ², beyond which σ is rounding error
_OK, _SINGULAR, _TOO_FEW, _CONSTANT, _NO_RESIDUAL, _NOT_CONVERGED = (int(status) for status in Status)


class Optima(NamedTuple):
    """One row an outcome, in the whitened bases of X and Z. Where X loses a column, its entries are 0."""

    counts: np.ndarray  # status, rows, people, evaluations
    scalars: np.ndarray  # deviance, σ², the df that σ² divides by
    beta: np.ndarray
    root: np.ndarray  # p × p: (X'V⁻¹X)⁻¹ = σ² root' root
    aliases: np.ndarray  # p × p: rows that span what the outcome's X cannot estimate
    roots: np.ndarray  # terms × q × q: Λ
    slopes: np.ndarray  # k × (p + 1)²: Dₖ over [X y], along independent directions of ψ̂, each one SE long


def find_optima(
    layout: Layout, y: np.ndarray, reml: bool, guess: np.ndarray | None = None, unseen_rows: int = 0
) -> Optima:
    """`y` is rows × outcomes, and `guess` the `roots` of a similar model's optima.

    `unseen_rows` are those of the blocks that `copies` stand for.
    """
    split, rows = projection.allocate(layout)
    state, slopes = deviance.allocate(layout, split)
    point, work = steps.allocate(layout.structure.terms)
    m, p, k = y.shape[1], len(rows.factor), len(point.psi)
    shapes = ((3,), (p,), (p, p), (p, p), point.roots.shape, (k, p + 1, p + 1))
    out = Optima(np.zeros((m, 4), int), *(np.zeros((m, *shape)) for shape in shapes))
    if guess is not None:
        out.roots[:] = guess
    memory = (split, rows, rows.residual.reshape(-1), state, slopes, point, work)
    batch = np.empty((min(m, max(16, 2**16 // len(y))), len(y)))  # small enough to stay in the cache
    for start in range(0, m, len(batch)):
        count = min(len(batch), m - start)
        _gather(y, layout.order, start, count, batch)
        _fit_batch(
            layout.blocks, layout.structure, batch[:count], start, reml, guess is not None, unseen_rows, *memory, out
        )
    return out


@kernel
def _gather(y: np.ndarray, order: np.ndarray, start: int, count: int, out: np.ndarray) -> None:
    for first in range(0, len(order), 8):
        for outcome in range(count):
            for i in range(first, min(first + 8, len(order))):
                out[outcome, i] = y[order[i], start + outcome]


@routine
def _descend(
    structure: Structure,
    split: Split,
    n: int,
    reml: bool,
    rows: int,
    state: Evaluation,
    slopes: Derivatives,
    point: Point,
    work: Stepper,
    rough_steps: int,
    may_score: bool,
) -> tuple[int, float, int]:
    """From `point` to an optimum on `n` used columns. Returns the status, the deviance and the evaluations.

    Rough steps leave X out: the OLS residuals alone lead most of the way, and cost far less where X is wide.
    """
    terms, shared, last = structure.terms, structure.shared, state.used[n - 1]
    steps.square_roots(terms, point)
    first_fixed, state.used[shared] = state.used[shared], last
    best, promise, fraction = math.inf, math.inf, 0.0
    scoring = False
    for evaluation in range(_MOST_EVALUATIONS):
        rough = evaluation < rough_steps
        if evaluation == rough_steps:
            state.used[shared] = first_fixed
        used = shared + 1 if rough else n
        traced = used - 1 if reml else shared
        df = float(rows - (traced - shared))
        value = deviance.deviance(structure, split, point.psi, point.roots, used, traced, df, state)
        if not value < best and fraction > 0.0:
            if scoring:  # go back, and keep to Newton's steps
                for k in range(len(point.psi)):
                    point.psi[k] = work.origin[k]
                steps.take_roots(terms, point)
                fraction, scoring, may_score = 0.0, False, False
            else:
                fraction = fraction / 3.0 if fraction > 1e-4 and promise > _ROUNDING * fraction else 0.0
                steps.move(terms, point, work, fraction)
            continue
        if not math.isfinite(value):
            return _NO_RESIDUAL, value, evaluation
        stalled = fraction == 0.0 and promise < _ROUNDING
        steps.take_roots(terms, point)
        deviance.differentiate(structure, split, point.roots, used, traced, df, state, slopes)
        if not rough:
            best, promise, fraction = value, steps.newton_step(terms, slopes, point, work), 1.0
            if promise < _CONVERGED or stalled:
                return _SINGULAR if steps.settle(terms, slopes, point, work) else _OK, value, evaluation + 1
            for k in range(len(point.psi)):
                if point.psi[k] > _LARGEST_RATIO:
                    return _NO_RESIDUAL, value, evaluation
        scoring = rough or (may_score and promise > _FAR)
        if scoring:
            steps.scoring_step(terms, slopes, df, point, work)
        else:
            steps.move(terms, point, work, fraction)
    return _NOT_CONVERGED, best, _MOST_EVALUATIONS


@routine
def _store(
    shared: int,
    n: int,
    rows: Rows,
    state: Evaluation,
    slopes: Derivatives,
    point: Point,
    work: Stepper,
    out: Optima,
    m: int,
) -> None:
    used, e, count = state.used, state.e, len(work.scale)
    out.scalars[m, 1] = 1.0 / e[n - 1, n - 1] ** 2 / out.scalars[m, 2]
    for term in range(len(point.roots)):
        for i in range(point.roots.shape[1]):
            for j in range(point.roots.shape[1]):
                out.roots[m, term, i, j] = point.roots[term, i, j]
    for i in range(shared, n - 1):
        out.beta[m, used[i] - shared] = rows.beta[used[i] - shared] - e[n - 1, i] / e[n - 1, n - 1]
        for j in range(shared, i + 1):
            out.root[m, used[i] - shared, used[j] - shared] = e[i, j]
    # Cov(Λ) is twice the inverse Hessian. A flat direction gets a huge variance, which only what depends on it feels.
    for direction in range(count):
        length = math.sqrt(2.0 / max(abs(work.curvature[direction]), steps.FLAT))
        for k in range(count):
            weight = 0.0
            for a in range(count):
                weight += length * work.basis[direction, a] * work.jacobian[a, k]
            for i in range(shared, n):
                for j in range(shared, n):
                    place = (m, direction, used[i] - shared, used[j] - shared)
                    out.slopes[place] = weight * slopes.d[k, i, j] + (out.slopes[place] if k else 0.0)


def _compile(version: int) -> Callable[..., int]:
    def fit_batch(
        blocks: Blocks,
        structure: Structure,
        batch: np.ndarray,
        start: int,
        reml: bool,
        guessed: bool,
        unseen_rows: int,
        split: Split,
        rows: Rows,
        flat: np.ndarray,
        state: Evaluation,
        slopes: Derivatives,
        point: Point,
        work: Stepper,
        out: Optima,
    ) -> int:
        shared, p = structure.shared, len(rows.factor)
        people = out.counts[start - 1, 2] if start else 0
        for m in range(start, start + len(batch)):
            y = batch[m - start]
            seen = changed = 0
            for i in range(len(y)):
                finite = math.isfinite(y[i])
                flat[i] = y[i] if finite else 0.0
                seen += finite
                changed += finite != rows.seen[i]
            if changed:
                people = projection.select_rows(blocks, shared, y, split, rows)
            seen += unseen_rows
            out.counts[m, 1], out.counts[m, 2] = seen, people

            n = shared
            for j in range(p):
                if rows.factor[j, j] > 0.0:
                    state.used[n] = shared + j
                    n += 1
                else:
                    out.aliases[m, j, j] = 1.0
                    for i in range(j):
                        for c in range(i + 1):
                            out.aliases[m, j, c] -= rows.factor[j, i] * rows.inverse[i, c]
            state.used[n] = shared + p
            rank, n = n - shared, n + 1
            if people < 2 or seen < rank + 2:
                out.counts[m, 0] = _TOO_FEW
                continue
            if not projection.split_outcome(blocks, shared, flat, split, rows):
                out.counts[m, 0] = _CONSTANT
                continue
            few_rows = projection.effective_rows(rows) + unseen_rows < _FEW_ROWS
            best, out.scalars[m, 2] = math.inf, seen - rank * reml
            for attempt in range(len(_STARTS) if few_rows else 1):
                warm = guessed and attempt == 0
                for term in range(len(point.roots)):
                    for i in range(structure.terms[term, 0]):
                        for j in range(structure.terms[term, 0]):
                            point.roots[term, i, j] = out.roots[m, term, i, j] if warm else _STARTS[attempt] * (i == j)
                # Later attempts take no scoring steps, which would lead them where the first one went.
                rough_steps = 0 if attempt or warm else 2 if rank > 7 else 1
                status, value, evaluations = _descend(
                    structure, split, n, reml, seen, state, slopes, point, work, rough_steps, attempt == 0
                )
                out.counts[m, 3] += evaluations
                if status <= _SINGULAR and value < best - _ROUNDING:
                    out.counts[m, 0], out.scalars[m, 0], best = status, value, value
                    _store(shared, n, rows, state, slopes, point, work, out, m)
                elif best == math.inf:
                    out.counts[m, 0] = status
                    if status == _NO_RESIDUAL:
                        break
        return version

    return kernel(fit_batch)


_fit_batch = _compile(stamp(dense, deviance, lanes, projection, steps))
