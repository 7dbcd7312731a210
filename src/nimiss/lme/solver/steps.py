"""Steps towards the optimum: Fisher scoring in Ψ from afar, and Newton's method in Λ, with Ψ = ΛΛ', from near.

Λ is a pivoted Cholesky factor, chosen afresh at each point, so that its zero columns come last. Then a boundary
optimum is an ordinary minimum in Λ, and a boundary point that is no optimum shows as negative curvature.
"""

import math
from typing import NamedTuple

import numpy as np

from nimiss.compiled import inlined, routine
from nimiss.lme.solver.dense import cholesky, eigen, invert_lower
from nimiss.lme.solver.deviance import Derivatives

# Steps are scaled so that 1 is about one standard error, and a well-identified direction has curvature near 1.
FLAT = 1e-6
_NEGATIVE = -1e-4


class Point(NamedTuple):
    psi: np.ndarray
    roots: np.ndarray  # terms × q × q: Λ
    free: np.ndarray  # k × (term, row, column): the entries of Λ that a step moves


class Stepper(NamedTuple):
    jacobian: np.ndarray  # [a, k]: dψₖ by the scaled entry a of Λ
    matrix: np.ndarray
    copy: np.ndarray
    basis: np.ndarray  # the inverse of `matrix` is Σᵢ basis[i]' basis[i] / curvature[i]
    curvature: np.ndarray
    slope: np.ndarray
    scale: np.ndarray
    step: np.ndarray
    origin: np.ndarray  # ψ and Λ where the step began
    origin_roots: np.ndarray


