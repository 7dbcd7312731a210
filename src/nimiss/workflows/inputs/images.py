"""Images as outcomes: a column of paths, or images whose volumes follow the table's rows."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nimiss.data.outcomes import Outcomes
from nimiss.data.space import ImageSpace
from nimiss.errors import InputError, counted, listing
from nimiss.io.images.scans import Rules, Scans, Tally
from nimiss.io.images.sources import Source, locate
from nimiss.io.images.spaces import open_mask, read_mask, with_surfaces
from nimiss.options.study import StudyOptions
from nimiss.workflows.inputs.table import one_column, row_numbers
from nimiss.workflows.run import Run

_STRAY_ZEROS = 0.01
_ALL_ZEROS = 1 / 3  # so many join up with the background even where they are real


def load_images(table: pd.DataFrame, source: Any, options: StudyOptions, run: Run) -> Outcomes:
    mask = _mask_source(options, run)
    scans, numbers = _from_column(table, source, options, run) if options.images else _in_row_order(table, options, run)
    rules = Rules(options.zeros, options.bounds)
    space = _with_surfaces(scans.space, options, run)
    inside = read_mask(mask, scans.space) if mask else scans.usual_mask(rules)
    if not inside.any():
        raise InputError(f"No {space.noun[0]} has a value in half of the scans. Give a --mask, or see --zeros.")
    space = _masked(space, inside)
    store = scans.new_store(space)
    run.cleanup.callback(store.close)
    tally, never_observed = scans.stage(store, space, rules)
    if options.zeros is None:
        _refuse_real_zeros(tally, space, never_observed)
    if not tally.observed.any():
        raise InputError("No image has a value inside the mask. Check --mask, --zeros and --bounds.")
    _tell(tally, space, numbers, options, run)
    return Outcomes(store, space, numbers, np.where(numbers < 0, 0, tally.observed[numbers]))


def space_of_columns(columns: int, options: StudyOptions, run: Run) -> ImageSpace:
    """Where an array's columns are `image[mask]`, as nilearn's maskers give them."""
    mask = _mask_source(options, run)
    assert mask is not None
    whole = mask.open().space
    space = _masked(_with_surfaces(whole, options, run), read_mask(mask, whole))
    if space.size != columns:
        raise InputError(
            f"The array has {counted(columns, 'column')}, but the mask has {counted(space.size, *space.noun)}. "
            "Give the mask that the columns were taken with."
        )
    return space


def _from_column(table: pd.DataFrame, source: Any, options: StudyOptions, run: Run) -> tuple[Scans, np.ndarray]:
    cells = table[one_column(table, str(options.images), "--images")]
    filled = cells.notna().to_numpy()
    if not filled.any():
        raise InputError(f"The column '{cells.name}' names no image. Check --images.")
    folder = Path(source).parent if isinstance(source, str | os.PathLike) else Path()
    lines = row_numbers(table, filled)
    given = _objects(source, str(cells.name), table.index[filled]) or map(str, cells[filled])
    sources = [locate(cell, folder, f"The image in row {line}") for cell, line in zip(given, lines, strict=True)]
    scans = _opened(sources, run)
    numbers = np.full(len(table), -1)
    numbers[filled] = [scans.use(item, *scans.volumes(item, one=True)) for item in sources]
    if scans.count < len(sources):
        repeated = pd.Series(numbers).duplicated(keep=False).to_numpy() & filled
        run.caution(
            f"Rows {listing(row_numbers(table, repeated))} of the table share their image with another row. "
            "If that is a slip, correct the paths: each row is taken for a separate scan."
        )
    return scans, numbers


def _objects(source: Any, column: str, rows: pd.Index) -> list[Any]:
    """The cells of a DataFrame's column that holds nibabel images, which the typed table has only as text."""
    if not isinstance(source, pd.DataFrame) or column not in source:
        return []
    cells = source[column].to_numpy()[rows].tolist()
    return cells if any(hasattr(cell, "to_file_map") for cell in cells) else []


def _in_row_order(table: pd.DataFrame, options: StudyOptions, run: Run) -> tuple[Scans, np.ndarray]:
    sources = [locate(item, Path(), f"Image {number} of --data") for number, item in enumerate(options.data, 1)]
    scans = _opened(sources, run)
    volumes = [(item, volume) for item in sources for volume in scans.volumes(item, one=False)]
    if len(volumes) != (rows := table.attrs.get("rows", len(table))):
        raise InputError(
            f"{listing((item.name for item in sources), 3)}: {counted(len(volumes), 'volume')}, but the table has "
            f"{counted(rows, 'row')}. Give one volume for each row, in order, or name the files with --images."
        )
    run.say("The volumes were matched to the table's rows by order.")
    return scans, np.array([scans.use(*volumes[row]) for row in table.index])


def _opened(sources: list[Source], run: Run) -> Scans:
    scans = Scans(sources, run.jobs)
    run.record(*(file for source in sources for file in source.files))
    return scans


def _mask_source(options: StudyOptions, run: Run) -> Source | None:
    if options.mask is None:
        return None
    source = open_mask(options.mask)
    run.record(*source.files)
    return source


def _with_surfaces(space: ImageSpace, options: StudyOptions, run: Run) -> ImageSpace:
    run.record(*options.surface)
    return with_surfaces(space, options.surface)


def _masked(space: ImageSpace, inside: np.ndarray) -> ImageSpace:
    """--surface may have shown that what the file stores as voxels are vertices."""
    return replace(space, mask=inside if inside.shape == space.mask.shape else inside.ravel(order="F"))


def _refuse_real_zeros(tally: Tally, space: ImageSpace, never_observed: int) -> None:
    cure = "Add --zeros values if 0 is a measurement, or --zeros missing if it marks lost coverage."
    if (stray := tally.stray_zeros.sum() / (len(tally.zeros) * space.size)) > _STRAY_ZEROS:
        raise InputError(f"{stray:.1%} of the values in the mask are zeros away from their scan's background. {cure}")
    zeros = np.maximum(tally.zeros[tally.observed > 0] - never_observed, 0).sum()
    if zeros > _ALL_ZEROS * (zeros + tally.observed.sum()):
        raise InputError(f"{zeros / (zeros + tally.observed.sum()):.0%} of the values in the mask are 0. {cure}")


def _tell(tally: Tally, space: ImageSpace, numbers: np.ndarray, options: StudyOptions, run: Run) -> None:
    scans = len(tally.observed)
    where = "in the mask" if options.mask is not None else "that at least half of them observe"
    run.say(f"Read {counted(scans, 'image')}, at the {counted(space.size, *space.noun)} {where}.")
    if empty_cells := int((numbers < 0).sum()):
        run.say(f"No image is named in {counted(empty_cells, 'row')}: these are missed visits.")
    if empty_scans := int((tally.observed == 0).sum()):
        run.say(f"No value is left in {counted(empty_scans, 'image')}: these count as missed visits.")
    total = scans * space.size
    reasons = {
        "exactly 0": int(tally.zeros.sum()),
        "outside --bounds" if options.bounds else "infinite": int(tally.refused.sum()),
        "NaN": int(total - tally.observed.sum() - tally.zeros.sum() - tally.refused.sum()),
    }
    if missing := sum(reasons.values()):
        parts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        run.say(f"{100 * missing / total:.2g}% of the values there are missing: {parts}.")
