"""Which outcomes touch."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from nimiss.data.space import Cifti, Edges, Grid, Mesh, Space, Surface

# Along how many axes at once a step may go.
_REACH = {"faces": 1, "edges": 2, "corners": 3}


@dataclass(frozen=True)
class Graph:
    """Outcome i touches `links[starts[i]:starts[i + 1]]`; a pair is listed at one of its ends only.

    A link from `size` on is a hub, such as a node of a connectome: all outcomes that name it touch one another.
    """

    starts: np.ndarray
    links: np.ndarray
    hubs: int = 0

    @property
    def size(self) -> int:
        return len(self.starts) - 1


def connect(space: Space, connectivity: str = "faces") -> Graph | None:
    """None where outcomes have no neighbours: columns, parcels, and vertices without a surface."""
    if isinstance(space, Edges):
        ends = np.column_stack(space.ends()) + space.size
        return Graph(np.arange(0, ends.size + 1, 2), ends.ravel().astype(np.int32), len(space.node_names))
    if isinstance(space, Grid):
        return _graph(*_voxel_pairs(_numbered(space.mask), connectivity), space.size)
    if isinstance(space, Mesh | Cifti) and has_neighbours(space):
        first, second = (_numbered(space.mask)[places] for places in touching(space, connectivity))
        inside = (first >= 0) & (second >= 0)
        return _graph(first[inside], second[inside], space.size)
    return None


def has_neighbours(space: Mesh | Cifti) -> bool:
    if isinstance(space, Cifti):
        return set(space.axis.nvertices) <= set(space.surfaces)
    return bool(space.surfaces)


def touching(space: Mesh | Cifti, connectivity: str = "faces") -> tuple[np.ndarray, np.ndarray]:
    """Pairs of places in the whole image, inside the mask or not. Each CIFTI structure stands apart."""
    pairs = [_vertex_pairs(surface, places) for surface, places in space.sheets()]
    if isinstance(space, Cifti) and (volume := space.volume()) is not None:
        first, second = _voxel_pairs(volume, connectivity)
        together = space.axis.name[first] == space.axis.name[second]
        pairs.append((first[together], second[together]))
    first, second = map(np.concatenate, zip(*pairs, strict=True))
    return first, second


def _numbered(mask: np.ndarray) -> np.ndarray:
    return np.where(mask, np.cumsum(mask, dtype=np.int32).reshape(mask.shape) - 1, -1)


def _voxel_pairs(numbers: np.ndarray, connectivity: str) -> tuple[np.ndarray, np.ndarray]:
    padded = np.pad(numbers, 1, constant_values=-1)
    _, ny, nz = padded.shape
    steps = [step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)]
    jumps = [(i * ny + j) * nz + k for i, j, k in steps if abs(i) + abs(j) + abs(k) <= _REACH[connectivity]]
    flat = padded.ravel()
    inside = np.flatnonzero(flat >= 0)
    second = flat[inside[:, None] + jumps].ravel()
    return np.repeat(flat[inside], len(jumps))[second >= 0], second[second >= 0]


def _vertex_pairs(surface: Surface, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    corners = places[surface.faces].astype(np.int64)
    ends = corners.ravel(), np.roll(corners, 1, axis=1).ravel()
    low, high = np.minimum(*ends), np.maximum(*ends)
    once = np.unique((low << 32 | high)[low >= 0])
    return once >> 32, once & 0xFFFFFFFF


def _graph(first: np.ndarray, second: np.ndarray, size: int) -> Graph:
    starts = np.concatenate([[0], np.cumsum(np.bincount(first, minlength=size))])
    return Graph(starts, second[np.argsort(first, kind="stable")].astype(np.int32))
