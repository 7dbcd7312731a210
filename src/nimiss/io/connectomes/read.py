"""Chooses the reader for a source of connectomes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nimiss.data.labels import ID_COLUMNS, label_text
from nimiss.errors import InputError
from nimiss.io.connectomes.conn import is_conn, list_conditions, read_conn
from nimiss.io.connectomes.manifest import is_manifest, list_manifest
from nimiss.io.connectomes.matlab import MatFile, read_mat_stack
from nimiss.io.connectomes.npy import read_header, read_npy
from nimiss.io.connectomes.npz import read_npz
from nimiss.io.connectomes.pattern import is_pattern, list_pattern
from nimiss.io.connectomes.pconn import read_pconn
from nimiss.io.connectomes.scans import ScanFile
from nimiss.io.connectomes.stack import Stack
from nimiss.io.connectomes.xcpd import list_xcpd
from nimiss.io.tables.text import read_text


def is_connectome_source(source: Any) -> bool:
    """Is this connectomes rather than a table or an image? An array of two axes may be rows × outcomes, so is not."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if path.suffix.lower() == ".npy" and path.is_file():
            with path.open("rb") as file:
                return len(read_header(file, path)[0]) > 2
        if path.suffix.lower() in (".npz", ".mat") or path.is_dir() or is_pattern(os.fspath(source)):
            return True
    return source.ndim > 2 if isinstance(source, np.ndarray) else is_manifest(source)


def list_files(source: Any, atlas: str | None, tasks: Sequence[str], id_column: str | None) -> list[ScanFile] | None:
    """The files of a folder, a pattern or a manifest. None for a source that is one array."""
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        if scans := list_conditions(Path(source)) or list_xcpd(Path(source), atlas):
            return scans
        raise InputError(
            f"{source} holds no matrices of XCP-D or CONN. For other files give a pattern, "
            f'such as "{Path(source).as_posix()}/{{subject}}_{{task}}.txt".'
        )
    if atlas is not None:
        raise InputError("--atlas chooses among the atlases of an XCP-D folder. Leave it out for other connectomes.")
    if isinstance(source, str | os.PathLike) and is_pattern(os.fspath(source)):
        return list_pattern(os.fspath(source), tasks)
    return list_manifest(source, id_column) if is_manifest(source) else None


def read_stack(source: Any, variable: str | None) -> Stack:
    if isinstance(source, str | os.PathLike):
        try:
            return _read_file(Path(source), variable)
        except OSError as error:
            problem = "does not exist" if isinstance(error, FileNotFoundError) else f"cannot be read ({error.strerror})"
            raise InputError(f"{source} {problem}. Check the path of the connectomes.") from None
    name = "The array of connectomes"
    try:
        if isinstance(source, pd.DataFrame):
            return _from_frame(source, name)
        if isinstance(source, np.ma.MaskedArray):
            return Stack(np.ma.filled(source.astype(np.float32), np.nan), name)
        return Stack(np.asarray(source), name, owned=False)
    except ValueError:
        raise InputError(f"{name} must be numbers of one shape. Fill a missing scan with NaN.") from None


def read_ids(source: Any) -> tuple[str, ...]:
    """One ID a line, perhaps under a heading; from Python also a list."""
    if isinstance(source, str | os.PathLike):
        source = [line.strip('" \t') for line in read_text(Path(source)).split("\n") if line.strip()]
    ids = tuple(map(label_text, np.ravel(source).tolist()))
    return ids[1:] if ids and ids[0].casefold() in ID_COLUMNS else ids


def _read_file(path: Path, variable: str | None) -> Stack:
    path.stat()
    name = path.name.lower()
    if name.endswith(".npz"):
        return read_npz(path, variable)
    if name.endswith(".npy"):
        return read_npy(path)
    if name.endswith(".mat"):
        file = MatFile(path)
        return read_conn(file) if is_conn(file) and variable in (None, "Z") else read_mat_stack(file, variable)
    if name.endswith(".pconn.nii"):
        return read_pconn(path)
    if name.endswith((".nii", ".nii.gz", ".pkl", ".pickle", ".h5", ".rds", ".xlsx")):
        raise InputError(f"{path} is in no format that connectomes are read from. Save it as .npz, .mat or text.")
    from nimiss.io.connectomes.text import read_text_grid  # numba is slow to import

    return read_text_grid(path)


def _from_frame(frame: pd.DataFrame, name: str) -> Stack:
    """One row a person, labelled by a usual ID column or by an index of text."""
    if ids := [column for column in frame.columns if str(column).casefold() in ID_COLUMNS]:
        frame = frame.set_index(ids[0])
    labelled = bool(ids) or frame.index.name in ID_COLUMNS or not pd.api.types.is_numeric_dtype(frame.index)
    subjects = tuple(map(label_text, frame.index)) if labelled and not frame.index.equals(frame.columns) else None
    return Stack(frame.to_numpy(np.float32, na_value=np.nan), name, subjects, owned=False)
