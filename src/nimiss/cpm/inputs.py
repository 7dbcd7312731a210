"""What a prediction is made from, besides the connectomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

COMPLETE_CASE = "complete-case"
SINGLE_TASK = "single-task"
MISSINGNESS_ONLY = "missingness-only"
NO_IMPUTER = "none"


@dataclass(frozen=True)
class Columns:
    """Phenotypes as numbers. A category is the position of its level."""

    names: tuple[str, ...]
    values: np.ndarray  # people × columns, NaN where missing
    levels: tuple[tuple[str, ...], ...]  # for each column; empty for a number

    @classmethod
    def numbers(cls, values: np.ndarray) -> "Columns":
        values = np.asarray(values, dtype=float).reshape(len(values), -1)
        return cls(tuple(f"x{column}" for column in range(values.shape[1])), values, ((),) * values.shape[1])

    @classmethod
    def from_table(cls, table: pd.DataFrame, names: Sequence[str]) -> "Columns":
        values = np.empty((len(table), len(names)))
        levels = []
        for position, name in enumerate(names):
            if isinstance(table[name].dtype, pd.CategoricalDtype):
                column = table[name].cat.remove_unused_categories().cat
                values[:, position] = np.where(column.codes < 0, np.nan, column.codes)
                levels.append(tuple(map(str, column.categories)))
            else:
                values[:, position] = table[name]
                levels.append(())
        return cls(tuple(names), values, tuple(levels))


@dataclass(frozen=True)
class Target:
    name: str
    columns: Columns  # one column; or several numbers, whose first principal component is predicted
    auxiliary: Columns | None = None
    truth: np.ndarray | None = None  # for simulations: `columns.values` before any were hidden

    @property
    def classes(self) -> tuple[str, ...]:
        return self.columns.levels[0]

    @property
    def scored_values(self) -> np.ndarray:
        return self.columns.values if self.truth is None else self.truth


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `nimiss cpm` that the engine reads, under the same names."""

    imputers: tuple[str, ...] = ("task-average",)
    baselines: tuple[str, ...] = (COMPLETE_CASE, SINGLE_TASK)
    phenotype_imputers: tuple[str, ...] = (NO_IMPUTER,)
    components: int | None = None
    select: tuple[str, ...] = ("0.01",)
    tuning: str = "nested"
    model: str | None = None
    penalty: float | None = None
    folds: int | str = 10
    repeats: int = 10
    test_on: str = "complete"
    permutations: int = 0
    seed: int = 0


class Method(NamedTuple):
    imputer: str  # a connectome imputer, "complete-case", "only-<task>" or "missingness-only"
    phenotype_imputer: str
    select: str
