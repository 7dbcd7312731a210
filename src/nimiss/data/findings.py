"""What a run found, as plain data for `io` to write and `report` to show."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from nimiss.data.space import Space

Builder = Callable[[], pd.DataFrame | Iterable[pd.DataFrame]]  # of a large table, on demand and perhaps in pieces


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
    tables: dict[str, pd.DataFrame | Builder]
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
        first, *rest = self.pieces(name)
        self.tables[name] = table = pd.concat([first, *rest], ignore_index=True) if rest else first
        return table

    def pieces(self, name: str) -> Iterable[pd.DataFrame]:
        """The table's rows in order, without keeping them."""
        table = self.tables[name]
        built = table() if callable(table) else table
        return [built] if isinstance(built, pd.DataFrame) else built
