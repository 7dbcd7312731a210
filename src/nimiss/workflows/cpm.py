"""`nimiss cpm`: cross-validated prediction from incomplete connectomes and phenotypes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nimiss.cpm import verdict
from nimiss.cpm.details import CpmDetails, TargetDetails
from nimiss.cpm.edge_tables import edge_table, network_table, node_table, viewer_matrices
from nimiss.cpm.inputs import MISSINGNESS_ONLY, NO_IMPUTER, Method
from nimiss.cpm.plan import Plan, make_plan
from nimiss.cpm.results import Validation
from nimiss.cpm.saved import SavedModel
from nimiss.cpm.scores import lead_metric, mean_of_folds
from nimiss.cpm.selection import EVERY_EDGE
from nimiss.cpm.targets import Component
from nimiss.cpm.validation import cross_validate
from nimiss.data.file_names import file_labels
from nimiss.data.findings import Findings
from nimiss.errors import counted
from nimiss.options.cpm import CpmOptions
from nimiss.parallel import Arrays
from nimiss.workflows.inputs.prediction import PredictionInputs, load_prediction
from nimiss.workflows.run import Run, workflow


@workflow("cpm", CpmOptions)
def run_cpm(connectomes: Any, *, options: CpmOptions, run: Run) -> Findings:
    """Predict phenotypes from incomplete connectomes: a path, or an array of people × tasks × edges.

    The result has the tables `summary`, `scores`, `predictions`, `tuning`, `edges` and `nodes`.
    """
    inputs = load_prediction(connectomes, options, run)
    located, rows = inputs.people.located, inputs.people.rows
    plans = [
        make_plan(located, target, inputs.settings, covariates=inputs.covariates, groups=inputs.groups, rows=rows)
        for target in inputs.targets
    ]
    for plan in plans:
        _announce(plan, inputs, run)
    validations = cross_validate(located, plans, run.start(), explain=True)
    for validation in validations:
        run.cautions += verdict.cautions(validation)
    stems = _file_stems(validations)
    return Findings(
        report="cpm",
        headline=[line for validation in validations for line in verdict.headline(validation)],
        tables=_tables(validations, inputs),
        details=_details(validations, inputs),
        archives={
            f"models/{own[method]}.npz": _saved(validation, method, inputs)
            for validation, own in zip(validations, stems, strict=True)
            for method in validation.models
        },
        matrices=_matrices(validations, stems, inputs),
    )


def _announce(plan: Plan, inputs: PredictionInputs, run: Run) -> None:
    settings, name, repeats = plan.settings, plan.target.name, len(plan.folds)
    kind = f"{plan.classes} classes" if plan.classes else "a number"
    run.say(
        f"Predicting {name} ({kind}) by {plan.model}: {plan.complete.sum():,} of {len(plan.present):,} people are "
        f"complete; {counted(plan.fold_count, 'fold')}, {counted(repeats, 'repeat')}."
    )
    if lacking := inputs.people.names(~plan.observed):
        fate = "are left out" if settings.phenotype_imputers == (NO_IMPUTER,) else "can train, but are never scored"
        run.say(f"People who lack {name} {fate}: {len(lacking):,}.", lacking)
    if plan.leaves_one_out and (repeats < settings.repeats or plan.fold_count != settings.folds):
        unit = "person" if inputs.groups is None else "group"
        run.say(f"Each fold of {name} leaves out one {unit}, so one repeat is all there is.")
    if settings.penalty is not None and plan.model != "ridge":
        run.say(f"--penalty is for ridge, and does not apply to {name}.")


def _tables(validations: list[Validation], inputs: PredictionInputs) -> dict[str, Any]:
    nodes, edge_count = inputs.nodes, inputs.people.located.edges.shape[2]
    builders: dict[str, Callable[[Validation], pd.DataFrame]] = {
        "summary": Validation.summary,
        "scores": Validation.scores,
        "predictions": partial(Validation.predictions, subjects=inputs.people.subjects),
        "tuning": Validation.tuning,
    }
    explained = {"edges": partial(edge_table, edge_count=edge_count, nodes=nodes)}
    if nodes:
        explained["nodes"] = partial(node_table, nodes=nodes)
    if nodes and nodes.networks:
        explained["networks"] = partial(network_table, nodes=nodes)
    return {name: partial(_stacked, build, validations) for name, build in (builders | explained).items()}


def _stacked(build: Callable[[Validation], pd.DataFrame], validations: list[Validation]) -> pd.DataFrame:
    return pd.concat(map(build, validations), ignore_index=True)


def _file_stems(validations: list[Validation]) -> list[dict[Method, str]]:
    """For each target and method: <target>_<imputer>_<phenotype_imputer>, and the rule for all but the first."""
    targets = file_labels((validation.plan.target.name for validation in validations), keep="_-.")
    imputers = file_labels((method.imputer for method in validations[0].plan.methods), keep="_-.")
    rules = validations[0].plan.settings.select
    endings = {rules[0]: "", **{rule: f"_select-{rule.replace('%', 'percent')}" for rule in rules[1:]}}
    return [
        {
            method: f"{targets[validation.plan.target.name]}_{imputers[method.imputer]}_{method.phenotype_imputer}"
            + endings[method.select]
            for method in validation.plan.methods
            if method.imputer != MISSINGNESS_ONLY
        }
        for validation in validations
    ]


def _saved(validation: Validation, method: Method, inputs: PredictionInputs) -> Arrays:
    target, located, covariates = validation.plan.target, inputs.people.located, inputs.covariates
    return SavedModel(
        model=validation.models[method],
        component=Component.fit(target.columns.values),
        method=method,
        target=target.name,
        columns=list(target.columns.names),
        classes=list(target.classes),
        covariates=list(covariates.names) if covariates else [],
        levels=[list(levels) for levels in covariates.levels] if covariates else [],
        tasks=list(located.tasks),
        edge_count=located.edges.shape[2],
        nodes=list(located.nodes or ()),
        fisher_z=located.fisher_z,
    ).to_arrays()


def _matrices(
    validations: list[Validation], stems: list[dict[Method, str]], inputs: PredictionInputs
) -> dict[str, np.ndarray]:
    if inputs.nodes is None:
        return {}
    tasks = file_labels(inputs.people.located.tasks, keep="-").values()
    return {
        f"edges/{own[method]}_task-{label}_{side}.txt": matrix
        for validation, own in zip(validations, stems, strict=True)
        for method, use in validation.edges.items()
        if method.imputer not in validation.plan.baselines and method.select != EVERY_EDGE
        for task, label in enumerate(tasks)
        for side, matrix in viewer_matrices(use, task, inputs.nodes, signed=validation.plan.classes <= 2).items()
    }


def _details(validations: list[Validation], inputs: PredictionInputs) -> CpmDetails:
    located = inputs.people.located
    return CpmDetails(
        tasks=located.tasks,
        present=inputs.people.present,
        edge_count=located.edges.shape[2],
        nodes=inputs.nodes,
        covariates=inputs.covariates.names if inputs.covariates else (),
        groups=0 if inputs.groups is None else len(np.unique(inputs.groups)),
        flow=inputs.flow,
        targets=[_target_details(validation, located.edges.shape[1:]) for validation in validations],
    )


def _target_details(validation: Validation, shape: tuple[int, ...]) -> TargetDetails:
    plan = validation.plan
    lead, target = plan.methods[0], plan.target
    scored = (lead, plan.settings.test_on)
    share, weight = np.zeros((2, *shape), np.float32)
    if use := validation.edges.get(lead):
        share.flat[use.features], weight.flat[use.features] = use.share, use.weight
    return TargetDetails(
        name=target.name,
        columns=target.columns.names,
        auxiliary=target.auxiliary.names if target.auxiliary else (),
        classes=target.classes,
        model=plan.model,
        metric=lead_metric(plan.classes),
        observed=plan.observed,
        complete=plan.complete,
        folds=plan.fold_count,
        repeats=len(plan.folds),
        lead=lead,
        share=share,
        weight=weight,
        above_chance=frozenset(one for one in validation.by_fold if verdict.beats_chance(validation, *one)),
        empty_folds=verdict.empty_folds(validation),
        null=validation.null[scored][:, 0] if scored in validation.null else np.empty(0),
        statistic=float(mean_of_folds(validation.by_fold[scored][0, 0])),
    )
