"""`nimiss simulate connectomes`, `phenotypes` and `inclusion`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from nimiss.data.findings import Findings
from nimiss.errors import InputError, counted
from nimiss.options.cpm import PredictionOptions
from nimiss.options.simulate_prediction import InclusionOptions, ScanDeletionOptions, ValueDeletionOptions
from nimiss.parallel import Arrays
from nimiss.simulate import prediction
from nimiss.simulate.deletion import most_scans_deleted
from nimiss.simulate.prediction import Study, Trial
from nimiss.simulate.prediction_summary import Experiment, headline, summarise
from nimiss.workflows.inputs.prediction import load_prediction
from nimiss.workflows.run import Run, workflow

SCAN_RATES = tuple(tenths / 10 for tenths in range(9))
VALUE_RATES = SCAN_RATES[:5]
LEAST_COMPLETE = 10


@workflow("simulate connectomes", ScanDeletionOptions)
def simulate_connectomes(connectomes: Any, *, options: ScanDeletionOptions, run: Run) -> Findings:
    """Delete scans of the complete people, and score each imputer's prediction and accuracy at each rate."""
    study = _load(connectomes, options, run)
    tasks = len(study.connectomes.tasks)
    if tasks < 2:
        raise InputError("Everyone keeps one scan, so with one task there is nothing to delete. Give two or more.")
    if "motion" in options.mechanism:
        _check_motion(study, run)
    highest = most_scans_deleted(tasks)
    rates = sorted(set(options.rates)) or [rate for rate in SCAN_RATES if rate <= highest]
    if rates[-1] > highest:
        run.caution(f"Everyone keeps one of {tasks} scans, so no rate above {highest:.1%} can be simulated.")
    levels = [rates] * len(study.targets)
    return _run(
        "connectomes", prediction.delete_scans, study, options.mechanism, levels, options.patterns, run, highest
    )


@workflow("simulate phenotypes", ValueDeletionOptions)
def simulate_phenotypes(connectomes: Any, *, options: ValueDeletionOptions, run: Run) -> Findings:
    """Delete values of the target and its auxiliaries, and score each phenotype imputer at each rate."""
    study = _load(connectomes, options, run, with_auxiliary=True)
    for target in study.targets:
        if target.auxiliary is None and len(target.columns.names) == 1:
            raise InputError(f"--auxiliary names no column but the target '{target.name}'. Name others to impute from.")
    levels = [sorted(set(options.rates or VALUE_RATES))] * len(study.targets)
    return _run("phenotypes", prediction.delete_values, study, ["mcar"], levels, options.patterns, run)


@workflow("simulate inclusion", InclusionOptions)
def simulate_inclusion(connectomes: Any, *, options: InclusionOptions, run: Run) -> Findings:
    """Add the incomplete people to training in steps, the least incomplete first, and test on the complete."""
    study = _load(connectomes, options, run)
    levels = []
    for index, target in enumerate(study.targets):
        if not (count := len(prediction.addable(study, index))):
            raise InputError(
                f"Nobody incomplete can be added for '{target.name}'. To see what gaps would do, use "
                "nimiss simulate connectomes."
            )
        run.say(f"{target.name}: {counted(count, 'incomplete person', 'incomplete people')} can be added.")
        levels.append(np.unique(np.linspace(0, count, options.steps + 1).round().astype(int)).tolist())
    return _run("inclusion", prediction.add_people, study, [""], levels, options.repeats, run)


def _load(source: Any, options: PredictionOptions, run: Run, with_auxiliary: bool = False) -> Study:
    inputs = load_prediction(source, options, run)
    needed = max(LEAST_COMPLETE, options.folds if isinstance(options.folds, int) else 0)
    complete = []
    for target in inputs.targets:
        parts = [target.columns, *([target.auxiliary] if with_auxiliary and target.auxiliary else [])]
        people = inputs.connectomes.present.all(axis=1) & ~np.isnan(np.hstack([p.values for p in parts])).any(axis=1)
        what = "every scan, the target and every auxiliary" if len(parts) > 1 else "every scan and the target"
        if people.sum() < needed:
            raise InputError(
                f"Only {people.sum():,} people have {what} for '{target.name}', and this simulation needs {needed}. "
                f"Name fewer --tasks{' or --auxiliary columns' * (len(parts) > 1)}, or use fewer --folds."
            )
        run.say(f"{target.name}: the {people.sum():,} people who have {what} are tested.")
        complete.append(people)
    # Each repeat of `inclusion` is a trial of its own.
    settings = replace(inputs.settings, repeats=1) if isinstance(options, InclusionOptions) else inputs.settings
    return Study(inputs.connectomes, inputs.targets, complete, settings, inputs.covariates, inputs.groups)


def _check_motion(study: Study, run: Run) -> None:
    motion = study.connectomes.motion
    if motion is None or any(np.isnan(motion[people]).all() for people in study.complete):
        raise InputError("--mechanism motion needs each scan's mean_fd. Give a table of them with --motion.")
    if unknown := int(np.isnan(motion[np.any(study.complete, axis=0)]).sum()):
        run.say(f"{counted(unknown, 'scan')} of unknown motion count as having the median.")


def _run(
    kind: str,
    function: Callable[[Study, Trial], Arrays],
    study: Study,
    mechanisms: Sequence[str],
    levels: Sequence[Sequence[float]],
    replicates: int,
    run: Run,
    highest: float = np.inf,
) -> Findings:
    trials = []
    for index, own_levels in enumerate(levels):
        study.plan(Trial(index, "", 0, 0))  # refuses what cannot be cross-validated, before the long work
        trials += [Trial(index, *rest) for rest in product(mechanisms, own_levels, range(replicates))]
    experiment = Experiment(
        kind,
        {target.name: prediction.lead_metric(target) for target in study.targets},
        {target.name: int(people.sum()) for target, people in zip(study.targets, study.complete, strict=True)},
        replicates,
    )
    scores = prediction.run_trials(function, study, trials, run.start())
    scores = scores.rename(columns={"level": experiment.level, "replicate": experiment.replicate})
    summary = summarise(scores, experiment, highest)
    if replicates == 1:
        run.caution(f"One {experiment.replicate} gives no Monte Carlo error. Raise --{experiment.replicate}s.")
    unused = [] if kind == "connectomes" else ["mechanism"]
    tables = {"summary": summary.drop(columns=unused), "scores": scores.drop(columns=unused)}
    return Findings("simulate_prediction", headline(scores, summary, experiment), dict(tables), experiment)
