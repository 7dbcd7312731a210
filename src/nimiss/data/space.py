"""Where outcomes lie. The solver never learns what a voxel is."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np


class Space:
    noun: ClassVar[tuple[str, str]] = ("outcome", "outcomes")
    is_image: ClassVar[bool] = False  # results go to disk as maps instead of tables

    @property
    def size(self) -> int:
        raise NotImplementedError

    def names(self, which: Any = slice(None)) -> np.ndarray:
        """One text for each outcome, or for those that `which` indexes."""
        raise NotImplementedError

    def positions(self) -> np.ndarray | None:
        """Outcomes × 3, in mm, where that is known."""
        return None


@dataclass(frozen=True)
class Labels(Space):
    labels: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.labels)

    def names(self, which: Any = slice(None)) -> np.ndarray:
        return np.array(self.labels, dtype=object)[which]


@dataclass(frozen=True, eq=False)
class Edges(Space):
    """The upper triangle of a connectome, row by row."""

    noun = ("edge", "edges")

    node_names: tuple[str, ...]
    networks: tuple[str, ...] | None = None  # one for each node
    coordinates: np.ndarray | None = None  # nodes × 3, in mm

    @property
    def size(self) -> int:
        return len(self.node_names) * (len(self.node_names) - 1) // 2

    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The two nodes of each edge."""
        first, second = np.triu_indices(len(self.node_names), 1)
        return first, second

    def names(self, which: Any = slice(None)) -> np.ndarray:
        nodes = np.array(self.node_names, dtype=object)
        first, second = self.ends()
        return nodes[first[which]] + "--" + nodes[second[which]]


@dataclass(frozen=True, eq=False)
class Surface:
    coordinates: np.ndarray  # vertices × 3, in mm
    faces: np.ndarray  # triangles × 3


@dataclass(frozen=True, eq=False)
class ImageSpace(Space):
    """The outcomes of an image are `values[mask]`."""

    is_image = True

    mask: np.ndarray

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.mask))

    def unmask(self, values: np.ndarray, outside: float = np.nan) -> np.ndarray:
        """One value for each outcome, in the shape of the whole image."""
        whole = np.full(self.mask.shape, outside, dtype=np.asarray(values).dtype)
        whole[self.mask] = values
        return whole


@dataclass(frozen=True, eq=False)
class Grid(ImageSpace):
    noun = ("voxel", "voxels")

    affine: np.ndarray
    format: str = "nifti"  # or "mgh" or "mgz"
    template: int = 2  # NIfTI's code for what the coordinates refer to: 1 scanner, 2 aligned, 3 Talairach, 4 MNI

    @property
    def voxel_sizes(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def names(self, which: Any = slice(None)) -> np.ndarray:
        i, j, k = (axis[which].astype(str).astype(object) for axis in np.nonzero(self.mask))
        return i + "_" + j + "_" + k

    def positions(self) -> np.ndarray:
        return _in_mm(np.argwhere(self.mask), self.affine)


@dataclass(frozen=True, eq=False)
class Mesh(ImageSpace):
    """Values at the vertices of `surfaces`, one surface after the other. Without any, vertices have no neighbours."""

    noun = ("vertex", "vertices")

    surfaces: tuple[Surface, ...] = ()
    stored_as: Grid | None = None  # where an MGH or NIfTI file holds the vertices as voxels; None for GIFTI
    metadata: dict[str, str] = field(default_factory=dict)  # GIFTI's, which tell a viewer the hemisphere

    def names(self, which: Any = slice(None)) -> np.ndarray:
        return np.flatnonzero(self.mask)[which].astype(str).astype(object)

    def positions(self) -> np.ndarray | None:
        if not self.surfaces:
            return None
        return np.concatenate([surface.coordinates for surface in self.surfaces])[self.mask]

    def sheets(self) -> list[tuple[Surface, np.ndarray]]:
        """Each surface, with the place in the image of each of its vertices."""
        stops = np.cumsum([len(surface.coordinates) for surface in self.surfaces])
        return [
            (surface, np.arange(stop - len(surface.coordinates), stop))
            for surface, stop in zip(self.surfaces, stops, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class Cifti(ImageSpace):
    """The grayordinates of a dscalar file: vertices of the cortex, and voxels below it."""

    noun = ("grayordinate", "grayordinates")

    axis: Any  # nibabel's BrainModelAxis
    surfaces: dict[str, Surface] = field(default_factory=dict)  # by CIFTI structure

    def names(self, which: Any = slice(None)) -> np.ndarray:
        places = np.flatnonzero(self.mask)[which]
        i, j, k = self.axis.voxel[places].astype(str).astype(object).T
        vertices = self.axis.vertex[places]
        structures = np.char.replace(self.axis.name[places], "CIFTI_STRUCTURE_", "").astype(object)
        return structures + "_" + np.where(vertices < 0, i + "_" + j + "_" + k, vertices.astype(str))

    def positions(self) -> np.ndarray:
        positions = np.full((len(self.mask), 3), np.nan)
        if self.axis.affine is not None:
            positions[self.axis.vertex < 0] = _in_mm(self.axis.voxel[self.axis.vertex < 0], self.axis.affine)
        for surface, places in self.sheets():
            positions[places[places >= 0]] = surface.coordinates[places >= 0]
        return positions[self.mask]

    def sheets(self) -> list[tuple[Surface, np.ndarray]]:
        """Each surface, with the place in the image of each of its vertices: -1 on the medial wall."""
        sheets = []
        for structure, surface in self.surfaces.items():
            members = np.flatnonzero(self.axis.name == structure)
            places = np.full(len(surface.coordinates), -1)
            places[self.axis.vertex[members]] = members
            sheets.append((surface, places))
        return sheets

    def volume(self) -> np.ndarray | None:
        """The place in the image of each voxel: -1 where there is none."""
        members = np.flatnonzero(self.axis.vertex < 0)
        if not len(members):
            return None
        places = np.full(self.axis.volume_shape, -1)
        places[tuple(self.axis.voxel[members].T)] = members
        return places


@dataclass(frozen=True, eq=False)
class Parcels(ImageSpace):
    """The parcels of a CIFTI pscalar file."""

    noun = ("parcel", "parcels")

    axis: Any  # nibabel's ParcelsAxis

    def names(self, which: Any = slice(None)) -> np.ndarray:
        return self.axis.name.astype(object)[self.mask][which]


def _in_mm(voxels: np.ndarray, affine: np.ndarray) -> np.ndarray:
    return voxels @ affine[:3, :3].T + affine[:3, 3]
