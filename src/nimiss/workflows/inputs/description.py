"""What `describe` reads: a table of visits or a set of connectomes, as people × visits with their covariates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nimiss.data.connectomes import Connectomes
from nimiss.data.labels import match_labels
from nimiss.data.outcomes import Outcomes
from nimiss.data.space import Labels
from nimiss.data.visits import Visits
from nimiss.errors import InputError, counted, listing
from nimiss.missingness.covariates import Covariate
from nimiss.missingness.describe import Sample
from nimiss.options.describe import DescribeOptions
from nimiss.workflows.inputs.cohort import load_cohort
from nimiss.workflows.inputs.connectomes import is_connectome_source, join_people, load_connectomes
from nimiss.workflows.inputs.table import id_column, is_id, load_table, select_columns
from nimiss.workflows.run import Run

MAX_COVARIATE_COLUMNS = 100
_FEW = 12  # columns of --table, or levels of one, that serve as covariates without being named


def load_sample(source: Any, options: DescribeOptions, run: Run) -> Sample:
    options = replace(options, subject=options.subject or options.id)
    is_scans = options.table is not None or isinstance(source, np.ndarray) or is_connectome_source(source)
    return (_scans if is_scans else _longitudinal)(source, options, run)


def _longitudinal(source: Any, options: DescribeOptions, run: Run) -> Sample:
    cohort = load_cohort(source, options, run, variables=options.covariates, needs_visit=True)
    visits = cohort.visits
    assert visits is not None
    if not visits.usable.any():
        raise InputError(f"No one has usable data at the planned visits ({listing(visits.planned)}). Check --visits.")
    if cohort.outcomes is None:
        run.say("No outcomes were named, so every row counts as a visit that took place. Add --outcomes for tests.")
    return Sample(visits, True, _covariates(cohort.table, options.covariates, visits), cohort.outcomes)


def _scans(source: Any, options: DescribeOptions, run: Run) -> Sample:
    if options.exclude or options.visit or options.images or options.data:
        raise InputError(
            "--exclude, --visit, --images and --data describe a table of visits. Give that table as INPUT and the "
            "connectomes with --data; or, for tasks, leave them out and use --max-fd."
        )
    named = [*options.covariates, *options.outcomes]
    table = None
    if options.table is not None:
        table = load_table(options.table, options, run, named=named, labels=[*filter(None, [options.subject])])
    elif named or options.where:
        raise InputError("--table is needed: it holds the columns that --covariates, --outcomes and --where name.")
    connectomes = load_connectomes(source, options, run, people=None if table is None else table.attrs["rows"])
    covariate_names: Sequence[str] = []
    if table is not None:
        subject = id_column(table, options.subject)
        covariate_names = named or _usual(table, subject, run)
        connectomes, table = _with_everyone(connectomes, table, subject, run)
    people = len(connectomes.present) if table is None else len(table)

    def padded(values: np.ndarray, fill: float) -> np.ndarray:
        return np.pad(values, [(0, people - len(values)), (0, 0)], constant_values=fill)

    present = padded(connectomes.present, False)
    motion = np.full(present.shape, np.nan) if connectomes.motion is None else padded(connectomes.motion, np.nan)
    excluded = ~present & (motion > (options.max_fd or np.inf))
    person, task = np.indices(present.shape).reshape(2, -1)
    labels = tuple(str(number + 1) for number in range(people))
    visits = Visits(labels, connectomes.tasks, person, task, task, (present | excluded).ravel(), excluded.ravel())
    strength = padded(np.array([_mean_edges(scans) for scans in connectomes.edges]), np.nan)
    outcomes = Outcomes.from_array(strength.reshape(-1, 1), Labels(("mean connectivity",)))
    measures = {} if np.isnan(motion).all() else {"mean_fd": pd.DataFrame(motion).mean(axis=1).to_numpy()}
    covariates = [] if table is None else _covariates(table.iloc[person], covariate_names, visits)
    return Sample(visits, False, covariates, outcomes, measures)


def _with_everyone(
    connectomes: Connectomes, table: pd.DataFrame, subject: str | None, run: Run
) -> tuple[Connectomes, pd.DataFrame]:
    """Joined row for row, and then the table's people who have no scan at all: they are missing data too."""
    unscanned = np.zeros(len(table), dtype=bool)
    if subject and connectomes.subjects is not None:
        unscanned = (match_labels(table[subject], connectomes.subjects) < 0) & table[subject].notna().to_numpy()
        unscanned &= not unscanned.all()  # then the IDs are wrong, as join_people will say
    connectomes, joined = join_people(connectomes, table[~unscanned], subject, run)
    if unscanned.any():
        people = counted(int(unscanned.sum()), "person", "people")
        run.say(
            f"{people} of the table had no connectomes, and count as lacking every scan.", table[subject][unscanned]
        )
    return connectomes, pd.concat([joined, table[unscanned]])


def _mean_edges(scans: np.ndarray) -> np.ndarray:
    counts = (~np.isnan(scans)).sum(axis=1)
    return np.nansum(scans, axis=1, dtype=float) / np.where(counts > 0, counts, np.nan)


def _usual(table: pd.DataFrame, subject: str | None, run: Run) -> list[str]:
    """The columns of a small table that can serve as covariates. One with many gaps would cost too many people."""
    names = [name for name in table.columns if name != subject and not is_id(name)]
    if len(names) > _FEW:
        run.say("The table has many columns: name those to examine with --covariates.")
        return []
    few_levels = [
        name for name in names if table[name].dtype.kind == "f" or table[name].nunique() <= min(_FEW, len(table) / 5)
    ]
    usual = [name for name in few_levels if table[name].nunique() > 1 and table[name].isna().mean() <= 0.05]
    run.say(f"Covariates, unless --covariates names others: {listing(usual, _FEW) or 'none'}.")
    return usual


def _covariates(table: pd.DataFrame, patterns: Sequence[str], visits: Visits) -> list[Covariate]:
    names = select_columns(table, patterns, "--covariates")
    widths = {name: 1 if table[name].dtype.kind == "f" else table[name].nunique() - 1 for name in names}
    for name in names:
        if table[name].isna().all():
            raise InputError(f"--covariates names '{name}', which is empty in every row. Leave it out.")
        levels = widths[name] + 1
        if table[name].dtype.kind != "f" and levels > max(2, len(visits.people) / 2):  # the report names no one
            raise InputError(f"--covariates names '{name}', whose {levels:,} levels single people out. Leave it out.")
    if sum(widths.values()) > MAX_COVARIATE_COLUMNS:
        raise InputError(
            f"--covariates make {sum(widths.values()):,} columns, and the limit is {MAX_COVARIATE_COLUMNS}. "
            "Name fewer, and none with many levels."
        )
    return [Covariate.of(table[name], visits) for name in names]
