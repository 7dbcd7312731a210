"""Fits one analysis at every outcome, chunk by chunk, and gathers what is reported."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from nimiss.data.design import Design
from nimiss.data.outcomes import Chunk, Outcomes
from nimiss.lme import ladder
from nimiss.lme.fit import MixedModel, chunk_size
from nimiss.lme.fits import Fits
from nimiss.lme.inference import p_of_f, p_of_t
from nimiss.lme.summary import Analysis, FTest, TTest
from nimiss.parallel import Arrays, Runner


@dataclass(frozen=True)
class Plan:
    """What to fit and to test."""

    model: MixedModel
    formula: str
    t_rows: dict[str, np.ndarray]  # each 1 × coefficients
    f_rows: dict[str, np.ndarray]
    reml: bool = True
    observed: bool = True
    smaller: dict[str, MixedModel] = field(default_factory=dict)  # by formula, smallest first
    groups: dict[str, np.ndarray] = field(default_factory=dict)  # the rows of each group whose people are counted


def analyse(plan: Plan, outcomes: Outcomes, runner: Runner, label: str) -> Analysis:
    design = plan.model.design
    chunks = outcomes.chunks(chunk_size(design))
    found = gather(runner.map(label, _fit_chunk, plan, chunks), chunks)
    t_tests = {name: TTest(*found["t"][:, index]) for index, name in enumerate(plan.t_rows)}
    f_tests = {name: FTest(*found["f"][:, index]) for index, name in enumerate(plan.f_rows)}
    steps = []
    if plan.smaller:
        designs = [*(model.design for model in plan.smaller.values()), design]
        steps = ladder.steps(designs, [*plan.smaller, plan.formula], found["ladder"][:, 0], found["ladder"][:, 1])
    return Analysis(
        rows=len(design.x),
        people=len(np.unique(design.subjects)),
        **{name: found[name] for name in ("status", "n_obs", "n_subjects", "deviance", "aic", "sigma")},
        random=dict(zip(_random_names(design), found["random"], strict=True)),
        t_tests=t_tests,
        f_tests=f_tests,
        steps=steps,
        group_counts=dict(zip(plan.groups, found.get("groups", ()), strict=True)),
        roots=found["roots"].T,
    )


def gather(results: Iterable[Arrays], chunks: Sequence[Chunk]) -> Arrays:
    """Join the chunks' arrays along their last axis, the outcomes, without holding them twice."""
    whole: Arrays = {}
    for arrays, chunk in zip(results, chunks, strict=True):
        for name, values in arrays.items():
            if name not in whole:
                whole[name] = np.empty((*values.shape[:-1], chunks[-1].stop), values.dtype)
            whole[name][..., chunk.start : chunk.stop] = values
    return whole


def _fit_chunk(plan: Plan, chunk: Chunk) -> Arrays:
    y = chunk.load()
    fits = plan.model.fit(y, reml=plan.reml, observed=plan.observed)
    deviance, parameters = _likelihood(plan.model, fits)
    estimate, se, df = (values.T for values in fits.t_tests(np.vstack(list(plan.t_rows.values()))))
    t = np.array([p_of_t(estimate / se, df), estimate, se, df])
    arrays = {
        **{name: getattr(fits, name) for name in ("status", "n_obs", "n_subjects", "sigma")},
        "deviance": deviance,
        "aic": deviance + 2 * parameters,
        "random": _random_values(fits),
        "roots": fits.optima.roots.T.astype(np.float32),
        "t": t,
        "f": np.empty((4, len(plan.f_rows), y.shape[1])),
    }
    for index, rows in enumerate(plan.f_rows.values()):
        same = [at for at, row in enumerate(plan.t_rows.values()) if np.array_equal(row, rows)]
        if same:
            p, estimate, se, df = t[:, same[0]]
            arrays["f"][:, index] = p, (estimate / se) ** 2, np.where(np.isnan(df), np.nan, 1.0), df
        else:
            f, df1, df2 = fits.f_test(rows)
            arrays["f"][:, index] = p_of_f(f, df1, df2), f, df1, df2
    if plan.smaller:
        rungs = [_likelihood(model, model.fit(y, reml=False)) for model in plan.smaller.values()]
        arrays["ladder"] = np.array(
            [*rungs, _likelihood(plan.model, plan.model.fit(y, reml=False) if plan.reml else fits)]
        )
    if plan.groups:
        arrays["groups"] = _people_seen(plan, y)
    return arrays


def _likelihood(model: MixedModel, fits: Fits) -> tuple[np.ndarray, np.ndarray]:
    return fits.deviance, fits.rank + model.design.n_variance_parameters + 1


def _people_seen(plan: Plan, y: np.ndarray) -> np.ndarray:
    people = plan.model.design.subjects
    rows_of = sparse.csr_array((np.ones(len(people), bool), (people, np.arange(len(people)))))
    seen = rows_of @ ~np.isnan(y)
    return np.array([seen[np.unique(people[rows])].sum(axis=0, dtype=np.int32) for rows in plan.groups.values()])


def _random_names(design: Design) -> list[tuple[str, str]]:
    names: list[tuple[str, str]] = []
    for term in design.random:
        pairs = zip(*np.triu_indices(len(term.names), 1), strict=True)
        parameters = [f"sd({name})" for name in term.names] + [
            f"cor({term.names[i]},{term.names[j]})" for i, j in pairs
        ]
        for parameter in parameters:  # (1 | id) + (age | id) has two intercepts
            repeats = sum(group.startswith(term.group) and known == parameter for group, known in names)
            names.append((term.group if (term.group, parameter) not in names else f"{term.group}.{repeats}", parameter))
    return names


def _random_values(fits: Fits) -> np.ndarray:
    values = []
    for covariance in fits.random:
        sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        i, j = np.triu_indices(sd.shape[1], 1)
        scale = sd[:, i] * sd[:, j]
        values += [sd, np.clip(covariance[:, i, j] / np.where(scale > 0, scale, np.nan), -1, 1)]
    return np.hstack(values).T
