"""Tables as spreadsheets, R, AFNI, FreeSurfer, BIDS and ABCD save them."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from nimiss.errors import InputError
from nimiss.io.tables.frames import frame_sheet
from nimiss.io.tables.sheet import Sheet, check_size
from nimiss.io.tables.text import text_sheet
from nimiss.io.tables.workbooks import WORKBOOK_ENDINGS, workbook_sheet

_TEXT_ENDINGS = (".csv", ".tsv", ".txt", ".dat", ".tab", ".table", ".csv.gz", ".tsv.gz", ".txt.gz")


def is_table(source: Any) -> bool:
    """Whether a source, which might also be an image or an array, is named like a table."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source).lower().endswith((*_TEXT_ENDINGS, *WORKBOOK_ENDINGS))
    return isinstance(source, pd.DataFrame)


def read_sheet(source: Any, named: Sequence[str], is_text: Callable[[str], bool]) -> Sheet:
    """The cells under the header that holds the `named` columns. Those that `is_text` picks are not parsed."""
    if isinstance(source, pd.DataFrame):
        sheet = frame_sheet(source, named)
    elif isinstance(source, str | os.PathLike):
        path = Path(source)
        if not path.exists() or path.is_dir():
            problem = "is a folder, not a table" if path.is_dir() else "does not exist"
            raise InputError(f"{path} {problem}. Check the path.")
        check_size(path, size=path.stat().st_size)
        is_workbook = path.suffix.lower() in WORKBOOK_ENDINGS
        sheet = workbook_sheet(path, named) if is_workbook else text_sheet(path, named, is_text)
    else:
        raise InputError(f"A table is a path or a pandas DataFrame, not {type(source).__name__}.")
    if sheet.cells.empty:
        raise InputError(f"{sheet.name} has a header but no rows. Check that it was saved whole.")
    return sheet


def read_cells(source: Any, named: Sequence[str] = ()) -> pd.DataFrame:
    """A table with nothing interpreted: a text file's cells are its text, and an empty cell is NaN."""
    return read_sheet(source, named, is_text=lambda _: True).cells
