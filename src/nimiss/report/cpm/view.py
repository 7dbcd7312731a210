"""One target's part of a prediction's tables, and the words for its methods and scores."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nimiss.cpm.details import TargetDetails
from nimiss.cpm.inputs import COMPLETE_CASE, MISSINGNESS_ONLY, NO_IMPUTER, Method
from nimiss.data.findings import Findings
from nimiss.report.style import BLUE, GREEN, GREY, ORANGE

METHOD_COLUMNS = list(Method._fields)
METRIC_NAMES = {
    "r2": "R²",
    "r": "r",
    "mae": "MAE",
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
}
GAIN = "a gain"
TESTED_ON = {"complete": "complete people", "all": "everyone"}


@dataclass(frozen=True)
class TargetView:
    findings: Findings
    target: TargetDetails
    suffix: str  # tells this target's figure files from the others'

    def rows(self, table: str, method: Method | None = None) -> pd.DataFrame:
        rows = self.findings.table(table)
        rows = rows[rows["target"] == self.target.name]
        return rows if method is None else rows[is_method(rows, method)]

    def leading(self, table: str) -> pd.DataFrame:
        """The rows of `summary` or `scores` that have the leading score."""
        rows = self.rows(table)
        return rows[(rows["metric"] == self.target.metric) & rows["mean" if table == "summary" else "value"].notna()]

    @property
    def metric(self) -> str:
        return METRIC_NAMES[self.target.metric]

    @property
    def baseline(self) -> Method:
        return Method(COMPLETE_CASE, NO_IMPUTER, self.target.lead.select)

    @property
    def tested_on(self) -> list[str]:
        """Complete people first: only there can every method be compared."""
        return [who for who in TESTED_ON if who in set(self.leading("summary")["tested_on"])]

    def lead_summary(self) -> pd.DataFrame:
        """No row if the lead method could not be scored, else one."""
        rows = self.leading("summary")
        return rows[is_method(rows, self.target.lead) & rows["tested_on"].isin(self.tested_on[:1])]

    def readings(self, rows: pd.DataFrame) -> np.ndarray:
        """What may be said of each row of `summary`. No gain is claimed for a method that does not beat chance."""
        scored = rows[[*METHOD_COLUMNS, "tested_on"]].itertuples(index=False)
        cases = {
            "may be chance": np.array(
                [(Method(*method), who) not in self.target.above_chance for *method, who in scored]
            ),
            GAIN: rows["gain_low"] > 0,
            "a loss": rows["gain_high"] < 0,
            "not settled": rows["gain_low"].notna(),
        }
        return np.select(list(cases.values()), list(cases), "")


def is_method(rows: pd.DataFrame, method: Method) -> pd.Series:
    return (rows[METHOD_COLUMNS] == list(method)).all(axis=1)


def methods_of(rows: pd.DataFrame) -> list[Method]:
    """Imputers first and baselines last, each in the order of the run."""
    methods = [Method(*row) for row in rows[METHOD_COLUMNS].drop_duplicates().itertuples(index=False)]
    return sorted(methods, key=lambda method: (BLUE, ORANGE, GREEN, GREY).index(method_colour(method)))


def method_name(method: Method) -> str:
    return (
        method.imputer if method.phenotype_imputer == NO_IMPUTER else f"{method.imputer} + {method.phenotype_imputer}"
    )


def method_colour(method: Method) -> str:
    if method.imputer.startswith("only-"):
        return GREEN
    return {COMPLETE_CASE: ORANGE, MISSINGNESS_ONLY: GREY}.get(method.imputer, BLUE)


def rule_name(select: str) -> str:
    if select in ("none", "auto"):
        return {"none": "all edges", "auto": "tuned"}[select]
    return f"best {select}" if select.endswith("%") else f"p < {select}"
