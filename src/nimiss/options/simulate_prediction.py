"""Options of `nimiss simulate connectomes`, `phenotypes` and `inclusion`."""

from typing import Annotated

from nimiss.errors import InputError
from nimiss.options.base import Names, Numbers, choices, section, whole
from nimiss.options.cpm import CONNECTOME_IMPUTERS, PredictionOptions
from nimiss.options.impute import PHENOTYPE_IMPUTERS


@section("Experiment")
class InclusionOptions(PredictionOptions):
    imputers: Annotated[Names, choices(*CONNECTOME_IMPUTERS)] = CONNECTOME_IMPUTERS
    """The connectome imputers to compare: task-average, mean, constant, rmc, knn, or all."""
    baselines: Annotated[Names, choices("complete-case", "single-task", none=True)] = ("complete-case",)
    """What imputation is compared with: complete-case, single-task, or none."""
    steps: Annotated[int, whole(1, 1000)] = 5
    """In how many equal steps the incomplete people are added."""


@section("Experiment")
class DeletionOptions(PredictionOptions):
    rates: Numbers = ()
    """The shares to delete, such as 0,0.2,0.4. Default: in steps of 0.1, up to 0.8 of scans or 0.4 of phenotypes."""
    patterns: Annotated[int, whole(1, 10_000)] = 20
    """Random patterns of deletion at each rate, each with its own folds."""
    repeats: Annotated[int, whole(1, 10_000)] = 1
    """Repeats of the cross-validation for each pattern."""
    baselines: Annotated[Names, choices("complete-case", "single-task", none=True)] = ("complete-case",)
    """What imputation is compared with: complete-case, single-task, or none."""

    def check(self) -> None:
        super().check()
        for rate in self.rates:
            if not 0 <= rate < 1:
                raise InputError(f"--rates takes shares from 0 to below 1, such as 0.2 for 20%, not {rate:g}.")


@section("Experiment")
class ScanDeletionOptions(DeletionOptions):
    imputers: Annotated[Names, choices(*CONNECTOME_IMPUTERS)] = CONNECTOME_IMPUTERS
    """The connectome imputers to compare: task-average, mean, constant, rmc, knn, or all."""
    mechanism: Annotated[Names, choices("mcar", "motion")] = ("mcar",)
    """Delete scans at random (mcar), with probability proportional to their motion, or both (all)."""

    def check(self) -> None:
        super().check()
        self.require("mechanism", "mcar, motion or all")


@section("Experiment")
class ValueDeletionOptions(DeletionOptions):
    phenotype_imputers: Annotated[Names, choices(*PHENOTYPE_IMPUTERS)] = PHENOTYPE_IMPUTERS
    """The phenotype imputers to compare: pca, pmm, forest, mean, or all."""

    def check(self) -> None:
        super().check()
        if not self.pc1:
            self.require("auxiliary", "the columns from which a deleted target is imputed (or give --pc1)")
