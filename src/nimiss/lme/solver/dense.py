"""Small dense algebra for kernels. Each routine works on the leading n × n corner, without allocating."""

import math

import numpy as np

from nimiss.compiled import routine
from nimiss.lme.solver.lanes import at, spread, total


@routine
def add_gram(
    data: np.ndarray, left: int, right: int, step: int, count: int, n: int, out: np.ndarray, page: int
) -> None:
    """out[page] += Σₜ data[left + t·step]' data[right + t·step], over lanes too; the upper triangle if left == right.

    Columns go in pairs, so `data` and `out` have a spare one.
    """
    for i in range(0, n, 2):
        for j in range(i if left == right else 0, n, 2):
            s00 = s01 = s10 = s11 = spread(0.0)
            for t in range(count):
                a0, a1 = at(data, left + t * step, i), at(data, left + t * step, i + 1)
                b0, b1 = at(data, right + t * step, j), at(data, right + t * step, j + 1)
                s00 += a0 * b0
                s01 += a0 * b1
                s10 += a1 * b0
                s11 += a1 * b1
            out[page, i, j] += total(s00)
            out[page, i, j + 1] += total(s01)
            out[page, i + 1, j] += total(s10)
            out[page, i + 1, j + 1] += total(s11)


@routine
def cholesky(a: np.ndarray, n: int, least: float) -> int:
    """Replace A's lower triangle by L, with A = LL', but keep 1/Lᵢᵢ on the diagonal.

    A column whose pivot is not above `least` is set to 0 and so left out. Returns how many were.
    """
    dropped = 0
    for i in range(n):
        for j in range(i + 1):
            value = a[i, j]
            for k in range(j):
                value -= a[i, k] * a[j, k]
            if j < i:
                a[i, j] = value * a[j, j]
            elif value > least:
                a[i, i] = 1.0 / math.sqrt(value)
            else:
                a[i, i] = 0.0
                dropped += 1
    return dropped


@routine
def invert_lower(a: np.ndarray, n: int, out: np.ndarray) -> None:
    """out = L⁻¹, for the L that `cholesky` left in `a`, so that A⁻¹ = out' out."""
    for i in range(n):
        for j in range(n):
            out[i, j] = 0.0
        out[i, i] = a[i, i]
        for k in range(i):
            weight = a[i, k] * a[i, i]
            for j in range(k + 1):
                out[i, j] -= weight * out[k, j]


@routine
def eigen(a: np.ndarray, n: int, vectors: np.ndarray) -> None:
    """Jacobi rotations: leave the eigenvalues of a symmetric A on its diagonal, and the eigenvectors in rows."""
    for i in range(n):
        for j in range(n):
            vectors[i, j] = 1.0 if i == j else 0.0
    for _ in range(30):
        rotated = False
        for i in range(n):
            for j in range(i):
                if not abs(a[i, j]) > 1e-13:
                    continue
                rotated = True
                ratio = (a[i, i] - a[j, j]) / (2.0 * a[i, j])
                tangent = math.copysign(1.0, ratio) / (abs(ratio) + math.sqrt(1.0 + ratio * ratio))
                c = 1.0 / math.sqrt(1.0 + tangent * tangent)
                s = tangent * c
                for k in range(n):
                    a[k, j], a[k, i] = c * a[k, j] - s * a[k, i], s * a[k, j] + c * a[k, i]
                for k in range(n):
                    a[j, k], a[i, k] = c * a[j, k] - s * a[i, k], s * a[j, k] + c * a[i, k]
                    first, second = vectors[j, k], vectors[i, k]
                    vectors[j, k], vectors[i, k] = c * first - s * second, s * first + c * second
        if not rotated:
            break
