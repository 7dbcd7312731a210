"""The order of visits in time, which is seldom that of the alphabet."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from nimiss.data.labels import visit_key

_CLOCK = re.compile(r"(?:interview_|scan_|visit_)?age(?:_\w+)?|\w+_visit_age|years?|months?|weeks?|days?|time", re.I)
_DAYS = {"d": 1.0, "w": 7.0, "m": 365.25 / 12, "y": 365.25}
_UNIT = r"(days?|d|weeks?|wks?|months?|mos?|m|years?|yrs?|y)"
_AMOUNT = r"(\d+(?:\.\d+)?)"
_AMOUNT_THEN_UNIT = re.compile(rf"(?<![\d.]){_AMOUNT}[ _-]?{_UNIT}(?![a-z])")
_UNIT_THEN_AMOUNT = re.compile(rf"(?<![a-z]){_UNIT}[ _-]?{_AMOUNT}")
_ABCD_SESSION = re.compile(r"(\d\d)([sam])")  # the year, then screener, annual or mid-year
_ABCD_PART = {"s": -0.5, "a": 0.0, "m": 0.5}
_STAGES = (
    (re.compile(r"screen|^sc$"), -2.0),
    (re.compile(r"^base|^bl$|^bas\d*$|^pre(?:[ _-]?(?:test|treatment|scan|op))?$|^before$"), -1.0),
    (re.compile(r"^mid$|^during$"), 1e5),
    (re.compile(r"^post(?:[ _-]?(?:test|treatment|scan|op))?$|^after$"), 2e5),
)
_FOLLOW_UP = re.compile(r"(?:follow[ _-]?up|fu|flu)[ _-]?(\d*)")


def clock_column(table: pd.DataFrame, person: np.ndarray) -> str | None:
    """A column of age or time that advances within people. Age is preferred."""
    names = [name for name in table.columns if _CLOCK.fullmatch(name) and table[name].dtype.kind == "f"]
    for name in sorted(names, key=lambda name: ("age" not in name.lower(), len(name))):
        if (table[name].groupby(person).nunique() > 1).any():
            return name
    return None


def times_from_labels(labels: Sequence[str]) -> np.ndarray | None:
    """A number for each label that sorts them in time, if the labels themselves say."""
    keys = [visit_key(label) for label in labels]
    if all(re.fullmatch(r"-?\d+(?:\.\d+)?", key) for key in keys):
        return np.array(keys, dtype=float)
    sessions = [match for key in keys if (match := _ABCD_SESSION.fullmatch(key))]
    if len(sessions) == len(keys):
        return np.array([int(match[1]) + _ABCD_PART[match[2]] for match in sessions])
    times = np.array([_days(key) for key in keys])
    unknown = np.isnan(times)
    if unknown.any() and (times[~unknown] < 0).all():  # a baseline may come before those that are merely counted
        times[unknown] = _counted([key for key, is_unknown in zip(keys, unknown, strict=True) if is_unknown])
    return times if len(set(times[~np.isnan(times)])) == len(times) else None


def times_from_clock(visit: np.ndarray, count: int, person: np.ndarray, clock: np.ndarray) -> np.ndarray | None:
    """Each visit's mean time since a person's first, where that orders all `count` visits."""
    since = pd.Series(clock) - pd.Series(clock).groupby(person).transform("min")
    times = since.groupby(visit).mean().reindex(range(count))
    return times.to_numpy() if times.nunique() == count else None


def _counted(keys: list[str]) -> list[float]:
    """The ranks of labels that differ in one number, as wave1 and wave2 do, or that are dates led by the year."""
    numbers = [tuple(map(int, re.findall(r"\d+", key))) for key in keys]
    if len({re.sub(r"\d+", "#", key) for key in keys}) > 1 or not numbers[0]:
        return [np.nan] * len(keys)
    varying = sum(len(set(place)) > 1 for place in zip(*numbers, strict=True))
    if varying > 1 and not all(re.match(r"\d{4}-", key) for key in keys):
        return [np.nan] * len(keys)
    ranks = {number: rank for rank, number in enumerate(sorted(numbers))}
    return [ranks[number] for number in numbers]


def _days(key: str) -> float:
    for stage, days in _STAGES:
        if stage.search(key):
            return days
    if match := _AMOUNT_THEN_UNIT.search(key):
        return float(match[1]) * _DAYS[match[2][0]]
    if match := _UNIT_THEN_AMOUNT.search(key):
        return float(match[2]) * _DAYS[match[1][0]]
    if match := _FOLLOW_UP.fullmatch(key):
        return 3e5 + int(match[1] or 0)
    return np.nan
