"""NumPy's .npz: `edges`, with the labels `subject`, `task` and `node`."""

import zipfile
import zlib
from math import prod
from pathlib import Path
from typing import IO, Any

from numpy.lib.format import read_array

from nimiss.errors import InputError
from nimiss.io.connectomes.npy import read_float32, read_header
from nimiss.io.connectomes.stack import Stack
from nimiss.io.connectomes.variables import choose_variable, label_variables, texts

_MOST_LABEL_BYTES = 1 << 28


def read_npz(path: Path, variable: str | None) -> Stack:
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive, path, variable)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is not a whole .npz file ({error}). Copy it or save it again.") from None


def _read(archive: zipfile.ZipFile, path: Path, variable: str | None) -> Stack:
    names = [member.removesuffix(".npy") for member in archive.namelist() if member.endswith(".npy")]
    shapes = {}
    for name in names:
        with archive.open(f"{name}.npy") as file:
            shape, _, dtype = read_header(file, path)
        if dtype.kind in "fiub":
            shapes[name] = shape
    chosen = choose_variable(shapes, variable, path)
    labels: dict[str, Any] = {}
    for field, name in label_variables(names).items():
        with archive.open(f"{name}.npy") as file:
            labels[field] = _labels(file, name, path)
    with archive.open(f"{chosen}.npy") as file:
        return Stack(read_float32(file, path), str(path), **labels)


def _labels(file: IO[bytes], name: str, path: Path) -> tuple[str, ...]:
    shape, _, dtype = read_header(file, path)
    if dtype.hasobject:
        raise InputError(
            f"'{name}' in {path} is a pickle, which could run code and is not read. "
            f"Save it as text: {name}=np.array({name}, dtype=str)."
        )
    if prod(shape) * max(dtype.itemsize, 8) > _MOST_LABEL_BYTES:
        raise InputError(f"'{name}' in {path} is too large to be a list of labels. Give one label for each.")
    file.seek(0)
    return texts(read_array(file, allow_pickle=False))
