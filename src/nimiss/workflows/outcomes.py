"""A study's outcomes, from wherever the options say they are, with one row for each row of its table."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nimiss.data.outcomes import ArrayStore, Outcomes, Store
from nimiss.data.space import Labels
from nimiss.errors import InputError, counted
from nimiss.io.arrays import NpyStore, map_npy
from nimiss.options.study import StudyOptions
from nimiss.workflows.run import Run

if TYPE_CHECKING:
    from nimiss.formula.parse import Formula

_LARGEST = float(np.finfo(float).max)


def load_outcomes(
    table: pd.DataFrame, source: Any, options: StudyOptions, run: Run, *, subject: str | None, left: "Formula | None"
) -> Outcomes:
    """`source` is TABLE as given, and `left` the formula, whose left side may name the outcome."""
    left = left if left is not None and left.outcome else None
    if options.data:
        outcomes = _from_array(options.data[0], table, run)
    else:
        outcomes = _from_columns(table, options, left)
    return _screened(outcomes, options, run)


def _from_columns(table: pd.DataFrame, options: StudyOptions, left: "Formula | None") -> Outcomes:
    if left:
        from nimiss.formula.model import outcome_values

        return Outcomes.from_array(outcome_values(left, table)[:, None], Labels((str(left.outcome),)))
    from nimiss.workflows.inputs import select_columns

    names = select_columns(table, options.outcomes, "--outcomes")
    return Outcomes.from_array(table[names].to_numpy(float), Labels(tuple(names)))


def _from_array(source: Any, table: pd.DataFrame, run: Run) -> Outcomes:
    store: Store
    if isinstance(source, str | os.PathLike):
        values = map_npy(Path(source))
        store = NpyStore.of(values, Path(source))
        run.record(source)
    else:
        values = source.reshape(len(source), -1)
        store = ArrayStore(values)
    labels = Labels(tuple(map(str, range(values.shape[1]))))
    return Outcomes(store, labels, table.index.to_numpy())


def _screened(outcomes: Outcomes, options: StudyOptions, run: Run) -> Outcomes:
    bounded = outcomes.within(*options.bounds or (-_LARGEST, _LARGEST))
    if lost := int(outcomes.counts.sum() - bounded.counts.sum()):
        run.say(f"{counted(lost, 'value')} {'outside --bounds' if options.bounds else 'of ±Inf'} count as missing.")
        return bounded
    return outcomes
