"""What an expression can stand for, and how one kind is read as another.

Conversions raise `Misuse`, to which the evaluator adds the expression at fault.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from nimiss.data.labels import label_key
from nimiss.errors import listing, suggestion
from nimiss.formula.syntax import Constant


class Misuse(Exception):
    """A value of the wrong kind, or out of range."""


@dataclass(frozen=True)
class Truth:
    """1, 0, or NaN where a missing value leaves the answer unknown."""

    values: np.ndarray


@dataclass(frozen=True)
class Basis:
    """The columns of a polynomial or a spline."""

    matrix: np.ndarray


Value: TypeAlias = np.ndarray | pd.Categorical | Truth | Basis | Constant | list

_TRUE_OR_FALSE = {"true": 1.0, "false": 0.0}


def _label_number(label: object) -> float:
    try:
        return _TRUE_OR_FALSE[str(label).casefold()] if str(label).isalpha() else float(str(label))
    except (KeyError, ValueError):
        return np.nan


def by_level(factor: pd.Categorical, of_each_level: Sequence[float] | np.ndarray) -> np.ndarray:
    return np.append(np.asarray(of_each_level, dtype=float), np.nan)[factor.codes]


def as_numbers(value: Value) -> np.ndarray:
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, Truth):
        return value.values
    if isinstance(value, Constant):
        if np.isnan(number := _label_number(value.text)):
            raise Misuse(f"'{value.text}' is not a number")
        return np.array(number)
    if isinstance(value, pd.Categorical):
        numbers = by_level(value, [_label_number(level) for level in value.categories])
        if (words := np.isnan(numbers) & (value.codes >= 0)).any():
            raise Misuse(f"numbers are needed, not labels such as '{value[words][0]}'")
        return numbers
    raise Misuse("one column of numbers is needed, not a list, a polynomial or a spline")


def as_number(value: Value) -> float:
    numbers = as_numbers(value)
    if numbers.ndim or not np.isfinite(numbers):
        raise Misuse("a setting must be one finite number")
    return float(numbers)


def as_whole(value: Value, least: int, most: int) -> int:
    number = as_number(value)
    if not (number.is_integer() and least <= number <= most):
        raise Misuse(f"a whole number from {least:,} to {most:,} is needed, not {number:g}")
    return int(number)


def as_list(value: Value) -> list:
    return value if isinstance(value, list) else [value]


def as_truth(value: Value) -> np.ndarray:
    try:
        numbers = as_numbers(value)
        if np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
            return numbers
    except Misuse:
        pass
    raise Misuse("a condition is needed, such as age > 12 or site == 'B'")


def as_label(value: Value) -> str:
    return value.text if isinstance(value, Constant) else f"{as_number(value):.15g}"


def as_factor(value: Value) -> pd.Categorical:
    """Levels are text, in R's order."""
    if isinstance(value, pd.Categorical):
        return value
    numbers = as_numbers(value)
    if not numbers.ndim:
        raise Misuse("a column is needed, not a constant")
    if isinstance(value, Truth):
        return pd.Categorical.from_codes(np.nan_to_num(numbers, nan=-1).astype(int), ["FALSE", "TRUE"])
    codes, levels = pd.factorize(numbers + 0.0, sort=True)
    labels = [f"{level:.0f}" if level.is_integer() else f"{level:.15g}" for level in levels]
    return pd.Categorical(np.array([*labels, None], dtype=object)[codes], list(dict.fromkeys(labels)))


class Levels:
    """Finds the level that a user means: as typed, else in another case or without `sub-`, else the same number."""

    def __init__(self, factor: pd.Categorical) -> None:
        self.labels = list(factor.categories)
        self._positions: dict[Callable, dict] = {}

    def _matches(self, label: str) -> list[int]:
        for key in (str, label_key, _label_number):
            if key not in self._positions:
                self._positions[key] = defaultdict(list)
                for position, level in enumerate(self.labels):
                    self._positions[key][key(level)].append(position)
            if not pd.isna(key(label)) and (found := self._positions[key].get(key(label))):
                return found
        return []

    def find(self, label: str) -> str:
        found = [self.labels[position] for position in self._matches(label)]
        if not found:
            raise Misuse(f"there is no level '{label}'. {suggestion(label, self.labels).removesuffix('.')}")
        if len(found) > 1:
            raise Misuse(f"'{label}' could be any of {listing(found)}")
        return found[0]

    def among(self, labels: Sequence[str]) -> np.ndarray:
        """Whether each level is one of these. Where levels are numbers, a number that none has is no mistake."""
        numeric = not any(np.isnan(_label_number(level)) for level in self.labels)
        wanted = {
            self.find(label)
            for label in labels
            if self._matches(label) or not numeric or np.isnan(_label_number(label))
        }
        return np.array([level in wanted for level in self.labels])


def with_first(factor: pd.Categorical, label: str) -> pd.Categorical:
    first = Levels(factor).find(label)
    return factor.reorder_categories([first, *factor.categories.drop(first)])
