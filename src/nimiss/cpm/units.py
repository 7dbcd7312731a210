"""One unit of work: some folds of one target, with every method."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nimiss.cpm.fitting import AUTO_RULES, Fit, Fitter, Recipe, Training
from nimiss.cpm.imputers import NEED_TRAINING_DATA
from nimiss.cpm.inputs import MISSINGNESS_ONLY, NO_IMPUTER, Columns, Method
from nimiss.cpm.linear import decide
from nimiss.cpm.model import Model
from nimiss.cpm.panels import Scans
from nimiss.cpm.plan import EVERYONE, FEWEST_TO_TRAIN, IMPUTER_STREAM, INNER_FOLDS, Plan
from nimiss.cpm.problem import Problem
from nimiss.cpm.rotation import Rotation
from nimiss.cpm.selection import EVERY_EDGE
from nimiss.cpm.targets import Component, impute_target
from nimiss.parallel import Arrays

FACTS = ("n_train", "edges", "rule", "penalty")  # of each fit; the rule is a position in AUTO_RULES


@dataclass(frozen=True)
class Shared:
    scans: Scans
    rotation: Rotation | None
    plans: list[Plan]
    explain: bool  # return each fit's edges and weights


@dataclass(frozen=True)
class Fold:
    repeat: int
    fold: int
    imputed: Arrays  # for each phenotype imputer, the training people's target columns
    # A permutation gives each person another's phenotypes, and with them their fold: `order`.
    # Where the folds do not depend on the phenotypes, many move the target alone and are fitted together: `orders`.
    order: np.ndarray | None = None  # people
    orders: np.ndarray | None = None  # permutations × people

    @property
    def is_permuted(self) -> bool:
        return self.order is not None or self.orders is not None


def recipe_of(plan: Plan) -> Recipe:
    return Recipe(plan.model, plan.settings.select, plan.settings.penalty, plan.settings.tuning)


def impute_fold(plans: list[Plan], unit: tuple[int, int, int]) -> Arrays:
    number, repeat, fold = unit
    plan = plans[number]
    train = plan.split(repeat, fold)[0]
    return {
        name: impute_target(plan.target, train, name, plan.settings.components, plan.rng(IMPUTER_STREAM, repeat, fold))
        for name in plan.settings.phenotype_imputers
        if name != NO_IMPUTER
    }


def run_folds(shared: Shared, unit: tuple[int, list[Fold]]) -> Arrays:
    """For the unit's fold i and the plan's method j:

    `i/held_out` is methods × responses × test people × (observed, predicted, scores...), NaN where not predicted;
    `i/facts` is methods × FACTS; `i/j/features` and `i/j/weights` explain the fit; `i/j/model/...` is a final model.
    """
    plan = shared.plans[unit[0]]
    splits = [_Split.of(plan, fold) for fold in unit[1]]
    found: Arrays = {}
    for at, split in enumerate(splits):
        shape = (len(plan.methods), split.y[NO_IMPUTER].shape[1], split.test.sum(), 2 + score_count(plan))
        found[f"{at}/held_out"] = np.full(shape, np.nan)
        found[f"{at}/facts"] = np.full((len(plan.methods), len(FACTS)), np.nan)
    for at, method, model, fit in _all_fits(shared, plan, splits):
        number, fold, problem = plan.methods.index(method), unit[1][at], fit.training.outer
        if (fold.repeat, fold.fold) == EVERYONE:
            arrays = Model.of(fit, model, shared.scans.shape).to_arrays()
            found |= {f"{at}/{number}/model/{name}": array for name, array in arrays.items()}
            continue
        tested = np.searchsorted(np.flatnonzero(splits[at].test), problem.rows[problem.n_train :])
        found[f"{at}/held_out"][number][:, tested] = _held_out(fit, model)
        rule = AUTO_RULES.index(fit.rule) if fit.rule != fit.select else np.nan
        width = fit.filled.width if fit.rule != EVERY_EDGE else len(fit.training.tasks) * shared.scans.shape[2]
        found[f"{at}/facts"][number] = problem.n_train, width, rule, fit.linear.penalty
        if shared.explain and not fold.is_permuted and method.imputer != MISSINGNESS_ONLY:
            found[f"{at}/{number}/features"] = fit.filled.features.numbers().astype(np.int32)
            found[f"{at}/{number}/weights"] = fit.linear.weights().astype(np.float32)
    return found


def score_count(plan: Plan) -> int:
    return plan.classes if plan.classes > 2 else 1


def _held_out(fit: Fit, model: str) -> np.ndarray:
    problem, outputs = fit.training.outer, fit.linear.outputs
    observed = problem.y[problem.n_train :]
    if not problem.classes:
        return np.stack([observed.T, outputs.T, outputs.T], axis=2)
    return np.column_stack([observed, *decide(outputs, problem.classes, model)])[None]


@dataclass(frozen=True)
class _Split:
    """One fold's phenotypes, in the order of the connectomes."""

    plan: Plan
    train: np.ndarray  # people; a mask
    test: np.ndarray
    inner: np.ndarray  # people; the inner fold
    y: Arrays  # for each phenotype imputer and none: people × responses, NaN for one who cannot take part
    covariates: Columns | None
    is_permuted: bool

    @classmethod
    def of(cls, plan: Plan, fold: Fold) -> "_Split":
        train, test = plan.split(fold.repeat, fold.fold)
        values = plan.target.columns.values
        component = Component.fit(values[train])
        order = np.arange(len(train)) if fold.order is None else fold.order
        y = {}
        for name, training_values in {NO_IMPUTER: values[train], **fold.imputed}.items():
            column = np.full(len(train), np.nan)
            column[train] = component.scores(training_values)
            column[test] = component.scores(plan.target.scored_values[test])
            y[name] = column[order, None]
        if fold.orders is not None:
            y = {NO_IMPUTER: values[fold.orders.T, 0]}
        recipe = recipe_of(plan)
        tunes = recipe.nests or recipe.tunes_penalty or plan.methods[-1].imputer == MISSINGNESS_ONLY
        inner = plan.inner_folds(fold.repeat, fold.fold) if tunes and train.any() else np.full(len(train), -1)
        covariates = plan.covariates and replace(plan.covariates, values=plan.covariates.values[order])
        return cls(plan, train[order], test[order], inner[order], y, covariates, fold.is_permuted)

    def trainings(self, recipe: Recipe) -> Iterator[tuple[Training | None, str, str | None]]:
        """Each with its phenotype imputer and, for a baseline, its name."""
        plan = self.plan
        every_task, imputers = tuple(range(len(plan.tasks))), plan.settings.imputers
        if not self.test.any() and plan.folds.size:  # a final model is there to be saved
            imputers = tuple(name for name in imputers if name not in NEED_TRAINING_DATA)
        for name in plan.settings.phenotype_imputers if imputers else ():
            yield self.training(recipe, name, self.train, self.test, every_task, imputers), name, None
        for name, task in plan.baselines.items():
            train = self.train & (plan.has_every_scan if task is None else plan.present[:, task])
            test, tasks = self.test & plan.has_every_scan, every_task if task is None else (task,)
            if test.any() or not self.test.any():
                yield self.training(recipe, NO_IMPUTER, train, test, tasks, ("mean",)), NO_IMPUTER, name

    def training(
        self,
        recipe: Recipe,
        phenotype_imputer: str,
        train: np.ndarray,
        test: np.ndarray,
        tasks: tuple[int, ...],
        imputers: tuple[str, ...],
    ) -> Training | None:
        """None where too few people can train."""
        y = self.y[phenotype_imputer]
        rows = np.flatnonzero(train & ~np.isnan(y[:, 0]))
        if len(rows) < FEWEST_TO_TRAIN:
            return None
        inner, scored = self.inner[rows], self.plan.observed[rows]  # an imputed target is never scored
        splits = [(np.flatnonzero(inner != k), np.flatnonzero((inner == k) & scored)) for k in range(INNER_FOLDS)]
        splits = [(fitted, checked) for fitted, checked in splits if len(fitted) > 2 and len(checked)]

        def pose(fitted: np.ndarray, predicted: np.ndarray) -> Problem:
            return Problem.pose(fitted, predicted, y, self.plan.classes, self.covariates)

        nested = [pose(rows[fitted], rows[checked]) for fitted, checked in splits] if recipe.nests else []
        return Training(pose(rows, np.flatnonzero(test)), tasks, imputers, splits, nested)


