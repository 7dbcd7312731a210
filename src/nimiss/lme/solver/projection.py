"""The one pass over an outcome's rows: its OLS residuals, split into between rows and a within part."""

import math
from typing import NamedTuple

import numpy as np

from nimiss.compiled import inlined, integer, routine
from nimiss.lme.solver.dense import add_gram, cholesky, invert_lower
from nimiss.lme.solver.lanes import WIDTH, at, lane_zeros, put, spread, total
from nimiss.lme.solver.layout import Blocks, Layout

# X is orthonormal over all rows, so this is the share of a column that its own rows must still explain.
_LEAST_PIVOT = 1e-11
PANEL = 8  # lane rows that go through `add_gram` together: enough to hide its sums, few enough for the cache


class Split(NamedTuple):
    """What an evaluation needs of the data. The last column is y."""

    r: np.ndarray  # between rows × Z's columns × lanes
    between: np.ndarray  # between rows × [G X y] × lanes
    within: np.ndarray  # 1 × [G X y]², upper triangle


class Rows(NamedTuple):
    """The rows that the last outcome had. The next one changes only the blocks where it differs."""

    seen: np.ndarray  # rows
    q: np.ndarray  # rows × between rows: each block's Q
    columns: np.ndarray  # row tiles × [G X] × lanes, 0 where not seen
    gram: np.ndarray  # 2 × [G X]²: of all seen rows, and of the between rows
    factor: np.ndarray  # `cholesky` of X'X
    inverse: np.ndarray
    sums: np.ndarray  # [G X] × 1 × lanes
    cross: np.ndarray  # [G X]
    beta: np.ndarray  # of OLS
    stamps: np.ndarray  # people
    residual: np.ndarray  # row tiles × 1 × lanes


