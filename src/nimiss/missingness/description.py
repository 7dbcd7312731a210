"""What `describe` found, and what follows from it in plain words."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nimiss.data.visits import Visits
from nimiss.errors import counted, prose

ALPHA = 0.05


@dataclass(frozen=True)
class Description:
    visits: Visits  # of connectomes, the tasks
    has_order: bool  # False for tasks, from which nobody drops out
    groups: dict[str, dict[str, np.ndarray]]  # for each covariate that makes groups, the people at each level
    covariates: pd.DataFrame  # covariate, p_missing, p_outcome
    outcome: str | None  # the outcome that the tests below are of: the only one, or the average
    little: pd.Series | None  # chisq, df, p
    last_outcome: tuple[float, float] | None  # its odds ratio of leaving for each SD, and the p
    outcomes: int = 1
    last_outcome_z: np.ndarray | None = None  # for each of several outcomes
    dependent: int = 0  # outcomes whose last value predicts dropout, at a false discovery rate of 5%

    @property
    def against_mcar(self) -> list[str]:
        """The evidence that what is missing depends on the outcomes."""
        evidence = []
        if self.last_outcome and self.last_outcome[1] < ALPHA:
            ratio, p = self.last_outcome
            evidence.append(
                f"people with a {'higher' if ratio > 1 else 'lower'} last {self.outcome} were more likely to drop out "
                f"(odds ratio {ratio:.2f} for each SD, {p_text(p)})"
            )
        if self.dependent and self.outcomes > 1:
            evidence.append(f"the last value predicts dropout for {self.dependent:,} of {self.outcomes:,} outcomes")
        if self.little is not None and self.little["p"] < ALPHA:
            evidence.append(f"Little's test rejects it ({self.little_text})")
        return evidence

    @property
    def little_text(self) -> str:
        assert self.little is not None
        return f"χ²({self.little['df']:.0f}) = {self.little['chisq']:.1f}, {p_text(self.little['p'])}"

    def predictors(self, of_outcome: bool | None = None) -> list[str]:
        """The covariates that predict what is missing; if asked, only those that do or do not predict the outcome."""
        table = self.covariates[self.covariates["p_missing"] < ALPHA]
        if of_outcome is not None:
            table = table[table["p_outcome"] < ALPHA if of_outcome else table["p_outcome"] >= ALPHA]
        return list(table["covariate"])

    def headline(self) -> list[str]:
        lines = [self._counts()]
        if self.visits.usable.all():
            return lines
        if evidence := self.against_mcar:
            lines.append(f"The data speak against missingness completely at random (MCAR): {'; '.join(evidence)}.")
        elif self.little is not None or self.last_outcome:
            tests = [f"Little's test: {self.little_text}"] if self.little is not None else []
            tests += [f"last outcome: {p_text(self.last_outcome[1])}"] if self.last_outcome else []
            lines.append(
                f"What is missing shows no clear link to the observed {self.outcome} ({'; '.join(tests)}). "
                "That does not show that it is random."
            )
        if predictors := self.predictors():
            lines.append(f"{'Dropout' if self.has_order else 'Lacking a scan'} depends on {prose(predictors)}.")
        visits = self.visits
        if lost := int(visits.usable[~visits.complete].sum()):
            lines.append(
                f"Use all available data: complete cases alone would discard {lost:,} of "
                f"{counted(int(visits.usable.sum()), 'usable visit' if self.has_order else 'scan')} "
                f"({lost / visits.usable.sum():.0%})."
            )
        return lines

    def _counts(self) -> str:
        visits, people = self.visits, counted(len(self.visits.people), "person", "people")
        complete = f"{int(visits.complete.sum()):,} ({visits.complete.mean():.0%})"
        if not self.has_order:
            return f"Of {people}, {complete} have every scan; {(~visits.usable).mean():.0%} of all scans are missing."
        return (
            f"Of {people}, {complete} were {visits.completeness_text()}, and {int(visits.dropped_out.sum()):,} "
            f"({visits.dropped_out.mean():.0%}) have no usable data at or after the last."
        )


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
