"""GIFTI files of values at vertices, and surfaces from GIFTI or FreeSurfer files."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from nimiss.data.space import Mesh, Surface
from nimiss.errors import InputError
from nimiss.io.images.image import Image, Volume, check_numbers, check_size, everywhere, reading

STRUCTURE = "AnatomicalStructurePrimary"
_POINTS, _TRIANGLES, _VERTEX_NUMBERS = 1008, 1009, 2002  # NIfTI intents


def open_gifti(path: Path) -> Image:
    return gifti_image(lambda: nib.GiftiImage.from_filename(path))


def gifti_image(load: Callable[[], Any]) -> Image:
    """`load` runs again for the values, so that they do not wait in memory."""
    gifti = load()
    maps = _maps(gifti)
    names = [array.meta.get("Name", "") for array in gifti.darrays] if len(gifti.darrays) == len(maps) else []
    structure = _structure(gifti)

    def read(volumes: Sequence[int]) -> Iterator[Volume]:
        again = _maps(load())
        return (Volume(again[volume]) for volume in volumes)

    space = Mesh(everywhere(maps[0].shape), metadata={STRUCTURE: structure} if structure else {})
    single = all(np.can_cast(values.dtype, np.float32) for values in maps)
    return Image(space, len(maps), single, read, lambda: names)


def read_surface(source: Any, name: str) -> tuple[Surface, str | None]:
    """The mesh, and the structure that it says it is, such as CortexLeft."""
    with reading(name):
        if isinstance(source, str | os.PathLike) and not Path(source).name.lower().endswith((".gii", ".gii.gz")):
            coordinates, faces = nib.freesurfer.read_geometry(source)
            structure = {"lh.": "CortexLeft", "rh.": "CortexRight"}.get(Path(source).name[:3])
        else:
            gifti = nib.GiftiImage.from_filename(source) if isinstance(source, str | os.PathLike) else source
            arrays = {array.intent: array.data for array in getattr(gifti, "darrays", ())}
            if not {_POINTS, _TRIANGLES} <= set(arrays):
                raise InputError("holds no mesh. --surface takes a .surf.gii file or a FreeSurfer surface.")
            coordinates, faces, structure = arrays[_POINTS], arrays[_TRIANGLES], _structure(gifti)
        coordinates, faces = np.reshape(coordinates, (-1, 3)), np.reshape(faces, (-1, 3))
        if faces.min() < 0 or faces.max() >= len(coordinates) or not np.isfinite(coordinates).all():
            raise ValueError("its triangles do not fit its vertices")
    return Surface(coordinates.astype(float), faces.astype(np.int32)), structure


def _maps(gifti: Any) -> list[np.ndarray]:
    intents = {array.intent for array in gifti.darrays}
    if intents & {_POINTS, _TRIANGLES}:
        raise InputError("is a mesh, not values on one. Give it as --surface.")
    if _VERTEX_NUMBERS in intents:
        raise InputError("has values for some vertices only. Pad it, for instance with ConvertDset -pad_to_node.")
    maps = [column for array in gifti.darrays for column in array.data.reshape(len(array.data), -1).T]
    if len({len(values) for values in maps}) != 1:
        raise ValueError("its arrays are absent or differ in length")
    check_size(maps[0].shape, len(maps))
    check_numbers(maps[0].dtype)
    return maps


def _structure(gifti: Any) -> str | None:
    holders = (gifti, *gifti.darrays)
    return next((holder.meta[STRUCTURE] for holder in holders if holder.meta.get(STRUCTURE)), None)
