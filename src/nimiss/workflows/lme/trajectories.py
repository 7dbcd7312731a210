"""One outcome's values and fitted means over time, for the report."""

import numpy as np
import pandas as pd

from nimiss.lme.analysis import Plan
from nimiss.lme.inference import critical_t
from nimiss.lme.summary import Trajectories
from nimiss.workflows.inputs.study import Study
from nimiss.workflows.lme.plans import between_person_factors, level_text

_CURVE_POINTS = 25
_ROWS_AVERAGED = 400


def trajectories(study: Study, plans: dict[str, Plan], visit: str | None, outcome: int) -> Trajectories | None:
    table, variables = study.model.table, study.model.term_variables
    columns = list(dict.fromkeys(name for names in variables.values() for name in names))
    changing = [name for name in columns if table.groupby(study.subject, observed=True)[name].nunique().max() > 1]
    if not changing:
        return None
    time = min(changing, key=lambda name: (_is_factor(table[name]), name != visit))
    groups = between_person_factors(study)
    interacting = [name for name in groups if any({name, time} <= set(names) for names in variables.values())]
    group = next(iter(interacting or groups), None)

    times = table[time].drop_duplicates().sort_values().to_numpy()
    is_factor = _is_factor(table[time])
    if not is_factor and len(times) > _CURVE_POINTS:
        times = np.linspace(times[0], times[-1], _CURVE_POINTS)
    levels = table[group].drop_duplicates().sort_values().to_numpy() if group else np.array([""])
    sample = table.iloc[:: -(-len(table) // _ROWS_AVERAGED)]
    grid = sample.iloc[np.tile(np.arange(len(sample)), len(levels) * len(times))].copy()
    grid[time] = pd.array(np.tile(np.repeat(times, len(sample)), len(levels)), table[time].dtype)
    if group:
        grid[group] = pd.array(np.repeat(levels, len(times) * len(sample)), table[group].dtype)
    rows = study.model.design_for(grid).x.reshape(len(levels) * len(times), len(sample), -1).mean(axis=1)

    y = study.outcomes.read(outcome, outcome + 1)
    positions = np.arange(len(times), dtype=float) if is_factor else times
    curves = []
    for analysis, plan in plans.items():
        fits = plan.model.fit(
            y if analysis == "available" else y[study.complete], reml=plan.reml, observed=plan.observed
        )
        mean, se, df = (values[0] for values in fits.t_tests(rows))
        margin = critical_t(df, 0.05) * se
        labels = {"analysis": analysis, "group": np.repeat([level_text(level) for level in levels], len(times))}
        values = {"time": np.tile(positions, len(levels)), "mean": mean, "low": mean - margin, "high": mean + margin}
        curves.append(pd.DataFrame(labels | values))
    points = pd.DataFrame(
        {
            "person": study.model.design.subjects,
            "time": pd.Index(times).get_indexer(table[time]).astype(float) if is_factor else table[time].to_numpy(),
            "group": [level_text(level) for level in table[group]] if group else "",
            "value": y[:, 0],
        }
    )
    return Trajectories(
        str(study.outcomes.space.names([outcome])[0]),
        time,
        group,
        points.dropna().sort_values(["person", "time"]),
        pd.concat(curves, ignore_index=True),
        dict(zip(positions, map(str, times), strict=True)) if is_factor else None,
    )


def _is_factor(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)
