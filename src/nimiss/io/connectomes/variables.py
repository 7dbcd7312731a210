"""Which variables of an .npz or .mat file hold the connectomes and their labels."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nimiss.errors import InputError, listing, suggestion

_LABELS = {
    "subjects": ("subject", "subjects", "subject_id", "subject_ids", "participant_id"),
    "tasks": ("task", "tasks"),
    "nodes": ("node", "nodes"),
}


def choose_variable(shapes: Mapping[str, tuple[int, ...]], given: str | None, path: Path) -> str:
    """`shapes` are those of the file's arrays of numbers."""
    arrays = {name: shape for name, shape in shapes.items() if sum(length > 1 for length in shape) > 1}
    if not shapes or not (arrays or given or "edges" in shapes):
        raise InputError(f"{path} holds no plain array of connectomes. Save them as one array of numbers, 'edges'.")
    if given is not None:
        if given not in shapes:
            raise InputError(f"{path} has no array of numbers called '{given}'. {suggestion(given, arrays or shapes)}")
        return given
    if "edges" in shapes:
        return "edges"
    deep = [name for name, shape in arrays.items() if len(shape) > 2] or list(arrays)
    if len(deep) > 1:
        raise InputError(f"{path} holds several arrays: {listing(deep)}. Choose one with --variable.")
    return deep[0]


def label_variables(names: Iterable[str]) -> dict[str, str]:
    """For each field of a Stack that the file has labels for, the variable."""
    by_folded = {name.casefold(): name for name in names}
    return {field: by_folded[name] for field, usual in _LABELS.items() for name in usual[::-1] if name in by_folded}


def texts(values: Any) -> tuple[str, ...]:
    return tuple(map(_text, np.ravel(np.asarray(values, dtype=object)).tolist()))


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()
