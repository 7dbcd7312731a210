"""Tells a scan's lost coverage, which reaches its background, from zeros that may be real values."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from nimiss.data.space import Cifti, Grid, ImageSpace, Mesh
from nimiss.spatial.graph import Graph, connect, touching

_BEYOND = -1  # the place of a neighbour outside the image


def stored_places(space: ImageSpace) -> np.ndarray:
    """Where each outcome lies in a file, whose first axis runs fastest."""
    return np.ravel_multi_index(np.nonzero(space.mask), space.mask.shape, order="F")


class Background:
    def __init__(self, space: ImageSpace) -> None:
        self._space = space

    def stray_zeros(self, values: np.ndarray, values_at: Callable[[np.ndarray], np.ndarray]) -> int:
        """How many of a scan's masked values are zeros that no path of zeros and NaNs joins to its background.

        `values_at(places)` gives the scan's values outside the mask.
        """
        empty = _is_empty(values)
        if empty.all():
            return 0
        if self._graph is None:
            return int(np.count_nonzero(values == 0))
        from nimiss.spatial.clusters import components

        members = np.flatnonzero(empty)
        inner, outer = (side[empty[self._rim[0]]] for side in self._rim)
        open_to_background = inner[(outer == _BEYOND) | _is_empty(values_at(outer))]
        roots = components(self._graph, members)
        reached = np.zeros(len(members), bool)
        reached[roots[np.searchsorted(members, open_to_background)]] = True
        return int(np.count_nonzero(~reached[roots] & (values[members] == 0)))

    @cached_property
    def _graph(self) -> Graph | None:
        return connect(self._space)

    @cached_property
    def _rim(self) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of an outcome and the stored place of its neighbour outside the mask."""
        space = self._space
        if isinstance(space, Grid):
            return _rim_of_grid(space.mask)
        assert isinstance(space, Mesh | Cifti)
        first, second = touching(space)
        inner, outer = np.concatenate([first, second]), np.concatenate([second, first])
        if isinstance(space, Cifti):  # its structures end without a background around them
            border = _border_of_cifti(space, inner)
            inner, outer = np.concatenate([inner, border]), np.concatenate([outer, np.full(len(border), _BEYOND)])
        crossing = space.mask[inner] & ((outer == _BEYOND) | ~space.mask[outer])
        return (np.cumsum(space.mask) - 1)[inner[crossing]], outer[crossing]


def _is_empty(values: np.ndarray) -> np.ndarray:
    return (values == 0) | np.isnan(values)


def _rim_of_grid(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    voxels = np.argwhere(mask)
    padded = np.pad(mask, 1)
    inner, outer = [np.empty(0, int)], [np.empty(0, int)]
    for axis in np.flatnonzero(np.array(mask.shape) > 1):
        for step in (-1, 1):
            rim = np.flatnonzero(~np.roll(padded, -step, axis)[1:-1, 1:-1, 1:-1][mask])
            neighbours = voxels[rim] + step * (np.arange(3) == axis)
            places = np.ravel_multi_index(tuple(neighbours.T), mask.shape, mode="clip", order="F")
            inner.append(rim)
            outer.append(np.where(np.isin(neighbours[:, axis], (-1, mask.shape[axis])), _BEYOND, places))
    return np.concatenate(inner), np.concatenate(outer)


def _border_of_cifti(space: Cifti, ends: np.ndarray) -> np.ndarray:
    """Vertices beside the medial wall, and voxels with fewer than six neighbours."""
    border = [np.flatnonzero((space.axis.vertex < 0) & (np.bincount(ends, minlength=len(space.mask)) < 6))]
    for surface, places in space.sheets():
        corners = places[surface.faces]
        beside_wall = corners[(corners < 0).any(axis=1)]
        border.append(np.unique(beside_wall[beside_wall >= 0]))
    return np.concatenate(border)
