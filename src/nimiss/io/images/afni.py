"""AFNI's HEAD and BRIK pairs."""

import re
from io import StringIO
from pathlib import Path
from typing import Any

from nibabel.brikhead import AFNIHeader, AFNIImageError

from nimiss.errors import InputError
from nimiss.io.images.image import Image, Layout, voxel_space

_DATASET = re.compile(r"(.*?)(?:\.HEAD|\.BRIK(?:\.gz|\.bz2)?)|(.*\+(?:orig|acpc|tlrc))\.?")
_TEMPLATES = {"ORIG": 1, "ACPC": 2, "TLRC": 3, "TT_": 3, "MNI": 4}  # as NIfTI codes
_CONVERT = "Convert it with 3dAFNItoNIFTI -float."


def dataset_files(path: Path) -> tuple[Path, Path] | None:
    """The HEAD and the BRIK that a name such as `stats+tlrc` stands for; None for a name of another format."""
    match = _DATASET.fullmatch(path.name)
    if not match:
        return None
    stem = match[1] or match[2]
    bricks = [path.with_name(f"{stem}.BRIK{ending}") for ending in ("", ".gz", ".bz2")]
    return path.with_name(f"{stem}.HEAD"), next((brick for brick in bricks if brick.exists()), bricks[0])


def open_brik(head: Path, brick: Path) -> Image:
    try:
        return brik_image(AFNIHeader.from_fileobj(StringIO(head.read_text("latin-1").rstrip())), brick)
    except AFNIImageError:
        raise InputError(f"has sub-bricks of several or unusual data types. {_CONVERT}") from None


def brik_image(header: Any, brick: Path) -> Image:
    if "IJK_TO_DICOM_REAL" not in header.info:
        raise InputError(f"has no IJK_TO_DICOM_REAL attribute, so its voxels have no place. {_CONVERT}")
    named = str(header.info.get("TEMPLATE_SPACE", "")).upper()
    template = next((code for start, code in _TEMPLATES.items() if named.startswith(start)), 2)
    space, count = voxel_space(header.get_data_shape(), header.get_affine(), "nifti", template)
    slopes = header.get_data_scaling()
    layout = Layout(brick, 0, header.get_data_dtype(), [1.0] * count if slopes is None else slopes.tolist())
    return layout.image(space, lambda: header.get_volume_labels() or [])
