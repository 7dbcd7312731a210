"""What the reports of `cpm` and `apply` get, besides the result tables."""

from dataclasses import dataclass

import numpy as np

from nimiss.cpm.inputs import Method
from nimiss.data.space import Edges


@dataclass(frozen=True)
class TargetDetails:
    name: str
    columns: tuple[str, ...]  # several with --pc1
    auxiliary: tuple[str, ...]
    classes: tuple[str, ...]  # empty for a number; of two, `score` speaks for the second
    model: str  # ridge, svm or sum
    metric: str  # the score that leads: r2 or auc
    observed: np.ndarray  # people; whether every column of the target is observed
    complete: np.ndarray  # people
    folds: int
    repeats: int
    lead: Method  # the first that the user asked for, so that no method is picked for its score
    share: np.ndarray  # tasks × edges: the share of folds in which the lead method selected the edge
    weight: np.ndarray  # tasks × edges: its mean weight; unsigned for three or more classes
    above_chance: frozenset[tuple[Method, str]]  # methods, each with the people on whom it beats chance
    empty_folds: dict[Method, int]  # folds in which no edge passed, of folds × repeats
    null: np.ndarray  # the lead method's `metric` in each permutation; empty without --permutations
    statistic: float  # the same for the data: the first repeat's


@dataclass(frozen=True)
class CpmDetails:
    tasks: tuple[str, ...]
    present: np.ndarray  # people × tasks, for everyone analysed
    edge_count: int
    nodes: Edges | None
    covariates: tuple[str, ...]
    groups: int  # how many; 0 without --groups
    flow: list[tuple[str, int]]  # people at each step, from all who were read to all who were analysed
    targets: list[TargetDetails]


@dataclass(frozen=True)
class ApplyDetails:
    target: str
    classes: tuple[str, ...]
    model: str
    method: Method
    covariates: tuple[str, ...]
    n_train: int
    selected: int  # edges in the model
    tasks: tuple[str, ...]  # the model's
    present: np.ndarray  # new people × the model's tasks
