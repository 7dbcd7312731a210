"""From a study to what the sensitivity engine takes: its planned rows, what is tested and whose values are shifted."""

from itertools import product

import numpy as np
import pandas as pd

from nimiss.data.labels import label_text
from nimiss.data.visits import Visits, pattern_counts
from nimiss.errors import InputError, counted, listing
from nimiss.formula.coding import learn_variable
from nimiss.formula.filters import filter_columns, row_filter
from nimiss.formula.model import Model
from nimiss.options.sensitivity import SensitivityOptions
from nimiss.sensitivity.plan import Plan
from nimiss.sensitivity.summary import Shift
from nimiss.sensitivity.unseen import PlannedRows, plan_rows
from nimiss.workflows.inputs.schedule import visit_times
from nimiss.workflows.inputs.study import Study
from nimiss.workflows.inputs.table import one_column
from nimiss.workflows.run import Run

_SMALLEST_GROUP = 5  # fewer people can all leave by chance
_NO_WEIGHT = 1e-10


def plan_study(study: Study, options: SensitivityOptions, run: Run) -> tuple[Plan, PlannedRows, list[str]]:
    """The plan, its rows as a table, and the names of the between-person covariates."""
    visits, model = study.visits, study.model
    assert visits is not None
    for at, label in enumerate(visits.planned):
        if not (study.used & (visits.visit == at)).any():
            raise InputError(f"Nobody has a usable observation at visit {label}. Take it out of --visits.")
    for text in options.shift:
        row_filter(text, study.table)  # for its messages, which name the table's columns
    modelled = list(model.table)
    columns = list(dict.fromkeys([*modelled, *(name for text in options.shift for name in filter_columns(text))]))
    table = study.table[columns].astype(dict.fromkeys(study.table[columns].select_dtypes(exclude="number"), "category"))
    groups = {*model.formula.groups, study.subject}.difference(*model.term_variables.values())
    where = (study.used, visits.person, _positions(study, visits, options), len(visits.planned))
    rows = plan_rows(table, *where, modelled, _factors(model, table[study.used]), groups)
    _require_follow_up(study, visits, rows)

    design = model.design_for(rows.table)
    covariates, names = _between_person(model, design.x, design.subjects, rows)
    plan = Plan(design, int(study.used.sum()), rows.position, len(visits.planned), covariates)
    left = len(np.unique(design.subjects[plan.after_dropout]))
    run.say(
        f"{left:,} of {counted(plan.people, 'person', 'people')} ({left / plan.people:.0%}) dropped out: they were not "
        f"seen at visit {visits.planned[-1]} or later. Earlier gaps are taken as missing at random."
    )
    run.say(rows.account)
    return plan, rows, names


def _positions(study: Study, visits: Visits, options: SensitivityOptions) -> np.ndarray:
    """An unplanned visit lies a fraction after the last planned one before it, in its order of time."""
    if (visits.visit >= 0).all():
        return visits.visit.astype(float)
    column = one_column(study.table, options.visit or "", "--visit")
    labels, codes, times = visit_times(study.table[column], visits.person, visits.age)
    rank = np.arange(len(labels)) if times is None else np.argsort(np.argsort(times))
    return np.where(visits.visit >= 0, visits.visit, visits.reached + (np.append(rank, 0)[codes] + 1) / (len(rank) + 1))


def _factors(model: Model, table: pd.DataFrame) -> set[str]:
    """The columns of the fixed effects that divide rows into groups: factors, and numbers with two values."""
    factors = set()
    for label, node in model.formula.fixed.variables.items():
        variable = learn_variable(label, node, table, {})
        levels = len(variable.labels) if variable.is_factor else 2
        factors |= {
            name for name in variable.columns if table[name].dtype.kind != "f" or table[name].nunique() <= levels
        }
    return factors


def _columns_of(model: Model, terms: list[str], among: list[str]) -> list[str]:
    return [name for name in among if any(name in model.term_variables[term] for term in terms)]


def _require_follow_up(study: Study, visits: Visits, rows: PlannedRows) -> None:
    person = visits.person[study.used]
    occasions = pd.Series(rows.position[: len(person)]).groupby(person).nunique()
    followed = np.isin(np.arange(len(visits.people)), occasions.index[occasions > 1])
    groups = [("in the study", occasions.index.to_numpy())]
    for name in rows.strata:
        levels = pd.Series(person).groupby(rows.table[name][: len(person)], observed=True).unique()
        large = {level: people for level, people in levels.items() if len(people) >= _SMALLEST_GROUP}
        groups += [(f"with {name} = {label_text(level)}", people) for level, people in large.items()]
    for which, people in groups:
        if not followed[people].any():
            others = np.setdiff1d(occasions.index, people)
            rest = f"; the others' are {_patterns(visits, others)}" if len(others) else ""
            raise InputError(
                f"None of the {len(people):,} people {which} has a follow-up, so the data say nothing of how those who "
                f"left went on. Their patterns over visits {listing(visits.planned)} are {_patterns(visits, people)}"
                f"{rest}. If no follow-up was planned for a group, leave it out with --where and out of the formula."
            )


def _patterns(visits: Visits, people: np.ndarray) -> str:
    counts = pattern_counts(visits.usable[people], visits.usable[people])
    return listing((f"{row.pattern}: {row.n:,}" for row in counts.itertuples()), 6)


