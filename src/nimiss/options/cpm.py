"""Options of prediction. The simulations share `PredictionOptions`."""

from typing import Annotated, Any, Literal

from cyclopts import Parameter

from nimiss.errors import InputError
from nimiss.options.base import AS_TYPED, Coerce, Names, Source, Text, between, choices, section, split_list, whole
from nimiss.options.connectomes import ConnectomeOptions
from nimiss.options.impute import PHENOTYPE_IMPUTERS

CONNECTOME_IMPUTERS = ("task-average", "mean", "constant", "rmc", "knn")
LEAVE_ONE_OUT = "loo"


def selection_rule(value: Any) -> str:
    """One value of --select, as the result tables spell it."""
    text = str(value).strip().lower()
    if text in ("none", "auto"):
        return text
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = 0
    if text.endswith("%") and 0 < number <= 100:
        return f"{number:g}%"
    if not text.endswith("%") and 0 < number < 1:
        return f"{number:g}"
    raise ValueError(f"takes a p-value between 0 and 1, a share of edges such as 5%, none or auto, not '{value}'.")


def _selection_rules(value: Any) -> tuple[str, ...]:
    items = split_list(value) if isinstance(value, str) else value if hasattr(value, "__iter__") else [value]
    return tuple(dict.fromkeys(map(selection_rule, items)))


def _fold_count(value: Any) -> int | str:
    text = str(value).strip().lower()
    if text == LEAVE_ONE_OUT:
        return text
    if not text.isdecimal() or int(text) < 2:
        raise ValueError(f"takes a whole number from 2 up, or {LEAVE_ONE_OUT} to leave one out, not '{value}'.")
    return int(text)


@section("People")
class PeopleOptions(ConnectomeOptions):
    table: Source = None
    """One row for each person."""
    id: Text = None
    """The table's column of people. Default: the usual ID column."""


@section("Prediction")
class PredictionOptions(PeopleOptions):
    target: Names = ()
    """The columns to predict; globs such as "nih_*" work. Text, or two values, are classes."""
    pc1: bool = False
    """Predict the first principal component of the target columns."""
    imputers: Annotated[Names, choices(*CONNECTOME_IMPUTERS)] = ("task-average",)
    """How missing edges are filled: task-average, mean, constant, rmc, knn, or all."""
    baselines: Annotated[Names, choices("complete-case", "single-task", none=True)] = ("complete-case", "single-task")
    """What imputation is compared with: complete-case, single-task, or none."""
    auxiliary: Names = ()
    """Columns that help to impute the target of training people."""
    phenotype_imputers: Annotated[Names, choices(*PHENOTYPE_IMPUTERS, "none")] = ()
    """pca, pmm, forest, mean, none, or all. Default: pca with --auxiliary or --pc1, else none."""
    components: Annotated[int | None, whole(0, 1000)] = None
    """Components of the pca imputer. Default: by generalised cross-validation."""
    covariates: Names = ()
    """Confounds, regressed out of the edges and of a numeric target in each fold."""
    groups: Text = None
    """A column of families or sites, which stay within one fold."""
    select: Annotated[Names, Coerce(_selection_rules)] = ("0.01",)
    """Edges to keep: below a p-value, the best N%, none (no selection) or auto. A list runs each."""
    model: Literal["ridge", "svm", "sum"] | None = None
    """Default: ridge for a number, svm for classes. sum is the classic model on summed edges."""
    penalty: Annotated[float | None, between(0)] = None
    """Ridge's penalty, as scikit-learn's alpha. Default: tuned in each fold."""
    tuning: Literal["nested", "paper"] = "nested"
    """nested selects edges again in each inner fold; paper selects once, and picks too small a penalty."""
    folds: Annotated[Any, Coerce(_fold_count), AS_TYPED, Parameter(metavar="N")] = 10
    """The number of folds, or loo to leave out one person or group at a time."""
    repeats: Annotated[int, whole(1, 10_000)] = 10
    """Repeats of the cross-validation, each with new folds."""

    def check(self) -> None:
        super().check()
        self.require("table", "a table with one row for each person, which holds the target")
        self.require("target", "the column of the table to predict")
        self.require("imputers", "at least one of " + ", ".join(CONNECTOME_IMPUTERS))
        self.require("select", "a p-value, a share such as 5%, none or auto")
        if self.tuning == "paper" and "auto" in self.select:
            raise InputError("--select auto compares thresholds in inner folds, so it needs --tuning nested.")


@section("Prediction")
class CpmOptions(PredictionOptions):
    test_on: Literal["complete", "all"] = "complete"
    """Test on complete people, as in the paper, or on everyone whose target is observed."""
    permutations: Annotated[int, whole(0, 100_000)] = 0
    """Permutations of the phenotypes, for a p-value against chance."""
