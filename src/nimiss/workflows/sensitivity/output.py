"""A sensitivity analysis as tables, or for images as maps."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from nimiss.data.file_names import file_labels
from nimiss.data.findings import Map
from nimiss.sensitivity.analysis import JOINT_METHODS
from nimiss.sensitivity.summary import FITTED, NOT_ESTIMABLE, STATUS_LABELS, Estimates, Summary

DEFAULT_DELTAS = (-1.0, -0.5, 0.5, 1.0)  # in SDs of each outcome
_MIXTURE_PARTS = ("completers", "completers_se", "difference", "difference_se")
Block = dict[str, Any]  # one row for each outcome: a column is an array, or one value for all


def result_tables(summary: Summary, deltas: tuple[float, ...]) -> dict[str, Any]:
    blocks: dict[str, Callable[[Summary], Iterator[Block]]] = {"sensitivity": partial(_estimates, deltas=deltas)}
    if "tipping" in summary.answers:
        blocks["tipping"] = _tipping_points
    if "pattern-mixture" in summary.answers:
        blocks["pattern_mixture"] = _patterns
    if any(found.method in JOINT_METHODS and not found.fixed for found in summary.models):
        blocks["dependence"] = _dependence
    return {name: partial(_table, summary, function) for name, function in blocks.items()}


def _table(summary: Summary, function: Callable[[Summary], Iterator[Block]]) -> pd.DataFrame:
    """The blocks' rows, an outcome at a time."""
    blocks, m = list(function(summary)), summary.space.size
    columns = {}
    for name in blocks[0]:
        parts = [block[name] for block in blocks]
        if name == "outcome":
            columns[name] = _texts(summary.space.names(), np.repeat(np.arange(m), len(blocks)))
        elif name in ("method", "term", "shift"):
            columns[name] = _texts(parts, np.tile(np.arange(len(blocks)), m))
        else:
            columns[name] = np.stack([np.broadcast_to(part, m) for part in parts], axis=1).ravel()
    if "status" in columns:
        labels = [STATUS_LABELS.get(code) for code in range(max(STATUS_LABELS) + 1)]
        columns["status"] = _texts([*labels, NOT_ESTIMABLE], columns["status"])
    return pd.DataFrame(columns, copy=False)


def _texts(texts: Any, places: np.ndarray) -> Any:
    return pd.array(texts, dtype="str").take(places)


def _status(found: Estimates, test: int) -> np.ndarray:
    """The fit's status, or -1 where it stands but its rows cannot estimate this test."""
    stands = np.isin(found.status, FITTED)
    return np.where(stands & np.isnan(found.estimate[:, test]), -1, found.status.astype(int))


def _estimates(summary: Summary, deltas: tuple[float, ...]) -> Iterator[Block]:
    rows: list[tuple[Estimates, Any]] = [(summary.mar, None)]
    if "tipping" in summary.answers:
        settings = [np.full(len(summary.sd), delta) for delta in deltas] or [sds * summary.sd for sds in DEFAULT_DELTAS]
        rows += [(summary.shifted(at, delta), shift) for at, shift in enumerate(summary.shifts) for delta in settings]
    rows += [(found, None) for found in summary.models]
    for test, term in enumerate(summary.tests):
        for found, shift in rows:
            if shift is None or test in shift.tests:
                yield {
                    "method": found.method,
                    "outcome": None,
                    "term": term,
                    "shift": shift and shift.label,
                    "setting": found.setting,
                    **{name: getattr(found, name)[:, test] for name in ("estimate", "se", "p")},
                    "status": _status(found, test),
                }


def _tipping_points(summary: Summary) -> Iterator[Block]:
    for test, term in enumerate(summary.tests):
        for shift in summary.shifts_of(test):
            delta = summary.answers["tipping"]["delta"][:, test, shift]
            yield {
                "outcome": None,
                "term": term,
                "shift": summary.shifts[shift].label,
                "delta": delta,
                "delta_sd": delta / summary.sd,
                "p_mar": summary.mar.p[:, test],
            }


def _patterns(summary: Summary) -> Iterator[Block]:
    found = summary.answers["pattern-mixture"]
    for test, term in enumerate(summary.tests):
        parts = {name: found[name][:, test] for name in _MIXTURE_PARTS}
        yield {"outcome": None, "term": term, **parts, "share": found["share"], "deviance": found["deviance"]}


def _dependence(summary: Summary) -> Iterator[Block]:
    for model in summary.models:
        if model.method in JOINT_METHODS and not model.fixed:
            found = {name: values[:, 0] for name, values in summary.answers[model.method].items()}
            yield {
                "method": model.method,
                "outcome": None,
                "chisq": found["chisq"],
                "df": found["links"],
                "p": chdtrc(found["links"], found["chisq"]),
                "deviance": found["deviance"],
                "status": model.status,
            }


def result_maps(summary: Summary, deltas: tuple[float, ...]) -> list[Map]:
    maps = [*_estimate_maps(summary, "mar", lambda: summary.mar), _map("mar", None, "status", summary.mar.status)]
    maps += [_map("mar", None, name, summary.answers["mar"][name]) for name in ("sd", "dropouts")]
    if "tipping" in summary.answers:
        maps += _tipping_maps(summary, deltas)
    for found in summary.models:
        analysis = f"{found.method}_psi-{_number_label(found.setting[0])}" if found.fixed else found.method
        maps += _estimate_maps(summary, analysis, partial(_itself, found))
        maps.append(_map(analysis, None, "status", found.status))
        if found.method == "selection" and not found.fixed:
            maps.append(_map(analysis, None, "psi", found.setting))
    return maps


def _tipping_maps(summary: Summary, deltas: tuple[float, ...]) -> Iterator[Map]:
    labels = file_labels(shift.label for shift in summary.shifts)
    for test, term in enumerate(summary.tests):
        yield _map("tipping", term, "survives", summary.survives(test))
        for shift in summary.shifts_of(test):
            analysis = f"tipping_shift-{labels[summary.shifts[shift].label]}"
            delta = summary.answers["tipping"]["delta"][:, test, shift]
            yield _map(analysis, term, "delta", delta)
            yield _map(analysis, term, "delta_sd", delta / summary.sd)
            for value in deltas:
                found = partial(summary.shifted, shift, np.broadcast_to(value, len(delta)))
                moved = _estimate_maps(summary, f"{analysis}_delta-{_number_label(value)}", found)
                yield from (item for item in moved if item.term == term)


def _estimate_maps(summary: Summary, analysis: str, found: Callable[[], Estimates]) -> Iterator[Map]:
    def values(name: str, test: int) -> np.ndarray:
        return getattr(found(), name)[:, test]

    for test, term in enumerate(summary.tests):
        for stat, name in (("effect", "estimate"), ("se", "se"), ("p", "p")):
            yield Map(analysis, term, stat, partial(values, name, test))


def _map(analysis: str, term: str | None, stat: str, values: np.ndarray) -> Map:
    return Map(analysis, term, stat, partial(_itself, values))


def _itself(value: Any) -> Any:
    return value


def _number_label(value: float) -> str:
    """-0.5 as m0p5, for a file name."""
    return repr(float(value)).removesuffix(".0").translate(str.maketrans("-.", "mp", "+"))
