"""A table's visits: which were planned, in what order, and what --complete asks of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nimiss.data.labels import label_text, level_order, match_labels, visit_key
from nimiss.data.visit_order import times_from_clock, times_from_labels
from nimiss.data.visits import Completeness
from nimiss.errors import InputError, listing
from nimiss.options.study import StudyOptions
from nimiss.workflows.inputs.table import one_column
from nimiss.workflows.run import Run

MAX_VISITS = 200


@dataclass(frozen=True)
class Schedule:
    planned: tuple[str, ...]
    visit: np.ndarray  # rows; a position in `planned`, or -1
    reached: np.ndarray  # rows; the last planned visit at or before the row's own, or -1


def visit_times(
    column: pd.Series, person: np.ndarray, clock: pd.Series | None
) -> tuple[list[str], np.ndarray, np.ndarray | None]:
    """The visits' labels, each row's position among them, and numbers that order them, if anything says."""
    codes, distinct = pd.factorize(column, sort=True)
    spelt = [label_text(value) for value in distinct]
    first, merged = np.unique(match_labels(spelt, spelt, visit_key), return_inverse=True)
    labels, codes = [spelt[position] for position in first], np.append(merged, -1)[codes]
    if isinstance(column.dtype, pd.CategoricalDtype) and labels != level_order(labels):
        return labels, codes, np.arange(len(labels), dtype=float)  # the order of the user's own Categorical
    times = times_from_labels(labels) if len(labels) > 1 else np.zeros(len(labels))
    if times is None and clock is not None:
        times = times_from_clock(codes, len(labels), person, clock.to_numpy())
    return labels, codes, times


def plan_visits(
    column: pd.Series, person: np.ndarray, clock: pd.Series | None, options: StudyOptions, run: Run
) -> Schedule:
    if not options.visits and column.nunique() > MAX_VISITS:
        raise InputError(
            f"--visit '{column.name}' has {column.nunique():,} values, and a study may have {MAX_VISITS} visits. "
            "Name the column of waves, not one of ages or dates."
        )
    labels, codes, times = visit_times(column, person, clock)
    if not labels:
        raise InputError(f"--visit '{column.name}' is empty in every row. Name the column of waves.")
    if options.visits:
        order = match_labels(options.visits, labels, visit_key)
        if (order < 0).any():
            absent = options.visits[int(order.argmin())]
            raise InputError(f"--visits names '{absent}', but '{column.name}' holds only {listing(labels)}.")
        if len(set(order)) < len(order):
            raise InputError(f"--visits names a visit twice: {listing(options.visits)}.")
    elif times is None:
        order = np.arange(len(labels))
        run.caution(
            f"The labels do not say which visit came first, so they are taken as {listing(labels)}. This decides who "
            "dropped out, but no model's fit. Give the true order with --visits."
        )
    else:
        order = np.argsort(times)
    place = np.full(len(labels) + 1, -1)  # the last is for rows with no visit
    place[order] = np.arange(len(order))
    reached = place.copy()
    if times is not None and (np.diff(times[order]) > 0).all():
        reached[:-1] = np.searchsorted(times[order], times, side="right") - 1
    return Schedule(tuple(labels[position] for position in order), place[codes], reached[codes])


def completeness(
    table: pd.DataFrame, person: np.ndarray, schedule: Schedule, variables: Sequence[str], options: StudyOptions
) -> Completeness:
    """`variables` are the model's columns, among which are any conditions within a visit."""
    least = int(options.complete or 0) if (options.complete or "").isdecimal() else None
    if least and least > len(schedule.planned):
        raise InputError(f"--complete {least} asks for more visits than the {len(schedule.planned)} that are planned.")
    condition = _conditions(table, person, schedule, variables)
    if not options.min_gap:
        return Completeness(least, condition)
    name, gap = min_gap(options.min_gap)
    times = table[one_column(table, name, "--min-gap")]
    if times.dtype.kind != "f":
        raise InputError(f"--min-gap needs a column of numbers, such as age or days, but '{name}' holds text.")
    return Completeness(least, condition, times, gap)


def min_gap(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    gap = float(pd.to_numeric(value.strip(), errors="coerce"))
    if not name.strip() or not 0 <= gap < math.inf:
        raise InputError(f"--min-gap takes COL=VALUE, such as days=30, not '{text}'.")
    return name.strip(), gap


def _conditions(
    table: pd.DataFrame, person: np.ndarray, schedule: Schedule, variables: Sequence[str]
) -> np.ndarray | None:
    """A code for each combination of the variables that take a few values in turn within a visit."""
    planned = schedule.visit >= 0
    cell = (person * len(schedule.planned) + schedule.visit)[planned]
    rows_a_visit = np.bincount(cell).max()
    if rows_a_visit == 1:
        return None
    names = [
        name
        for name in variables
        if table[name].nunique() <= rows_a_visit and (table[name][planned].groupby(cell).nunique() > 1).any()
    ]
    return table[names].groupby(names, observed=True).ngroup().fillna(-1).to_numpy(int) if names else None
