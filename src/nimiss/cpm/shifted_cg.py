"""(A + αI)x = b for many α, at the cost of one run of conjugate gradients.

The residual for each α is the smallest α's residual times a number ζ (Jegerlehner, 1996), so every solution is a
mix of those residuals.
"""

import numpy as np

from nimiss.compiled import kernel, routine

_MOST_STEPS = 3000


def solve_shifted(
    matrix: np.ndarray, is_factor: bool, side: np.ndarray, penalties: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """`mix` (penalties × steps) and `basis` (steps × unknowns), whose product is the solutions.

    A is the leading square of `matrix`, or with `is_factor` it is matrix' matrix. The penalties ascend.
    """
    return _iterate(matrix, is_factor, side.astype(float), penalties, tolerance, min(_MOST_STEPS, 10 * len(side)))


@kernel
def _iterate(
    matrix: np.ndarray, is_factor: bool, side: np.ndarray, penalties: np.ndarray, tolerance: float, most: int
) -> tuple[np.ndarray, np.ndarray]:
    size, shifts = len(side), len(penalties)
    basis = np.empty((most, size), np.float32)
    mix, directions = np.empty((most, shifts)), np.empty((most, shifts))  # in terms of the basis
    residual, direction, product = side.copy(), side.copy(), np.empty(size)
    zeta, last_zeta, own_step, own_turn = np.ones(shifts), np.ones(shifts), np.empty(shifts), np.empty(shifts)
    norm = first_norm = _dot(side, side)
    last_step, last_turn, steps = 1.0, 0.0, 0
    while steps < most and norm > tolerance**2 * first_norm:
        if is_factor:
            _times_factor(matrix, direction, product)
        else:
            _times_symmetric(matrix, direction, product)
        curvature = _dot(direction, product) + penalties[0] * _dot(direction, direction)
        if not curvature > 0:
            break
        step = norm / curvature
        for at in range(size):
            basis[steps, at] = residual[at]
            residual[at] -= step * (product[at] + penalties[0] * direction[at])
        turn = _dot(residual, residual) / norm
        for at in range(size):
            direction[at] = residual[at] + turn * direction[at]
        for shift in range(shifts):
            now, before = zeta[shift], last_zeta[shift]
            mix[steps, shift], directions[steps, shift] = 0.0, now
            stiffer = 1 + step * (penalties[shift] - penalties[0])
            ratio = before * last_step / (step * last_turn * (before - now) + before * last_step * stiffer)
            if not abs(now) > 1e-15:  # this penalty converged long ago, and ζ would underflow
                ratio = 0.0
            zeta[shift], last_zeta[shift] = now * ratio, now
            own_step[shift], own_turn[shift] = step * ratio, turn * ratio * ratio
        steps += 1
        for earlier in range(steps):
            for shift in range(shifts):
                mix[earlier, shift] += own_step[shift] * directions[earlier, shift]
                directions[earlier, shift] *= own_turn[shift]
        norm, last_step, last_turn = norm * turn, step, turn
    return mix[:steps].T, basis[:steps]


@routine
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for at in range(len(first)):
        total += first[at] * second[at]
    return total


@routine
def _times_symmetric(matrix: np.ndarray, vector: np.ndarray, product: np.ndarray) -> None:
    """Reads the lower triangle only."""
    for row in range(len(vector)):
        entries, own, total = matrix[row], vector[row], 0.0
        for column in range(row):
            total += entries[column] * vector[column]
            product[column] += entries[column] * own
        product[row] = total + entries[row] * own


@kernel
def _times_factor(matrix: np.ndarray, vector: np.ndarray, product: np.ndarray) -> None:
    """Σ x (x'vector) over the rows x, four at a time, in one pass over the matrix."""
    size, last = len(vector), len(matrix) - 1
    single, total = np.empty(size, np.float32), np.zeros(size, np.float32)
    for at in range(size):
        single[at] = vector[at]
    for row in range(0, len(matrix), 4):
        w, x, y, z = matrix[row], matrix[min(row + 1, last)], matrix[min(row + 2, last)], matrix[min(row + 3, last)]
        a = b = c = d = np.float32(0)
        for at in range(size):
            a += w[at] * single[at]
            b += x[at] * single[at]
            c += y[at] * single[at]
            d += z[at] * single[at]
        b, c, d = b * np.float32(row + 1 <= last), c * np.float32(row + 2 <= last), d * np.float32(row + 3 <= last)
        for at in range(size):
            total[at] += a * w[at] + b * x[at] + c * y[at] + d * z[at]
    for at in range(size):
        product[at] = total[at]
