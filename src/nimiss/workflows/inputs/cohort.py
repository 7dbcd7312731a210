"""A longitudinal table with its outcomes: who is in it, which rows passed quality control, and at which visits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nimiss.data.labels import ROW_NAMES, label_key, match_labels, visit_key
from nimiss.data.outcomes import Outcomes
from nimiss.data.visit_order import clock_column
from nimiss.data.visits import Visits
from nimiss.errors import InputError, counted, listing
from nimiss.io.tables import freesurfer, is_table
from nimiss.io.tables.header import is_glob
from nimiss.options.study import StudyOptions
from nimiss.workflows.inputs.data_tables import Joined, join_tables, usual_visit
from nimiss.workflows.inputs.outcomes import load_outcomes
from nimiss.workflows.inputs.schedule import completeness, min_gap, plan_visits, visit_times
from nimiss.workflows.inputs.table import (
    check_table_options,
    filter_names,
    find_columns,
    id_column,
    is_id,
    keep_rows,
    one_column,
    quoted_filter,
    read_table,
    row_numbers,
    select_columns,
)
from nimiss.workflows.run import Run

if TYPE_CHECKING:
    from nimiss.formula.parse import Formula


@dataclass(frozen=True)
class Cohort:
    table: pd.DataFrame  # after --carry and --where
    subject: str
    outcomes: Outcomes | None  # a row for each of the table's; None where none were named
    observed: np.ndarray  # rows that have some outcome
    excluded: np.ndarray  # rows that --exclude names
    visits: Visits | None


def load_cohort(
    source: Any,
    options: StudyOptions,
    run: Run,
    *,
    variables: Sequence[str],
    labels: Sequence[str] = (),
    formula: "Formula | None" = None,
    needs_visit: bool = False,
) -> Cohort:
    """`variables` are the columns that explain the outcomes, and `labels` those that stay text."""
    table, subject, options = _read(source, options, run, variables, labels, formula, needs_visit)
    outcomes = None
    if formula or options.outcomes or options.images or options.data:
        outcomes = load_outcomes(table, source, options, run, subject=subject, left=formula)
    observed = outcomes.any_observed if outcomes else np.ones(len(table), dtype=bool)
    if not observed.any():
        raise InputError("No row of the table has a value for any outcome. Check the outcomes and --na-values.")
    _refuse_identical_rows(table, subject, outcomes, observed)
    if not observed.all():
        run.say(f"{counted(int((~observed).sum()), 'row')} had no outcome.")
    excluded = _excluded(table, subject, observed, options, run)
    visits = None
    if options.visit:
        variables = find_columns(variables, list(table.columns))
        visits = _visits(table, subject, observed, excluded, variables, options, run)
    return Cohort(table, subject, outcomes, observed, excluded, visits)


def _read(
    source: Any,
    options: StudyOptions,
    run: Run,
    variables: Sequence[str],
    labels: Sequence[str],
    formula: "Formula | None",
    needs_visit: bool,
) -> tuple[pd.DataFrame, str, StudyOptions]:
    """The table with the --data tables joined in, its column of people, and the options that are left to apply."""
    left, groups = (formula.outcome_columns, formula.groups) if formula else ((), ())
    filters = [*filter_names(options.where), *filter_names(options.exclude)]
    named = [*variables, *groups, *left, *options.outcomes, *options.carry, *filters]
    named += [min_gap(options.min_gap)[0]] if options.min_gap else []
    labels = [*labels, *filter(None, [options.subject])]
    paths, visit = [*filter(None, [options.images])], [*filter(None, [options.visit])]
    table = read_table(source, options, run, named=named, labels=labels, paths=paths, loose=visit)
    subject = _subject(table, options.subject, groups)
    if formula and not options.subject:
        subject = _nested_subject(table, subject, formula)
    table[subject] = _one_label_a_person(table[subject])
    if options.visit:
        options = replace(options, visit=one_column(table, options.visit, "--visit"))
    elif needs_visit:
        options = replace(options, visit=usual_visit(table))
        options.require("visit", f"the column of waves. The table has {listing(table.columns)}")
        run.say(f"Took '{options.visit}' as the column of visits.")
    tables = [item for item in options.data if _is_plain_table(item)]
    options = replace(options, data=tuple(item for item in options.data if not any(item is one for one in tables)))
    takes_all = bool(tables) and not (left or options.outcomes or options.images or options.data)
    joined = join_tables(table, tables, subject, [*named, "*"] if takes_all else named, options, run)
    check_table_options(joined.table.columns, options)
    if takes_all or (options.outcomes and not options.data):
        options = replace(options, outcomes=tuple(_outcome_columns(joined, options, {*variables, *filters}, run)))
    for name in (*left, *options.outcomes):
        if name in joined.shared:
            raise InputError(
                f"{joined.shared[name]}, so one value of '{name}' would stand for several rows of the table. Give both "
                "tables a column of visits and name it with --visit, or keep one row for each with --where."
            )
    table = keep_rows(_carried(joined.table, subject, options, run), options.where, run, [subject, *groups])
    if (nameless := table[subject].isna()).any():
        if nameless.all():
            raise InputError(f"The column '{subject}' names no one. Name the column of people with --subject.")
        run.say(f"Left out {counted(int(nameless.sum()), 'row')} with no {subject}.")
        table = table[~nameless]
    return table, subject, options


def _is_plain_table(source: Any) -> bool:
    if not is_table(source):
        return False
    from nimiss.workflows.inputs.connectomes import is_connectome_source

    return not is_connectome_source(source)


def _subject(table: pd.DataFrame, given: str | None, groups: Sequence[str]) -> str:
    if given:
        return one_column(table, given, "--subject")
    if groups:
        present = find_columns(groups, list(table.columns)) or select_columns(table, groups, "--formula")
        return max(present, key=lambda name: (table[name].nunique(), is_id(name)))
    if usual := id_column(table, None):
        return usual
    raise InputError(f"--subject is needed: the column of people. The table has {listing(table.columns)}.")


def _nested_subject(table: pd.DataFrame, subject: str, formula: "Formula") -> str:
    """Under (1 | site/id) the IDs may start again at each site. Then a column for the pair is added to `table`."""
    groupings = {bar.group_columns: bar.group for bar in formula.random}
    for (inner, *outer), name in groupings.items():
        is_nested = tuple(outer) in groupings and (inner,) not in groupings
        if is_nested and (inner == subject or is_id(inner)) and {inner, *outer} <= set(table.columns):
            pairs = table[inner].astype("str").str.cat(table[outer].astype("str"), sep=":")
            if pairs.nunique() > table[inner].nunique():
                table[name] = pairs.astype("category")
                return name
    return subject


def _one_label_a_person(column: pd.Series) -> pd.Series:
    """`sub-01` in one row and `01` in another are one person."""
    column = column.astype("category")
    positions: dict[str, int] = {}
    first = np.array(
        [positions.setdefault(label_key(label), at) for at, label in enumerate(column.cat.categories.tolist())]
    )
    if (first == np.arange(len(first))).all():
        return column
    merged = pd.Categorical.from_codes(np.append(first, -1)[column.cat.codes], column.cat.categories)
    return pd.Series(merged.remove_unused_categories(), index=column.index)


def _outcome_columns(joined: Joined, options: StudyOptions, variables: set[str], run: Run) -> list[str]:
    """A glob, or no --outcomes at all, passes over the model's own variables and FreeSurfer's totals."""
    table = joined.table
    if options.outcomes:
        found = select_columns(table, options.outcomes, "--outcomes")
    else:
        found = [name for name in joined.added if name != options.visit]
    exact = {name for name in options.outcomes if not is_glob(name) or name in table}
    text = set(table.select_dtypes("category"))
    passed = {name for name in found if freesurfer.is_whole_brain(name) or name in text or name in variables}
    passed = (passed | {name for name in found if name == options.visit}) - exact
    if len(passed) == len(found):
        if not options.outcomes:
            raise InputError("The --data tables add no column of numbers. Name the outcomes with --outcomes.")
        return found
    if passed:
        run.say(f"Not taken as outcomes, unless named in full: {listing(name for name in found if name in passed)}.")
    return [name for name in found if name not in passed]


def _carried(table: pd.DataFrame, subject: str, options: StudyOptions, run: Run) -> pd.DataFrame:
    """Each person's earliest value in all their rows. It comes before --where, which may drop that visit."""
    if not options.carry:
        return table
    names = select_columns(table, options.carry, "--carry")
    person = table[subject].cat.codes.to_numpy()
    clock = table.get(clock_column(table, person))
    when = np.zeros(len(table)) if clock is None else clock.to_numpy()
    if options.visit:
        labels, codes, times = visit_times(table[options.visit], person, clock)
        if times is None and options.visits:
            place = match_labels(labels, options.visits, visit_key)
            times = np.where(place < 0, np.nan, place)
        when = when if times is None else np.append(times, np.nan)[codes]
    in_time = np.argsort(when, kind="stable")
    first = table[names].iloc[in_time].groupby(person[in_time]).transform("first").loc[table.index]
    filled = int((first.notna() & table[names].isna()).to_numpy().sum())
    run.say(f"Carried each person's first {listing(names)} to all their rows, which filled {counted(filled, 'gap')}.")
    table = table.copy(deep=False)
    table[names] = first
    return table


