"""Chooses the reader for a source of connectomes."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from nimiss.errors import InputError
from nimiss.io.connectomes.npy import read_npy
from nimiss.io.connectomes.npz import read_npz
from nimiss.io.connectomes.stack import Stack


def is_connectome_source(source: Any) -> bool:
    """Is this surely connectomes? A 2-D array or .npy could as well be rows × outcomes, so it is not."""
    if not isinstance(source, str | os.PathLike):
        return False
    return Path(source).suffix.lower() in (".npz", ".mat") or Path(source).is_dir() or "{" in os.fspath(source)


def read_stack(source: Any, variable: str | None) -> Stack:
    if not isinstance(source, str | os.PathLike):
        return Stack(np.asarray(source), "The array of connectomes", owned=False)
    path = Path(source)
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path of the connectomes.")
    return read_npy(path) if path.suffix.lower() == ".npy" else read_npz(path, variable)
