"""FreeSurfer's MGH and MGZ files: volumes, or values at the vertices of a surface."""

from pathlib import Path

from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHError, MGHHeader, header_dtype

from nimiss.io.images.image import Image, Layout, open_stream, voxel_space


def open_mgh(path: Path) -> Image:
    with open_stream(path) as stream:
        start = stream.read(header_dtype.itemsize)  # nibabel's loader would inflate the whole file for its footer
    try:
        header = MGHHeader(start, check=False)
        if header["version"] != 1:
            raise ValueError("it has no MGH header")
        format = "mgh" if path.suffix.lower() == ".mgh" else "mgz"
        space, count = voxel_space(header.get_data_shape(), header.get_affine(), format)
    except MGHError as error:
        raise ValueError(str(error)) from None
    return Layout(path, DATA_OFFSET, header.get_data_dtype(), [1.0] * count).image(space)
