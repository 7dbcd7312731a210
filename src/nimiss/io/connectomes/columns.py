"""Small tables that describe scans or nodes, whose columns go by several usual names."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd

from nimiss.data.labels import ID_COLUMNS
from nimiss.errors import InputError, listing
from nimiss.io.tables import read_sheet
from nimiss.io.tables.columns import typed_table

SCAN_COLUMNS = {
    "subject": ID_COLUMNS,
    "task": ("task", "task_id", "condition"),
    "session": ("session", "session_id", "ses", "eventname", "visit", "wave"),
    "run": ("run", "run_id"),
    "mean_fd": ("mean_fd", "fd_mean", "fd"),
}


def read_columns(
    source: Any, usual: Mapping[str, Sequence[str]], *, needed: Collection[str], numbers: Collection[str]
) -> tuple[pd.DataFrame, str]:
    """The columns that are there, under the keys of `usual` and indexed by row number; and the table's name."""
    sheet = read_sheet(source, [name for names in usual.values() for name in names], is_text=lambda _: True)
    columns = {_letters(column): column for column in reversed(sheet.cells.columns)}
    found = {
        role: columns[key] for role, names in usual.items() for key in map(_letters, names[::-1]) if key in columns
    }
    for role in needed:
        if role not in found:
            raise InputError(
                f"{sheet.name} has no column '{role}'. It has {listing(sheet.cells.columns)}. Rename or add one."
            )
    try:
        table = typed_table(
            sheet,
            named={found[role] for role in numbers if role in found},
            labels={column for role, column in found.items() if role not in numbers},
            paths=[found["file"]] if "file" in found else [],
            codes={},
        )
    except InputError as error:  # its cures, --na-values and --factors, are for the main table alone
        raise InputError(re.sub(r"Correct it[;,] or add .*", "Correct it, or write n/a.", str(error))) from None
    for role in found.keys() & numbers:
        if table[found[role]].dtype != float:
            raise InputError(f"The column '{found[role]}' of {sheet.name} must hold numbers. Correct it.")
    chosen = {role: table[column].astype(float if role in numbers else object) for role, column in found.items()}
    return pd.DataFrame(chosen, index=table.index).set_axis(sheet.rows), sheet.name


def _letters(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def scan_columns(id_column: str | None) -> dict[str, Sequence[str]]:
    return {**SCAN_COLUMNS, "subject": (id_column, *ID_COLUMNS) if id_column else ID_COLUMNS}


def check_motion(table: pd.DataFrame, name: str) -> None:
    if "mean_fd" in table and (negative := table["mean_fd"] < 0).any():
        raise InputError(f"{name}, row {negative.idxmax()}, has a negative mean_fd. Give millimetres, or n/a.")
