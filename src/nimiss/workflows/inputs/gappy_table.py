"""A table on its way through `nimiss impute`: the numbers for the imputer, and every cell as the user gave it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nimiss.cpm.inputs import Columns
from nimiss.data.labels import label_key, label_text
from nimiss.errors import InputError, listing
from nimiss.io.tables import read_cells
from nimiss.options.impute import ImputeOptions
from nimiss.workflows.inputs.table import filter_names, id_column, is_id, load_table, row_numbers, select_columns
from nimiss.workflows.run import Run

MOST_CLASSES = 50
MOST_TERMS = 1000  # numbers and classes together; the imputers' time grows with the cube of this


@dataclass(frozen=True)
class GappyTable:
    cells: pd.DataFrame  # as given: a file's text, or a DataFrame's own values
    typed: pd.DataFrame  # the same rows and columns, as numbers and levels
    from_file: bool
    subject: str | None
    filled: list[str]  # the columns to fill
    columns: Columns  # those, then the auxiliaries

    @cached_property
    def gaps(self) -> np.ndarray:
        return np.isnan(self.columns.values[:, : len(self.filled)])

    def mask(self) -> pd.DataFrame:
        """1 where a value was filled."""
        mask = pd.DataFrame(self.gaps.astype(int), self.cells.index, self.filled)
        return pd.concat([self.cells[[self.subject]], mask], axis=1) if self.subject else mask

    def with_values(self, values: np.ndarray) -> pd.DataFrame:
        table = (self.typed if self.from_file else self.cells).copy()
        for at, name in self._with_gaps():
            table[name] = self._classes(table[name], at, values) if self.columns.levels[at] else values[:, at]
        return table

    def with_texts(self, values: np.ndarray) -> pd.DataFrame:
        """A file's cells keep their spelling, such as 007 and 1.50; only a decimal comma becomes a point."""
        table = self.cells.map(lambda cell: cell if isinstance(cell, str) else label_text(cell), na_action="ignore")
        for name, numbers in self.typed.select_dtypes("number").items():
            differs = ~np.isclose(pd.to_numeric(table[name], errors="coerce"), numbers, atol=0) & numbers.notna()
            if differs.any():
                table[name] = table[name].mask(differs, numbers.map(label_text))
        for at, name in self._with_gaps():
            if self.columns.levels[at]:
                table[name] = self._classes(table[name], at, values)
            else:
                table[name] = table[name].mask(self.gaps[:, at], [f"{value:.12g}" for value in values[:, at]])
        return table

    def _with_gaps(self) -> list[tuple[int, str]]:
        return [(at, name) for at, name in enumerate(self.filled) if self.gaps[:, at].any()]

    def _classes(self, column: pd.Series, at: int, values: np.ndarray) -> Any:
        """A gap copies the first cell of its class, and so has the user's spelling and type."""
        given = self.columns.values[:, at]
        first = np.unique(given, return_index=True)[1]
        return column.array.take(np.where(np.isnan(given), first[values[:, at].astype(int)], np.arange(len(given))))


def load_gappy_table(source: Any, options: ImputeOptions, run: Run) -> GappyTable:
    if isinstance(source, np.ndarray) and source.ndim == 2:
        source = pd.DataFrame(source)
    labels = [options.id] if options.id else []
    named = [*(options.columns or ["*"]), *options.auxiliary]
    typed = load_table(source, options, run, named=named, labels=labels)
    cells = read_cells(source, [*named, *filter_names(options.where), *labels, *options.factors, "*"]).loc[typed.index]
    from_file = not isinstance(source, pd.DataFrame)
    if not from_file:
        typed, cells = _with_own_rows(source, typed, cells, keep_blank=not options.where)

    subject = id_column(typed, options.id)
    people = typed[subject].dropna().astype(str) if subject else pd.Series()
    if len(twice := people[people.map(label_key).duplicated()].unique()):
        raise InputError(
            f"The table has more than one row for {listing(twice, 5)} in '{subject}', and the imputers take each row "
            "for another person. Give one row a person, or choose among the rows with --where."
        )
    auxiliary = select_columns(typed, options.auxiliary, "--auxiliary")
    if options.columns:
        filled = select_columns(typed, options.columns, "--columns")
    else:
        wanted = {*typed.select_dtypes("number").dropna(axis=1, how="all"), *select_columns(typed, options.factors, "")}
        filled = [name for name in typed if name in wanted and name not in auxiliary]
    filled = [name for name in filled if name != subject and not is_id(name)]
    if not filled:
        raise InputError("There is no column to fill: IDs are never filled. Name other columns with --columns.")
    auxiliary = [name for name in auxiliary if name not in filled and name != subject]
    columns = _columns(typed, [*filled, *auxiliary], options.method)
    run.say(f"Columns to fill: {listing(filled, 20)}.")
    if auxiliary:
        run.say(f"Auxiliary columns: {listing(auxiliary, 20)}.")
    if classes := [name for name, levels in zip(columns.names, columns.levels, strict=True) if levels]:
        run.say(f"Taken as classes: {listing(classes, 20)}.")
    return GappyTable(cells, typed, from_file, subject, filled, columns)


def _with_own_rows(
    source: pd.DataFrame, typed: pd.DataFrame, cells: pd.DataFrame, keep_blank: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both with the DataFrame's index, and with its rows of nothing but gaps, which the reader passes over."""
    positions = row_numbers(typed, np.ones(len(typed), dtype=bool)) - 1
    kept = np.arange(len(source)) if keep_blank else positions
    index = source.index[kept].set_names([None] * source.index.nlevels)  # a named index has become a column
    typed, cells = (table.set_axis(positions).reindex(kept).set_axis(index) for table in (typed, cells))
    return typed, cells


def _columns(table: pd.DataFrame, names: list[str], method: str | None) -> Columns:
    table = table[names]
    for name, column in table.items():
        counts = column.value_counts()
        if not counts.any():
            raise InputError(f"The column '{name}' has no value to learn from. Leave it out of the columns you name.")
        if isinstance(column.dtype, pd.CategoricalDtype) and np.count_nonzero(counts) > MOST_CLASSES:
            raise InputError(
                f"The column '{name}' has {np.count_nonzero(counts):,} classes, and the imputers take at most "
                f"{MOST_CLASSES}. Leave it out of the columns you name, or merge classes."
            )
        if len(counts) == 2 and counts.min() > 1:  # such as 0 and 1, where 0.4 would be no answer
            table[name] = column.astype("category")
    columns = Columns.from_table(table, names)
    terms = sum(len(levels) or 1 for levels in columns.levels)
    if terms > MOST_TERMS and method != "mean":
        raise InputError(
            f"The imputers take at most {MOST_TERMS:,} columns, counting each class as one, and these make {terms:,}. "
            "Choose fewer with --columns."
        )
    return columns
