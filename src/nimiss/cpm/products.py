"""Weighted sums over people of every edge, of its square and of its gaps, in one pass over a task's scans.

The weights are few, so a general matrix product would spend its time copying the scans three times.
"""

import numpy as np

from nimiss.compiled import kernel, routine

_TILE = 1024  # edges at a time: eight people's fit in the first cache
_PEOPLE = 8
_ROWS = 4
_MOST_ROWS = 128  # sums at a time: they fit in the second cache


def weighted_sums(
    edges: np.ndarray, task: int, people: np.ndarray, of_values: np.ndarray, of_squares: np.ndarray, of_gaps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Each set of weights (sums × people) times the people × edges matrix of values, squares or gaps.

    Values are taken about a typical value of the edge, so that float32 is enough, and a gap adds nothing to them.
    None if there is a gap and `of_gaps` is empty.
    """
    sets = (of_values, of_squares, of_gaps)
    ends = np.cumsum([-(-len(rows) // _ROWS) * _ROWS for rows in sets])
    weights = np.zeros((ends[-1], -(-len(people) // _PEOPLE) * _PEOPLE), np.float32)
    spans = [slice(start, start + len(rows)) for start, rows in zip((0, *ends), sets, strict=False)]
    for span, rows in zip(spans, sets, strict=True):
        weights[span, : len(people)] = rows
    blocked = weights.reshape(len(weights), -1, _PEOPLE).transpose(1, 0, 2).copy()
    sums = np.empty((len(weights), edges.shape[2]), np.float32)
    if not _sum_tiles(edges, task, people, blocked, ends[0], ends[1], sums):
        return None
    return sums[spans[0]], sums[spans[1]], sums[spans[2]]


@kernel
def _sum_tiles(
    edges: np.ndarray, task: int, people: np.ndarray, weights: np.ndarray, squares: int, gaps: int, sums: np.ndarray
) -> bool:
    """`weights` is blocks of people × sums × 8. Sums from `squares` on are of squares, and from `gaps` on of gaps."""
    typical = np.zeros(_TILE, np.float32)
    tile = np.zeros(_PEOPLE * _TILE, np.float32)
    running = np.zeros(_MOST_ROWS * _TILE, np.float32)
    for start in range(0, edges.shape[2], _TILE):
        stop = min(start + _TILE, edges.shape[2])
        _find_typical(edges, task, people, start, stop, typical)
        for low in range(0, len(sums), _MOST_ROWS):
            high = min(low + _MOST_ROWS, len(sums))
            for at in range((high - low) * _TILE):
                running[at] = 0
            for block in range(len(weights)):
                members = people[block * _PEOPLE : (block + 1) * _PEOPLE]
                has_gaps = _load_values(edges, task, members, start, stop, typical, tile)
                if has_gaps and gaps == len(sums):
                    return False
                for row in range(low, high if has_gaps else min(high, gaps), _ROWS):
                    if row == max(low, gaps):
                        _load_gaps(edges, task, members, start, stop, tile)
                    elif row == max(low, squares) and row < gaps:
                        for at in range(len(tile)):
                            tile[at] *= tile[at]
                    _add(weights[block, row:], tile, running[(row - low) * _TILE :])
            for row in range(low, high):
                source, target = running[(row - low) * _TILE :], sums[row, start:stop]
                for edge in range(len(target)):
                    target[edge] = source[edge]
    return True


@routine
def _find_typical(edges: np.ndarray, task: int, people: np.ndarray, start: int, stop: int, typical: np.ndarray) -> None:
    """The median of each edge's first three values: one wild scan cannot move it, and a constant edge becomes 0."""
    for edge in range(start, stop):
        found = 0
        first = second = third = np.float32(0)
        for person in people:
            value = edges[person, task, edge]
            if value == value:
                first, second, third = value, first, second
                found += 1
                if found == 3:
                    break
        typical[edge - start] = max(min(first, second), min(max(first, second), third))


@routine
def _load_values(
    edges: np.ndarray, task: int, members: np.ndarray, start: int, stop: int, typical: np.ndarray, tile: np.ndarray
) -> bool:
    has_gaps = False
    for slot in range(_PEOPLE):
        # The last block repeats a person, under a weight of 0.
        scan, target = edges[members[min(slot, len(members) - 1)], task, start:stop], tile[slot * _TILE :]
        for edge in range(len(scan)):
            value = scan[edge] - typical[edge]
            has_gaps |= value != value
            target[edge] = value if value == value else np.float32(0)
        for edge in range(len(scan), _TILE):
            target[edge] = 0
    return has_gaps


@routine
def _load_gaps(edges: np.ndarray, task: int, members: np.ndarray, start: int, stop: int, tile: np.ndarray) -> None:
    for slot in range(len(members)):
        scan, target = edges[members[slot], task, start:stop], tile[slot * _TILE :]
        for edge in range(len(scan)):
            target[edge] = np.float32(0) if scan[edge] == scan[edge] else np.float32(1)


@routine
def _add(weights: np.ndarray, tile: np.ndarray, running: np.ndarray) -> None:
    """running (4 × tile) += weights (4 × 8) @ tile (8 × tile), with each operand loaded once."""
    for half in range(2):
        w, x = weights[:, 4 * half :], tile[4 * half * _TILE :]
        a0, a1, a2, a3 = w[0, 0], w[0, 1], w[0, 2], w[0, 3]
        b0, b1, b2, b3 = w[1, 0], w[1, 1], w[1, 2], w[1, 3]
        c0, c1, c2, c3 = w[2, 0], w[2, 1], w[2, 2], w[2, 3]
        d0, d1, d2, d3 = w[3, 0], w[3, 1], w[3, 2], w[3, 3]
        for at in range(_TILE):
            x0, x1, x2, x3 = x[at], x[at + _TILE], x[at + 2 * _TILE], x[at + 3 * _TILE]
            running[at] += a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3
            running[at + _TILE] += b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3
            running[at + 2 * _TILE] += c0 * x0 + c1 * x1 + c2 * x2 + c3 * x3
            running[at + 3 * _TILE] += d0 * x0 + d1 * x1 + d2 * x2 + d3 * x3
