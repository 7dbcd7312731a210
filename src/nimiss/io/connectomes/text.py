"""A grid of numbers in text: one matrix, or one row a person as in HCP's netmats. Labels are optional."""

import csv
from pathlib import Path

import numpy as np

from nimiss.data.labels import ID_COLUMNS, label_text
from nimiss.errors import InputError, counted
from nimiss.io.connectomes.cells import BLANK, TEXT, Cells, read_cells
from nimiss.io.connectomes.limits import MOST_TEXT_BYTES
from nimiss.io.connectomes.stack import Stack
from nimiss.io.tables.text import read_text

_SAMPLE = 2000


class _Grid:
    def __init__(self, path: Path) -> None:
        if path.stat().st_size > MOST_TEXT_BYTES:
            raise InputError(f"{path} is larger than the {MOST_TEXT_BYTES:,} bytes that text may be. Save it as .npy.")
        data = path.read_bytes()
        if not data.isascii() or b"\0" in data[:_SAMPLE] or b"\n" not in data:
            data = read_text(path).replace("−", "-").replace("\u00a0", " ").encode()
        self.path, self.data = path, data if data.endswith(b"\n") else data + b"\n"
        last_line = data[-_SAMPLE:].rstrip(b"\r\n\x1a ").rpartition(b"\n")[2].decode(errors="replace")
        self.delimiter = next((mark for mark in "\t;," if mark in last_line), " ")
        if self.delimiter == "\t" and "\t" not in last_line.strip() and " " in last_line.strip():
            self.delimiter = " "
        self.cells: Cells = read_cells(self.data, self.delimiter)

    def row(self, row: int) -> slice:
        return slice(self.cells.starts[row], self.cells.starts[row + 1])

    def texts(self, row: int, most: int | None = None) -> list[str]:
        start, stop = self.cells.offsets[row : row + 2]
        line = self.data[start : min(stop, start + (most or stop))].decode(errors="replace").strip("\r\n")
        if self.delimiter == " ":
            line = line.replace("\t", " ").strip()
        try:
            return [*map(str.strip, next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))), ""]
        except csv.Error:
            raise InputError(f"{self.path}, row {row + 1}, is not a row of numbers. Check the file.") from None

    def is_heading(self, row: int) -> bool:
        """A title, a comment or a header: mostly words, or whole numbers that count up."""
        kinds, values = self.cells.kinds[self.row(row)], self.cells.values[self.row(row)]
        words, filled = np.count_nonzero(kinds[1:] == TEXT), np.count_nonzero(kinds[1:] != BLANK)
        if not filled:
            return bool(kinds[0] == TEXT) and row < 10 and not self._is_blank_node(row)
        return bool(
            2 * words > filled or (kinds[0] == TEXT and len(kinds) < self.usual_width() - 1) or _counts_up(values[1:])
        )

    def _is_blank_node(self, row: int) -> bool:
        """A name and then blanks, under a header that holds this name: a missing node, as pandas writes it."""
        return any(self.texts(row)[0] in self.texts(above)[1:] for above in range(row))

    def usual_width(self) -> int:
        widths = np.diff(self.cells.starts)
        return int(np.median(widths[widths > 1])) if widths.max() > 1 else 1


def read_text_grid(path: Path) -> Stack:
    grid = _Grid(path)
    header, rows = _header_and_rows(grid)
    values, kinds = _rectangle(grid, rows)
    labelled = _has_row_labels(values, kinds, header)
    if (stray := kinds[:, labelled:] == TEXT).any():
        row, column = np.argwhere(stray)[0] + (0, labelled)
        raise InputError(
            f"{path}, row {rows[row] + 1}, column {column + 1}, holds '{grid.texts(rows[row])[column][:40]}' among "
            'numbers. Correct it, or write n/a if it means "missing".'
        )
    blank = kinds == BLANK
    filled_rows, filled_columns = ~blank.all(axis=1), ~blank.all(axis=0)
    side = values.shape[1] - labelled
    if side != len(rows):  # in a square, a blank line is a missing node; otherwise it is padding
        if not filled_columns[-1] and (side == len(rows) + 1 or not filled_rows.all() or len(rows) < side / 2):
            values, side = values[:, :-1], side - 1
        if side != len(rows) and side == filled_rows.sum():
            values, rows = values[filled_rows], rows[filled_rows]
        elif side != len(rows) and filled_rows.sum() == filled_columns.sum() - labelled:
            values, rows = values[filled_rows][:, filled_columns[: values.shape[1]]], rows[filled_rows]
    numbers = values[:, labelled:]
    if len(numbers) == numbers.shape[1]:
        names = [name for name in header if name][-len(numbers) :]
        named = len(names) == len(numbers) and not all(name.isdigit() for name in names)
        return Stack(numbers, str(path), nodes=tuple(names) if named else None)
    counted_only = _counts_up(values[:, 0]) and values[0, 0] < 2 and not (header and header[0].casefold() in ID_COLUMNS)
    if labelled and not counted_only:
        return Stack(numbers, str(path), subjects=tuple(label_text(grid.texts(row, 500)[0]) for row in rows))
    return Stack(numbers, str(path))


def _header_and_rows(grid: _Grid) -> tuple[list[str], np.ndarray]:
    cells = grid.cells
    widths = np.diff(cells.starts)
    rows = np.flatnonzero(widths)
    rows = rows[(widths[rows] > 1) | (cells.kinds[cells.starts[rows]] != BLANK)]
    header: list[str] = []
    first = 0
    for at, row in enumerate(rows[:50]):
        if (cells.kinds[grid.row(row)] == BLANK).all():
            continue
        if not grid.is_heading(row):
            break
        header, first = grid.texts(row), at + 1
    if first == len(rows):
        raise InputError(f"{grid.path} holds no rows of numbers. Check that it is a connectivity matrix, saved whole.")
    return header, rows[first:]


def _rectangle(grid: _Grid, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cells = grid.cells
    starts, widths = cells.starts[rows], np.diff(cells.starts)[rows]
    if (widths != widths[0]).any():
        usual = grid.usual_width()
        odd = np.argmax(widths != usual)
        raise InputError(
            f"{grid.path}, row {rows[odd] + 1}, has {counted(int(widths[odd]), 'cell')} where other rows have "
            f"{usual:,}. Check that the file was saved whole, with n/a for no value."
        )
    adjacent = starts[-1] - starts[0] == (len(rows) - 1) * widths[0]
    chosen = slice(starts[0], starts[-1] + widths[0]) if adjacent else starts[:, None] + np.arange(widths[0])
    return cells.values[chosen].reshape(len(rows), -1), cells.kinds[chosen].reshape(len(rows), -1)


def _has_row_labels(values: np.ndarray, kinds: np.ndarray, header: list[str]) -> bool:
    if values.shape[1] < 2:
        return False
    filled = kinds[:, 0] != BLANK
    if 2 * np.count_nonzero(kinds[:, 0] == TEXT) > filled.sum() or (header and header[0].casefold() in ID_COLUMNS):
        return True
    first, second = values[filled, 0], values[filled, 1]
    distinct_ids = len(first) > 2 and _is_whole(first) and len(np.unique(first)) == len(first)
    return _counts_up(first) or (distinct_ids and not _is_whole(second[np.isfinite(second)]))


def _counts_up(values: np.ndarray) -> bool:
    values = values[:-1] if len(values) and np.isnan(values[-1]) else values  # after a trailing delimiter
    return len(values) > 2 and _is_whole(values) and bool((np.diff(values) > 0).all())


def _is_whole(values: np.ndarray) -> bool:
    return bool((np.isfinite(values) & (values == np.round(values))).all())
