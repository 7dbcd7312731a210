"""The user's table, as every command reads it."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nimiss.data.labels import ID_COLUMNS, ROW_NAMES
from nimiss.errors import InputError, counted, listing, suggestion
from nimiss.io.tables import freesurfer, read_sheet
from nimiss.io.tables.columns import typed_table
from nimiss.io.tables.header import is_glob, matching
from nimiss.options.base import TableOptions, split_list
from nimiss.workflows.run import Run


def load_table(
    source: Any,
    options: TableOptions,
    run: Run,
    *,
    named: Sequence[str],
    labels: Sequence[str] = (),
    paths: Sequence[str] = (),
) -> pd.DataFrame:
    """The rows that --where keeps, indexed by their position in the table as given.

    `named` are the columns and globs that the user named, `labels` stay text, and `paths` also keep their case.
    """
    named = [*named, *filter_names(options.where)]
    table = read_table(source, options, run, named=named, labels=labels, paths=paths)
    check_table_options(table.columns, options)
    return keep_rows(table, options.where, run, labels)


def read_table(
    source: Any,
    options: TableOptions,
    run: Run,
    *,
    named: Sequence[str],
    labels: Sequence[str] = (),
    paths: Sequence[str] = (),
    loose: Sequence[str] = (),
) -> pd.DataFrame:
    """Every row, with each column as floats or a Categorical. `loose` are named, but may mix numbers and words.

    `attrs` has the table's length ("rows"), its name for messages ("name") and its rows' numbers there ("lines").
    """
    labels = [*labels, *options.factors]
    named = [*named, *labels, *paths]
    folded = {name.casefold() for name in (*labels, *paths)}
    globs = [name for name in labels if is_glob(name)]

    def is_text(column: str) -> bool:
        return column.casefold() in folded or is_id(column) or any(matching(glob, [column]) for glob in globs)

    sheet = read_sheet(source, [*named, *loose], is_text)
    run.record(source)
    columns = list(sheet.cells.columns)
    codes: dict[str, list[str]] = {}
    for patterns, values in _missing_codes(options):
        for column in find_columns(patterns, columns):
            codes.setdefault(column, []).extend(values)
    table = typed_table(
        sheet,
        named=set(find_columns(named, columns)),
        labels={*find_columns(labels, columns), *filter(is_id, columns)},
        paths=find_columns(paths, columns),
        codes=codes,
    )
    shown = os.path.basename(source) if isinstance(source, str | os.PathLike) else "the table"
    run.say(f"Read {counted(len(table), 'row')} and {counted(len(columns), 'column')} from {shown}.")
    table = _without_absent_parcels(table, run)
    table.attrs = {"rows": len(table), "name": sheet.name, "lines": _Shared(sheet.rows)}
    return table


class _Shared:
    """Holds an array in `attrs`, which pandas would otherwise copy and compare at every step."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def __deepcopy__(self, _: object) -> "_Shared":
        return self


def row_numbers(table: pd.DataFrame, chosen: np.ndarray) -> np.ndarray:
    """The numbers under which the user sees these rows (a mask over `table`) in their file."""
    positions = table.index.to_numpy()[chosen]
    return table.attrs["lines"].values[positions] if "lines" in table.attrs else positions + 1


def filter_names(text: str | None) -> list[str]:
    """The columns that a --where or --exclude expression names."""
    if not text:
        return []
    from nimiss.formula.filters import filter_columns

    return list(filter_columns(text))


def keep_rows(table: pd.DataFrame, where: str | None, run: Run, labels: Sequence[str] = ()) -> pd.DataFrame:
    if not where:
        return table
    from nimiss.formula.filters import row_filter

    kept = row_filter(where, table)
    if not kept.any():
        raise InputError(f'--where "{where}" keeps no row. Check its values against the table.')
    run.say(f"{quoted_filter('--where', where, labels)} keeps {kept.sum():,} of {counted(len(table), 'row')}.")
    table = table[kept]
    for name in table.select_dtypes("category"):
        table[name] = table[name].cat.remove_unused_categories()
    return table


