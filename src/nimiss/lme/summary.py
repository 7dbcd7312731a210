"""What `lme` found, as plain data. Unless a comment says otherwise, an array has one value an outcome."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from nimiss.data.visits import Visits
from nimiss.lme.inference import bonferroni, critical_t, fdr
from nimiss.spatial.clusters import Clusters


@dataclass(frozen=True)
class Test:
    p: np.ndarray

    @cached_property
    def p_fdr(self) -> np.ndarray:
        return fdr(self.p)

    @property
    def p_bonferroni(self) -> np.ndarray:
        return bonferroni(self.p)


@dataclass(frozen=True)
class TTest(Test):
    estimate: np.ndarray
    se: np.ndarray
    df: np.ndarray

    @property
    def t(self) -> np.ndarray:
        return self.estimate / self.se

    def interval(self, which: slice | np.ndarray = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """95%, whatever --alpha is."""
        margin = critical_t(self.df[which], 0.05) * self.se[which]
        return self.estimate[which] - margin, self.estimate[which] + margin


@dataclass(frozen=True)
class FTest(Test):
    f: np.ndarray
    df1: np.ndarray
    df2: np.ndarray


@dataclass(frozen=True)
class Step(Test):
    """A model of the ladder, fitted by ML, against the one before it. The first has no test."""

    formula: str
    deviance: np.ndarray
    aic: np.ndarray
    chisq: np.ndarray
    df: np.ndarray
    on_boundary: bool  # it adds one random effect, so p is from the 50:50 mixture of χ²


@dataclass(frozen=True)
class FamilyWise:
    """One --test."""

    statistic: np.ndarray  # of the sign flips: signed and like z for one column, else the root of a χ²
    p: np.ndarray
    blocks: int  # people or families that were flipped
    effective_blocks: float  # the median (Σd)²/Σd²
    in_fixed: tuple[str, ...]  # grouping factors, such as site, that the flips treat as fixed
    clusters: Clusters | None = None  # None where outcomes have no neighbours
    cluster_p: np.ndarray | None = None  # for each cluster
    cluster_statistic: np.ndarray | None = None  # what formed the clusters: `statistic`, or z under acf
    cluster_threshold: float | None = None  # the mass, or under acf the size, that a cluster must exceed

    def significant_clusters(self, alpha: float) -> np.ndarray:
        """Each outcome's cluster number, or 0 outside the significant clusters."""
        assert self.clusters is not None and self.cluster_p is not None
        return self.clusters.labels * np.concatenate([[False], self.cluster_p <= alpha])[self.clusters.labels]


@dataclass
class Analysis:
    """Available data, or complete cases."""

    rows: int
    people: int
    status: np.ndarray
    n_obs: np.ndarray
    n_subjects: np.ndarray
    deviance: np.ndarray
    aic: np.ndarray
    sigma: np.ndarray
    random: dict[tuple[str, str], np.ndarray]  # by (group, parameter)
    t_tests: dict[str, TTest]  # coefficients, averages and contrasts
    f_tests: dict[str, FTest]  # whole terms, and gltCodes of several rows
    steps: list[Step]  # empty without --compare
    group_counts: dict[str, np.ndarray]  # people observed, by "column level"; for images only
    roots: np.ndarray  # the solver's optima, from which the fits for sign flips start
    family_wise: dict[str, FamilyWise] = field(default_factory=dict)
    acf: tuple[float, float, float, float] | None = None  # a, b, c and the FWHM in mm

    def test(self, name: str) -> TTest | FTest:
        return self.t_tests[name] if name in self.t_tests else self.f_tests[name]


@dataclass(frozen=True)
class Trajectories:
    """One outcome over time."""

    outcome: str
    time: str  # the column on the x axis
    group: str | None  # the column that splits the curves
    points: pd.DataFrame  # person (a code), time, group, value; sorted by person and time
    curves: pd.DataFrame  # analysis, group, time, mean, low, high; other columns averaged over the sample
    ticks: dict[float, str] | None  # where time is a factor, the label at each position


@dataclass(frozen=True)
class Summary:
    formula: str
    subject: str
    visits: Visits | None
    flow: list[tuple[str, int]]
    analyses: dict[str, Analysis]  # "available", and "complete" unless it was skipped
    leading: list[str]  # the names of the tests to show first: --test, else contrasts and averages
    coverage: dict[str, float]  # for each --test on images with gaps: its p for the share of outcomes that a scan has
    trajectories: Callable[[int], Trajectories | None]  # of the outcome with this index; None without a time column
