"""Findings as files: tables, maps, archives and matrices."""

import re
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from nimiss.data.findings import Findings

MISSING = "n/a"
# A spreadsheet runs a cell that starts like this as a formula, unless it is simply a number.
_FORMULA = re.compile(r"(?![+-]?[\d.,]+(?:[eE][+-]?\d+)?$)'*[=+\-@\t\r]")
_NEEDS_QUOTES = re.compile(r'["\t\r\n]')
_CELLS_AT_ONCE = 200_000
_TEXT_COLUMNS = ("subject", "outcome", "term", "pattern", "target", "task", "select", "group", "shift")


def write_findings(findings: Findings, folder: Path, jobs: int) -> None:
    for name in findings.tables:
        if name not in findings.mapped:
            pieces = [findings.verbatim[name]] if name in findings.verbatim else findings.pieces(name)
            for number, piece in enumerate(pieces):
                write_table(piece, folder / f"{name}.tsv", append=number > 0)
    if findings.maps:
        from nimiss.io.maps import write_maps

        write_table(write_maps(findings, folder / "maps", jobs), folder / "maps" / "index.tsv")
    for name, arrays in findings.archives.items():
        np.savez(_made_room(folder / name), allow_pickle=False, **arrays)
    for name, matrix in findings.matrices.items():
        np.savetxt(_made_room(folder / name), matrix, fmt="%g", delimiter="\t")


def write_table(table: pd.DataFrame, path: Path, append: bool = False) -> None:
    """Numbers keep every digit. `DataFrame.to_csv` would take four times as long as fitting the models did."""
    with path.open("a" if append else "w", encoding="utf-8", newline="") as file:
        if not append:
            file.write("\t".join(map(_cell, table.columns)) + "\n")
        step = max(1, _CELLS_AT_ONCE // max(1, table.shape[1]))
        for start in range(0, len(table), step):
            columns = [_cells(column) for _, column in table.iloc[start : start + step].items()]
            file.write("\n".join(map("\t".join, zip(*columns, strict=True))) + "\n")


def _cells(column: pd.Series) -> list[str]:
    if column.dtype in (np.float64, np.float32, np.int64) and not np.isinf(values := column.to_numpy()).any():
        numbers = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
        return numbers[1:-1].decode().replace("null", MISSING).split(",")
    codes, distinct = pd.factorize(column)
    return np.array([*map(_cell, distinct), MISSING], dtype=object)[codes].tolist()


def _cell(value: object) -> str:
    text = f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else str(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def read_written_table(path: Path) -> pd.DataFrame:
    """The table that `write_table` was given."""
    table = pd.read_csv(
        path,
        sep="\t",
        na_values=[MISSING],
        keep_default_na=False,
        dtype=dict.fromkeys(_TEXT_COLUMNS, "str"),
    ).rename(columns=_as_given)
    for name in table.select_dtypes(include="str"):
        table[name] = table[name].map(_as_given, na_action="ignore")
    return table


def _as_given(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _made_room(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
