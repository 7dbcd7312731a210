"""What a run found, as plain data for `io` to write and `report` to show."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from nimiss.data.space import Space


@dataclass(frozen=True)
class Map:
    """One value for each outcome of the Space, computed when it is asked for."""

    analysis: str
    term: str | None
    stat: str
    values: Callable[[], np.ndarray]


@dataclass
class Findings:
    report: str  # the module of `nimiss.report` that shows these findings
    headline: list[str]  # the finding in plain words, for the terminal and the top of the report
    tables: dict[str, pd.DataFrame | Callable[[], pd.DataFrame]]  # a function builds a large table on demand
    details: Any = None  # whatever else that report needs
    space: Space | None = None
    maps: list[Map] = field(default_factory=list)
    mapped: frozenset[str] = frozenset()  # tables that `maps` stand in for on disk
    verbatim: dict[str, pd.DataFrame] = field(default_factory=dict)  # tables as written, where cells must stay as typed
    archives: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)  # .npz files, by relative path
    matrices: dict[str, np.ndarray] = field(default_factory=dict)  # text files, by relative path

    # The run fills in the rest.
    options: Any = None
    notes: list[str] = field(default_factory=list)  # what was read and left out; these name no participant
    cautions: list[str] = field(default_factory=list)  # what a reader must know to trust the finding
    provenance: dict[str, Any] = field(default_factory=dict)

    def table(self, name: str) -> pd.DataFrame:
        table = self.tables[name]
        if callable(table):
            table = self.tables[name] = table()
        return table