def _refuse_identical_rows(table: pd.DataFrame, subject: str, outcomes: Outcomes | None, observed: np.ndarray) -> None:
    """A row pasted twice would count as a second observation."""
    columns = [name for name in table.columns if name != ROW_NAMES]
    suspects = observed & table[list(dict.fromkeys([subject, *columns[:12]]))].duplicated(keep=False).to_numpy()
    if not suspects.any():
        return
    rows = table.loc[suspects, list(dict.fromkeys([subject, *columns]))]
    marks = pd.util.hash_pandas_object(rows, index=False).to_frame("table")
    if outcomes is not None and marks.duplicated().any():
        for chunk in outcomes.take(suspects).chunks():
            marks[f"outcomes {chunk.start}"] = [hash(row.tobytes()) for row in chunk.load()]
            if not marks.duplicated().any():
                return
    if (repeats := marks.duplicated()).any():
        suspects[suspects] = (marks == marks[repeats].iloc[0]).all(axis=1).to_numpy()
        raise InputError(
            f"{table.attrs['name']} has identical rows: {listing(row_numbers(table, suspects), 4)} "
            f"({counted(int(repeats.sum()), 'repeat')} in all). Remove the repeats, or if they are separate "
            "observations, add a column that tells them apart."
        )


def _excluded(table: pd.DataFrame, subject: str, observed: np.ndarray, options: StudyOptions, run: Run) -> np.ndarray:
    if not options.exclude:
        return np.zeros(len(table), dtype=bool)
    from nimiss.formula.filters import row_filter

    excluded = row_filter(options.exclude, table)
    if excluded[observed].all():
        raise InputError(
            f'--exclude "{options.exclude}" leaves no row. It names the rows that fail, not those to keep.'
        )
    shown = quoted_filter("--exclude", options.exclude, [subject])
    run.say(f"{shown} removes {int(excluded[observed].sum()):,} of {counted(int(observed.sum()), 'observation')}.")
    columns = filter_names(options.exclude)
    if unknown := int((observed & ~excluded & table[columns].isna().any(axis=1).to_numpy()).sum()):
        run.say(f"Kept {counted(unknown, 'observation')} with no value of {' or '.join(columns)} to judge by.")
    return excluded


def _visits(
    table: pd.DataFrame,
    subject: str,
    observed: np.ndarray,
    excluded: np.ndarray,
    variables: Sequence[str],
    options: StudyOptions,
    run: Run,
) -> Visits:
    person, people = pd.factorize(table[subject], sort=True)
    age = table.get(clock_column(table, person))
    schedule = plan_visits(table[options.visit], person, age, options, run)
    rule = completeness(table, person, schedule, variables, options)
    visits = Visits(
        tuple(people), schedule.planned, person, schedule.visit, schedule.reached, observed, excluded, rule, age
    )
    counts = (f"{count:,} at {label}" for label, count in zip(visits.planned, visits.usable.sum(axis=0), strict=True))
    run.say(f"People with usable data, of {len(people):,}, by visit: {listing(counts, 12)}.")
    if unplanned := int((visits.kept & (visits.visit < 0)).sum()):
        run.say(f"{counted(unplanned, 'observation')} at no planned visit stay in, but make no one complete.")
    return visits
