"""A design, arranged for the kernels: blocks of one shape side by side in tiles of WIDTH."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nimiss.data.design import RandomTerm
from nimiss.lme.solver.lanes import WIDTH, lane_zeros


class Blocks(NamedTuple):
    """Rows are sorted by block."""

    starts: np.ndarray  # blocks + 1: the first row of each
    places: np.ndarray  # blocks × (first between row, lane, between rows, columns of Z)
    z: np.ndarray  # rows × the block's own random-effect columns
    columns: np.ndarray  # rows × [G X]
    subjects: np.ndarray  # rows


class Structure(NamedTuple):
    """ψ lists the lower triangle of each term's Ψ, row by row."""

    shapes: np.ndarray  # (between rows, columns of Z, first tile, end tile, first between row, first entry, end entry)
    entries: np.ndarray  # (k, a, b): ψₖ stands at [a, b] of the block's Ψ
    shared_entries: np.ndarray  # the same, over the columns of G
    shared_levels: np.ndarray  # (term, its first column in G), for each level of a shared term
    terms: np.ndarray  # (size, its first k)
    copies: np.ndarray  # tiles × 1 × WIDTH: how many blocks each one stands for
    shared: int  # columns of G
    has_copies: bool


class Layout(NamedTuple):
    order: np.ndarray  # the design's rows, sorted by block
    blocks: Blocks
    structure: Structure


def connected_blocks(terms: Sequence[RandomTerm]) -> np.ndarray:
    """A code from 0 for each row: rows that share a level of any term share a block."""
    blocks = terms[0].codes
    while True:
        merged = blocks
        for term in terms:
            lowest = np.full(term.codes.max() + 1, merged.max())
            np.minimum.at(lowest, term.codes, merged)
            merged = lowest[term.codes]
        if np.array_equal(merged, blocks):
            return np.unique(blocks, return_inverse=True)[1]
        blocks = merged


