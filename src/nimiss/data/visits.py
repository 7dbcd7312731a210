"""Who was planned, seen, excluded, complete or dropped out. Nothing else decides it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Completeness:
    """Who is a complete case."""

    least: int | None = None  # planned visits; None asks for all of them, in every condition
    condition: np.ndarray | None = None  # rows; a code for each of the conditions within a visit
    times: pd.Series | None = None  # rows; visits count only if they lie `gap` apart in these
    gap: float = 0.0


@dataclass(frozen=True)
class Visits:
    people: tuple[str, ...]
    planned: tuple[str, ...]  # in order of time
    person: np.ndarray  # rows; a position in `people`
    visit: np.ndarray  # rows; a position in `planned`, or -1 if unplanned
    reached: np.ndarray  # rows; the last planned visit at or before the row's own, or -1
    observed: np.ndarray  # rows; some outcome was measured
    excluded: np.ndarray  # rows; failed quality control
    rule: Completeness = Completeness()
    age: pd.Series | None = None  # rows; age or time, where the table has it

    @cached_property
    def kept(self) -> np.ndarray:
        """Rows that were measured and passed quality control."""
        return self.observed & ~self.excluded

    @cached_property
    def seen(self) -> np.ndarray:
        """People × planned visits, before exclusion."""
        return self._grid(self.observed)

    @cached_property
    def usable(self) -> np.ndarray:
        """People × planned visits, after exclusion."""
        return self._grid(self.kept)

    @cached_property
    def last_seen(self) -> np.ndarray:
        """The last planned visit at or after which each person has usable data, or -1.

        Someone who missed a visit but came at an unplanned one soon after had not yet left.
        """
        last = np.full(len(self.people), -1)
        np.maximum.at(last, self.person[self.kept], self.reached[self.kept])
        return last

    @cached_property
    def dropped_out(self) -> np.ndarray:
        return self.last_seen < len(self.planned) - 1

    @cached_property
    def has_gap(self) -> np.ndarray:
        """People who missed a planned visit and came back."""
        return (~self.usable & (np.arange(len(self.planned)) <= self.last_seen[:, None])).any(axis=1)

    @cached_property
    def complete(self) -> np.ndarray:
        rule = self.rule
        counted = self.usable
        if rule.least is None and rule.condition is not None:
            counted = counted & self._in_every_condition(rule.condition)
        visits = counted.sum(axis=1)
        if rule.times is not None:
            visits = _spaced(counted, self.means(rule.times.to_numpy()), rule.gap)
        return visits >= (rule.least or len(self.planned))

    def completeness_text(self) -> str:
        """Who is a complete case, to follow "people who were"."""
        rule = self.rule
        text = f"seen at {rule.least} or more visits" if rule.least else "seen at every planned visit"
        if rule.least is None and rule.condition is not None:
            text += " in every condition"
        return text if rule.times is None else f"{text}, at least {rule.gap:g} apart in {rule.times.name}"

    def means(self, values: np.ndarray) -> np.ndarray:
        """People × planned visits: the mean of `values` over the kept rows of each, or NaN."""
        rows = self.kept & (self.visit >= 0) & ~np.isnan(values)
        cells = self.person[rows] * len(self.planned) + self.visit[rows]
        totals, counts = (np.bincount(cells, weights, self.seen.size) for weights in (values[rows], None))
        return (totals / np.where(counts > 0, counts, np.nan)).reshape(self.seen.shape)

    def _grid(self, rows: np.ndarray) -> np.ndarray:
        grid = np.zeros((len(self.people), len(self.planned)), dtype=bool)
        rows = rows & (self.visit >= 0)
        grid[self.person[rows], self.visit[rows]] = True
        return grid

    def _in_every_condition(self, condition: np.ndarray) -> np.ndarray:
        """A condition belongs to a visit if most of the people seen then had it."""
        whole = np.ones(self.seen.shape, dtype=bool)
        for code in np.unique(condition[condition >= 0]):
            is_planned = self._grid(self.observed & (condition == code)).sum(axis=0) > self.seen.sum(axis=0) / 2
            whole &= self._grid(self.kept & (condition == code)) | ~is_planned
        return whole


def pattern_counts(before: np.ndarray, after: np.ndarray) -> pd.DataFrame:
    """How many people have each pattern, such as 110, before and after exclusion. The commonest is first."""
    counts = {"n": _patterns(before).value_counts(), "n_after_exclusion": _patterns(after).value_counts()}
    table = pd.DataFrame(counts).fillna(0).astype(int).rename_axis("pattern").reset_index()
    return table.sort_values(["n", "n_after_exclusion", "pattern"], ascending=False, ignore_index=True)


def _patterns(present: np.ndarray) -> pd.Series:
    digits = np.ascontiguousarray(present.astype(np.uint8) + ord("0"))
    return pd.Series(digits.view(f"S{present.shape[1]}").ravel().astype(str))


def _spaced(counted: np.ndarray, times: np.ndarray, gap: float) -> np.ndarray:
    """The most visits of each person that lie `gap` apart. Taking the earliest each time is optimal."""
    visits, last = np.zeros(len(counted), dtype=int), np.full(len(counted), -np.inf)
    for time in np.sort(np.where(counted, times, np.nan), axis=1).T:
        far = time - last >= gap * (1 - 1e-9)  # 10.3 - 10.1 is a hair under 0.2
        visits += far
        last = np.where(far, time, last)
    return visits
