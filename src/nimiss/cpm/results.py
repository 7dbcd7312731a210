"""What one target's cross-validation found, and its tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nimiss.cpm.fitting import AUTO_RULES
from nimiss.cpm.inputs import COMPLETE_CASE, NO_IMPUTER, Method
from nimiss.cpm.model import Model
from nimiss.cpm.plan import Plan
from nimiss.cpm.scores import Estimate, corrected_t_test, fold_values, mean_of_folds, metric_names
from nimiss.cpm.units import FACTS

Scored = tuple[Method, str]  # a method, and the people it was tested on


@dataclass(frozen=True)
class EdgeUse:
    """The edges that a method selected in any fold."""

    features: np.ndarray  # task × edges + edge
    share: np.ndarray  # of folds
    weight: np.ndarray  # the mean over all folds; for three or more classes, its root mean square over the outputs


@dataclass
class Validation:
    plan: Plan
    held_out: np.ndarray  # methods × repeats × people × (observed, predicted, scores...)
    facts: np.ndarray  # methods × repeats × folds × FACTS
    null: dict[Scored, np.ndarray] = field(default_factory=dict)  # permutations × metrics
    edges: dict[Method, EdgeUse] = field(default_factory=dict)
    models: dict[Method, Model] = field(default_factory=dict)

    @property
    def metrics(self) -> tuple[str, ...]:
        return metric_names(self.plan.classes)

    @cached_property
    def by_fold(self) -> dict[Scored, np.ndarray]:
        """Metrics × repeats × folds."""
        plan, values = self.plan, {}
        for method, held_out in zip(plan.methods, self.held_out, strict=True):
            for name, people in plan.scored_on(method).items():
                table = values[method, name] = np.full((len(self.metrics), len(plan.folds), plan.fold_count), np.nan)
                for repeat, folds in enumerate(plan.folds):
                    if (tested := people & (folds >= 0)).any():
                        found = fold_values(held_out[repeat, tested][None], folds[tested], plan.classes)[0]
                        table[:, repeat, np.unique(folds[tested])] = found
        return values

    def fact(self, method: Method, name: str) -> np.ndarray:
        """Repeats × folds."""
        return self.facts[self.plan.methods.index(method), ..., FACTS.index(name)]

    def gain(self, method: Method, metric: str) -> Estimate:
        """The method's score less that of complete cases, both on the complete people."""
        own, baseline = (method, "complete"), (Method(COMPLETE_CASE, NO_IMPUTER, method.select), "complete")
        if own == baseline or own not in self.by_fold or baseline not in self.by_fold:
            return Estimate()
        return corrected_t_test((self.by_fold[own] - self.by_fold[baseline])[self.metrics.index(metric)])

    def permutation_p(self, scored: Scored, metric: str) -> float:
        at = self.metrics.index(metric)
        statistic = mean_of_folds(self.by_fold[scored][at, 0])
        if scored not in self.null or np.isnan(statistic):
            return np.nan
        shortfall = (statistic - self.null[scored][:, at]) * (-1 if metric == "mae" else 1)
        # Ties count against the data, also those that rounding splits and permutations that have no score.
        return float((1 + np.count_nonzero(~(shortfall > 1e-6 * abs(statistic)))) / (1 + len(shortfall)))

    def summary(self) -> pd.DataFrame:
        rows = []
        for (method, tested_on), values in self.by_fold.items():
            n_train = mean_of_folds(self.fact(method, "n_train").ravel())
            n_test = int(self.plan.scored_on(method)[tested_on].sum())
            for metric, scores in zip(self.metrics, mean_of_folds(values), strict=True):
                gain = self.gain(method, metric) if tested_on == "complete" else Estimate()
                sd = scores.std(ddof=1) if len(scores) > 1 else np.nan
                rows.append(
                    self.key(method)
                    | {"tested_on": tested_on, "metric": metric, "mean": scores.mean(), "sd": sd}
                    | {"n_train": float(n_train), "n_test": n_test, "gain": gain.mean, "gain_low": gain.low}
                    | {"gain_high": gain.high, "p_gain": gain.p}
                    | {"p_permutation": self.permutation_p((method, tested_on), metric)}
                )
        return pd.DataFrame(rows)

    def scores(self) -> pd.DataFrame:
        return pd.DataFrame(
            self.key(method) | {"tested_on": tested_on, "repeat": repeat + 1, "metric": metric, "value": value}
            for (method, tested_on), values in self.by_fold.items()
            for repeat, scores in enumerate(mean_of_folds(values).T)
            for metric, value in zip(self.metrics, scores, strict=True)
        )

    def predictions(self, subjects: Sequence[str]) -> pd.DataFrame:
        frames = []
        for method, held_out in zip(self.plan.methods, self.held_out, strict=True):
            repeat, person = np.nonzero(~np.isnan(held_out[..., 1]))
            found = held_out[repeat, person]
            columns = {"repeat": repeat + 1, "fold": self.plan.folds[repeat, person] + 1}
            columns["subject"] = np.array(subjects, dtype=object)[person]
            columns["observed"] = as_labels(found[:, 0], self.plan.target.classes)
            columns |= prediction_columns(found[:, 1], found[:, 2:], self.plan.target.classes)
            frames.append(pd.DataFrame(self.key(method) | columns))
        return pd.concat(frames, ignore_index=True)

    def tuning(self) -> pd.DataFrame:
        """What each fold's fit came to."""
        rows = []
        for method, facts in zip(self.plan.methods, self.facts, strict=True):
            for repeat, fold in np.argwhere(~np.isnan(facts[..., 0])):
                n_train, edges, rule, penalty = facts[repeat, fold]
                threshold = method.select if np.isnan(rule) else AUTO_RULES[int(rule)]
                rows.append(
                    self.key(method)
                    | {"repeat": repeat + 1, "fold": fold + 1, "n_train": int(n_train), "threshold": threshold}
                    | {"edges": int(edges), "penalty": penalty}
                )
        return pd.DataFrame(rows)

    def key(self, method: Method) -> dict[str, Any]:
        """The columns that lead every table."""
        return {"target": self.plan.target.name, **method._asdict()}


def as_labels(values: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Class codes as their labels; numbers as they are."""
    if not classes:
        return values
    return np.array([*classes, None], dtype=object)[np.nan_to_num(values, nan=-1).astype(int)]


def prediction_columns(predicted: np.ndarray, scores: np.ndarray, classes: Sequence[str]) -> dict[str, np.ndarray]:
    """Of two classes, `score` speaks for the second. Of more, it is the winner's, and each has a column."""
    columns = {"predicted": as_labels(predicted, classes)}
    if classes:
        columns["score"] = scores.max(axis=1)
    if len(classes) > 2:
        columns |= {f"score_{name}": column for name, column in zip(classes, scores.T, strict=True)}
    return columns
