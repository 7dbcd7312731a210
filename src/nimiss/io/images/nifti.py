"""NIfTI-1 and NIfTI-2 files, among them CIFTI."""

import logging
import re
from functools import lru_cache
from html import unescape
from io import BytesIO
from pathlib import Path
from typing import Any

import nibabel as nib

from nimiss.data.space import ImageSpace
from nimiss.io.images import cifti
from nimiss.io.images.image import Image, Layout, open_stream, voxel_space

_AFNI, _CIFTI = 4, 32  # codes of header extensions
_CIFTI_INTENTS = range(3000, 3100)
_BRICK_LABELS = re.compile(r'atr_name="BRICK_LABS"[^>]*>\s*"?(.*?)"?\s*</AFNI_atr>', re.DOTALL)
_QUIET = logging.Logger(__name__, logging.CRITICAL)  # for the harmless repairs that nibabel makes to headers


def open_nifti(path: Path) -> Image:
    with open_stream(path) as stream:
        start = stream.read(nib.Nifti2Header.sizeof_hdr)
    kind = nib.Nifti2Header if nib.Nifti2Header.may_contain_header(start) else nib.Nifti1Header
    if not kind.may_contain_header(start):
        raise ValueError("it has no NIfTI header")
    header, slope, intercept = _parsed(kind, start[: kind.sizeof_hdr])
    offset = max(header.get_data_offset(), kind.single_vox_offset)

    def extensions() -> Any:
        with open_stream(path) as stream:
            return kind.from_fileobj(BytesIO(stream.read(offset)), check=False).extensions

    if interleaved := int(header["intent_code"]) in _CIFTI_INTENTS:
        space, names = cifti.parse(next(iter(_contents(extensions(), _CIFTI)), b""))
        count, size = header.get_data_shape()[4:]
        if size != space.mask.size:
            raise ValueError("its CIFTI header does not match its data")
    else:
        space, count = _space(kind, header.binaryblock)
    layout = Layout(path, offset, header.get_data_dtype(), [slope] * count, intercept, interleaved)
    return layout.image(space, lambda: names if interleaved else afni_labels(extensions()))


def template_of(header: Any) -> int:
    return int(header["sform_code"]) or int(header["qform_code"]) or 2


def afni_labels(extensions: Any) -> list[str]:
    """The sub-brick labels that AFNI keeps in a NIfTI file."""
    found = _BRICK_LABELS.search(b"".join(_contents(extensions, _AFNI)).decode("latin-1"))
    return unescape(found[1]).split("~") if found else []


def _contents(extensions: Any, code: int) -> list[bytes]:
    return [extension.content for extension in extensions if extension.get_code() == code]


# The files of a study mostly have one header to the byte, and parsing it would take longer than reading the data.
@lru_cache(16)
def _parsed(kind: Any, block: bytes) -> tuple[Any, float, float]:
    header = kind(block, check=False)
    header.check_fix(logger=_QUIET)
    slope, intercept = header.get_slope_inter()
    return header, slope or 1.0, intercept or 0.0


@lru_cache(16)
def _space(kind: Any, block: bytes) -> tuple[ImageSpace, int]:
    header = kind(block, check=False)
    return voxel_space(header.get_data_shape(), header.get_best_affine(), "nifti", template_of(header))
