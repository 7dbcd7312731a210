"""Which scans and nodes are missing. Pipelines write NaN or 0 there; afterwards it is always NaN."""

from dataclasses import dataclass

import numpy as np

from nimiss.data.connectomes import node_count
from nimiss.io.connectomes.triangles import edge_ends
from nimiss.parallel import thread_map

_BLOCK_VALUES = 8_000_000


@dataclass(frozen=True)
class Gaps:
    """Each is subjects × tasks."""

    present: np.ndarray
    partial: np.ndarray  # present, with some edges missing
    infinite: np.ndarray  # present, and held an infinite edge
    unmarked: np.ndarray  # holds missing values that are not NaN yet


def find_gaps(edges: np.ndarray, jobs: int) -> Gaps:
    """One pass at the speed of memory; only the scans that it flags are read again."""
    gaps = Gaps(np.ones(edges.shape[:2], bool), *np.zeros((3, *edges.shape[:2]), bool))
    nodes = node_count(edges.shape[2])
    step = max(1, _BLOCK_VALUES // edges[0].size)

    def inspect(start: int) -> None:
        block = edges[start : start + step]
        with np.errstate(all="ignore"):
            power = np.vecdot(block, block)
        # Every node has an edge in the first row of the triangle, so an empty node shows there.
        flagged = ~np.isfinite(power) | (block[..., : nodes - 1 if nodes else 1] == 0).any(axis=2)
        for person, task in np.argwhere(flagged):
            at, scan = (start + person, task), block[person, task]
            blank = np.isnan(scan)
            missing = blank if blank.all() else missing_edges(scan)
            gaps.present[at] = not missing.all()
            gaps.partial[at] = gaps.present[at] and missing.any()
            gaps.unmarked[at] = np.count_nonzero(missing) > np.count_nonzero(blank)
            gaps.infinite[at] = gaps.present[at] and gaps.unmarked[at] and np.isinf(scan).any()

    thread_map(inspect, range(0, len(edges), step), jobs)
    return gaps


def missing_edges(scan: np.ndarray) -> np.ndarray:
    """A zero is a value, unless the whole row of its node, or the whole scan, is empty."""
    missing, zero = ~np.isfinite(scan), scan == 0
    if not zero.any():
        return missing
    filled = ~(missing | zero)
    nodes = node_count(len(scan))
    if nodes is None:
        return missing | ~filled.any()
    first, second = edge_ends(nodes)
    seen = np.zeros(nodes, bool)
    seen[first[filled]] = seen[second[filled]] = True
    return missing | ~(seen[first] & seen[second])


def mark_gaps(edges: np.ndarray, scans: np.ndarray) -> None:
    for person, task in np.argwhere(scans):
        scan = edges[person, task]
        scan[missing_edges(scan)] = np.nan
