"""Everyone's connectomes."""

import re
from dataclasses import dataclass
from math import isqrt

import numpy as np


@dataclass(frozen=True)
class Connectomes:
    """Never written to: `edges` may be the user's own array."""

    edges: np.ndarray  # subjects × tasks × edges, float32; the upper triangle row by row; NaN where missing
    present: np.ndarray  # subjects × tasks; a scan that is not present is all NaN in `edges`
    subjects: tuple[str, ...] | None  # None where the input has no labels
    tasks: tuple[str, ...]
    nodes: tuple[str, ...] | None = None
    motion: np.ndarray | None = None  # subjects × tasks; mean framewise displacement, NaN if unknown
    owned: bool = False  # nobody else holds `edges`, so joining to a table may reorder it in place
    fisher_z: bool = False  # the input held raw correlations, and `edges` holds their z


def node_count(edges: int) -> int | None:
    """The number of nodes that have this many edges, if there is one."""
    nodes = (1 + isqrt(1 + 8 * edges)) // 2
    return nodes if nodes * (nodes - 1) // 2 == edges else None


def natural_order(label: str) -> tuple[list[str | tuple[int, str]], str]:
    """A sort key for people and tasks that puts s2 before s10."""
    parts = re.split("([0-9]+)", label)
    return [(len(part.lstrip("0")), part.lstrip("0")) if at % 2 else part for at, part in enumerate(parts)], label
