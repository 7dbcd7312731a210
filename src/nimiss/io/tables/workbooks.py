"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nimiss.errors import InputError, listing
from nimiss.io.tables.header import HEADER_WITHIN, column_names, find_header, headed_sheet
from nimiss.io.tables.sheet import Sheet, check_size

WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xls", ".ods")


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
    values = np.array(grid[header + 1 :], dtype=object).reshape(-1, len(grid[header]))
    values[values == ""] = np.nan
    rows = np.arange(len(values)) + header + 2
    return headed_sheet(str(path), pd.DataFrame(values).infer_objects(), column_names(grid[header], named), rows, named)


def _worksheets(path: Path) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    grids = {}
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_size(path, size=sum(member.file_size for member in archive.infolist()))
        with CalamineWorkbook.from_path(path) as book:
            for about in book.sheets_metadata:
                if about.visible == SheetVisibleEnum.Visible and (sheet := book.get_sheet_by_name(about.name)).end:
                    check_size(path, rows=sheet.end[0] + 1, columns=sheet.end[1] + 1)
                    grids[about.name] = sheet.to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as a workbook ({error}). Save it again, as .xlsx or .csv.") from None
    return grids


def _header(grid: list[list[Any]], named: Sequence[str]) -> tuple[int, int]:
    filled = (position for position, row in enumerate(grid) if any(cell != "" for cell in row))
    positions = list(islice(filled, HEADER_WITHIN)) or [0]
    header, held = find_header([list(map(str, grid[position])) for position in positions], named)
    return positions[header], held
