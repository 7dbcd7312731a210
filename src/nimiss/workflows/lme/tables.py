"""The result tables of `lme`."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nimiss.data.space import Space
from nimiss.lme.status import Status
from nimiss.lme.summary import Analysis, Summary, Test

PER_OUTCOME = frozenset({"fixed", "fits", "random", "terms", "models"})
_ROWS_AT_ONCE = 500_000

# One analysis's part of a table: its label columns, and for each of their rows a value at every outcome.
Part = tuple[dict[str, list[str]], list[dict[str, np.ndarray]]]


def tables(summary: Summary, space: Space, alpha: float) -> dict[str, Any]:
    available = summary.analyses["available"]
    parts: dict[str, Callable[[Analysis], Part]] = {"fixed": _fixed, "fits": _fits, "random": _random}
    parts |= {"terms": _terms} if available.f_tests else {}
    parts |= {"models": _models} if available.steps else {}
    found = {name: partial(_per_outcome, summary, space, part) for name, part in parts.items()}
    found["comparison"] = partial(_comparison, summary, alpha)
    if any(test.clusters is not None for test in available.family_wise.values()):
        found["clusters"] = partial(_clusters, summary, space, alpha)
    return found


def _per_outcome(summary: Summary, space: Space, part: Callable[[Analysis], Part]) -> Iterator[pd.DataFrame]:
    """Sorted by analysis, then outcome, then the part's own rows."""
    names = space.names()
    for analysis in summary.analyses:
        labels, rows = part(summary.analyses[analysis])
        step = max(1, _ROWS_AT_ONCE // len(rows))
        for start in range(0, space.size, step):
            some = slice(start, start + step)
            outcome, row = np.indices((len(names[some]), len(rows))).reshape(2, -1)
            texts = {"analysis": ([analysis], 0 * row), "outcome": (names[some], outcome)}
            texts |= {name: (values, row) for name, values in labels.items()}
            columns = {name: pd.array(values, "str").take(codes) for name, (values, codes) in texts.items()}
            columns |= {name: np.column_stack([each[name][some] for each in rows]).ravel() for name in rows[0]}
            yield pd.DataFrame(columns, copy=False)
        del rows  # before the next analysis's are made


def _corrected(analysis: Analysis, name: str, test: Test) -> dict[str, np.ndarray]:
    tested = analysis.family_wise.get(name) if analysis.test(name) is test else None
    p_fwe = tested.p if tested else np.full(len(test.p), np.nan)
    return {"p_fdr": test.p_fdr, "p_bonferroni": test.p_bonferroni, "p_fwe": p_fwe}


def _fixed(analysis: Analysis) -> Part:
    rows = []
    for name, test in analysis.t_tests.items():
        low, high = test.interval()
        values = {"estimate": test.estimate, "se": test.se, "df": test.df, "t": test.t, "p": test.p}
        rows.append(values | {"ci_low": low, "ci_high": high} | _corrected(analysis, name, test))
    return {"term": list(analysis.t_tests)}, rows


def _fits(analysis: Analysis) -> Part:
    labels = np.array(["", *(status.label for status in Status)], object)
    names = ("n_obs", "n_subjects", "deviance", "aic", "sigma")
    return {}, [{"status": labels[analysis.status]} | {name: getattr(analysis, name) for name in names}]


def _random(analysis: Analysis) -> Part:
    groups, parameters = map(list, zip(*analysis.random, strict=True))
    return {"group": groups, "parameter": parameters}, [{"estimate": values} for values in analysis.random.values()]


def _terms(analysis: Analysis) -> Part:
    return {"term": list(analysis.f_tests)}, [
        {"f": test.f, "df1": test.df1, "df2": test.df2, "p": test.p} | _corrected(analysis, name, test)
        for name, test in analysis.f_tests.items()
    ]


def _models(analysis: Analysis) -> Part:
    names = ("deviance", "aic", "chisq", "df", "p", "p_bonferroni")
    rows = [{name: getattr(step, name) for name in names} for step in analysis.steps]
    return {"model": [step.formula for step in analysis.steps]}, rows


def significant(analysis: Analysis, alpha: float) -> dict[tuple[str, str], np.ndarray]:
    """Which outcomes are significant, by (term or model step, correction)."""
    tests: Mapping[str, Test] = {
        **analysis.t_tests,
        **{name: test for name, test in analysis.f_tests.items() if name not in analysis.t_tests},
        **{step.formula: step for step in analysis.steps[1:]},
    }
    found = {}
    for name, test in tests.items():
        found[name, "none"] = test.p <= alpha
        found[name, "fdr"] = test.p_fdr <= alpha
        found[name, "bonferroni"] = test.p_bonferroni <= alpha
        if tested := analysis.family_wise.get(name):
            found[name, "fwe"] = tested.p <= alpha
            if tested.clusters is not None:
                found[name, "cluster"] = tested.significant_clusters(alpha) > 0
    return found


def _comparison(summary: Summary, alpha: float) -> pd.DataFrame:
    available, *others = (significant(analysis, alpha) for analysis in summary.analyses.values())
    rows = [
        (*key, found.sum(), *((others[0][key].sum(), (found & others[0][key]).sum()) if others else (None, None)))
        for key, found in available.items()
    ]
    table = pd.DataFrame(rows, columns=["term", "correction", "available", "complete", "both"])
    return table if others else table.astype({"complete": float, "both": float})


def _clusters(summary: Summary, space: Space, alpha: float) -> pd.DataFrame:
    """`overlap` counts a cluster's outcomes that lie in a significant cluster of the other analysis, with its sign."""
    positions, parts = space.positions(), []
    for name, analysis in summary.analyses.items():
        other = next((each for key, each in summary.analyses.items() if key != name), None)
        for term, tested in analysis.family_wise.items():
            clusters, statistic = tested.clusters, tested.cluster_statistic
            assert clusters is not None and statistic is not None
            overlap: Any = np.nan
            if other:
                theirs = other.family_wise[term]
                agree = (theirs.significant_clusters(alpha) > 0) & (statistic * theirs.cluster_statistic > 0)
                overlap = np.bincount(clusters.labels[agree], minlength=len(clusters) + 1)[1:]
            x, y, z = np.full((3, len(clusters)), np.nan) if positions is None else positions[clusters.peak].T
            part: dict[str, Any]
            part = {"analysis": name, "term": term, "cluster": np.arange(1, len(clusters) + 1), "sign": clusters.sign}
            part |= {
                "size": clusters.size,
                "mass": clusters.mass,
                "peak": statistic[clusters.peak],
                "x": x,
                "y": y,
                "z": z,
            }
            part |= {"p_fwe": tested.cluster_p, "overlap": overlap, "peak_outcome": space.names(clusters.peak)}
            parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True)
