"""A table whose header is found and whose cells are not yet interpreted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nimiss.errors import InputError

MAX_BYTES = 2 * 2**30
MAX_ROWS = 5_000_000
MAX_COLUMNS = 200_000
MAX_CELLS = 250_000_000


@dataclass(frozen=True)
class Sheet:
    name: str  # for messages
    cells: pd.DataFrame
    rows: np.ndarray  # each row's number as the user sees it
    decimal: str | None = None  # the decimal mark, where the table shows which it uses

    def cell(self, position: int, column: str) -> str:
        return f"{self.name}, row {self.rows[position]}, column '{column}'"


def check_size(name: object, *, size: int = 0, rows: int = 0, columns: int = 0) -> None:
    for found, limit, unit in (
        (size, MAX_BYTES, "bytes"),
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if found > limit:
            raise InputError(
                f"{name} has more than the {limit:,} {unit} that a table may have. Keep only the rows and columns "
                "that you need, or give the outcomes as an .npy file with --data."
            )
