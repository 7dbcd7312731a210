"""What each analysis fits and tests, from the options."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from nimiss.errors import InputError
from nimiss.formula.model import Model
from nimiss.formula.parse import Formula
from nimiss.lme.analysis import Plan
from nimiss.lme.fit import MixedModel
from nimiss.lme.ladder import require_nested
from nimiss.options.lme import LmeOptions
from nimiss.workflows.inputs.study import Study

_MOST_LEVELS_COUNTED = 12


def make_plans(
    study: Study, smaller: Sequence[Formula], options: LmeOptions
) -> tuple[dict[str, Plan], dict[str, np.ndarray]]:
    """The plan of each analysis, and the rows of each --test."""
    model = study.model
    if not model.design.names:
        raise InputError("The formula has no fixed effect. Add a term, or 1 for the mean.")
    hypotheses = model.hypotheses(options.contrast, options.glt)
    tested = dict(model.resolve_test(name, hypotheses) for name in options.test)
    t_rows = {name: rows for name, rows in hypotheses.items() if len(rows) == 1}
    f_rows = model.term_tests() | {name: rows for name, rows in hypotheses.items() if len(rows) > 1}
    ladder = {formula.text: study.model_of(formula).design for formula in smaller}
    require_nested([*ladder.values(), model.design], [*ladder, model.formula.text])
    groups = _groups(study) if study.outcomes.space.is_image else {}

    def plan(rows: np.ndarray) -> Plan:
        return Plan(
            MixedModel(model.design.take(rows)),
            model.formula.text,
            t_rows,
            f_rows,
            reml=not options.ml,
            observed=options.se == "observed",
            smaller={text: MixedModel(design.take(rows)) for text, design in ladder.items()},
            groups={name: members[rows] for name, members in groups.items()},
        )

    analyses = {"available": np.ones(len(model.design.x), bool), "complete": study.complete}
    return {name: plan(rows) for name, rows in analyses.items() if rows is not None}, tested


def leading_tests(model: Model, plan: Plan) -> list[str]:
    """The user's contrasts, then each term: by its average where it lies under an interaction."""
    names, averages = model.design.names, model.averages()
    known = {*names, *averages, *model.term_columns}
    leading = [name for name in (*plan.t_rows, *plan.f_rows) if name not in known]
    for term, columns in model.term_columns.items():
        name = names[columns[0]]
        if not _is_slope_out_of_range(model, term):
            leading.append(term if len(columns) > 1 else f"avg({name})" if f"avg({name})" in averages else name)
    return leading or list(names)


def _is_slope_out_of_range(model: Model, term: str) -> bool:
    """Beside I(age^2), `age` is the slope at age 0, which is no finding unless someone is that young."""
    variables = model.term_variables
    curved = [
        model.table[name]
        for name in variables[term]
        if name in term.split(":") and list(variables.values()).count((name,)) > 1
    ]
    return any(values.dtype == float and not values.min() <= 0 <= values.max() for values in curved)


def between_person_factors(study: Study) -> list[str]:
    """The fixed effects' columns that sort people into a few groups."""
    table = study.model.table
    columns = dict.fromkeys(name for names in study.model.term_variables.values() for name in names)
    return [
        name
        for name in columns
        if table[name].nunique() <= (_MOST_LEVELS_COUNTED if isinstance(table[name].dtype, pd.CategoricalDtype) else 2)
        and table.groupby(study.subject, observed=True)[name].nunique().max() == 1
    ]


def level_text(level: object) -> str:
    return f"{level:g}" if isinstance(level, float) else str(level)


def _groups(study: Study) -> dict[str, np.ndarray]:
    table = study.model.table
    return {
        f"{name} {level_text(level)}": (table[name] == level).to_numpy()
        for name in between_person_factors(study)
        for level in table[name].drop_duplicates().sort_values()
    }
