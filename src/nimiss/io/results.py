"""Findings as files: tables, maps, archives and matrices."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from nimiss.data.findings import Findings

MISSING = "n/a"
# A spreadsheet runs a cell that starts like this as a formula, unless it is simply a number.
_FORMULA = re.compile(r"(?![+-]?[\d.,]+(?:[eE][+-]?\d+)?$)'*[=+\-@\t\r]")
_TEXT_COLUMNS = ("subject", "outcome", "term", "pattern", "target", "task", "select", "group", "shift")


def write_findings(findings: Findings, folder: Path, jobs: int) -> None:
    for name in findings.tables:
        if name not in findings.mapped:
            table = findings.verbatim[name] if name in findings.verbatim else findings.table(name)
            write_table(table, folder / f"{name}.tsv")
    if findings.maps:
        from nimiss.io.maps import write_maps

        write_table(write_maps(findings, folder / "maps", jobs), folder / "maps" / "index.tsv")
    for name, arrays in findings.archives.items():
        np.savez(_made_room(folder / name), allow_pickle=False, **arrays)
    for name, matrix in findings.matrices.items():
        np.savetxt(_made_room(folder / name), matrix, fmt="%g", delimiter="\t")


def write_table(table: pd.DataFrame, path: Path) -> None:
    safe = table.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        codes, values = pd.factorize(safe[name])
        safe[name] = np.array([*map(_as_text, values), None], dtype=object)[codes]
    safe.to_csv(path, sep="\t", na_rep=MISSING, index=False, lineterminator="\n")


def read_written_table(path: Path) -> pd.DataFrame:
    """The table that `write_table` was given."""
    table = pd.read_csv(
        path,
        sep="\t",
        na_values=[MISSING],
        keep_default_na=False,
        dtype=dict.fromkeys(_TEXT_COLUMNS, "str"),
        float_precision="round_trip",
    ).rename(columns=_as_given)
    for name in table.select_dtypes(include="str"):
        table[name] = table[name].map(_as_given, na_action="ignore")
    return table


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _as_given(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _made_room(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
