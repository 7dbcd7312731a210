"""nibabel images that the user has made or loaded."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from nimiss.data.space import ImageSpace
from nimiss.errors import InputError
from nimiss.io.images import cifti
from nimiss.io.images.afni import brik_image
from nimiss.io.images.gifti import gifti_image
from nimiss.io.images.image import Image, Layout, Volume, check_numbers, voxel_space
from nimiss.io.images.nifti import afni_labels, template_of


def open_object(image: Any) -> Image:
    if isinstance(image, nib.GiftiImage):
        return gifti_image(lambda: image)
    if isinstance(image, nib.Cifti2Image):
        axes = [image.header.get_axis(axis) for axis in range(image.ndim)]
        space = cifti.space_of(axes)
        names = list(getattr(axes[0], "name", ()))
        return _wrapped(image.dataobj, space, len(axes[0]), lambda: names, interleaved=True)
    if not isinstance(image, nib.spatialimages.SpatialImage):
        raise InputError("is neither a path nor a nibabel image.")
    if isinstance(image, nib.brikhead.AFNIImage) and (brick := _file_of(image.dataobj)):
        return brik_image(image.header, brick)
    affine = image.header.get_best_affine() if image.affine is None else image.affine
    format = "mgz" if isinstance(image, nib.MGHImage) else "nifti"
    template = template_of(image.header) if isinstance(image, nib.Nifti1Pair) else 2
    space, count = voxel_space(image.shape, affine, format, template)
    return _wrapped(image.dataobj, space, count, lambda: afni_labels(getattr(image.header, "extensions", ())))


def _wrapped(
    data: Any, space: ImageSpace, count: int, labels: Callable[[], Sequence[str]], interleaved: bool = False
) -> Image:
    if path := _file_of(data):
        layout = Layout(path, data.offset, data.dtype, [float(data.slope)] * count, float(data.inter), interleaved)
        return layout.image(space, labels)
    values = np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else np.asarray(data)
    check_numbers(values.dtype)
    stack = values.T if interleaved else values.reshape((*values.shape[:3], count), order="F")

    def read(volumes: Sequence[int]) -> Iterator[Volume]:
        return (Volume(stack[..., volume].ravel(order="F")) for volume in volumes)

    return Image(space, count, np.can_cast(values.dtype, np.float32), read, labels)


def _file_of(data: Any) -> Path | None:
    """Values that are still on disk are read from there, a volume at a time."""
    on_disk = isinstance(data, nib.arrayproxy.ArrayProxy) and isinstance(data.file_like, str)
    return Path(data.file_like) if on_disk else None
