"""Everything that `describe` computes, from people × visits to its tables."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from nimiss.data.outcomes import Outcomes
from nimiss.data.visits import Visits, pattern_counts
from nimiss.missingness import dropout
from nimiss.missingness.covariates import Covariate
from nimiss.missingness.description import Description
from nimiss.missingness.differences import difference_table, retention_table
from nimiss.missingness.little import little_test
from nimiss.missingness.logistic import Logistic, p_of_z
from nimiss.missingness.outcomes import OutcomeTests, outcome_associations

AVERAGE = "average outcome"
_MODEL_COLUMNS = ["outcome", "term", "estimate", "se", "z", "p", "n", "n_events"]
_MCAR_COLUMNS = ["outcome", "chisq", "df", "p", "n", "patterns"]


@dataclass(frozen=True)
class Sample:
    visits: Visits  # of connectomes, the tasks
    has_order: bool  # False for tasks, from which nobody drops out
    covariates: list[Covariate]
    outcomes: Outcomes | None
    measures: dict[str, np.ndarray] = field(default_factory=dict)  # further things to compare people on

    def risks(self) -> dropout.Risks | None:
        return (dropout.dropout_risks if self.has_order else dropout.incompleteness_risks)(self.visits, self.covariates)

    @property
    def outcome(self) -> str | None:
        """What the headline tests are of."""
        if self.outcomes is None:
            return None
        return AVERAGE if self.outcomes.space.size > 1 else str(self.outcomes.space.names()[0])


def describe(
    sample: Sample, risks: dropout.Risks | None, tests: OutcomeTests | None
) -> tuple[Description, dict[str, pd.DataFrame]]:
    """`tests` are those of each outcome, if there are outcomes."""
    average = tests.average[:, :, None] if tests else None
    last = risks.last_values(average) if risks and sample.has_order and average is not None else None
    fit = risks.fit(last) if risks else None
    terms = [*(risks.names if risks else ()), *(() if last is None else [dropout.LAST_OUTCOME])]
    models = [dropout.coefficient_table([None if last is None else sample.outcome], terms, fit)] if fit else []
    mcar = [] if average is None else [pd.DataFrame({"outcome": sample.outcome, **little_test(average)})]
    each = tests if tests and len(tests.observed) > 1 else None
    if each and sample.outcomes and not sample.outcomes.space.is_image:  # images get maps instead
        names = sample.outcomes.space.names()
        models += [dropout.coefficient_table(names, terms, each.dropout)] if each.dropout else []
        mcar.append(pd.DataFrame({"outcome": names, **each.little}))
    tables = {
        "patterns": pattern_counts(sample.visits.seen, sample.visits.usable),
        "retention": _retention(sample),
        "differences": _differences(sample, tests),
        "dropout_model": _stacked(models, _MODEL_COLUMNS),
        "covariates": _roles(sample, risks, last, tests),
        "mcar": _stacked(mcar, _MCAR_COLUMNS).astype(dict.fromkeys(["df", "n", "patterns"], int)),
    }
    description = Description(
        visits=sample.visits,
        has_order=sample.has_order,
        groups={item.name: groups for item in sample.covariates if len(groups := item.groups()) > 1},
        covariates=tables["covariates"],
        outcome=sample.outcome,
        little=mcar[0].iloc[0] if mcar and mcar[0]["p"].notna().all() else None,
        last_outcome=_odds_per_sd(fit, last),
        outcomes=len(each.observed) if each else 1,
        last_outcome_z=each.dropout.estimate[:, -1] / each.dropout.se[:, -1] if each and each.dropout else None,
    )
    return description, tables


def _retention(sample: Sample) -> pd.DataFrame:
    table = retention_table(sample.visits, sample.covariates)
    return (
        table if sample.has_order else table.drop(columns=["n_dropped_out", "n_gap"]).rename(columns={"visit": "task"})
    )


def _differences(sample: Sample, tests: OutcomeTests | None) -> pd.DataFrame:
    """Outcomes are compared at the first visit only: at later ones the others are a selected few."""
    measures = dict(sample.measures)
    if tests:
        for place, label in enumerate(sample.visits.planned[:1] if sample.has_order else sample.visits.planned):
            where = f"at visit {label}" if sample.has_order else f"in task {label}"
            measures[f"{sample.outcome} {where}"] = tests.average[:, place]
    return difference_table(sample.visits.complete, sample.covariates, measures)


def _roles(
    sample: Sample, risks: dropout.Risks | None, last: np.ndarray | None, tests: OutcomeTests | None
) -> pd.DataFrame:
    names = pd.Index([covariate.name for covariate in sample.covariates], name="covariate")
    columns = {
        "p_missing": dropout.covariate_tests(risks, last) if risks else {},
        "p_outcome": outcome_associations(tests.average, sample.covariates, sample.has_order) if tests else {},
    }
    return pd.DataFrame(columns, index=names, dtype=float).reset_index()


def _odds_per_sd(fit: Logistic | None, last: np.ndarray | None) -> tuple[float, float] | None:
    if fit is None or last is None or np.isnan(estimate := fit.estimate[0, -1]):
        return None
    return float(np.exp(estimate * np.nanstd(last, ddof=1))), float(p_of_z(estimate / fit.se[0, -1]))


def _stacked(parts: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)