def _between_person(
    model: Model, x: np.ndarray, subjects: np.ndarray, rows: PlannedRows
) -> tuple[np.ndarray, list[str]]:
    """The model's between-person terms, and the between-person variables that it holds only in interactions."""
    first = np.unique(subjects, return_index=True)[1]
    terms = [term for term, names in model.term_variables.items() if set(names) <= set(rows.between)]
    covered = {name for term in terms for name in model.term_variables[term]}
    variables = dict.fromkeys(name for names in model.term_variables.values() for name in names)
    further = [name for name in variables if name in rows.between and name not in covered]
    parts = [x[first][:, model.term_columns[term]] for term in terms]
    parts += [pd.get_dummies(rows.table[[name]].iloc[first]).to_numpy(float) for name in further]
    return np.hstack([np.empty((len(first), 0)), *parts]), [*terms, *further]


def choose_tests(study: Study, rows: PlannedRows, options: SensitivityOptions, run: Run) -> dict[str, np.ndarray]:
    """Weights of the coefficients, by name. A test of several rows is taken a row at a time."""
    model, tests = study.model, {}
    hypotheses = model.hypotheses(options.contrast, options.glt)
    named = options.test or list(hypotheses)[len(hypotheses) - len(options.contrast) - len(options.glt) :]
    if not named:
        named = _terms_of_change(model, rows)
        run.say(f"Without --test, the analysis is of {listing(named)}.")
    for wanted in named:
        name, weights = model.resolve_test(wanted, hypotheses)
        if len(weights) == 1:
            tests[name] = weights[0]
            continue
        known = {other: row[0] for other, row in hypotheses.items() if len(row) == 1}
        parts = {
            next((other for other in known if np.array_equal(known[other], row)), f"{name}[{number}]"): row
            for number, row in enumerate(weights, start=1)
        }
        run.say(f"{name} has {len(parts)} rows, which are tested one at a time: {listing(parts)}.")
        tests |= parts
    return tests


def _terms_of_change(model: Model, rows: PlannedRows) -> list[str]:
    """The terms that vary within a person and lie under no interaction: those that dropout bears on most."""
    variables = {term: set(names) for term, names in model.term_variables.items()}
    highest = [term for term in variables if not any(variables[term] < other for other in variables.values())]
    highest.sort(key=lambda term: -len(variables[term]))
    return [term for term in highest if not variables[term] <= set(rows.between)] or highest or [model.design.names[0]]


def choose_shifts(
    study: Study, plan: Plan, rows: PlannedRows, tests: dict[str, np.ndarray], options: SensitivityOptions, run: Run
) -> tuple[list[Shift], np.ndarray]:
    """The shifts, and for each the planned rows that move if they lie after dropout."""
    every_test = tuple(range(len(tests)))
    if options.shift:
        moves = {text.strip(): _moved_by(text, plan, rows, run) for text in options.shift}
        shifts = [Shift(text, f"those who left with {text}", every_test) for text in moves]
        return shifts, np.array(list(moves.values()))
    scale, tested = np.abs(plan.design.x).max(axis=0), dict[tuple[str, ...], list[int]]()
    for test, weights in enumerate(tests.values()):
        terms = _terms_in(study.model, weights, scale)
        strata, conditions = (_columns_of(study.model, terms, among) for among in (rows.strata, rows.conditions))
        # A shift of every condition alike would leave a contrast of conditions untouched, however fragile it is.
        for split in (*zip(strata), *zip(conditions), *product(strata, conditions)):
            tested.setdefault(split, []).append(test)
    shifts, masks = [Shift("all", "everyone who left", every_test)], [np.ones(len(rows.table), dtype=bool)]
    for split, its_tests in tested.items():
        groups = rows.table.groupby(list(split), observed=True)
        codes = groups.ngroup().to_numpy()
        for code, levels in enumerate(groups.size().index.to_frame().itertuples(index=False)):
            pairs = [(name, label_text(level)) for name, level in zip(split, levels, strict=True)]
            shifts.append(Shift(" & ".join(map("=".join, pairs)), _who(pairs, rows), tuple(its_tests)))
            masks.append(codes == code)
    return shifts, np.array(masks)


def _who(pairs: list[tuple[str, str]], rows: PlannedRows) -> str:
    people = [f"those with {name} = {level} who left" for name, level in pairs if name in rows.strata]
    conditions = [f" (in {name} = {level} alone)" for name, level in pairs if name in rows.conditions]
    return "".join([*(people or ["everyone who left"]), *conditions])


def _terms_in(model: Model, weights: np.ndarray, scale: np.ndarray) -> list[str]:
    weighted = np.abs(weights / scale) > _NO_WEIGHT * np.abs(weights / scale).max()
    return [term for term, columns in model.term_columns.items() if weighted[columns].any()]


def _moved_by(text: str, plan: Plan, rows: PlannedRows, run: Run) -> np.ndarray:
    moves = row_filter(text, rows.table)
    if not (moves & (plan.position >= 1)).any():
        raise InputError(f'--shift "{text}" is true at no follow-up visit, so nothing would move. Check its labels.')
    people = len(np.unique(plan.design.subjects[moves & plan.after_dropout]))
    tell = run.say if people else run.caution
    tell(f'--shift "{text}" moves the unseen values of {counted(people, "person", "people")} who dropped out.')
    return moves
