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
from nimiss.io.tables.numbers import decimal_mark
from nimiss.io.tables.sheet import Sheet

HEADER_WITHIN = 50  # rows that are not blank
_SUMMARY = re.compile(r"(?:(?:grand )?totals?|sum|mean|average|median|std\.? ?dev\.?|summe|gesamt):?", re.I)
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
    widths = [len(row) - row.count("") for row in rows]
    usual = median_low([width for width in widths if width > 1] or [1])
    names = {level_key(name) for name in named}
    globs = [name for name in names if is_glob(name)]
    best, best_score = 0, (-1, False, False)
    for position, row in enumerate(rows):
        cells = {cell.strip().casefold() for cell in row} - {""}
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
    """The sheet without blank columns, copies of columns, and the NDA's row of descriptions."""
    cells = cells.set_axis(names, axis=1).reset_index(drop=True)
    nameless = [position for position, column in enumerate(names) if column.startswith((_UNNAMED, ROW_NAMES))]
    if blank := {position for position in nameless if _is_blank(cells.iloc[:, position])}:
        cells = cells.iloc[:, [position for position in range(len(names)) if position not in blank]]
    if cells.columns.has_duplicates:
        cells = _with_distinct_headings(name, cells, named)
    ids = [position for position, column in enumerate(cells.columns) if column.casefold() in ID_COLUMNS]
    if len(cells) and any(str(cells.iat[0, position]).startswith(_NDA_DESCRIPTION) for position in ids):
        cells, rows = cells.iloc[1:].reset_index(drop=True), rows[1:]
    sheet = Sheet(name, cells, rows, decimal or _decimal_of_texts(cells))
    if not cells.empty:
        _refuse_summary_rows(sheet, {0, *ids})
    return sheet


def _decimal_of_texts(cells: pd.DataFrame) -> str | None:
    """The mark of numbers that are held as text. Those that a workbook stores as numbers have none."""
    texts = cells.head(HEADER_WITHIN).select_dtypes(exclude="number").iloc[:, :200].to_numpy(dtype=object)
    return decimal_mark(cell.strip() for cell in texts.ravel() if isinstance(cell, str))


def _with_distinct_headings(name: str, cells: pd.DataFrame, named: Sequence[str]) -> pd.DataFrame:
    """Tables pasted side by side repeat headings. A copy goes; a different column is numbered, unless it is used."""
    first: dict[str, int] = {}
    kept = {}
    for position, column in enumerate(cells.columns):
        if first.setdefault(column, position) == position:
            kept[position] = column
        elif not cells.iloc[:, position].equals(cells.iloc[:, first[column]]):
            if column.casefold() in ID_COLUMNS or any(matching(pattern, [column]) for pattern in named):
                raise InputError(f"{name} has several columns called '{column}', and they differ. Rename all but one.")
            kept[position] = f"{column} (column {position + 1})"
    return cells.iloc[:, list(kept)].set_axis(list(kept.values()), axis=1)


def _refuse_summary_rows(sheet: Sheet, label_columns: Iterable[int]) -> None:
    """A row of totals under the data would pass for a participant."""
    for position in label_columns:
        column = sheet.cells.iloc[:, position]
        for row, cell in column.tail(5).items():
            if isinstance(cell, str) and _SUMMARY.fullmatch(cell.strip()) and (column == cell).sum() == 1:
                place = sheet.cell(row, column.name)
                raise InputError(f"{place} says '{cell}', so that row is a summary, not data. Remove it.")


def _is_blank(column: pd.Series) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in column.dropna())
