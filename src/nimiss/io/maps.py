"""Results as images, in the format and space of the input."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from isal import igzip

from nimiss.data.file_names import file_labels
from nimiss.data.findings import Findings, Map
from nimiss.data.space import Cifti, Grid, ImageSpace, Mesh, Parcels, Space
from nimiss.errors import InputError
from nimiss.parallel import thread_map

_ENDINGS = {"nifti": ".nii.gz", "mgh": ".mgh", "mgz": ".mgz"}
_MOST_THREADS = 8
_LONGEST_NIFTI1_AXIS, _FSAVERAGE = 32767, (163842, 1, 1)  # FreeSurfer has its own way to fit fsaverage in NIfTI-1
_SMALLEST_P = np.finfo(np.float32).tiny


def write_maps(findings: Findings, folder: Path, jobs: int) -> pd.DataFrame:
    """Write every map, and return their index."""
    space, maps = findings.space, findings.maps
    assert isinstance(space, ImageSpace)
    terms = file_labels(item.term for item in maps if item.term is not None)
    stats = file_labels(item.stat for item in maps)
    ending, encode = _ending(space), _encoder(space)

    def write(item: Map) -> str:
        contrast = "" if item.term is None else f"_contrast-{terms[item.term]}"
        name = f"analysis-{item.analysis}{contrast}_stat-{stats[item.stat]}_statmap{ending}"
        values = item.values()
        content = encode(np.maximum(values, _SMALLEST_P) if item.stat == "p" else values)
        (folder / name).write_bytes(igzip.compress(content, 1, mtime=0) if name.endswith("gz") else content)
        return name

    folder.mkdir(exist_ok=True)
    files = thread_map(write, maps, min(jobs, _MOST_THREADS))
    rows = [(item.analysis, item.term, item.stat, file) for item, file in zip(maps, files, strict=True)]
    return pd.DataFrame(rows, columns=["analysis", "term", "stat", "file"])


def to_image(space: Space, values: np.ndarray) -> Any:
    """A nibabel image of one value for each outcome, in float32, with NaN outside the mask."""
    if not isinstance(space, ImageSpace):
        raise InputError("Only results on images can be made into an image.")
    whole = _whole(space, values)
    if isinstance(space, Cifti | Parcels):
        image = nib.Cifti2Image(whole[None], (nib.cifti2.ScalarAxis(["nimiss"]), space.axis))
        intent = "ConnDenseScalar" if isinstance(space, Cifti) else "ConnParcelScalr"
        image.nifti_header.set_intent(intent, name=intent)
        return image
    if grid := _grid_of(space):
        return _voxel_image(whole.reshape(grid.mask.shape, order="F"), grid)
    assert isinstance(space, Mesh)
    return nib.GiftiImage(meta=nib.gifti.GiftiMetaData(space.metadata), darrays=[nib.gifti.GiftiDataArray(whole)])


def _whole(space: ImageSpace, values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return space.unmask(np.asarray(values, np.float32))


def _voxel_image(whole: np.ndarray, grid: Grid) -> Any:
    if grid.format != "nifti":
        return nib.MGHImage(whole, grid.affine)
    fits = max(whole.shape) <= _LONGEST_NIFTI1_AXIS or whole.shape == _FSAVERAGE
    image = (nib.Nifti1Image if fits else nib.Nifti2Image)(whole, grid.affine)
    image.set_sform(grid.affine, grid.template)
    image.set_qform(grid.affine, grid.template)
    image.header.set_xyzt_units("mm")
    return image


def _encoder(space: ImageSpace) -> Callable[[np.ndarray], bytes]:
    """NIfTI and CIFTI maps are one header and then their values, and that header is slow to make."""
    grid = _grid_of(space)
    if isinstance(space, Mesh | Grid) and (grid is None or grid.format != "nifti"):
        return lambda values: to_image(space, values).to_bytes()
    header = to_image(space, np.zeros(space.size)).to_bytes()[: -4 * math.prod(space.mask.shape)]
    return lambda values: header + _whole(space, values).tobytes(order="F")


def _grid_of(space: ImageSpace) -> Grid | None:
    return space if isinstance(space, Grid) else space.stored_as if isinstance(space, Mesh) else None


def _ending(space: ImageSpace) -> str:
    if grid := _grid_of(space):
        return _ENDINGS[grid.format]
    return {Cifti: ".dscalar.nii", Parcels: ".pscalar.nii"}.get(type(space), ".func.gii")
