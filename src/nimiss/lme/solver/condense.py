"""Shrinks a large design whose blocks repeat, as with random intercepts alone, to a small one with the same fit.

Blocks with the same Z are independent and identically distributed about their means, so any rotation among them
leaves the likelihood as it was. One rotation gathers X into a few blocks and what is left of y into a few more.
All others are then zero, and count only in the determinant. This holds for outcomes that have every row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nimiss.data.design import RandomTerm
from nimiss.lme.solver.layout import Layout, lay_out
from nimiss.lme.solver.optimum import Optima, find_optima

_FEWEST_BLOCKS = 1000  # below this, an evaluation is cheaper than the rotation
_LEAST_GAIN = 2.5


@dataclass(frozen=True)
class Condensed:
    layout: Layout
    untouched: np.ndarray  # rows that stay as they are
    rotations: list[tuple[np.ndarray, np.ndarray]]  # rows (blocks × height), and a basis of their X (rank × blocks)
    people: int

    def find_optima(self, y: np.ndarray, reml: bool, guess: np.ndarray | None) -> Optima:
        m = y.shape[1]
        parts = [y[self.untouched]]
        for rows, basis in self.rotations:
            blocks, height = rows.shape
            values = y[rows].reshape(blocks, -1)
            along = basis @ values
            values -= basis.T @ along
            rest = values.reshape(blocks, height, m)
            squares, directions = np.linalg.eigh(np.einsum("bim,bjm->mij", rest, rest))
            remainder = (directions * np.sqrt(np.maximum(squares, 0))[:, None, :]).T
            parts += [along.reshape(-1, m), remainder.reshape(-1, m)]
        small = np.concatenate(parts, dtype=float)
        optima = find_optima(self.layout, small, reml, guess, unseen_rows=len(y) - len(small))
        optima.counts[:, 2] = self.people
        return optima


def condense(
    layout: Layout,
    terms: Sequence[RandomTerm],
    local: Sequence[int],
    columns: np.ndarray,
    subjects: np.ndarray,
    shared_counts: np.ndarray,
) -> Condensed | None:
    """None where too little would be gained. The arguments after `layout` are those that made it."""
    if len(layout.blocks.places) < _FEWEST_BLOCKS:
        return None
    repeated = (rows for rows in _equal_blocks(layout) if len(rows) > 2 * (columns.shape[1] + rows.shape[1]))
    bases = ((rows, _column_basis(columns[rows].reshape(len(rows), -1))) for rows in repeated)
    rotations = [(rows, basis) for rows, basis in bases if len(basis) + rows.shape[1] < len(rows)]
    rotated = np.zeros(len(columns), bool)
    for rows, _ in rotations:
        rotated[rows] = True
    untouched = np.flatnonzero(~rotated)
    sources, new_columns, copies = [untouched], [columns[untouched]], [np.ones(len(untouched))]
    for rows, basis in rotations:
        blocks, height = rows.shape
        stacked, kept = columns[rows].reshape(blocks, -1), len(basis) + height
        sources.append(rows[:kept].ravel())  # the new blocks borrow the Z and the labels of the first old ones
        new_columns += [(basis @ stacked).reshape(-1, columns.shape[1]), np.zeros((height * height, columns.shape[1]))]
        copies.append(np.repeat([1 + blocks - kept] + [1] * (kept - 1), height))
    source = np.concatenate(sources)
    if len(source) * _LEAST_GAIN > len(columns):
        return None
    small_terms = [replace(term, codes=term.codes[source], z=term.z[source]) for term in terms]
    small = lay_out(
        small_terms, local, np.concatenate(new_columns), subjects[source], shared_counts, np.concatenate(copies)
    )
    return Condensed(small, untouched, rotations, len(np.unique(subjects)))


def _equal_blocks(layout: Layout) -> list[np.ndarray]:
    """The design's rows, as blocks × height, for each set of blocks with one shape and one Z."""
    starts, shapes = layout.blocks.starts, layout.structure.shapes
    shape = np.searchsorted(shapes[:, 4], layout.blocks.places[:, 0], side="right")
    heights = np.diff(starts)
    sets = []
    for run in np.split(np.arange(len(heights)), np.flatnonzero(np.diff(shape) | np.diff(heights)) + 1):
        rows = starts[run, None] + np.arange(heights[run[0]])
        z = layout.blocks.z[rows].reshape(len(run), -1).round(12) + 0.0
        _, kind, counts = np.unique(z.view(f"V{z.shape[1] * 8}").ravel(), return_inverse=True, return_counts=True)
        sets += [layout.order[rows[kind == index]] for index in np.flatnonzero(counts > 8)]
    return sets


def _column_basis(matrix: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span the columns."""
    distinct = np.array(list({column.tobytes(): column for column in matrix.T}.values())).T
    lengths = np.linalg.norm(distinct, axis=0)
    vectors, values, _ = np.linalg.svd(distinct / np.where(lengths > 0, lengths, 1), full_matrices=False)
    return np.ascontiguousarray(vectors[:, values > 1e-11].T)
