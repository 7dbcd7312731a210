"""One space for all of a study's images, with its mask and its surfaces."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from nimiss.data.space import Cifti, Grid, ImageSpace, Mesh, Parcels
from nimiss.errors import InputError, listing
from nimiss.io.images.gifti import STRUCTURE, read_surface
from nimiss.io.images.image import everywhere, reading
from nimiss.io.images.sources import Source, locate

_TOLERANCE = 0.01  # of a voxel: headers round their affines


def common_space(spaces: Sequence[ImageSpace], names: Sequence[str]) -> ImageSpace:
    """The space of most images. Any image in another is an error."""
    kinds: list[list[int]] = []
    for position, space in enumerate(spaces):
        kind = next((kind for kind in kinds[:20] if not _difference(space, spaces[kind[0]])), None)
        kinds.append([position]) if kind is None else kind.append(position)
    usual = max(kinds, key=len)
    if odd := sorted(position for kind in kinds if kind is not usual for position in kind):
        others = f" Others that differ: {listing((names[position] for position in odd[1:]), 20)}." if odd[1:] else ""
        raise InputError(
            f"{names[odd[0]]} is not on the grid of {names[usual[0]]}: "
            f"{_difference(spaces[odd[0]], spaces[usual[0]])}. Resample all images to one space.{others}"
        )
    return spaces[usual[0]]


def open_mask(given: Any) -> Source:
    source = locate(given, Path(), "The mask")
    for file in source.files:
        if not os.path.isfile(file):
            raise InputError(f"The mask {file} does not exist. Check --mask.")
    return source


def read_mask(source: Source, space: ImageSpace) -> np.ndarray:
    """Any value but 0 and NaN is inside."""
    if isinstance(source.given, np.ndarray):
        if source.given.shape != space.mask.shape or source.given.dtype.kind not in "biuf":
            raise InputError(f"The mask must be numbers in the images' shape, {_shape(space)}.")
        values = source.given
    elif source.name.endswith(".label") and isinstance(space, Mesh):
        values = np.zeros(space.mask.shape)
        with reading(source.name):
            vertices = np.atleast_1d(nib.freesurfer.read_label(source.files[0]))
            if vertices.max() >= len(values):
                raise InputError(f"names vertices beyond the images' {len(values):,}. Give a label of their mesh.")
            values[vertices[vertices >= 0]] = 1
    else:
        image = source.open()
        if difference := _difference(image.space, space):
            raise InputError(f"{source.name} is not on the images' grid: {difference}. Resample the mask to it.")
        volume = source.volume(image)
        with reading(source.name):
            (values,) = (scan.values().reshape(space.mask.shape, order="F") for scan in image.read([volume]))
    mask = np.ascontiguousarray((values != 0) & ~np.isnan(values))
    if not mask.any():
        raise InputError(f"{source.name} is 0 everywhere, so nothing is inside it. Check --mask.")
    return mask


def with_surfaces(space: ImageSpace, sources: Sequence[Any]) -> ImageSpace:
    if not sources:
        return space
    names = [str(source) if isinstance(source, str | os.PathLike) else "The surface" for source in sources]
    for source in sources:
        if isinstance(source, str | os.PathLike) and not os.path.isfile(source):
            raise InputError(f"The surface {source} does not exist. Check --surface.")
    surfaces, structures = zip(*map(read_surface, sources, names), strict=True)
    counts = [len(surface.coordinates) for surface in surfaces]
    if isinstance(space, Cifti):
        needed = dict(sorted(space.axis.nvertices.items()))  # LEFT sorts before RIGHT
        if len(needed) != len(surfaces):
            raise InputError(f"--surface needs {len(needed)} files, one for each of {listing(needed) or 'no surface'}.")
        said = [_cifti_name(structure) for structure in structures]
        order = list(map(str, said)) if set(said) == set(needed) else list(needed)
        for structure, count, name, claim in zip(order, counts, names, said, strict=True):
            if count != needed[structure] or claim not in (None, structure):
                raise InputError(f"{name} is not the {needed[structure]:,} vertices of {structure}. Check --surface.")
        return replace(space, surfaces=dict(sorted(zip(order, surfaces, strict=True))))
    if isinstance(space, Parcels) or sum(counts) != space.mask.size:
        raise InputError(
            f"{listing(names)}: {sum(counts):,} vertices, but the images have {_shape(space)} {space.noun[1]}. "
            "Give the surface that they were sampled on, or leave --surface out."
        )
    if isinstance(space, Grid):
        space = Mesh(everywhere((space.mask.size,)), stored_as=space)
    assert isinstance(space, Mesh)
    if len(sources) == 1 and _sides_differ(space.metadata.get(STRUCTURE), structures[0]):
        raise InputError(f"{names[0]} is {structures[0]}, but the images are not. Give the other hemisphere.")
    return replace(space, surfaces=surfaces)


def _cifti_name(structure: str | None) -> str | None:
    return {"CortexLeft": "CIFTI_STRUCTURE_CORTEX_LEFT", "CortexRight": "CIFTI_STRUCTURE_CORTEX_RIGHT"}.get(
        structure or ""
    )


def _sides_differ(one: str | None, other: str | None) -> bool:
    return {one, other} == {"CortexLeft", "CortexRight"}


def _difference(space: ImageSpace, other: ImageSpace) -> str | None:
    if space is other:
        return None
    if type(space) is not type(other) or space.mask.shape != other.mask.shape:
        return f"it has {_shape(space)} {space.noun[1]}, not {_shape(other)} {other.noun[1]}"
    if isinstance(space, Grid) and isinstance(other, Grid):
        corners = np.array(list(product(*((0, length) for length in space.mask.shape), [1])))
        apart = np.abs(corners @ (space.affine - other.affine).T).max()
        if apart > _TOLERANCE * other.voxel_sizes.min():
            return f"its affine puts voxels up to {apart:.3g} mm away"
    if isinstance(space, Mesh) and isinstance(other, Mesh):
        if _sides_differ(space.metadata.get(STRUCTURE), other.metadata.get(STRUCTURE)):
            return "it is of the other hemisphere"
    elif isinstance(space, Cifti | Parcels) and isinstance(other, Cifti | Parcels) and space.axis != other.axis:
        return f"it has other {space.noun[1]}"
    return None


def _shape(space: ImageSpace) -> str:
    return " × ".join(f"{length:,}" for length in space.mask.shape)
