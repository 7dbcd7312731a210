"""The profiled deviance at Ψ, with its exact gradient and Hessian in ψ.

With V₀ the blocks' covariance, N = [G X y]'V₀⁻¹[G X y], and LL' its Cholesky factor once G is scaled by Λ and
penalised, the rows of E = L⁻¹ (scaled back) define eⱼ = V₀⁻¹[G X y]Eⱼ'. Then V⁻¹ = V₀⁻¹ − Σeⱼeⱼ' over G, REML's P
continues the sum over X, and the last e is Py/√(y'Py). With Vₖ = dV/dψₖ, every derivative follows from
Dₖ[i, j] = eᵢ'Vₖeⱼ and three sums over blocks.
"""

import math
from typing import NamedTuple

import numpy as np

from nimiss.compiled import inlined, integer, routine
from nimiss.lme.solver.dense import add_gram, cholesky, invert_lower
from nimiss.lme.solver.lanes import WIDTH, at, lane_zeros, put, spread, sqrt, total
from nimiss.lme.solver.layout import Layout, Structure
from nimiss.lme.solver.projection import PANEL, Split


class Evaluation(NamedTuple):
    used: np.ndarray  # the columns of [G X y] in play: all of G, then some of X, then y
    lower: np.ndarray  # between rows × between rows × lanes: chol(I + RΨR'), with the inverse diagonal
    panel: np.ndarray  # lane rows on their way to `add_gram`
    squares: np.ndarray  # for the panel's tiles: H = Z'V₀⁻¹Z below the diagonal, and H − 2ΣZ'eⱼeⱼ'Z above it
    tile: np.ndarray  # lane scratch for one tile
    gram: np.ndarray  # 1 × used²: N
    factor: np.ndarray
    e: np.ndarray  # used × used


class Derivatives(NamedTuple):
    d: np.ndarray  # k × (used + G)²: Dₖ, then the same for the plain columns V₀⁻¹G
    shared: np.ndarray  # G × (used + G): G'eⱼ
    trace: np.ndarray  # tr(ΠVₖ), where Π is P for REML and V⁻¹ for ML
    bound: np.ndarray  # the size of the terms that cancel in `expected`
    gradient: np.ndarray
    expected: np.ndarray  # tr(ΠVₖΠVₗ)
    hessian: np.ndarray


