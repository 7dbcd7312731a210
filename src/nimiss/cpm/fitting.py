"""The recipe: select, fill, tune and fit, for several training sets at once so that they share each pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nimiss.cpm.features import Features, Filled
from nimiss.cpm.imputers import IMPUTERS
from nimiss.cpm.linear import Linear, decide
from nimiss.cpm.panels import EdgePanel, HeldPanel, Panel, Scans
from nimiss.cpm.problem import Problem
from nimiss.cpm.ridge import MULTIPLES, Splits, fit_ridge, penalty_losses
from nimiss.cpm.rotation import Rotation
from nimiss.cpm.scores import area_under_curve
from nimiss.cpm.selection import EVERY_EDGE, Chosen, select_edges
from nimiss.cpm.summed import fit_sums
from nimiss.cpm.svm import fit_svm

AUTO = "auto"
AUTO_RULES = ("0.001", "0.01", "0.05", EVERY_EDGE)
_HELD_CELLS = 2**25


@dataclass(frozen=True)
class Recipe:
    model: str
    selects: tuple[str, ...]
    penalty: float | None = None
    tuning: str = "nested"

    @property
    def tunes_penalty(self) -> bool:
        return self.model == "ridge" and self.penalty is None

    def is_nested(self, select: str) -> bool:
        return select == AUTO or (self.tunes_penalty and self.tuning == "nested")

    @property
    def nests(self) -> bool:
        return any(map(self.is_nested, self.selects))

    @property
    def rules(self) -> list[str]:
        return list(dict.fromkeys(rule for select in self.selects for rule in _candidates(select)))

    def screens(self, rule: str) -> bool:
        """Whether the rule needs the edges' correlations. The summed model needs their signs in any case."""
        return rule != EVERY_EDGE or self.model == "sum"


@dataclass(frozen=True, eq=False)
class Training:
    outer: Problem
    tasks: tuple[int, ...]
    imputers: tuple[str, ...]
    splits: Splits  # the inner folds, as positions among the training rows
    inner: list[Problem]  # the same as problems of their own, for nested tuning


@dataclass(frozen=True)
class Fit:
    training: Training
    imputer: str
    select: str
    rule: str  # what `auto` came to
    filled: Filled
    linear: Linear


class Fitter:
    def __init__(self, scans: Scans, rotation: Rotation | None, recipe: Recipe, trainings: Sequence[Training]) -> None:
        self._scans, self._rotation, self._recipe = scans, rotation, recipe
        people, tasks, _ = scans.shape
        self._chosen: dict[tuple[Problem, int], dict[str, Chosen]] = {}
        rules = list(filter(recipe.screens, recipe.rules))
        held = np.zeros(scans.shape[1:], bool)
        for task in range(tasks) if rules else ():
            problems = [
                p for training in trainings if task in training.tasks for p in (training.outer, *training.inner)
            ]
            for problem, chosen in zip(problems, select_edges(scans, task, problems, rules), strict=True):
                self._chosen[problem, task] = chosen
                for one in chosen.values():
                    held[task, one.edges] = True
        copies = tasks if any(_reads_other_tasks(training) for training in trainings) else 1
        pays = len(self._chosen) > len(held) and held.sum() * people * copies <= max(_HELD_CELLS, scans.edges.size / 16)
        self._panels = [
            HeldPanel(scans, task, np.flatnonzero(row)) if pays else EdgePanel(scans, task)
            for task, row in enumerate(held)
        ]

    def fits(self, training: Training) -> Iterator[Fit]:
        """One for each select and imputer."""
        losses: dict[str, np.ndarray] = {}
        for select in self._recipe.selects:
            rules = _candidates(select)
            best = [(rules[0], None)] * len(training.imputers)
            if self._recipe.is_nested(select):
                losses |= {rule: self._nested_losses(training, rule) for rule in rules if rule not in losses}
                by_imputer = np.stack([losses[rule] for rule in rules], axis=1)
                best = [(rules[table.min(axis=1).argmin()], table.min(axis=0)) for table in by_imputer]
            for rule in dict.fromkeys(rule for rule, _ in best):
                features = self._features(training, training.outer, rule)
                for imputer, (own_rule, own_losses) in zip(training.imputers, best, strict=True):
                    if own_rule == rule:
                        filled = _fill(features, imputer)
                        linear = self._fit(training, filled, rule, own_losses)
                        yield Fit(training, imputer, select, rule, filled, linear)

    def _nested_losses(self, training: Training, rule: str) -> np.ndarray:
        """Imputers × penalties."""
        losses = np.zeros((len(training.imputers), len(MULTIPLES) if self._recipe.tunes_penalty else 1))
        for problem in training.inner:
            features = self._features(training, problem, rule)
            for row, imputer in zip(losses, training.imputers, strict=True):
                filled = _fill(features, imputer)
                if self._recipe.tunes_penalty:
                    row += penalty_losses(filled)
                else:
                    row += _loss(self._fit(training, filled, rule, None).outputs, problem, self._recipe.model)
        return losses

    def _fit(self, training: Training, filled: Filled, rule: str, losses: np.ndarray | None) -> Linear:
        if self._recipe.model == "svm":
            return fit_svm(filled)
        if self._recipe.model == "sum":
            return fit_sums(filled, np.hstack([self._chosen[filled.problem, t][rule].signs for t in training.tasks]))
        return fit_ridge(filled, self._recipe.penalty, losses, training.splits)

    def _features(self, training: Training, problem: Problem, rule: str) -> Features:
        if self._recipe.screens(rule):
            return Features(problem, [(self._panels[t], self._chosen[problem, t][rule].edges) for t in training.tasks])
        parts: list[tuple[Panel, np.ndarray]] = []
        plain = np.arange(self._scans.shape[2])
        # A model for new people needs real edges, and a rotated task knows nothing of the other tasks' covariates.
        if self._rotation and len(problem.rows) > problem.n_train and not _reads_other_tasks(training):
            panels = [self._rotation.panels[task] for task in training.tasks]
            parts, plain = [(panel, np.arange(len(panel.pivots))) for panel in panels], self._rotation.gappy
        return Features(problem, parts + [(EdgePanel(self._scans, t), plain) for t in training.tasks])


def _candidates(select: str) -> tuple[str, ...]:
    return AUTO_RULES if select == AUTO else (select,)


def _reads_other_tasks(training: Training) -> bool:
    return training.outer.design is not None and "task-average" in training.imputers


def _fill(features: Features, imputer: str) -> Filled:
    return Filled(features, IMPUTERS[imputer if features.width else "mean"](features))


def _loss(outputs: np.ndarray, problem: Problem, model: str) -> float:
    if model == "svm" and problem.classes:  # its outputs are margins, not estimates of ±1
        area = area_under_curve(problem.y[problem.n_train :, 0], decide(outputs, problem.classes, model)[1])[0]
        return 0.0 if np.isnan(area) else -area
    return float(((outputs - problem.responses()[problem.n_train :]) ** 2).sum())