def allocate(terms: np.ndarray) -> tuple[Point, Stepper]:
    k, q = int(np.sum(terms[:, 0] * (terms[:, 0] + 1) // 2)), terms[:, 0].max()
    point = Point(np.zeros(k), np.zeros((len(terms), q, q)), np.zeros((k, 3), int))
    return point, Stepper._make([*np.zeros((4, k, k)), *np.zeros((5, k)), np.zeros_like(point.roots)])


@inlined
def _index(first: int, i: int, j: int) -> int:
    return first + max(i, j) * (max(i, j) + 1) // 2 + min(i, j)


@routine
def square_roots(terms: np.ndarray, point: Point) -> None:
    """ψ from Λ."""
    for term in range(len(terms)):
        k = terms[term, 1]
        for i in range(terms[term, 0]):
            for j in range(i + 1):
                value = 0.0
                for c in range(terms[term, 0]):
                    value += point.roots[term, i, c] * point.roots[term, j, c]
                point.psi[k] = value
                k += 1


@routine
def take_roots(terms: np.ndarray, point: Point) -> None:
    """Λ from ψ, which it uses up; then ψ from Λ, so that a Ψ that was not a covariance matrix becomes one."""
    psi, roots, free = point
    for term in range(len(terms)):
        size, first = terms[term, 0], terms[term, 1]
        taken, least, a = 0, 0.0, first  # `taken` has a bit for each row that was a pivot
        for c in range(size):
            pivot = -1
            for i in range(size):
                if not taken >> i & 1 and (pivot < 0 or psi[_index(first, i, i)] > psi[_index(first, pivot, pivot)]):
                    pivot = i
            variance = psi[_index(first, pivot, pivot)]
            least = max(least, 1e-14 * variance)
            scale = 1.0 / math.sqrt(variance) if variance > least else 0.0
            for i in range(size):
                roots[term, i, c] = 0.0
                if not taken >> i & 1:
                    roots[term, i, c] = min(max(psi[_index(first, i, pivot)], -variance), variance) * scale
                    free[a, 0], free[a, 1], free[a, 2] = term, i, c
                    a += 1
            for i in range(size):
                for j in range(i + 1):
                    psi[_index(first, i, j)] -= roots[term, i, c] * roots[term, j, c]
            taken |= 1 << pivot
    square_roots(terms, point)


@routine
def _decompose(work: Stepper) -> None:
    """`basis` and `curvature` of `matrix`: by Cholesky where it is safely positive, else its eigenvectors."""
    n = len(work.scale)
    for i in range(n):
        for j in range(i + 1):
            work.copy[i, j] = work.matrix[j, i] = work.matrix[i, j]
    positive = cholesky(work.copy, n, 1e-3) == 0
    if positive:
        invert_lower(work.copy, n, work.basis)
    else:
        eigen(work.matrix, n, work.basis)
    for i in range(n):
        work.curvature[i] = 1.0 if positive else work.matrix[i, i]


@inlined
def _information(slopes: Derivatives, k: int) -> float:
    """ψₖ's information, kept above rounding error where the data have none."""
    return max(slopes.expected[k, k], 1e-10 * slopes.bound[k], 1e-200)


@routine
def scoring_step(terms: np.ndarray, slopes: Derivatives, df: float, point: Point, work: Stepper) -> None:
    """Move `point` to the moment estimate that the present weights give (MINQUE). It is exact for balanced data."""
    n = len(work.scale)
    for k in range(n):
        work.scale[k] = 1.0 / math.sqrt(_information(slopes, k))
        work.step[k] = 0.0
        for m in range(k + 1):
            profiled = slopes.expected[k, m] - slopes.trace[k] * slopes.trace[m] / df
            work.matrix[k, m] = profiled * work.scale[k] * work.scale[m]
    _decompose(work)
    for i in range(n):
        if work.curvature[i] > FLAT:
            along = 0.0
            for k in range(n):
                along -= work.basis[i, k] * work.scale[k] * slopes.gradient[k]
            for k in range(n):
                work.step[k] += along / work.curvature[i] * work.basis[i, k] * work.scale[k]
    variance = 1.0  # the factor by which the same step changes σ², the unit of Ψ
    for k in range(n):
        variance -= slopes.trace[k] * work.step[k] / df
    for k in range(n):
        point.psi[k] += work.step[k] / max(variance, 0.02)
    take_roots(terms, point)


@inlined
def _in_roots(terms: np.ndarray, slopes: Derivatives, point: Point, work: Stepper) -> None:
    """The gradient and Hessian by the scaled free entries of Λ."""
    n, free, jacobian = len(work.scale), point.free, work.jacobian
    for a in range(n):
        term, row, column = free[a, 0], free[a, 1], free[a, 2]
        size, first = terms[term, 0], terms[term, 1]
        for k in range(n):
            jacobian[a, k] = 0.0
        for i in range(size):
            jacobian[a, _index(first, row, i)] = point.roots[term, i, column] * (2.0 if i == row else 1.0)
        spread = 0.0
        for i in range(size):
            k = _index(first, row, i)
            for j in range(size):
                m = _index(first, row, j)
                spread += (
                    jacobian[a, k] * jacobian[a, m] * (_information(slopes, k) if k == m else slopes.expected[k, m])
                )
        # The second part is the scale of a zero column, which moves Ψ only to second order.
        work.scale[a] = 1.0 / math.sqrt(abs(spread) + math.sqrt(_information(slopes, _index(first, row, row))))
        work.slope[a] = 0.0
        for k in range(n):
            jacobian[a, k] *= work.scale[a]
            work.slope[a] += jacobian[a, k] * slopes.gradient[k]
        for k in range(n):
            value = 0.0
            for i in range(size):
                value += jacobian[a, _index(first, row, i)] * slopes.hessian[_index(first, row, i), k]
            work.step[k] = value
        for b in range(a + 1):
            value = 0.0
            for k in range(n):
                value += work.step[k] * jacobian[b, k]
            if free[b, 0] == term and free[b, 2] == column:
                bend = slopes.gradient[_index(first, row, free[b, 1])] * (2.0 if a == b else 1.0)
                value += bend * work.scale[a] * work.scale[b]
            work.matrix[a, b] = value


@routine
def newton_step(terms: np.ndarray, slopes: Derivatives, point: Point, work: Stepper) -> float:
    """Put a step in `work.step` for `move`, and return twice the fall in deviance that it promises."""
    n = len(work.scale)
    _in_roots(terms, slopes, point, work)
    _decompose(work)
    steepness = 0.0
    for a in range(n):
        steepness += work.slope[a] ** 2
        work.step[a] = 0.0
        work.origin[a] = point.psi[a]
    steepness = math.sqrt(steepness)
    promise = length = 0.0
    for i in range(n):
        slope, curvature = 0.0, work.curvature[i]
        for a in range(n):
            slope += work.basis[i, a] * work.slope[a]
        # Along a flat ridge, curvature is an artefact of the distance from it, and no guide to the step.
        distance = abs(slope) / max(abs(curvature), FLAT, 0.01 * min(steepness, 1.0))
        promise += distance * abs(slope)
        if curvature < _NEGATIVE:  # leave a saddle for the minimum of curvature·t²/2 + t⁴/2
            distance = max(distance, math.sqrt(-0.5 * curvature))
            promise += 0.25 * curvature**2
        for a in range(n):
            work.step[a] -= math.copysign(distance, slope) * work.basis[i, a]
    for a in range(n):
        length += work.step[a] ** 2
    shrink = min(1.0, (3.0 + 3.0 * steepness) / math.sqrt(length + 1e-300))
    for term in range(len(terms)):
        for i in range(terms[term, 0]):
            for c in range(terms[term, 0]):
                work.origin_roots[term, i, c] = point.roots[term, i, c]
    for a in range(n):
        work.step[a] *= shrink * work.scale[a]
    return promise


@routine
def move(terms: np.ndarray, point: Point, work: Stepper, fraction: float) -> None:
    """Go this fraction of the Newton step, from where it began."""
    for a in range(len(work.step)):
        term, row, column = point.free[a, 0], point.free[a, 1], point.free[a, 2]
        point.roots[term, row, column] = work.origin_roots[term, row, column] + fraction * work.step[a]
    square_roots(terms, point)


@routine
def settle(terms: np.ndarray, slopes: Derivatives, point: Point, work: Stepper) -> bool:
    """Zero the columns of Λ that only rounding keeps from 0. True if the optimum is on the boundary or on a ridge."""
    singular = False
    for term in range(len(terms)):
        size, first = terms[term, 0], terms[term, 1]
        for c in range(size):
            weight = 0.0
            for i in range(size):
                weight += point.roots[term, i, c] ** 2 * math.sqrt(_information(slopes, _index(first, i, i)))
            if weight < 1e-4:
                singular = True
                for i in range(size):
                    point.roots[term, i, c] = 0.0
    for i in range(len(work.curvature)):
        singular |= work.curvature[i] < 10 * FLAT
    return singular
