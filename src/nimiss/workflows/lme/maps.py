"""The maps that stand in for the per-outcome tables of `lme` on images."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from nimiss.data.findings import Map
from nimiss.lme.inference import z_of_p
from nimiss.lme.summary import Analysis, FamilyWise, Summary

_Entry = tuple[str | None, str, Callable[[], np.ndarray]]


def maps(summary: Summary, alpha: float) -> list[Map]:
    return [Map(name, *entry) for name, analysis in summary.analyses.items() for entry in _entries(analysis, alpha)]


def _entries(analysis: Analysis, alpha: float) -> Iterator[_Entry]:
    for term, t_test in analysis.t_tests.items():
        yield from _fields(term, t_test, effect="estimate", se="se", df="df", t="t", p="p", pfdr="p_fdr")
        yield term, "z", partial(z_of_p, t_test.p, t_test.estimate)
    for term, f_test in analysis.f_tests.items():
        if np.any(f_test.df1 > 1):  # the F of one column is the square of a t map
            yield from _fields(term, f_test, f="f", df1="df1", df2="df2", p="p", pfdr="p_fdr")
            yield term, "z", partial(z_of_p, f_test.p)
    for term, tested in analysis.family_wise.items():
        yield from _fields(term, tested, pfwe="p", score="statistic")
        if tested.clusters is not None:
            yield term, "cluster", partial(_cluster_numbers, tested, alpha)
    for index, step in enumerate(analysis.steps):
        yield from _fields(f"model {index + 1}: {step.formula}", step, deviance="deviance", aic="aic")
        if index:
            yield from _fields(f"model {index + 1}: {step.formula}", step, chisq="chisq", df="df", p="p")
    for group, counts in analysis.group_counts.items():
        yield group, "nsubjects", counts.view
    for (group, parameter), values in analysis.random.items():
        yield f"{parameter} | {group}", "random", values.view
    names = {"nobs": "n_obs", "nsubjects": "n_subjects", "status": "status", "sigma": "sigma", "deviance": "deviance"}
    yield from _fields(None, analysis, **names, aic="aic")


def _fields(term: str | None, source: object, **attributes: str) -> Iterator[_Entry]:
    for stat, attribute in attributes.items():
        yield term, stat, partial(getattr, source, attribute)


def _cluster_numbers(tested: FamilyWise, alpha: float) -> np.ndarray:
    return np.where(np.isnan(tested.p), np.nan, tested.significant_clusters(alpha))
