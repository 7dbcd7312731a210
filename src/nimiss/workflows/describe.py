"""`nimiss describe`: what is missing from a longitudinal study or from connectomes, and what predicts it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nimiss.data.findings import Findings, Map
from nimiss.data.outcomes import Outcomes
from nimiss.data.space import Labels, Space
from nimiss.data.visits import Visits, pattern_counts
from nimiss.errors import InputError, counted, listing
from nimiss.lme.inference import fdr
from nimiss.missingness import dropout
from nimiss.missingness.covariates import Covariate
from nimiss.missingness.description import ALPHA, Description
from nimiss.missingness.differences import difference_table, retention_table
from nimiss.missingness.little import little_test
from nimiss.missingness.logistic import Logistic, p_of_z
from nimiss.missingness.outcomes import OutcomeTests, examine_outcomes, outcome_associations
from nimiss.options.describe import DescribeOptions
from nimiss.workflows import inputs
from nimiss.workflows.cohort import load_cohort
from nimiss.workflows.connectomes import is_connectome_source, join_people, load_connectomes
from nimiss.workflows.run import Run, workflow

AVERAGE = "average outcome"
MAX_COVARIATE_COLUMNS = 100
_FEW = 12  # columns of --table, or levels of one, that serve as covariates without being named
_EVENTS_A_TERM = 5
_MODEL_COLUMNS = ["outcome", "term", "estimate", "se", "z", "p", "n", "n_events"]
_MCAR_COLUMNS = ["outcome", "chisq", "df", "p", "n", "patterns"]


@dataclass(frozen=True)
class _Sample:
    visits: Visits
    has_order: bool
    covariates: list[Covariate]
    outcomes: Outcomes | None
    measures: dict[str, np.ndarray] = field(default_factory=dict)  # further things to compare people on


@workflow("describe", DescribeOptions)
def describe_missing(source: Any, *, options: DescribeOptions, run: Run) -> Findings:
    """Say what is missing from a longitudinal table or from connectomes, and what predicts it.

    The result has `patterns`, `retention`, `differences`, `dropout_model`, `covariates` and `mcar`.
    """
    options = replace(options, subject=options.subject or options.id)
    is_scans = options.table is not None or isinstance(source, np.ndarray) or is_connectome_source(source)
    sample = (_scans if is_scans else _longitudinal)(source, options, run)
    visits, covariates, outcomes = sample.visits, sample.covariates, sample.outcomes
    risks = (dropout.dropout_risks if sample.has_order else dropout.incompleteness_risks)(visits, covariates)
    _tell_limits(risks, covariates, run)
    runner = run.start()

    hazard = risks if sample.has_order else None
    tests = examine_outcomes(outcomes, visits, hazard, runner) if outcomes else None
    name = None if outcomes is None else AVERAGE if outcomes.space.size > 1 else str(outcomes.space.names()[0])
    last = hazard.last_values(tests.average[:, :, None]) if hazard and tests else None
    fit = risks.fit(last) if risks else None
    little = little_test(tests.average[:, :, None]) if tests else None
    measures = dict(sample.measures)
    if tests:
        labels = visits.planned[:1] if sample.has_order else visits.planned
        measures |= {f"{name} at {label}": tests.average[:, place] for place, label in enumerate(labels)}
    p_missing = dropout.covariate_tests(risks, last) if risks else {}
    p_outcome = outcome_associations(tests.average, covariates, sample.has_order) if tests else {}
    roles = pd.DataFrame(
        [(item.name, p_missing.get(item.name), p_outcome.get(item.name)) for item in covariates],
        columns=["covariate", "p_missing", "p_outcome"],
    ).astype({"p_missing": float, "p_outcome": float})

    terms = [*risks.names, *([] if last is None else [dropout.LAST_OUTCOME])] if risks else []
    models = [dropout.coefficient_table([name if last is not None else None], terms, fit)] if fit else []
    mcar = [pd.DataFrame({"outcome": name, **little})] if little else []
    several = outcomes.space if outcomes and outcomes.space.size > 1 else None
    if tests and several and not several.is_image:
        models += [dropout.coefficient_table(several.names(), terms, tests.dropout)] if tests.dropout else []
        mcar.append(pd.DataFrame({"outcome": several.names(), **tests.little}))
    z = tests.dropout.estimate[:, -1] / tests.dropout.se[:, -1] if tests and tests.dropout and several else None
    description = Description(
        visits,
        sample.has_order,
        {item.name: groups for item in covariates if len(groups := item.groups()) > 1},
        roles,
        name,
        mcar[0].iloc[0] if mcar and np.isfinite(mcar[0]["p"].iloc[0]) else None,
        _per_sd(fit, last),
        several.size if several else 1,
        0 if z is None else int((fdr(p_of_z(z)) < ALPHA).sum()),
        z,
    )
    retention = retention_table(visits, covariates)
    if not sample.has_order:
        retention = retention.drop(columns=["n_dropped_out", "n_gap"]).rename(columns={"visit": "task"})
    tables: dict[str, Any] = {
        "patterns": pattern_counts(visits.seen, visits.usable),
        "retention": retention,
        "differences": difference_table(visits.complete, covariates, measures),
        "dropout_model": _stacked(models, _MODEL_COLUMNS),
        "covariates": roles,
        "mcar": _stacked(mcar, _MCAR_COLUMNS).astype(dict.fromkeys(["df", "n", "patterns"], int)),
    }
    maps = _maps(several, tests, z) if several and tests else []
    return Findings("describe", description.headline(), tables, description, several, maps)


def _longitudinal(source: Any, options: DescribeOptions, run: Run) -> _Sample:
    cohort = load_cohort(source, options, run, variables=options.covariates, needs_visit=True)
    visits = cohort.visits
    assert visits is not None
    if not visits.usable.any():
        raise InputError(f"No one has usable data at the planned visits ({listing(visits.planned)}). Check --visits.")
    if cohort.outcomes is None:
        run.say("No outcomes were named, so every row counts as a visit that took place. Add --outcomes for tests.")
    return _Sample(visits, True, _covariates(cohort.table, options.covariates, visits), cohort.outcomes)


def _scans(source: Any, options: DescribeOptions, run: Run) -> _Sample:
    if options.exclude or options.visit or options.images or options.data:
        raise InputError(
            "--exclude, --visit, --images and --data describe a table of visits. Give that table as INPUT and the "
            "connectomes with --data; or, for tasks, leave them out and use --max-fd."
        )
    named = [*options.covariates, *options.outcomes]
    table = None
    if options.table is not None:
        table = inputs.load_table(options.table, options, run, named=named, labels=[*filter(None, [options.subject])])
    elif named or options.where:
        raise InputError("--table is needed: it holds the columns that --covariates, --outcomes and --where name.")
    connectomes = load_connectomes(source, options, run, people=None if table is None else table.attrs["rows"])
    people = len(connectomes.present)
    if table is not None:
        subject = inputs.id_column(table, options.subject)
        connectomes, joined = join_people(connectomes, table, subject, run)
        unscanned = table.drop(joined.index)
        if subject and len(unscanned := unscanned[unscanned[subject].notna()]):
            run.say("People in the table with no connectomes still count here, as lacking every scan.")
        table = pd.concat([joined, unscanned]) if subject else joined
        people = len(table)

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
    covariates = [] if table is None else _covariates(table.iloc[person], named or _usual(table, subject, run), visits)
    return _Sample(visits, False, covariates, outcomes, measures)


def _mean_edges(scans: np.ndarray) -> np.ndarray:
    counts = (~np.isnan(scans)).sum(axis=1)
    return np.nansum(scans, axis=1, dtype=float) / np.where(counts > 0, counts, np.nan)


def _usual(table: pd.DataFrame, subject: str | None, run: Run) -> list[str]:
    """The columns of a small table that can serve as covariates. One with many gaps would cost too many people."""
    names = [name for name in table.columns if name != subject and not inputs.is_id(name)]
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
    names = inputs.select_columns(table, patterns, "--covariates")
    widths = {name: 1 if table[name].dtype.kind == "f" else table[name].nunique() - 1 for name in names}
    for name in names:
        if table[name].isna().all():
            raise InputError(f"--covariates names '{name}', which is empty in every row. Leave it out.")
        # Its levels would go into the report, which names no participant.
        if table[name].dtype.kind != "f" and widths[name] >= max(2, len(visits.people) / 2):
            raise InputError(
                f"--covariates names '{name}', whose {widths[name] + 1:,} levels single people out. Leave it out."
            )
    if sum(widths.values()) > MAX_COVARIATE_COLUMNS:
        raise InputError(
            f"--covariates make {sum(widths.values()):,} columns, and the limit is {MAX_COVARIATE_COLUMNS}. Name fewer, "
            "and none with many levels."
        )
    return [Covariate.of(table[name], visits) for name in names]


def _tell_limits(risks: dropout.Risks | None, covariates: Sequence[Covariate], run: Run) -> None:
    if risks is None:
        run.say(
            "There is no model of who is missing: it needs some who are and some who are not, with every covariate."
        )
        return
    if risks.lacking:
        run.say(f"The model of who is missing leaves out {counted(risks.lacking, 'row')} for lack of a covariate.")
    if idle := [item.name for item in covariates if item.name not in risks.owners]:
        run.say(f"That model leaves out {listing(idle)}, which did not vary apart from its other terms.")
    rarer = int(min(risks.event.sum(), (~risks.event).sum()))
    if rarer < _EVENTS_A_TERM * (len(risks.owners) + 1):
        run.caution(
            f"The model of who is missing rests on {counted(rarer, 'case')} of the rarer kind, for "
            f"{counted(len(risks.owners), 'covariate term')}. Its tests are weak and only approximate."
        )


def _per_sd(fit: Logistic | None, last: np.ndarray | None) -> tuple[float, float] | None:
    if fit is None or last is None or np.isnan(estimate := fit.estimate[0, -1]):
        return None
    return float(np.exp(estimate * np.nanstd(last, ddof=1))), float(p_of_z(estimate / fit.se[0, -1]))


def _stacked(parts: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)


def _maps(space: Space, tests: OutcomeTests, z: np.ndarray | None) -> list[Map]:
    if not space.is_image:
        return []
    values = [("available", None, "nobs", tests.observed), ("mcar", None, "p", tests.little["p"])]
    if z is not None:
        values += [("dropout", dropout.LAST_OUTCOME, "z", z), ("dropout", dropout.LAST_OUTCOME, "p", p_of_z(z))]
    return [Map(analysis, term, stat, partial(np.asarray, array, float)) for analysis, term, stat, array in values]
