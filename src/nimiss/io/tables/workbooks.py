"""Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nimiss.errors import InputError, listing
from nimiss.io.tables.header import HEADER_WITHIN, column_names, find_header, headed_sheet
from nimiss.io.tables.sheet import Sheet, check_size

WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xls", ".ods")
_LAST_CELL = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')


def workbook_sheet(path: Path, named: Sequence[str]) -> Sheet:
    """The one worksheet that holds the named columns."""
    grids = _worksheets(path)
    if not grids:
        raise InputError(f"{path} is empty. Check that it was saved whole.")
    headers = {title: _header(grid, named) for title, grid in grids.items()}
    most = max(held for _, held in headers.values())
    titles = [title for title, (_, held) in headers.items() if held == most]
    if most and len(titles) > 1:
        raise InputError(
            f"{path} has the named columns on several sheets ({listing(titles)}). Save the one to use as its own file."
        )
    grid, (header, _) = grids[titles[0]], headers[titles[0]]
    rows = np.array([at for at in range(header + 1, len(grid)) if _is_filled(grid[at])], dtype=int)
    values = np.array([grid[at] for at in rows], dtype=object).reshape(-1, len(grid[header]))
    values[values == ""] = np.nan
    cells = pd.DataFrame(values).infer_objects()
    return headed_sheet(str(path), cells, column_names(grid[header], named), rows + 1, named)


def _worksheets(path: Path) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    grids = {}
    try:
        if zipfile.is_zipfile(path):
            _check_unpacked_size(path)
        with CalamineWorkbook.from_path(path) as book:
            for about in book.sheets_metadata:
                sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
                if about.visible == SheetVisibleEnum.Visible and sheet.end:
                    check_size(path, rows=sheet.end[0] + 1, columns=sheet.end[1] + 1)
                    grids[about.name] = sheet.to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be read as a workbook ({error}). Save it again, as .xlsx or .csv.") from None
    return grids


def _check_unpacked_size(path: Path) -> None:
    """calamine allocates the whole rectangle, so one value in a far corner could take all memory."""
    with zipfile.ZipFile(path) as archive:
        check_size(path, size=sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            with archive.open(name) as part:
                if corner := _LAST_CELL.search(part.read(4096)):
                    columns = reduce(lambda number, letter: 26 * number + letter - ord("@"), corner[1], 0)
                    check_size(path, rows=int(corner[2]), columns=columns)


def _is_filled(row: list[Any]) -> bool:
    return any(not isinstance(cell, str) or cell.strip() for cell in row)


def _header(grid: list[list[Any]], named: Sequence[str]) -> tuple[int, int]:
    filled = (position for position, row in enumerate(grid) if _is_filled(row))
    positions = list(islice(filled, HEADER_WITHIN)) or [0]
    header, held = find_header([list(map(str, grid[position])) for position in positions], named)
    return positions[header], held