def allocate(layout: Layout) -> tuple[Split, Rows]:
    (n, width), shapes = layout.blocks.columns.shape, layout.structure.shapes
    fixed, tiles = width - layout.structure.shared, -(-n // WIDTH)
    between = int(np.sum(shapes[:, 0] * (shapes[:, 3] - shapes[:, 2])))
    split = Split(
        lane_zeros(between, shapes[:, 1].max()), lane_zeros(between, width + 1), np.zeros((1, width + 1, width + 1))
    )
    return split, Rows(
        np.zeros(n, bool),
        np.zeros((n, shapes[:, 0].max())),
        lane_zeros(tiles, width + 1),
        np.zeros((2, width + 1, width + 1)),
        np.zeros((fixed, fixed)),
        np.zeros((fixed, fixed)),
        lane_zeros(width + 1, 1),
        np.zeros(width),
        np.zeros(fixed),
        np.zeros(layout.blocks.subjects.max() + 1, bool),
        lane_zeros(tiles, 1),
    )


@inlined
def _place(blocks: Blocks, block: int) -> tuple[int, int, int, int, int, int]:
    """A block's rows and its place. `max` tells the compiler that no index counts from the end."""
    start, first, lane = max(blocks.starts[block], 0), max(blocks.places[block, 0], 0), max(blocks.places[block, 1], 0)
    return start, blocks.starts[block + 1], first, lane, blocks.places[block, 2], blocks.places[block, 3]


@routine
def select_rows(blocks: Blocks, shared: int, y: np.ndarray, split: Split, rows: Rows) -> int:
    """Make `split` and `rows` those of the rows where y is finite. Returns their number of people."""
    seen, q, z, columns = rows.seen, rows.q, blocks.z, blocks.columns
    width = columns.shape[1]
    for block in range(len(blocks.places)):
        start, stop, first, lane, height, size = _place(blocks, block)
        changed = False
        for i in range(start, stop):
            if seen[i] != math.isfinite(y[i]):
                changed = True
                seen[i] = not seen[i]
                for c in range(width):
                    rows.columns[i // WIDTH, c, i % WIDTH] = columns[i, c] * seen[i]
        if not changed:
            continue
        # Z = QR by modified Gram–Schmidt; a column that the earlier ones span adds no between row.
        rank = 0
        for a in range(size):
            before = after = 0.0
            if rank < height:
                for i in range(start, stop):
                    q[i, rank] = z[i, a] * seen[i]
                    before += q[i, rank] ** 2
            for j in range(height):
                along = 0.0
                if j < rank:
                    for i in range(start, stop):
                        along += q[i, j] * (q[i, rank] if rank < height else z[i, a])
                    if rank < height:
                        for i in range(start, stop):
                            q[i, rank] -= along * q[i, j]
                split.r[first + j, a, lane] = along
            if rank < height:
                for i in range(start, stop):
                    after += q[i, rank] ** 2
                scale = 1.0 / math.sqrt(after) if after > 1e-15 * before + 1e-20 else 0.0
                for i in range(start, stop):
                    q[i, rank] *= scale
                split.r[first + rank, a, lane] = after * scale
                rank += scale > 0.0
        for j in range(height):
            for c in range(width):
                along = 0.0
                if j < rank:
                    for i in range(start, stop):
                        along += q[i, j] * columns[i, c]
                split.between[first + j, c, lane] = along
            if j >= rank:
                for i in range(start, stop):
                    q[i, j] = 0.0

    gram = rows.gram
    for page in range(2):
        data = split.between if page else rows.columns
        for i in range(width):
            for j in range(width):
                gram[page, i, j] = 0.0
        for first in range(0, len(data), PANEL):
            add_gram(data, first, first, integer(1), min(PANEL, len(data) - first), width, gram, page)
    for i in range(width):
        for j in range(i, width):
            split.within[0, i, j] = gram[0, i, j] - gram[1, i, j]
            if i >= shared:
                rows.factor[j - shared, i - shared] = gram[0, i, j]
    cholesky(rows.factor, width - shared, _LEAST_PIVOT)
    invert_lower(rows.factor, width - shared, rows.inverse)

    people = 0
    for person in range(len(rows.stamps)):
        rows.stamps[person] = False
    for i in range(len(seen)):
        people += seen[i] & ~rows.stamps[blocks.subjects[i]]
        rows.stamps[blocks.subjects[i]] |= seen[i]
    return people


@routine
def _cross(data: np.ndarray, width: int, y: np.ndarray, column: int, rows: Rows) -> float:
    """rows.cross = data' y[:, column]. Returns that column's sum of squares."""
    squares = spread(0.0)
    for c in range(width):
        put(rows.sums, c, 0, squares)
    for tile in range(len(data)):
        value = at(y, tile, column)
        squares += value * value
        for c in range(width):
            put(rows.sums, c, 0, at(rows.sums, c, 0) + value * at(data, tile, c))
    for c in range(width):
        rows.cross[c] = total(at(rows.sums, c, 0))
    return total(squares)


@routine
def split_outcome(blocks: Blocks, shared: int, flat: np.ndarray, split: Split, rows: Rows) -> bool:
    """Take the OLS fit out of the outcome in `rows.residual`, of which `flat` is a view, and into `rows.beta`.

    The model is then fitted to the residuals, so a mean of 1e6 costs no digits. False if nothing is left.
    """
    width, fixed = blocks.columns.shape[1], len(rows.beta)
    residual, cross, inverse, beta = rows.residual, rows.cross, rows.inverse, rows.beta
    zero = integer(0)
    original = _cross(rows.columns, width, residual, zero, rows)
    for j in range(fixed):
        beta[j] = 0.0
    for i in range(fixed):
        along = 0.0
        for j in range(i + 1):
            along += inverse[i, j] * cross[shared + j]
        for j in range(i + 1):
            beta[j] += along * inverse[i, j]
    for tile in range(len(residual)):
        value = at(residual, tile, 0)
        for j in range(fixed):
            value -= at(rows.columns, tile, shared + j) * beta[j]
        put(residual, tile, 0, value)
    left = _cross(rows.columns, width, residual, zero, rows)
    for c in range(width):
        split.within[0, c, width] = cross[c]

    for block in range(len(blocks.places)):
        start, stop, first, lane, height, _ = _place(blocks, block)
        for j in range(height):
            along = 0.0
            for i in range(start, stop):
                along += rows.q[i, j] * flat[i]
            split.between[first + j, width, lane] = along
    split.within[0, width, width] = left - _cross(split.between, width, split.between, width, rows)
    for c in range(width):
        split.within[0, c, width] -= cross[c]
    return left > 1e-24 * original


@routine
def effective_rows(rows: Rows) -> float:
    """(Σr²)²/Σr⁴ of the OLS residuals: small where the rows are few, or where a few of them dominate."""
    squares = fourths = spread(0.0)
    for tile in range(len(rows.residual)):
        square = at(rows.residual, tile, 0) * at(rows.residual, tile, 0)
        squares += square
        fourths += square * square
    return total(squares) ** 2 / total(fourths)