def level_numbers(term: RandomTerm, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's level, counted from 0 within its block, and each block's number of levels."""
    span = term.codes.max() + 1
    pairs, pair = np.unique(blocks.astype(np.int64) * span + term.codes, return_inverse=True)
    counts = np.bincount(pairs // span)
    return pair - (np.cumsum(counts) - counts)[blocks], counts


def side_by_side(terms: Sequence[RandomTerm], blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each block's own Z, term by term and level by level, and its number of levels of each term."""
    rows = np.arange(len(blocks))
    numbered = [level_numbers(term, blocks) for term in terms]
    counts = np.zeros((blocks.max() + 1, len(terms)), int)
    first = np.zeros(len(counts), int)
    columns = []
    for index, (term, (level, count)) in enumerate(zip(terms, numbered, strict=True)):
        size = term.z.shape[1]
        columns.append((first[blocks] + level * size)[:, None] + np.arange(size))
        counts[:, index] = count
        first += count * size
    z = np.zeros((len(blocks), first.max()))
    for term, where in zip(terms, columns, strict=True):
        z[rows[:, None], where] = term.z
    return z, counts


def choose_local(terms: Sequence[RandomTerm], fixed: int) -> list[int]:
    """The terms that form blocks; the others are shared. Any choice gives the same fit, so take the cheapest."""
    levels = [len(np.unique(term.codes)) for term in terms]

    def cost(local: list[int]) -> float:
        blocks = connected_blocks([terms[index] for index in local])
        sizes = sum(level_numbers(terms[index], blocks)[1] * terms[index].z.shape[1] for index in local)
        shared = sum(levels[index] * term.z.shape[1] for index, term in enumerate(terms) if index not in local)
        columns = fixed + 2.0 * shared
        size, count = np.unique(sizes, return_counts=True)
        return np.sum(np.ceil(count / WIDTH) * WIDTH * size * (4.0 * size**2 + columns**2)) + 8 * columns**3

    choices = [[index for index, n in enumerate(levels) if n >= least] for least in sorted(set(levels))]
    return choices[0] if len(choices) == 1 else min(choices, key=cost)


def lay_out(
    terms: Sequence[RandomTerm],
    local: Sequence[int],
    columns: np.ndarray,
    subjects: np.ndarray,
    shared_counts: np.ndarray,
    copies: np.ndarray | None = None,
) -> Layout:
    """`columns` is [G X]; `shared_counts` the levels of each term that is not `local`; `copies` is for each row."""
    sizes = np.array([term.z.shape[1] for term in terms])
    triangles = sizes * (sizes + 1) // 2
    table = np.column_stack([sizes, np.cumsum(triangles) - triangles])
    block = connected_blocks([terms[index] for index in local])
    z, counts = side_by_side([terms[index] for index in local], block)
    kinds, kind = np.unique(counts, axis=0, return_inverse=True)
    heights = np.bincount(block)
    block_order = np.lexsort((heights, kind))  # equal heights in a row keep the CPU's branch predictor right
    order = np.argsort(np.argsort(block_order)[block], kind="stable")
    starts = np.concatenate([[0], np.cumsum(heights[block_order])])
    z = z[order]

    shapes, places, slots = [], [], []
    entries = np.empty((0, 3), int)
    first_block = tile = row = 0
    for levels, count in zip(kinds, np.bincount(kind), strict=True):
        own = _entries(table, _levels(table, local, levels))
        width = own[:, 1].max() + 1
        rank = _largest_rank(z[:, :width], starts[first_block : first_block + count + 1])
        tiles, position = -(-count // WIDTH), np.arange(count)
        shapes.append((rank, width, tile, tile + tiles, row, len(entries), len(entries) + len(own)))
        places.append(
            np.column_stack(np.broadcast_arrays(row + position // WIDTH * rank, position % WIDTH, rank, width))
        )
        slots.append(tile * WIDTH + position)
        entries = np.concatenate([entries, own])
        first_block, tile, row = first_block + count, tile + tiles, row + tiles * rank

    weights = lane_zeros(tile, 1)
    weights.reshape(-1)[np.concatenate(slots)] = 1.0 if copies is None else copies[order][starts[:-1]]
    shared_levels = _levels(table, [index for index in range(len(terms)) if index not in local], shared_counts)
    shared = int(sizes[shared_levels[:, 0]].sum())
    structure = Structure(
        np.array(shapes),
        entries,
        _entries(table, shared_levels),
        shared_levels,
        table,
        weights,
        shared,
        copies is not None,
    )
    people = np.unique(subjects, return_inverse=True)[1]
    return Layout(order, Blocks(starts, np.concatenate(places), z, columns[order], people[order]), structure)


def _levels(table: np.ndarray, terms: Sequence[int], counts: np.ndarray) -> np.ndarray:
    """(term, first column) for each level, in the order of `side_by_side`."""
    term = np.repeat(np.array(terms, int), counts)
    return np.column_stack([term, np.cumsum(table[term, 0]) - table[term, 0]])


def _entries(table: np.ndarray, levels: np.ndarray) -> np.ndarray:
    entries = [
        (table[term, 1] + max(a, b) * (max(a, b) + 1) // 2 + min(a, b), first + a, first + b)
        for term, first in levels
        for a in range(table[term, 0])
        for b in range(table[term, 0])
    ]
    return np.array(sorted(entries), int).reshape(-1, 3)


def _largest_rank(z: np.ndarray, starts: np.ndarray) -> int:
    """The most between rows that any of these blocks needs. They are sorted by height."""
    heights, first, count = np.unique(np.diff(starts), return_index=True, return_counts=True)
    rank = 1
    for height, block, n in zip(heights[::-1], first[::-1], count[::-1], strict=True):
        if rank < min(height, z.shape[1]):
            stacked = z[starts[block] : starts[block + n]].reshape(n, height, -1)
            for some in (stacked[:8], stacked):  # the first few usually settle it
                if rank < min(height, z.shape[1]):
                    rank = max(rank, int(np.linalg.matrix_rank(some, rtol=1e-10).max()))
    return rank