def quoted_filter(option: str, text: str, labels: Sequence[str] = ()) -> str:
    """An option with its expression, for a note; without it where it may name participants."""
    private = {label.casefold() for label in labels}
    names_people = any(is_id(name) or name.casefold() in private for name in filter_names(text))
    return option if names_people else f'{option} "{text}"'


def check_table_options(columns: Iterable[str], options: TableOptions) -> None:
    """Refuse --factors and --na-values that name no column: a misspelling would leave 999 as a value."""
    columns = list(columns)
    _select(columns, options.factors, "--factors")
    for patterns, _ in _missing_codes(options):
        _select(columns, patterns, "--na-values")


def select_columns(table: pd.DataFrame, patterns: Iterable[str], option_name: str) -> list[str]:
    """The columns that names and globs mean, in the order given. Each must mean at least one."""
    return _select(list(table.columns), patterns, option_name)


def one_column(table: pd.DataFrame, name: str, option_name: str) -> str:
    found = select_columns(table, [name], option_name)
    if len(found) > 1:
        raise InputError(f"{option_name} takes one column, but '{name}' may be {listing(found)}. Name one exactly.")
    return found[0]


def is_id(column: str) -> bool:
    return column.casefold() in ID_COLUMNS or column == ROW_NAMES or freesurfer.is_id_heading(column)


def id_column(table: pd.DataFrame, given: str | None) -> str | None:
    """The column of people: the one given, or else the one with a usual name."""
    if given:
        return one_column(table, given, "--id")
    usual = {column.casefold(): column for column in reversed(table.columns) if is_id(column)}
    if found := [usual[name] for name in ID_COLUMNS if name in usual] or list(
        filter(freesurfer.is_id_heading, usual.values())
    ):
        return found[0]
    # Row names that are numbers only count the rows of some earlier table.
    if ROW_NAMES in usual and not table[ROW_NAMES].astype("str").str.isdigit().all():
        return ROW_NAMES
    return None


def _select(columns: list[str], patterns: Iterable[str], option_name: str) -> list[str]:
    option = option_name if option_name.startswith("-") or " " in option_name else f"--{option_name}"
    present = set(columns)
    selected: dict[str, None] = {}
    for pattern in patterns:
        found = [pattern] if pattern in present else matching(pattern, columns)
        if not found:
            raise InputError(
                f"{option} names '{pattern}', but the table has no such column. {suggestion(pattern, columns)}"
            )
        selected.update(dict.fromkeys(found))
    return list(selected)


def find_columns(patterns: Iterable[str], columns: list[str]) -> list[str]:
    """The columns that names and globs mean. One that means none is passed over."""
    present = set(columns)
    found = ([pattern] if pattern in present else matching(pattern, columns) for pattern in patterns)
    return list(dict.fromkeys(column for group in found for column in group))


def _missing_codes(options: TableOptions) -> list[tuple[list[str], list[str]]]:
    pairs = [text.partition("=") for text in options.na_values]
    for columns, sign, values in pairs:
        if not (columns.strip() and values.strip()):
            raise InputError(
                f"--na-values takes COLUMNS=VALUES, such as \"bdi*=777,999\", not '{columns}{sign}{values}'."
            )
    return [(split_list(columns), split_list(values)) for columns, _, values in pairs]


def _without_absent_parcels(table: pd.DataFrame, run: Run) -> pd.DataFrame:
    parcels = table[freesurfer.parcel_columns(list(table.columns))].select_dtypes("number")
    absent = parcels == 0
    if count := int(absent.to_numpy().sum()):
        run.say(f"{counted(count, 'value')} of 0.0, which FreeSurfer writes for an absent parcel, count as missing.")
        columns = parcels.columns[absent.any()]
        table[columns] = parcels[columns].mask(absent[columns])
    return table
