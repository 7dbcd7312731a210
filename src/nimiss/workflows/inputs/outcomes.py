"""A study's outcomes, from wherever the options say they are, with one row for each row of its table."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nimiss.data.outcomes import ArrayStore, Outcomes, Store
from nimiss.data.space import Labels, Space
from nimiss.errors import InputError, counted, listing
from nimiss.io.arrays import NpyStore, map_npy
from nimiss.options.study import StudyOptions
from nimiss.workflows.inputs.table import select_columns
from nimiss.workflows.run import Run

if TYPE_CHECKING:
    from nimiss.formula.parse import Formula

_IMAGE_NAME = re.compile(
    r"(?:(?<!conn)\.nii|\.gii|\.mg[hz]|\.hdr|\.img|\.HEAD|\.BRIK|\+(?:orig|acpc|tlrc)\.?)(?:\.gz|\.bz2)?['\"]?(?:\[.*)?$",
    re.IGNORECASE,
)


def load_outcomes(
    table: pd.DataFrame, source: Any, options: StudyOptions, run: Run, *, subject: str | None, left: "Formula | None"
) -> Outcomes:
    """`source` is TABLE as given, and `left` the formula, whose left side may name the outcome."""
    left = left if left is not None and left.outcome else None
    _require_one_source(options, left)
    if options.images or (options.data and all(map(is_image_source, options.data))):
        from nimiss.workflows.inputs.images import load_images

        return load_images(table, source, options, run)
    outcomes = _from_data(table, options, run, subject) if options.data else _from_columns(table, options, left)
    if (options.mask is not None or options.surface) and not outcomes.space.is_image:
        raise InputError("--mask and --surface apply to images, and these outcomes are not. Leave them out.")
    return _screened(outcomes, options, run)


def is_image_source(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return "{" not in os.fspath(source) and bool(_IMAGE_NAME.search(os.fspath(source)))
    return hasattr(source, "to_file_map")


def _require_one_source(options: StudyOptions, left: "Formula | None") -> None:
    ways = {
        "the formula's left side": left,
        "--outcomes": options.outcomes,
        "--images": options.images,
        "--data": len(options.data),
    }
    given = [name for name, value in ways.items() if value]
    if not given:
        raise InputError("No outcome is named. Give the formula a left side, or add --outcomes, --images or --data.")
    if len(given) > 1:
        raise InputError(f"Both {given[0]} and {given[1]} give outcomes. Keep one of them.")


def _from_columns(table: pd.DataFrame, options: StudyOptions, left: "Formula | None") -> Outcomes:
    if left:
        from nimiss.formula.model import outcome_values

        return Outcomes.from_array(outcome_values(left, table)[:, None], Labels((str(left.outcome),)))
    names = select_columns(table, options.outcomes, "--outcomes")
    columns = table[names]
    if text := list(columns.select_dtypes(exclude="number")):
        raise InputError(f"--outcomes takes columns of numbers, and {listing(text)} holds text. Name other columns.")
    return Outcomes.from_array(columns.to_numpy(float), Labels(tuple(names)))


def _from_data(table: pd.DataFrame, options: StudyOptions, run: Run, subject: str | None) -> Outcomes:
    first = options.data[0]
    is_npy = isinstance(first, str | os.PathLike) and Path(first).suffix.lower() == ".npy"
    values = map_npy(Path(first)) if is_npy and "{" not in os.fspath(first) else first
    if len(options.data) == 1 and isinstance(values, np.ndarray) and values.ndim in (1, 2):
        run.record(first)
        return _from_array(values, Path(first) if is_npy else None, table, options, run)
    from nimiss.workflows.inputs.connectomes import is_connectome_source
    from nimiss.workflows.inputs.edges import load_edges

    if all(map(is_connectome_source, options.data)):
        return load_edges(table, options, run, subject)
    raise InputError(
        "--data takes tables, connectomes, images, or one array of rows × outcomes, and no mixture of these. "
        "From Python, give volumes as a nibabel image and numbers as a NumPy array."
    )


def _from_array(
    values: np.ndarray, path: Path | None, table: pd.DataFrame, options: StudyOptions, run: Run
) -> Outcomes:
    name, rows = str(path or "The array"), table.attrs.get("rows", len(table))
    if values.dtype.kind not in "biuf" or not values.size:
        raise InputError(f"{name} holds no real numbers. Give an array of floats, with NaN for missing.")
    if len(values) != rows:
        cure = "Transpose it." if values.shape[1:] == (rows,) else "Give it one row for each, with NaN for missing."
        raise InputError(f"{name} has {counted(len(values), 'row')}, but the table has {rows:,}. {cure}")
    values = values.reshape(rows, -1)
    store: Store
    if path and isinstance(values, np.memmap):
        store = NpyStore.of(values, path)
    else:
        store = ArrayStore(
            np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else np.asarray(values)
        )
    space: Space
    if options.mask is None:
        space = Labels(tuple(map(str, range(values.shape[1]))))
    else:
        from nimiss.workflows.inputs.images import space_of_columns

        space = space_of_columns(values.shape[1], options, run)
    run.say(f"Read {counted(space.size, *space.noun)} for each row, matched to the table by order.")
    return Outcomes(store, space, table.index.to_numpy())


def _screened(outcomes: Outcomes, options: StudyOptions, run: Run) -> Outcomes:
    def refused(values: np.ndarray) -> np.ndarray:
        outside = (values < options.bounds[0]) | (values > options.bounds[1]) if options.bounds else np.isinf(values)
        return outside | (values == 0) if options.zeros == "missing" else outside

    outcomes, lost = outcomes.without(refused)
    if lost:
        why = ("outside --bounds" if options.bounds else "infinite") + (" or 0" if options.zeros == "missing" else "")
        run.say(f"Counted as missing: {counted(lost, 'value')} {why}.")
    return outcomes
