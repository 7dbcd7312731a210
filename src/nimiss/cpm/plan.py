"""Everything about one target's cross-validation that can be settled, and refused, before any edge is read."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nimiss.cpm.folds import assign_folds, by_first_appearance
from nimiss.cpm.inputs import (
    COMPLETE_CASE,
    MISSINGNESS_ONLY,
    NO_IMPUTER,
    SINGLE_TASK,
    Columns,
    Method,
    Settings,
    Target,
)
from nimiss.cpm.selection import EVERY_EDGE
from nimiss.data.connectomes import Connectomes
from nimiss.errors import InputError, counted
from nimiss.options.cpm import LEAVE_ONE_OUT

FEWEST_TO_TRAIN = 4
INNER_FOLDS = 5
EVERYONE = (-1, -1)  # in place of a repeat and a fold: the fit that tests nobody
FOLD_STREAM, INNER_STREAM, IMPUTER_STREAM, PERMUTATION_STREAM = range(4)


@dataclass(frozen=True, eq=False)
class Plan:
    target: Target
    settings: Settings
    tasks: tuple[str, ...]
    present: np.ndarray  # people × tasks
    rows: np.ndarray  # people; where each is in the connectomes
    covariates: Columns | None
    groups: np.ndarray  # people; without --groups, each is their own
    included: np.ndarray  # people
    folds: np.ndarray  # repeats × people; -1 for one who is never tested

    @property
    def classes(self) -> int:
        return len(self.target.classes)

    @property
    def model(self) -> str:
        return self.settings.model or ("svm" if self.classes else "ridge")

    @cached_property
    def fold_count(self) -> int:
        return int(self.folds.max(initial=-1)) + 1

    @property
    def leaves_one_out(self) -> bool:
        """Whether each fold is one person, or one group."""
        return self.fold_count == len(np.unique(self.groups[self.folds[0] >= 0]))

    @cached_property
    def observed(self) -> np.ndarray:
        """Who has every column of the target."""
        return self.included & ~np.isnan(self.target.columns.values).any(axis=1)

    @cached_property
    def has_every_scan(self) -> np.ndarray:
        return self.included & self.present.all(axis=1)

    @property
    def complete(self) -> np.ndarray:
        return self.observed & self.has_every_scan

    @property
    def strata_of_permutations(self) -> np.ndarray:
        """People swap phenotypes only if they lack the same kinds of data, so that everyone keeps their role."""
        return self.included + 2 * self.observed + 4 * self.has_every_scan

    @cached_property
    def baselines(self) -> dict[str, int | None]:
        """Each baseline's name, and its task if it uses only one."""
        baselines: dict[str, int | None] = {}
        if COMPLETE_CASE in self.settings.baselines:
            baselines[COMPLETE_CASE] = None
        if SINGLE_TASK in self.settings.baselines and len(self.tasks) > 1:
            baselines |= {f"only-{name}": task for task, name in enumerate(self.tasks)}
        return baselines

    @cached_property
    def methods(self) -> list[Method]:
        settings = self.settings
        pairs = [(imputer, other) for other in settings.phenotype_imputers for imputer in settings.imputers]
        pairs += [(name, NO_IMPUTER) for name in self.baselines]
        methods = [Method(*pair, select) for select in settings.select for pair in pairs]
        if settings.test_on == "all" and (self.observed & ~self.has_every_scan).any():
            methods.append(Method(MISSINGNESS_ONLY, NO_IMPUTER, EVERY_EDGE))
        return methods

    def scored_on(self, method: Method) -> dict[str, np.ndarray]:
        """The sets of people on whom a method is scored, by name."""
        tested = (self.folds >= 0).any(axis=0)
        sets = {"all": tested, "complete": tested & self.has_every_scan}
        if self.settings.test_on == "complete" or method.imputer in self.baselines:
            del sets["all"]
        elif method.imputer == MISSINGNESS_ONLY:
            del sets["complete"]
        return sets

    def rng(self, stream: int, *unit: int) -> np.random.Generator:
        key = (stream, *(number + 1 for number in unit))
        return np.random.default_rng(np.random.SeedSequence(self.settings.seed, spawn_key=key))

    def split(self, repeat: int, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Who trains and who is tested, as masks. A relative of a test person does neither."""
        test = np.zeros_like(self.included) if (repeat, fold) == EVERYONE else self.folds[repeat] == fold
        return self.included & ~np.isin(self.groups, self.groups[test]), test

    def inner_folds(self, repeat: int, fold: int) -> np.ndarray:
        """Each training person's inner fold. All methods share them."""
        train = self.split(repeat, fold)[0]
        groups = self.groups[train]
        if (groups == groups[0]).all():  # one site trains, so it has to be split
            groups = np.arange(len(groups))
        strata = self.strata(self.target.columns.values)[train]
        inner = np.full(len(train), -1)
        inner[train] = assign_folds(strata, groups, INNER_FOLDS, self.rng(INNER_STREAM, repeat, fold))
        return inner

    def strata(self, values: np.ndarray) -> np.ndarray:
        """Kinds of people that folds spread evenly. They never depend on the values of a number."""
        kind = np.nan_to_num(values[:, 0] + 1) if self.classes else ~np.isnan(values).any(axis=1)
        return 2 * kind.astype(int) + self.has_every_scan


def make_plan(
    connectomes: Connectomes,
    target: Target,
    settings: Settings,
    *,
    covariates: Columns | None = None,
    groups: np.ndarray | None = None,
    folds: np.ndarray | None = None,
    included: np.ndarray | None = None,
    rows: np.ndarray | None = None,
) -> Plan:
    """`folds` (repeats × people) replaces the random ones. People without a scan, or not `included`, take no part.

    `rows` is each person's place in the connectomes, where these are in another order than the phenotypes.
    """
    rows = np.arange(len(connectomes.present)) if rows is None else rows
    present = connectomes.present[rows]
    people = len(present)
    included = np.any(present, axis=1) & (True if included is None else included)
    groups = np.arange(people) if groups is None else by_first_appearance(groups)
    no_folds = np.empty((0, people), int)
    plan = Plan(target, settings, connectomes.tasks, present, rows, covariates, groups, included, no_folds)
    if plan.model == "sum" and plan.classes > 2:
        raise InputError(
            f"--model sum needs edges with a sign, but '{target.name}' has {plan.classes} classes. Use svm or ridge."
        )
    testable = included & ~np.isnan(target.scored_values).any(axis=1)
    if settings.test_on == "complete":
        testable &= plan.has_every_scan
    if folds is not None:
        return replace(plan, folds=np.where(testable, folds, -1))
    plan = replace(plan, folds=_draw_folds(plan, testable))
    _check_training(plan)
    return plan


def _draw_folds(plan: Plan, tested: np.ndarray) -> np.ndarray:
    _check_tested(plan, tested)
    groups = plan.groups[tested]
    units = len(np.unique(groups))
    if units < 2:
        raise InputError("--groups puts everyone who can be tested in one group, so no fold can be held out.")
    count = units if plan.settings.folds == LEAVE_ONE_OUT else min(int(plan.settings.folds), units)
    repeats = 1 if count == units else plan.settings.repeats  # with one unit a fold, all repeats are alike
    folds = np.full((repeats, len(tested)), -1)
    strata = plan.strata(plan.target.scored_values)[tested]
    for repeat in range(repeats):
        folds[repeat, tested] = assign_folds(strata, groups, count, plan.rng(FOLD_STREAM, repeat))
    return folds


def _check_training(plan: Plan) -> None:
    for folds in plan.folds:
        fold_of_group = np.full(plan.groups.max() + 1, -1)
        np.maximum.at(fold_of_group, plan.groups, folds)
        held_back = np.bincount(fold_of_group[plan.groups[plan.observed]] + 1, minlength=2)[1:]
        if plan.observed.sum() - held_back.max() < FEWEST_TO_TRAIN:
            raise InputError(
                f"A fold would leave fewer than {FEWEST_TO_TRAIN} people with '{plan.target.name}' to train on. "
                "Use more --folds, or smaller --groups."
            )


def _check_tested(plan: Plan, tested: np.ndarray) -> None:
    name, count, folds = plan.target.name, int(tested.sum()), plan.settings.folds
    who, cure = f"'{name}'", "Check the column, --where and --na-values"
    if (plan.observed & ~tested).any():
        who, cure = f"'{name}' and every scan", "Use --test-on all, which tests incomplete people too, or fewer --tasks"
    needed = max(FEWEST_TO_TRAIN + 1, 0 if folds == LEAVE_ONE_OUT else int(folds))
    if count < needed:
        fewer = ", or use fewer --folds" if count > FEWEST_TO_TRAIN else ""
        raise InputError(
            f"Only {counted(count, 'person has', 'people have')} {who}, and the folds need {needed}. {cure}{fewer}."
        )
    values = plan.target.scored_values[tested]
    for column, constant in zip(plan.target.columns.names, (values == values[0]).all(axis=0), strict=True):
        if constant:
            raise InputError(f"'{column}' has one value in the {count:,} people who have {who}. {cure}.")
