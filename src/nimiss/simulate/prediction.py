"""The experiments of Liang et al. (2024) on a study's own data. A trial is one cross-validation by the cpm engine."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from nimiss.cpm.imputers import fill_connectomes
from nimiss.cpm.inputs import NO_IMPUTER, Columns, Method, Settings, Target
from nimiss.cpm.plan import Plan, make_plan
from nimiss.cpm.validation import are_many_and_small, cross_validate, fits_a_fold
from nimiss.data.connectomes import Connectomes
from nimiss.impute.accuracy import nrmse
from nimiss.impute.phenotypes import impute
from nimiss.parallel import Arrays, Runner
from nimiss.simulate.deletion import deleted_scans, deleted_values, most_scans_deleted

CHECKED_EDGES = 1000  # a new sample for each pattern, on which a connectome imputer's NRMSE is measured
Scores = list[tuple[Method, str, float]]  # method, metric, value


@dataclass(frozen=True)
class Study:
    connectomes: Connectomes
    targets: list[Target]
    complete: list[np.ndarray]  # for each target, the people who are tested
    settings: Settings
    covariates: Columns | None
    groups: np.ndarray | None

    def plan(self, trial: "Trial") -> Plan:
        """The complete people with nothing deleted. Every trial of a replicate has this plan's folds."""
        seed = int(np.random.SeedSequence([self.settings.seed, trial.replicate]).generate_state(1)[0])
        return make_plan(
            self.connectomes,
            self.targets[trial.target],
            replace(self.settings, seed=seed),
            covariates=self.covariates,
            groups=self.groups,
            included=self.complete[trial.target],
        )

    def rng(self, trial: "Trial") -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, trial.replicate, 1])


class Trial(NamedTuple):
    target: int
    mechanism: str
    level: float  # the rate of deletion, or how many people are added
    replicate: int


def lead_metric(target: Target) -> str:
    return "auc" if target.classes else "r2"


def run_trials(
    experiment: Callable[[Study, Trial], Arrays], study: Study, trials: list[Trial], runner: Runner
) -> pd.DataFrame:
    """One row for each trial, method and metric."""
    plan = study.plan(trials[0])
    fits = len(trials) * len(plan.folds) * plan.fold_count * fits_a_fold(plan)
    answers = runner.map(
        "Simulating", experiment, study, trials, holds_gil=are_many_and_small(fits, study.connectomes.edges)
    )
    parts = [pd.DataFrame(trial._asdict() | arrays) for trial, arrays in zip(trials, answers, strict=True)]
    rows = pd.concat(parts, ignore_index=True)
    names = np.array([target.name for target in study.targets])
    return rows.assign(target=names[rows["target"]], replicate=rows["replicate"] + 1)


def delete_scans(study: Study, trial: Trial) -> Arrays:
    """Figure 3. Everyone is tested, with the scans that they have left."""
    connectomes, people, rng = study.connectomes, study.complete[trial.target], study.rng(trial)
    target, base = study.targets[trial.target], study.plan(trial)
    if trial.level > most_scans_deleted(len(connectomes.tasks)):
        return _as_arrays((method, lead_metric(target), np.nan) for method in base.methods)
    motion = connectomes.motion if trial.mechanism == "motion" else None
    weights = np.ones(connectomes.present[people].shape) if motion is None else _known_motion(motion[people])
    present = connectomes.present.copy()
    present[people] = ~deleted_scans(weights, trial.level, rng)
    scores = _validated(study, base, replace(connectomes, present=present), target, people, test_on="all")
    if not present[people].all():
        count = connectomes.edges.shape[2]
        checked = np.sort(rng.choice(count, min(count, CHECKED_EDGES), replace=False))
        true = np.ascontiguousarray(connectomes.edges.take(checked, axis=2)[people])
        hidden = ~present[people][:, :, None] & ~np.isnan(true)
        for imputer in study.settings.imputers:
            filled = fill_connectomes(imputer, true, present[people])
            known = hidden & ~np.isnan(filled)
            error = nrmse(filled[known].astype(float), true[known].astype(float))
            scores += [(method, "nrmse", error) for method in base.methods if method.imputer == imputer]
    return _as_arrays(scores)


