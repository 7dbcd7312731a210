"""Square matrices and vectors of edges, as the upper triangle row by row."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from nimiss.data.connectomes import node_count
from nimiss.errors import InputError


@lru_cache(maxsize=2)
def edge_ends(nodes: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(nodes, 1)


def upper_triangles(matrices: np.ndarray, name: Callable[[tuple[int, ...]], str]) -> np.ndarray:
    """… × nodes × nodes as … × edges. `name` words the position of a matrix that is not symmetric."""
    first, second = edge_ends(matrices.shape[-1])
    upper, lower = matrices[..., first, second], matrices[..., second, first]
    if np.array_equal(upper, lower):
        return upper
    for position in map(tuple, np.argwhere(_differ(upper, lower).any(axis=-1))):
        # Some pipelines blank only the row of a node outside the field of view, and not its column.
        lost = empty_nodes(matrices[position])
        kept = ~(lost[first] | lost[second])
        if not kept.any() or (wrong := _differ(upper[position], lower[position]) & kept).any():
            edge = np.argmax(wrong if kept.any() else _differ(upper[position], lower[position]))
            row, column = first[edge] + 1, second[edge] + 1
            raise InputError(
                f"{name(position)} is not symmetric: row {row}, column {column} holds {upper[position][edge]:.4g}, "
                f"but row {column}, column {row} holds {lower[position][edge]:.4g}. "
                "Save whole, undirected matrices with the same order of nodes in rows and columns."
            )
        upper[position][~kept] = np.nan
    return upper


def empty_nodes(matrix: np.ndarray) -> np.ndarray:
    empty = np.isnan(matrix) | (matrix == 0) | np.eye(len(matrix), dtype=bool)
    return empty.all(axis=1)


def share_symmetric(matrices: np.ndarray) -> float:
    """Of the observed, non-zero pairs of cells in … × nodes × nodes, the share that mirror each other."""
    first, second = edge_ends(matrices.shape[-1])
    upper, lower = matrices[..., first, second].astype(float), matrices[..., second, first].astype(float)
    telling = np.isfinite(upper) & np.isfinite(lower) & ((upper != 0) | (lower != 0))
    return 1 - float(_differ(upper, lower)[telling].mean()) if telling.any() else np.nan


def _differ(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    return ~np.isclose(upper, lower, rtol=1e-3, atol=1e-4, equal_nan=True)


def vector_order(vectors: np.ndarray, triangle: str, name: str) -> np.ndarray | None:
    """Where each edge of the upper triangle lies in these vectors, or None if they are that triangle already."""
    length = vectors.shape[-1]
    side = node_count(length)
    if side is None:
        if triangle == "lower":
            raise InputError(f"{name} has {length:,} values a scan, which is no triangle. Leave out --triangle.")
        return None
    # A triangle with its diagonal is as long as the triangle of one node more, so only the values can tell.
    nodes = side - 1
    steps = np.arange(nodes)
    diagonals = {"lower": steps * (steps + 3) // 2, "upper": steps * nodes - steps * (steps - 1) // 2}
    with_diagonal = [kind for kind, cells in diagonals.items() if nodes > 3 and _is_diagonal(vectors, cells)]
    if with_diagonal == ["lower"] and triangle == "upper":
        raise InputError(f"{name} holds lower triangles with their diagonal, as nilearn's do. Add --triangle lower.")
    diagonal = triangle in with_diagonal
    if triangle == "upper":
        return np.delete(np.arange(length), diagonals["upper"]) if diagonal else None
    first, second = edge_ends(side - diagonal)
    return second * (second - 1 + 2 * diagonal) // 2 + first


def _is_diagonal(vectors: np.ndarray, cells: np.ndarray) -> bool:
    """Do these cells hold one value, blanks apart, in every scan, while their neighbours vary?"""

    def distinct(columns: np.ndarray) -> int:
        values = vectors[..., columns[:: max(1, len(columns) // 16)]]
        return len(np.unique(values[~np.isnan(values) & (values != 0)]))

    return distinct(cells) <= 1 and distinct(cells[1:-1] + 1) > 1


def fisher_z(correlations: np.ndarray, name: str) -> None:
    """In place. An r of ±1 becomes infinite, and so missing."""
    if (largest := np.fmax.reduce(np.abs(correlations), axis=None)) > 1.0001:
        raise InputError(
            f"{name} holds a value of size {largest:.4g}, so these are not raw correlations. "
            "Leave out --fisher-z, and keep 'pearsoncorrelation' out of the names of files that hold z."
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        np.arctanh(np.clip(correlations, -1, 1, out=correlations), out=correlations)
