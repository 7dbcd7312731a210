"""What every sensitivity method is given: the study as it was planned, the question, and the MAR answer."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from nimiss.data.design import Design, RandomTerm
from nimiss.lme.fit import MixedModel
from nimiss.lme.fits import Fits
from nimiss.lme.gls import independent_blocks

NEVER_SEEN = -2
_FEWEST_BLOCKS = 30


class Failure(IntEnum):
    """Why a method has no answer. The numbers stand in status maps beside those of lme's Status."""

    DIVERGED = 20  # the likelihood keeps rising as the link to the unseen grows
    NOT_IDENTIFIED = 21
    NO_DROPOUT = 22

    @property
    def label(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Plan:
    """Every row that the study meant to collect: first those that the model was fitted to, then the unseen."""

    design: Design
    seen_rows: int
    position: np.ndarray  # rows; k at planned visit k, and a fraction between two planned visits
    visits: int
    covariates: np.ndarray  # people × between-person covariates, for the hazard of leaving

    @property
    def people(self) -> int:
        return len(self.covariates)

    @cached_property
    def seen_design(self) -> Design:
        return self.design.take(np.arange(self.seen_rows))

    @cached_property
    def after_dropout(self) -> np.ndarray:
        """The rows after the last at which a person has any outcome. A single outcome can end sooner."""
        last = np.full(self.people, -np.inf)
        np.maximum.at(last, self.seen_design.subjects, self.position[: self.seen_rows])
        return self.position > last[self.design.subjects]

    @cached_property
    def seen_model(self) -> MixedModel:
        return MixedModel(self.seen_design)

    @cached_property
    def model(self) -> MixedModel:
        return MixedModel(self.design)

    @cached_property
    def blocks(self) -> np.ndarray:
        """For each row, who is taken to leave independently: its family, or else its person. Sites are too few."""
        design = self.design
        person = RandomTerm("person", design.subjects, design.x[:, :0], ())
        terms = [term for term in design.random if len(np.unique(term.codes)) >= _FEWEST_BLOCKS]
        blocks = independent_blocks(replace(design, random=(person, *terms)))
        return blocks if blocks.max() + 1 >= _FEWEST_BLOCKS else design.subjects

    @cached_property
    def factors_beyond_person(self) -> list[str]:
        """The grouping factors of random effects that are not simply the person."""
        subjects = self.design.subjects
        return list(dict.fromkeys(term.group for term in self.design.random if not _same_groups(term.codes, subjects)))

    @cached_property
    def slots(self) -> np.ndarray:
        """A place for each row among its person's: the planned visit, or one after them all for any further row."""
        subjects, planned = self.design.subjects, self.position == np.floor(self.position)
        slots = np.where(planned, self.position, -1).astype(np.intp)
        further = np.ones(len(slots), dtype=bool)
        further[np.unique(subjects * (self.visits + 1) + slots + 1, return_index=True)[1]] = False
        rows = np.flatnonzero(further | ~planned)
        rows = rows[np.argsort(subjects[rows], kind="stable")]
        slots[rows] = self.visits + np.arange(len(rows)) - np.searchsorted(subjects[rows], subjects[rows])
        return slots

    @cached_property
    def has_repeats(self) -> bool:
        """Whether someone has several rows at one planned visit."""
        return bool(np.any((self.slots >= self.visits) & (self.position == np.floor(self.position))))


@dataclass(frozen=True)
class Question:
    contrasts: np.ndarray  # tests × coefficients
    shifts: np.ndarray  # shifts × rows: who moves
    alpha: float = 0.05
    psi: tuple[float, ...] = ()  # values at which to fix ψ₂, per outcome SD; none to estimate it
    reml: bool = True
    observed: bool = True


@dataclass(frozen=True)
class Reference:
    """A chunk of m outcomes, fitted under MAR."""

    y: np.ndarray  # seen rows × m
    fits: Fits
    estimate: np.ndarray  # m × tests, as are `se` and `df`
    se: np.ndarray
    df: np.ndarray
    sd: np.ndarray  # m; of all observed values
    reached: np.ndarray  # people × m; the last planned visit at or before the last value, or NEVER_SEEN


def dropped_out(reached: np.ndarray, visits: int) -> np.ndarray:
    return (reached > NEVER_SEEN) & (reached < visits - 1)


def _same_groups(one: np.ndarray, other: np.ndarray) -> bool:
    pairs = len(np.unique(one.astype(np.int64) * (other.max() + 1) + other))
    return pairs == len(np.unique(one)) == len(np.unique(other))