def delete_values(study: Study, trial: Trial) -> Arrays:
    """Figure 5. Everyone is tested against their true target."""
    target, people, rng = study.targets[trial.target], study.complete[trial.target], study.rng(trial)
    base, width = study.plan(trial), len(target.columns.names)
    parts = [target.columns, *filter(None, [target.auxiliary])]
    true = np.hstack([part.values for part in parts])
    values = true.copy()
    values[people] = np.where(deleted_values(true[people].shape, trial.level, rng), np.nan, true[people])
    gappy = Target(
        target.name,
        replace(target.columns, values=values[:, :width]),
        target.auxiliary and replace(target.auxiliary, values=values[:, width:]),
        truth=target.columns.values,
    )
    scores = _validated(study, base, study.connectomes, gappy, people)
    if trial.level > 0:
        categorical = np.array([bool(levels) for part in parts for levels in part.levels])
        hidden = np.isnan(values[people, :width])
        for imputer in (name for name in study.settings.phenotype_imputers if name != NO_IMPUTER):
            filled = impute(imputer, values[people], categorical, study.rng(trial), study.settings.components)
            metric, error = _target_error(filled[:, :width], true[people, :width], hidden, bool(target.classes))
            scores += [(method, metric, error) for method in base.methods if method.phenotype_imputer == imputer]
    return _as_arrays(scores)


def add_people(study: Study, trial: Trial) -> Arrays:
    """Figure S4. The complete people are tested, and equally incomplete ones are added in random order."""
    target, included = study.targets[trial.target], study.complete[trial.target].copy()
    waiting = study.rng(trial).permutation(addable(study, trial.target))
    gaps = (~study.connectomes.present[waiting]).sum(axis=1) + np.isnan(target.columns.values[waiting]).sum(axis=1)
    included[waiting[np.argsort(gaps, kind="stable")[: int(trial.level)]]] = True
    return _as_arrays(_validated(study, study.plan(trial), study.connectomes, target, included))


def addable(study: Study, index: int) -> np.ndarray:
    """The incomplete people whom some method can train on."""
    target = study.targets[index]
    known = ~np.isnan(target.columns.values).any(axis=1)
    if study.settings.phenotype_imputers != (NO_IMPUTER,):
        for part in filter(None, [target.columns, target.auxiliary]):
            known |= ~np.isnan(part.values).all(axis=1)
    return np.flatnonzero(known & study.connectomes.present.any(axis=1) & ~study.complete[index])


def _known_motion(motion: np.ndarray) -> np.ndarray:
    """Unknown motion counts as the median; a scan with none at all is deleted last."""
    return np.maximum(np.where(np.isnan(motion), np.nanmedian(motion), motion), 1e-12)


def _target_error(filled: np.ndarray, true: np.ndarray, hidden: np.ndarray, classes: bool) -> tuple[str, float]:
    if classes:
        scored = hidden.any() and not np.isnan(filled).any()
        return "share_wrong", float(np.mean(filled[hidden] != true[hidden])) if scored else np.nan
    errors = [nrmse(filled[gaps, at], true[gaps, at]) for at, gaps in enumerate(hidden.T)]
    return "nrmse", float(np.sqrt(np.mean(np.square(errors))))


def _validated(
    study: Study, base: Plan, connectomes: Connectomes, target: Target, included: np.ndarray, test_on: str = "complete"
) -> Scores:
    """Each method's scores on the most people that it is tested on."""
    connectomes = replace(connectomes, present=connectomes.present & included[:, None])  # no other scan is read
    settings = replace(base.settings, test_on=test_on)
    plan = make_plan(
        connectomes,
        target,
        settings,
        covariates=study.covariates,
        groups=study.groups,
        folds=base.folds,
        included=included,
    )
    summary = cross_validate(connectomes, [plan], Runner(), explain=False)[0].summary()
    keys = [*Method._fields, "metric"]
    summary = summary.iloc[np.argsort(summary["tested_on"] != "all", kind="stable")].drop_duplicates(keys)
    scores = [(Method(*row[:3]), row[3], row[4]) for row in summary[[*keys, "mean"]].itertuples(index=False)]
    return [score for method in base.methods for score in scores if score[0] == method]


def _as_arrays(scores: Iterable[tuple[Method, str, float]]) -> Arrays:
    columns = zip(*((*method, metric, value) for method, metric, value in scores), strict=True)
    return dict(zip([*Method._fields, "metric", "value"], map(np.array, columns), strict=True))
