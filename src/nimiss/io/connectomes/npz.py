"""NumPy's .npz: `edges`, with the labels `subject`, `task` and `node`."""

import zipfile
import zlib
from math import prod
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from nimiss.errors import InputError
from nimiss.io.connectomes.limits import allocate, check_shape
from nimiss.io.connectomes.stack import Stack
from nimiss.io.connectomes.variables import choose_variable, label_variables, texts

_BLOCK_VALUES = 1 << 18
_MOST_LABEL_BYTES = 1 << 30


def read_npz(path: Path, variable: str | None) -> Stack:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {info.filename[:-4]: info for info in archive.infolist() if info.filename.endswith(".npy")}
            shapes = {}
            for name, info in members.items():
                with archive.open(info) as file:
                    shape, _, dtype = _header(file)
                if dtype.kind in "fiub":
                    shapes[name] = shape
            chosen = choose_variable(shapes, variable, path)
            labels = {field: _labels(archive, members[name], path) for field, name in label_variables(members).items()}
            return Stack(_float32(archive, members[chosen], path), str(path), **labels, owned=True)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, NotImplementedError, RuntimeError) as error:
        raise InputError(f"{path} is not a whole .npz file ({error}). Copy it or save it again.") from None


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = npy_format.read_magic(file) == (1, 0)
    return (npy_format.read_array_header_1_0 if first else npy_format.read_array_header_2_0)(file)


def _labels(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> tuple[str, ...]:
    name = member.filename[:-4]
    with archive.open(member) as file:
        shape, _, dtype = _header(file)
        if dtype.hasobject:
            raise InputError(
                f"'{name}' in {path} is a pickle, which could run code and is not read. "
                f"Save it as text: {name}=np.array({name}, dtype=str)."
            )
        if prod(shape) * max(dtype.itemsize, 1) > _MOST_LABEL_BYTES:
            raise InputError(f"'{name}' in {path} is too large to be a list of labels. Give one label for each.")
        file.seek(0)
        return texts(npy_format.read_array(file, allow_pickle=False))


def _float32(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> np.ndarray:
    """Converted as it is read, so that an array of doubles is never in memory."""
    with archive.open(member) as file:
        shape, fortran, dtype = _header(file)
        check_shape(shape, str(path))
        values = allocate((prod(shape),), str(path))
        for start in range(0, len(values), _BLOCK_VALUES):
            block = values[start : start + _BLOCK_VALUES]
            with np.errstate(over="ignore"):
                block[:] = np.frombuffer(file.read(len(block) * dtype.itemsize), dtype, count=len(block))
    return values.reshape(shape, order="F" if fortran else "C")
