"""CIFTI's parcel × parcel matrices, `.pconn.nii`."""

import html
import re
from pathlib import Path

import numpy as np

from nimiss.errors import InputError
from nimiss.io.connectomes.limits import MOST_NODES
from nimiss.io.connectomes.stack import Stack

_PARCEL = re.compile(rb'<Parcel\s+Name="([^"]*)"')


def read_pconn(path: Path) -> Stack:
    """As NIfTI-2: parsing the XML, which lists every vertex of every parcel, would take far longer than the matrix."""
    from nibabel.nifti2 import Nifti2Header
    from nibabel.spatialimages import HeaderDataError
    from nibabel.wrapstruct import WrapStructError

    try:
        with path.open("rb") as file:
            header = Nifti2Header(file.read(Nifti2Header.template_dtype.itemsize))
            *unit, rows, columns = header.get_data_shape()
            if unit != [1] * 4 or not 0 < rows == columns <= MOST_NODES:
                raise ValueError(f"it holds no square matrix of up to {MOST_NODES:,} parcels")
            xml = file.read(max(0, min(header.get_data_offset(), path.stat().st_size) - file.tell()))
            values = np.array(header.data_from_fileobj(file)).reshape(rows, columns)
    except (HeaderDataError, WrapStructError, OSError, ValueError) as error:
        raise InputError(f"{path} is not a whole .pconn.nii file ({error}). Copy it again.") from None
    names = tuple(html.unescape(name.decode(errors="replace")) for name in _PARCEL.findall(xml)[:rows])
    return Stack(values, str(path), nodes=names if len(names) == rows else None)
