"""What every format's reader gives, and the reading of raw volumes that most of them share."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.openers import ImageOpener
from nibabel.spatialimages import HeaderDataError, ImageDataError
from nibabel.wrapstruct import WrapStructError

from nimiss.data.space import Grid, ImageSpace, Mesh
from nimiss.errors import InputError

MOST_VOXELS = 512**3
MOST_VOLUMES = 1_000_000
_LONGEST_AXIS = 2048  # of a real volume; FreeSurfer stores a surface's vertices along one axis
_BYTES_AT_ONCE = 1 << 24
_DAMAGE: tuple[Any, ...] = (
    *(OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, AssertionError),
    *(zlib.error, isal_zlib.error, ExpatError, ParseError),
    *(ImageFileError, HeaderDataError, ImageDataError, WrapStructError),
)


@dataclass(frozen=True)
class Volume:
    """One scan as it is stored: flat, with the first axis running fastest."""

    raw: np.ndarray
    slope: float = 1.0
    intercept: float = 0.0

    def values(self, places: np.ndarray | None = None) -> np.ndarray:
        """A new array where `places` are given. Rounding to integers moves a 0 by up to half a step: undo that."""
        raw = self.raw if places is None else self.raw.take(places)
        if self.slope == 1 and self.intercept == 0:
            return raw
        values = raw.astype(float) * self.slope + self.intercept
        if raw.dtype.kind in "iu":
            values[np.abs(values) <= 0.501 * abs(self.slope)] = 0
        return values


@dataclass(frozen=True)
class Image:
    space: ImageSpace  # with everything inside its mask
    count: int
    single_precision: bool  # float32 holds its values exactly
    read: Callable[[Sequence[int]], Iterator[Volume]]  # these volumes, which ascend
    labels: Callable[[], Sequence[str]] = tuple


@dataclass(frozen=True)
class Layout:
    """Where the numbers lie in a file."""

    path: Path
    offset: int
    dtype: np.dtype
    slopes: Sequence[float]  # one for each volume
    intercept: float = 0.0
    interleaved: bool = False  # as in CIFTI, where the volume's number runs fastest

    def image(self, space: ImageSpace, labels: Callable[[], Sequence[str]] = tuple) -> Image:
        check_numbers(self.dtype)
        size, count = space.mask.size, len(self.slopes)
        if not _is_packed(self.path) and self.path.stat().st_size < self.offset + size * count * self.dtype.itemsize:
            raise EOFError("it ends before its data do")
        plain = self.intercept == 0 and set(self.slopes) == {1}

        def read(volumes: Sequence[int]) -> Iterator[Volume]:
            arrays = (self._gathered if self.interleaved and count > 1 else self._in_turn)(volumes, size)
            for raw, volume in zip(arrays, volumes, strict=True):
                yield Volume(raw, self.slopes[volume], self.intercept)

        return Image(space, count, plain and np.can_cast(self.dtype, np.float32), read, labels)

    def _in_turn(self, volumes: Sequence[int], size: int) -> Iterator[np.ndarray]:
        with open_stream(self.path) as stream:
            for volume in volumes:
                stream.seek(self.offset + volume * size * self.dtype.itemsize)
                yield self._next(stream, size)
            while _is_packed(self.path) and stream.read(1 << 16):  # the checksum stands at the end
                pass

    def _gathered(self, volumes: Sequence[int], size: int) -> Iterator[np.ndarray]:
        count = len(self.slopes)
        together, stride = (max(1, _BYTES_AT_ONCE // (length * self.dtype.itemsize)) for length in (size, count))
        for first in range(0, len(volumes), 8 * together):
            wanted = list(volumes[first : first + 8 * together])
            raw = np.empty((len(wanted), size), self.dtype.newbyteorder("="))
            with open_stream(self.path) as stream:
                stream.seek(self.offset)
                for start in range(0, size, stride):
                    piece = self._next(stream, min(stride, size - start) * count)
                    raw[:, start : start + stride] = piece.reshape(-1, count)[:, wanted].T
            yield from raw

    def _next(self, stream: Any, length: int) -> np.ndarray:
        raw = np.empty(length, self.dtype)
        if stream.readinto(raw.view(np.uint8)) < raw.nbytes:
            raise EOFError("it ends before its data do")
        return raw.astype(self.dtype.newbyteorder("="), copy=False)


@contextmanager
def open_stream(path: Path) -> Iterator[Any]:
    """ISA-L inflates about three times as fast as zlib."""
    if path.suffix.lower() in (".gz", ".mgz"):
        with igzip.open(path, "rb") as stream:
            yield stream
    else:
        with ImageOpener(str(path)) as opener:
            yield opener.fobj


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever a damaged file makes the libraries raise into an error that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name} {error}") from None
    except PermissionError:
        raise InputError(f"{name} cannot be read: permission is denied. Ask for access, or copy it.") from None
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0][:120]
        raise InputError(
            f"{name} is truncated, damaged or not an image ({cause}). Copy it again from its source."
        ) from None


def voxel_space(shape: Sequence[int], affine: np.ndarray, format: str, template: int = 2) -> tuple[ImageSpace, int]:
    """The space of an array of this shape, and its number of volumes."""
    spatial, count = (*map(int, shape), 1, 1)[:3], math.prod(map(int, shape[3:]))
    check_size(spatial, count)
    if not np.isfinite(affine).all() or np.linalg.det(affine[:3, :3]) == 0:
        raise InputError("has no usable affine, so its voxels have no place. Repair its header.")
    grid = Grid(everywhere(spatial), np.asarray(affine, float), format, template)
    if spatial[1] == 1 and (spatial[0] > _LONGEST_AXIS or (format != "nifti" and spatial[2] == 1)):
        return Mesh(everywhere((math.prod(spatial),)), stored_as=grid), count
    return grid, count


def everywhere(shape: Sequence[int]) -> np.ndarray:
    return np.broadcast_to(True, shape)


def check_size(shape: Sequence[int], count: int) -> None:
    if min(*shape, count) < 1:
        raise ValueError("its header gives it no values")
    if math.prod(shape) > MOST_VOXELS or count > MOST_VOLUMES:
        raise InputError(
            f"has {count:,} × {math.prod(shape):,} values; the limits are {MOST_VOLUMES:,} volumes and "
            f"{MOST_VOXELS:,} voxels. Resample or split it."
        )


def check_numbers(dtype: np.dtype) -> None:
    if dtype.kind not in "biuf":
        raise InputError("holds complex numbers or colours. Give an image of real numbers.")


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".mgz", ".bz2", ".zst")
