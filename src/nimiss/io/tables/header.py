"""Which row is the header, and what the columns are called."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fnmatch import translate
from statistics import median_low

import numpy as np
import pandas as pd

from nimiss.data.labels import ID_COLUMNS, ROW_NAMES, label_text, level_key, tidy_text
from nimiss.errors import InputError
from nimiss.io.tables.sheet import Sheet

HEADER_WITHIN = 50  # rows that are not blank
_UNNAMED = "unnamed column "
_NDA_DESCRIPTION = "Subject ID how it"  # how the row of descriptions in an NDA download begins, under src_subject_id


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern or "[" in pattern


def matching(pattern: str, columns: Iterable[str]) -> list[str]:
    """The columns that a name or glob means: as spelt if any are, and otherwise in any letter case."""
    columns, pattern = list(columns), tidy_text(pattern)
    if pattern in columns:
        return [pattern]
    for flags in (re.NOFLAG, re.IGNORECASE):
        fits: Callable[[str], object] = re.compile(f"{re.escape(pattern)}\\Z|{translate(pattern)}", flags).match
        if found := list(filter(fits, columns)):
            return found
    return []


def find_header(rows: Sequence[Sequence[str]], named: Sequence[str]) -> tuple[int, int]:
    """The first row that holds the named columns, or most of them, and how many it holds.

    Where names do not settle it, a title is told from the header by being narrower than the table.
    """
    filled = [{cell.strip().casefold() for cell in row} - {""} for row in rows]
    widths = [sum(1 for cell in row if cell.strip()) for row in rows]
    usual = median_low([width for width in widths if width > 1] or [1])
    names = {level_key(name) for name in named}
    globs = [name for name in names if is_glob(name)]
    best, best_score = 0, (-1, False, False)
    for position, cells in enumerate(filled):
        held = len(names & cells) + sum(bool(matching(glob, cells)) for glob in globs)
        score = (held, widths[position] >= max(usual - 1, min(usual, 2)), not cells.isdisjoint(ID_COLUMNS))
        if cells and score > best_score:
            best, best_score = position, score
            if held == len(names) and all(score[1:]):
                break
    return best, best_score[0]


def column_names(header: Sequence[object], named: Sequence[str]) -> list[str]:
    """The headings, tidied. One that differs from a named column only by case takes the user's spelling."""
    names = [tidy_text(cell) if isinstance(cell, str) else label_text(cell) for cell in header]
    present, by_case = set(names), Counter(name.casefold() for name in names)
    spellings = {name.casefold(): name for name in reversed(named) if name not in present}
    kept = set(named)
    for position, name in enumerate(names):
        if not name:
            names[position] = f"{_UNNAMED}{position + 1}" if position else ROW_NAMES
        elif name not in kept and by_case[name.casefold()] == 1:
            names[position] = spellings.get(name.casefold(), name)
    return names


def headed_sheet(
    name: str, cells: pd.DataFrame, names: list[str], rows: np.ndarray, named: Sequence[str], decimal: str | None = None
) -> Sheet:
    """The sheet without blank rows, blank columns and repeated columns."""
    cells = cells.set_axis(names, axis=1).reset_index(drop=True)
    nameless = [position for position, column in enumerate(names) if column.startswith((_UNNAMED, ROW_NAMES))]
    dropped = {position for position in nameless if _blank(cells.iloc[:, position]).all()}
    dropped |= _repeated_columns(name, cells, named)
    if dropped:
        cells = cells.iloc[:, [position for position in range(len(names)) if position not in dropped]]
    keep = ~_blank_rows(cells)
    if "src_subject_id" in cells and len(cells):
        keep[0] &= not str(cells["src_subject_id"].iloc[0]).startswith(_NDA_DESCRIPTION)
    if not keep.all():
        cells, rows = cells[keep].reset_index(drop=True), rows[keep]
    return Sheet(name, cells, rows, decimal)


def _repeated_columns(name: str, cells: pd.DataFrame, named: Sequence[str]) -> set[int]:
    """Later copies of a heading, as pasting two tables side by side leaves them."""
    repeats = np.flatnonzero(cells.columns.duplicated())
    used = {column for pattern in named for column in matching(pattern, cells.columns[repeats])}
    for column in dict.fromkeys(cells.columns[repeats]):
        copies = cells[column]
        differ = any(not copies.iloc[:, 0].equals(copy) for _, copy in copies.items())
        if differ and (column in used or not named or column.casefold() in ID_COLUMNS):
            raise InputError(f"{name} has several columns called '{column}', and they differ. Rename all but one.")
    return set(repeats.tolist())


def _blank(column: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column):
        return column.isna().to_numpy()
    return (column.isna() | (column.astype("str").str.strip() == "")).to_numpy()


def _blank_rows(cells: pd.DataFrame) -> np.ndarray:
    blank = np.ones(len(cells), dtype=bool)
    for position in range(cells.shape[1]):
        blank[blank] = _blank(cells.iloc[:, position][blank])
        if not blank.any():
            break
    return blank
