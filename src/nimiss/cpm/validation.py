"""The way in: cross-validate plans, or fit one model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, product

import numpy as np

from nimiss.cpm.imputers import EDGE_BY_EDGE
from nimiss.cpm.inputs import MISSINGNESS_ONLY, NO_IMPUTER, Columns, Settings, Target
from nimiss.cpm.model import Model
from nimiss.cpm.panels import Scans
from nimiss.cpm.permutations import Shuffler
from nimiss.cpm.plan import EVERYONE, FEWEST_TO_TRAIN, INNER_FOLDS, PERMUTATION_STREAM, Plan, make_plan
from nimiss.cpm.results import EdgeUse, Scored, Validation
from nimiss.cpm.rotation import rotate
from nimiss.cpm.scores import fold_values, mean_of_folds
from nimiss.cpm.units import FACTS, Fold, Shared, impute_fold, recipe_of, run_folds, score_count
from nimiss.data.connectomes import Connectomes
from nimiss.errors import InputError
from nimiss.parallel import Arrays, Runner

_PROBLEMS_A_UNIT = 36  # more share one pass over the scans, and fewer spread over more cores
_FOLDS_A_UNIT = 6
_CORRELATIONS_A_FOLD = 2**22  # bounds the permutations that are fitted together
_MANY_FITS = 4000  # each spends about 0.5 ms in Python, and a process takes a second or two to start
_SMALL_BYTES = 2**27

Imputed = dict[tuple[int, int], Arrays]  # by repeat and fold


def cross_validate(
    connectomes: Connectomes, plans: Sequence[Plan], runner: Runner, *, explain: bool = False
) -> list[Validation]:
    """With `explain`, also find which edges predict, and refit each method on everyone."""
    plans = list(plans)
    places = [[*product(range(len(plan.folds)), range(plan.fold_count)), *[EVERYONE] * explain] for plan in plans]
    imputed = _impute_targets(plans, places, runner)
    shared = _share(connectomes, plans, explain, runner)
    folds = [[Fold(*place, own[place]) for place in own] for own in imputed]
    found = _run("Cross-validating", shared, folds, runner)
    validations = [_collect(shared, plan, own) for plan, own in zip(plans, found, strict=True)]
    if any(plan.settings.permutations for plan in plans):
        folds = [
            list(_permuted_folds(plan, own, shared.scans.shape[2])) for plan, own in zip(plans, imputed, strict=True)
        ]
        for validation, own in zip(validations, _run("Permuting", shared, folds, runner), strict=True):
            validation.null = _null_scores(validation.plan, own)
    return validations


def fit_model(
    connectomes: Connectomes,
    target: Target,
    settings: Settings,
    *,
    covariates: Columns | None = None,
    groups: np.ndarray | None = None,
) -> Model:
    """The first method of `settings`, fitted on everyone."""
    first = {name: getattr(settings, name)[:1] for name in ("imputers", "phenotype_imputers", "select")}
    settings = replace(settings, baselines=(), test_on="complete", **first)
    no_folds = np.empty((0, len(connectomes.present)), int)
    plan = make_plan(connectomes, target, settings, covariates=covariates, groups=groups, folds=no_folds)
    fold = Fold(*EVERYONE, impute_fold([plan], (0, *EVERYONE)))
    found = run_folds(Shared(Scans.of(connectomes.edges, plan.present), None, [plan], True), (0, [fold]))
    if not (arrays := _under("0/0/model/", found)):
        raise InputError(f"A model needs at least {FEWEST_TO_TRAIN} people who have a scan and the target.")
    return Model.from_arrays(arrays)


def fits_a_fold(plan: Plan) -> int:
    return len(plan.methods) * _problems_a_training(plan)


def _problems_a_training(plan: Plan) -> int:
    return 1 + INNER_FOLDS * recipe_of(plan).nests


def are_many_and_small(fits: int, edges: np.ndarray) -> bool:
    """Whether the fits would spend seconds in Python between their kernels, on scans that are cheap to copy."""
    return fits > _MANY_FITS and edges.nbytes <= _SMALL_BYTES


def _impute_targets(plans: list[Plan], places: list[list[tuple[int, int]]], runner: Runner) -> list[Imputed]:
    imputed: list[Imputed] = [{place: {} for place in own} for own in places]
    wanted = [number for number, plan in enumerate(plans) if plan.settings.phenotype_imputers != (NO_IMPUTER,)]
    if units := [(number, *place) for number in wanted for place in places[number]]:
        for unit, found in zip(units, runner.map("Imputing phenotypes", impute_fold, plans, units), strict=True):
            imputed[unit[0]][unit[1:]] = found
    return imputed


def _share(connectomes: Connectomes, plans: list[Plan], explain: bool, runner: Runner) -> Shared:
    scans = Scans.of(connectomes.edges, plans[0].present, plans[0].rows)
    takes_every_edge = any(not all(map(recipe.screens, recipe.rules)) for recipe in map(recipe_of, plans))
    return Shared(scans, rotate(scans, runner) if takes_every_edge else None, plans, explain)


def _run(
    label: str, shared: Shared, folds: list[list[Fold]], runner: Runner
) -> Iterator[Iterator[tuple[Fold, Arrays]]]:
    """For each plan in turn, each of its folds with what was found there."""
    batches = [_batches(plan, own) for plan, own in zip(shared.plans, folds, strict=True)]
    units = [(at, batch) for at, own in enumerate(batches) for batch in own]
    fits = sum(len(own) * fits_a_fold(plan) for plan, own in zip(shared.plans, folds, strict=True))
    found = runner.map(label, run_folds, shared, units, holds_gil=are_many_and_small(fits, shared.scans.edges))
    for own in batches:
        answers = zip(own, found, strict=False)
        yield ((fold, _under(f"{at}/", arrays)) for batch, arrays in answers for at, fold in enumerate(batch))
    next(found, None)  # lets the runner finish


def _batches(plan: Plan, folds: list[Fold]) -> list[list[Fold]]:
    """An even number of them, as cores come in even numbers."""
    trainings = len(plan.settings.phenotype_imputers) + bool(plan.baselines)
    problems = trainings * _problems_a_training(plan)
    size = min(_FOLDS_A_UNIT, max(1, _PROBLEMS_A_UNIT // problems))
    if "rmc" in plan.settings.imputers or (folds and folds[0].orders is not None):
        size = 1  # these take far longer than the pass
    parts = np.array_split(np.arange(len(folds)), max(1, 2 * -(-len(folds) // (2 * size))))
    return [[folds[at] for at in part] for part in parts if part.size]


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _collect(shared: Shared, plan: Plan, found: Iterable[tuple[Fold, Arrays]]) -> Validation:
    methods = plan.methods
    held_out = np.full((len(methods), *plan.folds.shape, 2 + score_count(plan)), np.nan)
    validation = Validation(
        plan, held_out, np.full((len(methods), len(plan.folds), plan.fold_count, len(FACTS)), np.nan)
    )
    people, tasks, count = shared.scans.shape
    tallies: dict[int, np.ndarray] = {}  # features × (folds that selected it, summed weights...)
    for fold, arrays in found:
        if (fold.repeat, fold.fold) == EVERYONE:
            models = {method: _under(f"{number}/model/", arrays) for number, method in enumerate(methods)}
            validation.models = {method: Model.from_arrays(model) for method, model in models.items() if model}
            continue
        held_out[:, fold.repeat, plan.folds[fold.repeat] == fold.fold] = arrays["held_out"][:, 0]
        validation.facts[:, fold.repeat, fold.fold] = arrays["facts"]
        for number in range(len(methods)):
            if (weights := arrays.get(f"{number}/weights")) is not None:
                if number not in tallies:
                    tallies[number] = np.zeros((tasks * (count + people + 1), 1 + weights.shape[1]))
                tallies[number][arrays[f"{number}/features"]] += np.column_stack([np.ones(len(weights)), weights])
    for number, tally in sorted(tallies.items()):
        fitted = np.count_nonzero(~np.isnan(validation.facts[number, ..., 0]))
        validation.edges[methods[number]] = _edge_use(shared, tally / fitted)
    return validation


def _edge_use(shared: Shared, means: np.ndarray) -> EdgeUse:
    _, tasks, count = shared.scans.shape
    if rotation := shared.rotation:
        for panel in rotation.panels:
            rotated = means[panel.first_feature :][: len(panel.pivots)]
            if rotated[0, 0]:
                features = panel.task * count + rotation.whole
                means[features, 0] += rotated[0, 0]
                means[features, 1:] += rotation.edge_weights(shared.scans, panel.task, rotated[:, 1:])
    features = np.flatnonzero(means[: tasks * count, 0])
    weights = means[features, 1:]
    weight = weights[:, 0] if weights.shape[1] == 1 else np.sqrt((weights**2).mean(axis=1))
    return EdgeUse(features, np.minimum(means[features, 0], 1), weight)


def _permuted_folds(plan: Plan, imputed: Imputed, edge_count: int) -> Iterator[Fold]:
    """The first repeat's folds under each permutation. Phenotypes move whole, so their imputation moves with them."""
    if not plan.settings.permutations:
        return
    shuffler = Shuffler(plan.strata_of_permutations, plan.groups)
    orders = shuffler.draw(plan.rng(PERMUTATION_STREAM), plan.settings.permutations)
    if _can_move_target_alone(plan):
        for some in np.array_split(orders, -(-len(orders) // max(1, _CORRELATIONS_A_FOLD // edge_count))):
            yield from (Fold(0, fold, {}, orders=some) for fold in range(plan.fold_count))
    else:
        for order in orders:
            yield from (Fold(0, fold, imputed[0, fold], order=order) for fold in range(plan.fold_count))


def _can_move_target_alone(plan: Plan) -> bool:
    """Whether the permutations of a fold can be the columns of one fit."""
    settings = plan.settings
    is_plain_number = not plan.classes and len(plan.target.columns.names) == 1 and plan.covariates is None
    return (
        plan.model == "sum"
        and is_plain_number
        and not recipe_of(plan).nests
        and settings.phenotype_imputers == (NO_IMPUTER,)
        and set(settings.imputers) <= set(EDGE_BY_EDGE)
    )


def _null_scores(plan: Plan, found: Iterable[tuple[Fold, Arrays]]) -> dict[Scored, np.ndarray]:
    null: dict[Scored, list[np.ndarray]] = {}
    methods = [method for method in plan.methods if method.imputer != MISSINGNESS_ONLY]
    for _, numbered in groupby(enumerate(found), lambda item: item[0] // plan.fold_count):
        folds, answers = zip(*(item for _, item in numbered), strict=True)
        labels = plan.folds[0] if folds[0].order is None else plan.folds[0][folds[0].order]
        people = np.concatenate([np.flatnonzero(labels == fold.fold) for fold in folds])
        held_out = np.concatenate([answer["held_out"] for answer in answers], axis=2)
        for method, own in zip(methods, held_out, strict=False):
            for name, mask in plan.scored_on(method).items():
                if (kept := mask[people]).any():
                    values = fold_values(own[:, kept], labels[people[kept]], plan.classes)
                    null.setdefault((method, name), []).append(mean_of_folds(values))
    return {scored: np.concatenate(parts) for scored, parts in null.items()}
