"""Who leaves: the discrete-time dropout model (Eq. 14 of Matta et al.), and its analogue for missing scans."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from nimiss.data.visits import Visits
from nimiss.formula.rank import independent_columns
from nimiss.missingness.covariates import Covariate
from nimiss.missingness.logistic import Logistic, fit_logistic, p_of_z

LAST_OUTCOME = "last_outcome"


@dataclass(frozen=True)
class Risks:
    """One row for each chance that a person had to leave."""

    person: np.ndarray
    visit: np.ndarray  # at which they were last seen
    event: np.ndarray
    strata: np.ndarray  # rows × visits before which some left and some stayed
    x: np.ndarray  # rows × covariate columns
    names: tuple[str, ...]  # of the strata, then of the columns
    owners: tuple[str, ...]  # each column's covariate
    lacking: int  # rows left out for want of a covariate

    def last_values(self, values: np.ndarray) -> np.ndarray:
        """Rows × outcomes: the latest observed of people × visits × outcomes."""
        last = values[self.person, self.visit]
        for back in range(1, self.visit.max(initial=0) + 1):
            rows = np.flatnonzero((self.visit >= back) & np.isnan(last).any(axis=1))
            earlier = values[self.person[rows], self.visit[rows] - back]
            last[rows] = np.where(np.isnan(last[rows]), earlier, last[rows])
        return last

    def fit(self, last: np.ndarray | None = None) -> Logistic:
        return fit_logistic(self.strata, self.x, self.event, last)


def dropout_risks(visits: Visits, covariates: Sequence[Covariate]) -> Risks | None:
    """After each usable visit but the last planned, a person returns at some time or never does."""
    person, visit = np.nonzero(visits.usable[:, :-1])
    final = len(visits.planned) - 1 - np.argmax(visits.usable[:, ::-1], axis=1)
    event = visits.dropped_out[person] & (visit == final[person])
    return _risks(person, visit, event, [f"before {label}" for label in visits.planned[1:]], covariates)


def incompleteness_risks(visits: Visits, covariates: Sequence[Covariate]) -> Risks | None:
    """Tasks have no order, so each person has one chance: to lack a scan or not."""
    person = np.arange(len(visits.people))
    return _risks(person, np.zeros_like(person), ~visits.complete, ["(Intercept)"], covariates)


def _risks(
    person: np.ndarray, visit: np.ndarray, event: np.ndarray, strata: list[str], covariates: Sequence[Covariate]
) -> Risks | None:
    """None if nobody, or everybody, leaves. Visits at which that is so say nothing about who does."""
    known = np.ones(len(person), dtype=bool)
    for covariate in covariates:
        known &= ~np.isnan(covariate.values[person, visit])
    left, stayed = (np.bincount(visit[known & chosen], minlength=len(strata)) for chosen in (event, ~event))
    mixed = np.flatnonzero((left > 0) & (stayed > 0))
    if not len(mixed):
        return None
    rows = known & np.isin(visit, mixed)
    person, visit, event = person[rows], visit[rows], event[rows]
    intercepts = (visit[:, None] == mixed).astype(float)
    x, names, owners = covariate_design(covariates, person, visit, intercepts)
    return Risks(person, visit, event, intercepts, x, (*(strata[at] for at in mixed), *names), owners, (~known).sum())


def covariate_design(
    covariates: Sequence[Covariate], person: np.ndarray, visit: np.ndarray, intercepts: np.ndarray
) -> tuple[np.ndarray, tuple[str, ...], tuple[str, ...]]:
    """The columns that add something to those before them, with their names and their covariates'."""
    columns = [
        (name, covariate.name, column)
        for covariate in covariates
        for name, column in covariate.columns(covariate.values[person, visit]).items()
    ]
    first = intercepts.shape[1]
    whole = np.column_stack([intercepts, *(column for _, _, column in columns)])
    kept = [position for position in independent_columns(whole) if position >= first]
    chosen = [columns[position - first] for position in kept]
    return whole[:, kept], tuple(name for name, _, _ in chosen), tuple(owner for _, owner, _ in chosen)


def coefficient_table(outcomes: Sequence[str | None] | np.ndarray, terms: Sequence[str], fit: Logistic) -> pd.DataFrame:
    z = (fit.estimate / fit.se).ravel()
    return pd.DataFrame(
        {
            "outcome": np.repeat(np.asarray(outcomes, dtype=object), len(terms)),
            "term": np.tile(np.asarray(terms, dtype=object), len(outcomes)),
            "estimate": fit.estimate.ravel(),
            "se": fit.se.ravel(),
            "z": z,
            "p": p_of_z(z),
            "n": np.repeat(fit.rows, len(terms)),
            "n_events": np.repeat(fit.events, len(terms)),
        }
    )


def covariate_tests(risks: Risks, last: np.ndarray | None) -> dict[str, float]:
    """Each covariate's likelihood-ratio p, which stays valid where nobody at one of its levels left."""
    full = risks.fit(last).deviance[0]
    tests = {}
    for name in dict.fromkeys(risks.owners):
        own = np.array(risks.owners) == name
        without = fit_logistic(risks.strata, risks.x[:, ~own], risks.event, last).deviance[0]
        tests[name] = float(chdtrc(own.sum(), max(without - full, 0)))
    return tests
