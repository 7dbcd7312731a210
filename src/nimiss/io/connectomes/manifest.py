"""A table with one row for each file: subject, task, file, and perhaps session, run and mean_fd."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from nimiss.errors import InputError, counted, listing
from nimiss.io.connectomes.columns import check_motion, read_columns, scan_columns
from nimiss.io.connectomes.scans import ScanFile
from nimiss.io.tables import is_table, read_cells
from nimiss.io.tables.workbooks import WORKBOOK_ENDINGS

_FILE_COLUMNS = ("file", "path", "filename", "filepath", "file_path", "file_name", "inputfile")
_HEAD = 20_000  # bytes within which the header lies


def is_manifest(source: Any) -> bool:
    if not is_table(source):
        return False
    if not isinstance(source, pd.DataFrame):
        if not Path(source).is_file() or not _may_name_files(Path(source)):
            return False
        source = read_cells(source, _FILE_COLUMNS)
    return any(str(column).strip().casefold() in _FILE_COLUMNS for column in source.columns)


def _may_name_files(path: Path) -> bool:
    """A look at the first bytes spares a large grid of numbers from being read as a table."""
    if path.suffix.lower() in (*WORKBOOK_ENDINGS, ".gz"):
        return True
    with path.open("rb") as file:
        return bool(
            re.search(rb"(?<![a-z])(?:input)?(?:file|path)", file.read(_HEAD).replace(b"\0", b""), re.IGNORECASE)
        )


def list_manifest(source: Any, id_column: str | None) -> list[ScanFile]:
    """Paths are relative to the manifest. An empty one is a missing scan."""
    usual = {**scan_columns(id_column), "file": _FILE_COLUMNS}
    table, name = read_columns(source, usual, needed=("subject", "file"), numbers=("mean_fd",))
    check_motion(table, name)
    table = table[table["file"].notna()]
    if table.empty:
        raise InputError(f"{name} names no file. Fill in its column 'file'.")
    for role in ("subject", "task"):
        if role in table and (blank := table[role].isna()).any():
            raise InputError(f"{name}, row {blank.idxmax()}, has a file but no {role}. Fill it in.")
    folder = Path() if isinstance(source, pd.DataFrame) else Path(source).parent
    scans = [
        ScanFile(
            folder / Path(row["file"].replace("\\", "/")).expanduser(),
            row["subject"],
            **{role: row[role] for role in ("task", "session", "run") if pd.notna(row.get(role))},
            motion=row.get("mean_fd", float("nan")),
        )
        for row in table.to_dict("records")
    ]
    if absent := [scan.path for scan in scans if not scan.path.is_file()]:
        raise InputError(
            f"{name} names {counted(len(absent), 'file')} that cannot be found: {listing(absent, 50)}. "
            "Paths are relative to the manifest; leave the cell empty for a missing scan."
        )
    if (again := table["file"].duplicated()).any():
        raise InputError(f"{name}, row {again.idxmax()}, names {table['file'][again.idxmax()]} again. List it once.")
    return scans
