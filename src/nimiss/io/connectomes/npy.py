"""NumPy's .npy: one array without labels."""

from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from nimiss.errors import InputError
from nimiss.io.connectomes.limits import allocate, check_shape
from nimiss.io.connectomes.stack import Stack

_BLOCK_VALUES = 1 << 18


def read_npy(path: Path) -> Stack:
    with path.open("rb") as file:
        return Stack(read_float32(file, path), str(path))


def read_header(file: IO[bytes], path: Path) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether the order is Fortran's, and the type."""
    try:
        first = npy_format.read_magic(file) == (1, 0)
        return (npy_format.read_array_header_1_0 if first else npy_format.read_array_header_2_0)(file)
    except (ValueError, TokenError):
        raise InputError(f"{path} is not a whole NumPy file. Copy it or save it again.") from None


def read_float32(file: IO[bytes], path: Path) -> np.ndarray:
    """Converted as it is read, so that an array of doubles is never in memory."""
    shape, fortran, dtype = read_header(file, path)
    if dtype.kind not in "fiub" or min(shape, default=0) < 0:
        raise InputError(f"{path} holds no array of real numbers, and pickles are not read. Save it as floats.")
    check_shape(shape, str(path))
    values = allocate((prod(shape),), str(path))
    for start in range(0, len(values), _BLOCK_VALUES):
        block = values[start : start + _BLOCK_VALUES]
        data = file.read(len(block) * dtype.itemsize)
        if len(data) < len(block) * dtype.itemsize:
            raise InputError(f"{path} is cut short. Copy it or save it again.")
        with np.errstate(over="ignore"):
            block[:] = np.frombuffer(data, dtype)
    return values.reshape(shape, order="F" if fortran else "C")