def _all_fits(shared: Shared, plan: Plan, splits: list[_Split]) -> Iterator[tuple[int, Method, str, Fit]]:
    """Each with the position of its split, its method and its kind of model."""
    recipe = recipe_of(plan)
    jobs = [
        (at, training, phenotype_imputer, baseline)
        for at, split in enumerate(splits)
        for training, phenotype_imputer, baseline in split.trainings(recipe)
        if training
    ]
    fitter = Fitter(shared.scans, shared.rotation, recipe, [training for _, training, _, _ in jobs])
    for at, training, phenotype_imputer, baseline in jobs:
        for fit in fitter.fits(training):
            yield at, Method(baseline or fit.imputer, phenotype_imputer, fit.select), plan.model, fit
    if plan.methods[-1].imputer == MISSINGNESS_ONLY:
        yield from _mask_fits(plan, splits)


def _mask_fits(plan: Plan, splits: list[_Split]) -> Iterator[tuple[int, Method, str, Fit]]:
    """Tuned ridge on which scans a person has, whatever the model: an SVM gives weak 0/1 features no weight."""
    recipe = Recipe("ridge", (EVERY_EDGE,))
    fitter = Fitter(Scans.of(plan.present[:, None]), None, recipe, [])
    for at, split in enumerate(splits):
        # Permutations keep complete people among themselves, so they say nothing about the mask.
        if split.test.any() and not split.is_permuted:
            training = split.training(recipe, NO_IMPUTER, split.train, split.test, (0,), ("mean",))
            for fit in fitter.fits(training) if training else ():
                yield at, plan.methods[-1], recipe.model, fit
