"""Who stays: retention by visit and group, and how complete cases differ from the rest."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from nimiss.data.visits import Visits
from nimiss.missingness.covariates import Covariate

_DIFFERENCES = ("variable", "n_complete", "n_other", "mean_complete", "mean_other", "smd", "ci_low", "ci_high", "p")


def retention_table(visits: Visits, covariates: Sequence[Covariate]) -> pd.DataFrame:
    """At each visit a person is usable, has dropped out, or is in a gap that they will return from."""
    groups = {"all": np.ones(len(visits.people), dtype=bool)}
    for covariate in covariates:
        groups |= {f"{covariate.name}={level}": people for level, people in covariate.groups().items()}
    gone = visits.last_seen[:, None] < np.arange(len(visits.planned))
    parts = [
        pd.DataFrame(
            {
                "group": name,
                "visit": visits.planned,
                "n": people.sum(),
                "n_seen": visits.seen[people].sum(axis=0),
                "n_usable": visits.usable[people].sum(axis=0),
                "retention": visits.usable[people].mean(axis=0),
                "n_dropped_out": gone[people].sum(axis=0),
                "n_gap": (~gone & ~visits.usable)[people].sum(axis=0),
            }
        )
        for name, people in groups.items()
    ]
    return pd.concat(parts, ignore_index=True)


def difference_table(
    complete: np.ndarray, covariates: Sequence[Covariate], measures: Mapping[str, np.ndarray]
) -> pd.DataFrame:
    """Standardised differences, complete cases minus the rest, in covariates at baseline and in other `measures`."""
    variables: list[tuple[str, np.ndarray]] = []
    for covariate in covariates:
        if covariate.levels is None:
            variables.append((covariate.name, covariate.baseline))
            continue
        levels = list(covariate.groups().items())
        for level, people in levels[1:] if len(levels) == 2 else levels:
            variables.append((f"{covariate.name}={level}", np.where(np.isnan(covariate.baseline), np.nan, people)))
    rows = [
        (name, *_difference(values[complete], values[~complete])) for name, values in (*variables, *measures.items())
    ]
    return pd.DataFrame(rows, columns=_DIFFERENCES).astype(dict.fromkeys(_DIFFERENCES[3:], float))


def _difference(first: np.ndarray, second: np.ndarray) -> tuple[float, ...]:
    """The difference over the root of the mean variance, with Welch's interval and p."""
    groups = [pd.Series(values).dropna() for values in (first, second)]
    sizes, means = [len(group) for group in groups], [group.mean() for group in groups]
    variances = np.array([group.var() for group in groups])
    if not variances.sum() > (1e-12 * means[0]) ** 2:
        return (*sizes, *means, np.nan, np.nan, np.nan, np.nan)
    shares = variances / sizes
    df = shares.sum() ** 2 / (shares**2 / (np.array(sizes) - 1)).sum()
    smd, se = np.array([means[0] - means[1], np.sqrt(shares.sum())]) / np.sqrt(variances.mean())
    margin = stdtrit(df, 0.975) * se
    return (*sizes, *means, smd, smd - margin, smd + margin, 2 * stdtr(df, -abs(smd / se)))
