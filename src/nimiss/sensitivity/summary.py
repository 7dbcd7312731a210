"""The answers of a sensitivity analysis, as its tables, sentences and report read them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nimiss.data.space import Space
from nimiss.data.visits import Visits
from nimiss.lme.inference import critical_t, p_of_t
from nimiss.lme.status import Status
from nimiss.parallel import Arrays
from nimiss.sensitivity.plan import Failure

STATUS_LABELS = {int(status): status.label for status in (*Status, *Failure)}
FITTED = (Status.OK, Status.SINGULAR)
NOT_ESTIMABLE = "not_estimable"  # the fit stands, but its rows do not determine this test
MOST_SURVIVED = 10.0  # SDs: maps and figures show a finding that never tips as this


@dataclass(frozen=True)
class Shift:
    label: str  # in tables: "all", "arm=drug", or the condition of --shift
    who: str  # in a sentence: "everyone who left"
    tests: tuple[int, ...]  # the tests that it is applied to


@dataclass(frozen=True)
class Estimates:
    """One method's answer at one setting."""

    method: str
    fixed: bool  # whether the user chose `setting`
    setting: np.ndarray  # m; δ, ψ₂ or NaN
    status: np.ndarray  # m
    estimate: np.ndarray  # m × tests, as are `se` and `df`
    se: np.ndarray
    df: np.ndarray

    @cached_property
    def p(self) -> np.ndarray:
        return p_of_t(self.estimate / self.se, self.df)

    def failure(self, outcome: int) -> str:
        """Why an estimate of this outcome is NaN."""
        return NOT_ESTIMABLE if self.status[outcome] in FITTED else STATUS_LABELS[self.status[outcome]]

    @property
    def title(self) -> str:
        name = "MAR" if self.method == "mar" else self.method
        return f"{name}, ψ₂ = {self.setting[0]:g}" if self.fixed else name


@dataclass(frozen=True)
class Summary:
    space: Space
    tests: list[str]
    shifts: list[Shift]
    alpha: float
    psi: tuple[float, ...]
    answers: dict[str, Arrays]  # what `analysis.analyse` returned
    visits: Visits
    flow: list[tuple[str, int]]
    unseen_rows: str  # how they were built, in words
    hazard_covariates: list[str]

    @property
    def sd(self) -> np.ndarray:
        return self.answers["mar"]["sd"]

    @cached_property
    def mar(self) -> Estimates:
        found = self.answers["mar"]
        unset = np.full(self.space.size, np.nan)
        return Estimates("mar", False, unset, found["status"], found["estimate"], found["se"], found["df"])

    @cached_property
    def models(self) -> list[Estimates]:
        """The pattern-mixture and joint models that were fitted, one for each setting."""
        return [
            Estimates(
                method,
                method == "selection" and bool(self.psi),
                *(found[name][:, setting] for name in ("setting", "status", "estimate", "se", "df")),
            )
            for method, found in self.answers.items()
            if method not in ("mar", "tipping")
            for setting in range(found["status"].shape[1])
        ]

    @cached_property
    def significant(self) -> np.ndarray:
        """m × tests, under MAR."""
        return self.mar.p < self.alpha

    def kept(self, model: Estimates, test: int) -> np.ndarray:
        """The MAR findings that are significant under `model` too, with the same sign."""
        same_sign = np.sign(model.estimate[:, test]) == np.sign(self.mar.estimate[:, test])
        return self.significant[:, test] & (model.p[:, test] < self.alpha) & same_sign

    def shifts_of(self, test: int) -> list[int]:
        return [at for at, shift in enumerate(self.shifts) if test in shift.tests]

    def shifted(self, shift: int, delta: np.ndarray, outcomes: np.ndarray | slice = slice(None)) -> Estimates:
        """The estimates of `outcomes` when the unseen values are higher by `delta`, one for each."""
        mar, found = self.mar, self.answers["tipping"]
        estimate = mar.estimate[outcomes] + delta[:, None] * found["slope"][outcomes, :, shift]
        se = np.sqrt(mar.se[outcomes] ** 2 + delta[:, None] ** 2 * found["variance"][outcomes, :, shift])
        return Estimates("tipping", True, delta, mar.status[outcomes], estimate, se, mar.df[outcomes])

    def nearest_tipping(self, test: int) -> tuple[np.ndarray, np.ndarray]:
        """For each outcome, the shift that tips this test soonest, and its δ."""
        shifts = np.array(self.shifts_of(test))
        delta = self.answers["tipping"]["delta"][:, test, shifts]
        nearest = np.abs(delta).argmin(axis=1)
        return shifts[nearest], delta[np.arange(len(delta)), nearest]

    def survives(self, test: int) -> np.ndarray:
        """The largest shift, in SDs, that each finding survives: 0 where there is none, and NaN without a fit."""
        return np.minimum(np.abs(self.nearest_tipping(test)[1]) / self.sd, MOST_SURVIVED) * self.significant[:, test]

    def strongest(self, test: int) -> int:
        """The outcome with the clearest evidence under MAR."""
        return int(np.nan_to_num(np.abs(self.mar.estimate / self.mar.se)[:, test], nan=-1).argmax())

    def name(self, outcome: int) -> str:
        """'lh_insula', or 'the voxel at -38, 18, 24 mm'."""
        noun, positions = self.space.noun[0], self.space.positions()
        if positions is not None and np.isfinite(positions[outcome]).all():
            return f"the {noun} at {', '.join(str(round(mm)) for mm in positions[outcome])} mm"
        name = str(self.space.names([outcome])[0])
        return f"{noun} {name}" if self.space.is_image or name.isdecimal() else name

    def margin(self, se: np.ndarray, df: np.ndarray) -> np.ndarray:
        """Half the width of a confidence interval."""
        return critical_t(df, self.alpha) * se