def allocate(layout: Layout, split: Split) -> tuple[Evaluation, Derivatives]:
    shapes, shared = layout.structure.shapes, layout.structure.shared
    rank, size, used = shapes[:, 0].max(), shapes[:, 1].max(), split.between.shape[1]
    k = int(sum(q * (q + 1) // 2 for q in layout.structure.terms[:, 0]))
    wide = used + shared + 1
    evaluation = Evaluation(
        np.arange(used),
        lane_zeros(len(split.r), rank),
        lane_zeros(PANEL * (size + 2), wide),
        lane_zeros(PANEL * size, size + 1),
        lane_zeros(2 * size, max(size, wide)),
        np.zeros((1, used + 1, used + 1)),
        np.zeros((used, used)),
        np.zeros((used + 1, used + 1)),
    )
    matrices = (np.zeros(shape) for shape in ((shared, wide), k, k, k, (k, k), (k, k)))
    return evaluation, Derivatives(np.zeros((k, wide, wide)), *matrices)


@routine
def _sum_of_logs(values: np.ndarray, copies: np.ndarray, tile: int, has_copies: bool) -> float:
    """Σ copies · log values[0, 0], with as few logarithms as overflow allows."""
    logs, product = 0.0, 1.0
    for lane in range(WIDTH):
        value = values[0, 0, lane]
        product *= value
        if has_copies and copies[tile, 0, lane] > 1.0:
            logs += (copies[tile, 0, lane] - 1.0) * math.log(value)
        if product > 1e40:
            logs, product = logs + math.log(product), 1.0
    return logs + math.log(product)


@inlined
def _whiten_blocks(structure: Structure, split: Split, psi: np.ndarray, n: int, state: Evaluation) -> float:
    """Add ΣW'(I + RΨR')⁻¹W to `state.gram`, and return log|V₀|."""
    r, lower, panel, entries, scratch = split.r, state.lower, state.panel, structure.entries, state.tile
    zero, one = integer(0), integer(1)
    log_determinant, product, factors, filled = 0.0, spread(1.0), 0, 0
    for shape in range(len(structure.shapes)):
        rank, size, row = structure.shapes[shape, 0], structure.shapes[shape, 1], structure.shapes[shape, 4]
        for tile in range(structure.shapes[shape, 2], structure.shapes[shape, 3]):
            for i in range(rank):
                for a in range(size):
                    put(scratch, 1, a, spread(0.0))
                for entry in range(structure.shapes[shape, 5], structure.shapes[shape, 6]):
                    a = entries[entry, 1]
                    put(scratch, 1, a, at(scratch, 1, a) + at(r, row + i, entries[entry, 2]) * psi[entries[entry, 0]])
                value = spread(0.0)
                for j in range(i + 1):
                    value = spread(1.0 if i == j else 0.0)
                    for a in range(size):
                        value += at(scratch, 1, a) * at(r, row + j, a)
                    for k in range(j):
                        value -= at(lower, row + i, k) * at(lower, row + j, k)
                    if j < i:
                        put(lower, row + i, j, value * at(lower, row + j, j))
                diagonal = 1.0 / sqrt(value)
                put(lower, row + i, i, diagonal)
                product *= value
                factors += 1
                if factors == 14 or structure.has_copies:
                    put(scratch, 0, 0, product)
                    log_determinant += _sum_of_logs(scratch, structure.copies, tile, structure.has_copies)
                    product, factors = spread(1.0), 0
                for c in range(n):
                    value = at(split.between, row + i, state.used[c])
                    for k in range(i):
                        value -= at(lower, row + i, k) * at(panel, filled + k, c)
                    put(panel, filled + i, c, value * diagonal)
            row += rank
            filled += rank
            if filled >= 2 * PANEL - 1 or row == len(r):
                add_gram(panel, zero, zero, one, filled, n, state.gram, zero)
                filled = 0
    if factors:
        put(scratch, 0, 0, product)
        log_determinant += _sum_of_logs(scratch, structure.copies, zero, structure.has_copies)
    return log_determinant


@routine
def _scale_shared(
    structure: Structure, roots: np.ndarray, matrix: np.ndarray, n: int, back: bool, row: np.ndarray
) -> None:
    """Multiply the G columns of `matrix` by Λ, or with `back` by Λ'."""
    for i in range(n):
        for level in range(len(structure.shared_levels)):
            term, first = structure.shared_levels[level, 0], structure.shared_levels[level, 1]
            size = structure.terms[term, 0]
            for a in range(size):
                row[0, a, 0] = matrix[i, first + a]
            for a in range(size):
                value = 0.0
                for b in range(size):
                    value += row[0, b, 0] * (roots[term, a, b] if back else roots[term, b, a])
                matrix[i, first + a] = value


@routine
def deviance(
    structure: Structure,
    split: Split,
    psi: np.ndarray,
    roots: np.ndarray,
    n: int,
    traced: int,
    df: float,
    state: Evaluation,
) -> float:
    """−2 log likelihood, with β and σ profiled out, on `n` used columns.

    The first `traced` columns enter the determinant: G for ML, and X too for REML. `roots` are the Λ of ψ.
    """
    gram, factor, shared = state.gram, state.factor, structure.shared
    for i in range(n):
        for j in range(i, n):
            gram[0, i, j] = split.within[0, state.used[i], state.used[j]]
    value = _whiten_blocks(structure, split, psi, n, state)
    for i in range(n):
        for j in range(i, n):
            factor[i, j] = factor[j, i] = gram[0, j, i] = gram[0, i, j]
    if shared:
        for _ in range(2):
            _scale_shared(structure, roots, factor, n, shared < 0, state.tile)
            for i in range(n):
                for j in range(i):
                    factor[i, j], factor[j, i] = factor[j, i], factor[i, j]
        for i in range(shared):
            factor[i, i] += 1.0
    if cholesky(factor, n, 0.0):
        return math.inf
    product = 1.0
    for i in range(traced):
        product *= factor[i, i]
        if not 1e-100 < product < 1e100:
            value, product = value - 2.0 * math.log(product), 1.0
    return value - 2.0 * math.log(product) + df * (1.0 + math.log(2.0 * math.pi / df / factor[n - 1, n - 1] ** 2))


@inlined
def _tile_scores(
    split: Split, row: int, rank: int, size: int, n: int, shared: int, state: Evaluation, out: int
) -> None:
    """For one tile: Z'eⱼ into `panel` and H into `squares`, from row `out`."""
    lower, scratch, e, panel = state.lower, state.tile, state.e, state.panel
    solved, mixed = 0, size  # rows of the scratch: (I + RΨR')⁻¹R, and WE'
    for a in range(size):
        for i in range(rank):
            value = at(split.r, row + i, a)
            for k in range(i):
                value -= at(lower, row + i, k) * at(scratch, solved + k, a)
            put(scratch, solved + i, a, value * at(lower, row + i, i))
        for i in range(rank - 1, -1, -1):
            value = at(scratch, solved + i, a)
            for k in range(i + 1, rank):
                value -= at(lower, row + k, i) * at(scratch, solved + k, a)
            put(scratch, solved + i, a, value * at(lower, row + i, i))
        for b in range(a + 1):
            value = spread(0.0)
            for i in range(rank):
                value += at(scratch, solved + i, a) * at(split.r, row + i, b)
            put(state.squares, out + a, b, value)
    for i in range(rank):
        for j in range(0, n, 2):
            first = second = spread(0.0)
            for c in range(min(n, max(j + 2, shared))):
                value = at(split.between, row + i, state.used[c])
                first += value * e[j, c]
                second += value * e[j + 1, c]
            put(scratch, mixed + i, j, first)
            put(scratch, mixed + i, j + 1, second)
        for c in range(shared):
            put(scratch, mixed + i, n + c, at(split.between, row + i, c))
    for a in range(size):
        for j in range(n + shared):
            value = at(scratch, solved, a) * at(scratch, mixed, j)
            for i in range(1, rank):
                value += at(scratch, solved + i, a) * at(scratch, mixed + i, j)
            put(panel, out + a, j, value)


@inlined
def _sum_blocks(structure: Structure, split: Split, n: int, traced: int, state: Evaluation, out: Derivatives) -> None:
    """The blocks' part of Dₖ and of the traces, a panel of tiles at a time."""
    panel, squares = state.panel, state.squares
    for shape in range(len(structure.shapes)):
        rank, size, row = structure.shapes[shape, 0], structure.shapes[shape, 1], structure.shapes[shape, 4]
        for first in range(structure.shapes[shape, 2], structure.shapes[shape, 3], PANEL):
            tiles = min(PANEL, structure.shapes[shape, 3] - first)
            for tile in range(tiles):
                top = tile * size
                if rank == 2 and size == 2:  # the usual random slope gets a copy with its loops unrolled
                    _tile_scores(split, row, integer(2), integer(2), n, structure.shared, state, top)
                else:
                    _tile_scores(split, row, rank, size, n, structure.shared, state, top)
                row += rank
                for a in range(size):
                    for b in range(a + 1):
                        value = spread(0.0)
                        for j in range(traced):
                            value += at(panel, top + a, j) * at(panel, top + b, j)
                        value = at(structure.copies, first + tile, 0) * at(squares, top + a, b) - 2.0 * value
                        put(squares, top + b, a + 1, value)
            _sum_panel(structure, shape, first, tiles, n, state, out)


@inlined
def _sum_panel(
    structure: Structure, shape: int, first: int, tiles: int, n: int, state: Evaluation, out: Derivatives
) -> None:
    """Add to `trace` tr(V₀⁻¹Vₖ), to `expected` tr(VₖV₀⁻¹Vₗ(V₀⁻¹ − 2Σeⱼeⱼ')) and to `hessian` e'VₖV₀⁻¹Vₗe."""
    entries, panel, squares = structure.entries, state.panel, state.squares
    size, start, stop = structure.shapes[shape, 1], structure.shapes[shape, 5], structure.shapes[shape, 6]
    for entry in range(start, stop):
        k, a, b = entries[entry, 0], entries[entry, 1], entries[entry, 2]
        if a >= b:
            add_gram(panel, a, b, size, tiles, n + structure.shared, out.d, k)
            value = spread(0.0)
            for tile in range(tiles):
                value += at(structure.copies, first + tile, 0) * at(squares, tile * size + a, b)
            out.trace[k] += total(value) * (1.0 if a == b else 2.0)
        for other in range(start, stop):
            m, c, d = entries[other, 0], entries[other, 1], entries[other, 2]
            if m > k:
                break
            expected = average = spread(0.0)
            for top in range(0, tiles * size, size):
                value = at(squares, top + max(b, c), min(b, c))
                expected += value * at(squares, top + min(a, d), max(a, d) + 1)
                average += value * at(panel, top + a, n - 1) * at(panel, top + d, n - 1)
            out.expected[k, m] += total(expected)
            out.hessian[k, m] += total(average)


@routine
def _add_shared(structure: Structure, n: int, traced: int, state: Evaluation, out: Derivatives) -> None:
    """What `_sum_blocks` gives, for the shared terms and for their pairs with all terms."""
    entries, shared, scores, d = structure.shared_entries, structure.shared, out.shared, out.d
    for a in range(shared):
        for j in range(n):
            value = 0.0
            for c in range(n):
                value += state.gram[0, a, c] * state.e[j, c]
            scores[a, j] = value
        for b in range(shared):
            scores[a, n + b] = state.gram[0, a, b]
    for entry in range(len(entries)):
        k, a, b = entries[entry, 0], entries[entry, 1], entries[entry, 2]
        out.trace[k] += state.gram[0, a, b]
        for i in range(n + shared):
            weight = scores[a, i]
            for j in range(n + shared):
                d[k, i, j] += weight * scores[b, j]
    for k in range(len(d)):
        is_shared = False
        for entry in range(len(entries)):
            is_shared |= entries[entry, 0] == k
        for entry in range(len(entries)):
            m, a, b = entries[entry, 0], entries[entry, 1], entries[entry, 2]
            if m <= k or not is_shared:
                value = d[k, n + a, n + b]
                for j in range(traced):
                    value -= 2.0 * d[k, n + a, j] * scores[b, j]
                out.expected[max(k, m), min(k, m)] += value
                out.hessian[max(k, m), min(k, m)] += d[k, n + a, n - 1] * scores[b, n - 1]


@routine
def differentiate(
    structure: Structure,
    split: Split,
    roots: np.ndarray,
    n: int,
    traced: int,
    df: float,
    state: Evaluation,
    out: Derivatives,
) -> None:
    """Fill `out` for the point at which `deviance` was last called."""
    d, count, y, wide = out.d, len(out.d), n - 1, n + structure.shared
    invert_lower(state.factor, n, state.e)
    if structure.shared:
        _scale_shared(structure, roots, state.e, n, structure.shared > 0, state.tile)
    for k in range(count):
        out.trace[k] = 0.0
        for m in range(k + 1):
            out.expected[k, m] = out.hessian[k, m] = 0.0
        for i in range(wide):
            for j in range(wide):
                d[k, i, j] = 0.0
    _sum_blocks(structure, split, n, traced, state, out)
    k = 0
    for term in range(len(structure.terms)):
        for a in range(structure.terms[term, 0]):
            for b in range(a + 1):
                for i in range(wide):
                    for j in range(i, wide):
                        d[k, i, j] = d[k, j, i] = d[k, i, j] + (d[k, j, i] if a != b else 0.0)
                k += 1
    if structure.shared:
        _add_shared(structure, n, traced, state, out)

    for k in range(count):
        for j in range(traced):
            out.trace[k] -= d[k, j, j]
        out.gradient[k] = out.trace[k] - df * d[k, y, y]
        for m in range(k + 1):
            expected, average = out.expected[k, m], out.hessian[k, m]  # the second becomes e'VₖPVₗe
            for i in range(traced):
                for j in range(traced):
                    expected += d[k, i, j] * d[m, i, j]
            for j in range(y):
                average -= d[k, y, j] * d[m, y, j]
            out.bound[k] = abs(out.expected[k, m])
            out.expected[k, m] = out.expected[m, k] = expected
            out.hessian[k, m] = out.hessian[m, k] = df * (2.0 * average - d[k, y, y] * d[m, y, y]) - expected
