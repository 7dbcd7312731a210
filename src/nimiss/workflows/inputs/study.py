"""A longitudinal study ready to be fitted: its usable rows, its model and its complete cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nimiss.data.labels import level_key
from nimiss.data.outcomes import Outcomes
from nimiss.data.visits import Visits, pattern_counts
from nimiss.errors import InputError, counted, listing
from nimiss.formula.model import Model, build_model, usable_rows
from nimiss.formula.parse import Formula, parse_formula
from nimiss.formula.syntax import columns_of
from nimiss.options.study import ModelOptions
from nimiss.workflows.inputs.cohort import Cohort, load_cohort
from nimiss.workflows.inputs.table import one_column
from nimiss.workflows.run import Run

FEWEST_COMPLETE = 5
_NOTABLE_LOSS = 0.05


@dataclass(frozen=True)
class Study:
    table: pd.DataFrame  # all rows after --carry and --where
    used: np.ndarray  # rows of `table`: not excluded, with every covariate and some outcome
    model: Model  # on the used rows
    outcomes: Outcomes  # of the used rows
    subject: str
    visits: Visits | None
    complete: np.ndarray | None  # used rows; None where that analysis is skipped
    flow: list[tuple[str, int]]  # each step in words, and how many rows it left
    references: dict[str, str]

    def model_of(self, formula: Formula) -> Model:
        """Another model of the same rows."""
        return build_model(formula, self.table[self.used], self.subject, self.references)


def load_study(source: Any, options: ModelOptions, run: Run, also: Sequence[Formula] = ()) -> Study:
    """`source` is TABLE as given. The columns of the formulas in `also` decide the usable rows too."""
    formula = parse_formula(options.formula or "")
    if not formula.random:
        raise InputError("The formula has no random effect. Add one for people, such as + (1 | id).")
    formulas = [formula, *also]
    variables = list(dict.fromkeys(name for each in formulas for name in each.columns))
    cohort = load_cohort(source, options, run, variables=variables, labels=_only_groups(formulas), formula=formula)
    table, subject = cohort.table, cohort.subject
    assert cohort.outcomes is not None  # a formula always asks for outcomes
    kept = cohort.observed & ~cohort.excluded
    used = kept & np.logical_and.reduce([usable_rows(each, table) for each in formulas])
    _tell_lost_covariates(cohort, variables, kept & ~used, run)
    references = _references(table, options.reference)
    model = build_model(formula, table[used], subject, references)
    people = counted(table[subject][used].nunique(), "person", "people")
    run.say(f"Using {counted(int(used.sum()), 'observation')} of {people} ({subject}).")
    for factor, better in model.missing_slopes():
        run.caution(
            f"{factor} varies within people, with repeats, and has no random slope, so its tests are too liberal. "
            f'This formula has one: "{better}".'
        )
    complete = _complete_rows(cohort.visits, used, model, options, run)
    flow = _flow(cohort, kept, used, complete, options)
    return Study(table, used, model, cohort.outcomes.take(used), subject, cohort.visits, complete, flow, references)


def _flow(
    cohort: Cohort, kept: np.ndarray, used: np.ndarray, complete: np.ndarray | None, options: ModelOptions
) -> list[tuple[str, int]]:
    """The steps at which rows were lost, down to the complete cases."""
    person, read = cohort.table[cohort.subject], cohort.table.attrs["rows"]

    def step(name: str, left: pd.Series) -> tuple[str, int]:
        return f"{name}: {counted(len(left), 'row')} of {counted(left.nunique(), 'person', 'people')}", len(left)

    steps = [
        (f"In the table: {counted(read, 'row')}", read) if read > len(person) else step("In the table", person),
        step("Kept by --where" if options.where else f"With a value of {cohort.subject}", person),
        step("With some outcome", person[cohort.observed]),
        step("Passed quality control", person[kept]),
        step("With every covariate", person[used]),
    ]
    flow = [each for at, each in enumerate(steps) if not at or each[1] < steps[at - 1][1]]
    return flow if complete is None else [*flow, step("Complete cases", person[used][complete])]


def _only_groups(formulas: Sequence[Formula]) -> list[str]:
    """Grouping columns are labels, unless the model also computes with them."""
    terms = [terms for formula in formulas for terms in (formula.fixed, *(bar.terms for bar in formula.random))]
    computed = {name for each in terms for node in each.variables.values() for name in columns_of(node)}
    return [name for formula in formulas for name in formula.groups if name not in computed]


def _tell_lost_covariates(cohort: Cohort, variables: Sequence[str], lost: np.ndarray, run: Run) -> None:
    if not lost.any():
        return
    kept = cohort.observed & ~cohort.excluded
    absent = cohort.table[list(variables)].isna()
    if visits := cohort.visits:
        for position, label in enumerate(visits.planned):
            rows = kept & (visits.visit == position)
            if rows.sum() > 2 and lost[rows].all() and not lost[kept].all():
                names = list(absent.columns[absent[rows].all()]) or list(absent.columns[absent[rows].any()])
                raise InputError(
                    f"Every row of visit {label} lacks {' or '.join(names)}, so the whole visit would be lost. If a "
                    f"person's first value holds throughout, add --carry {','.join(names)}. Otherwise fill it in, take "
                    "it out of the formula, or leave that visit out with --where."
                )
    gaps = absent[lost].sum()
    which = listing(f"{name}: {count:,}" for name, count in gaps[gaps > 0].items())
    share = lost.sum() / kept.sum()
    text = f"Left out {counted(int(lost.sum()), 'observation')} ({share:.1%}) for lack of a covariate ({which})."
    run.say(text, cohort.table[cohort.subject][lost].unique())
    if share > _NOTABLE_LOSS:
        run.caution(
            f"{text} The mixed model makes up for missing outcomes, not for missing covariates. Fill them in, or use "
            "--carry for those that were recorded only once."
        )


def _references(table: pd.DataFrame, pairs: Sequence[str]) -> dict[str, str]:
    references = {}
    for pair in pairs:
        name, _, level = (part.strip() for part in pair.partition("="))
        if not name or not level:
            raise InputError(f"--reference takes COL=LEVEL, such as group=control, not '{pair}'.")
        name = one_column(table, name, "--reference")
        spelt = {level_key(value): value for value in table[name].dropna().unique() if isinstance(value, str)}
        references[name] = spelt.get(level_key(level), level)
    return references


def _complete_rows(
    visits: Visits | None, used: np.ndarray, model: Model, options: ModelOptions, run: Run
) -> np.ndarray | None:
    if visits is None or options.complete == "none":
        return None
    rows = visits.complete[visits.person[used]]
    people = len(np.unique(visits.person[used][rows]))
    rule = visits.completeness_text()
    if people >= FEWEST_COMPLETE and rows.sum() > len(model.design.names):
        run.say(f"Complete cases, {rule}: {counted(people, 'person', 'people')} with {rows.sum():,} observations.")
        return rows
    patterns = pattern_counts(visits.usable, visits.usable)
    shown = listing((f"{row.pattern}: {row.n:,}" for row in patterns.itertuples()), 6)
    run.say(
        f"No complete-case analysis: too few people ({people}) were {rule}. The patterns over visits "
        f"{listing(visits.planned)} are {shown}. Use --visits or --complete N to ask for less."
    )
    return None
