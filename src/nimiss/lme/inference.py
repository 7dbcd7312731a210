"""p-values, intervals and corrections for many tests."""

from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

_MANY_DF = 20


def p_of_t(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Two-sided."""
    return 2 * special.stdtr(df, -np.abs(t))


def p_of_f(f: np.ndarray, df1: np.ndarray, df2: np.ndarray) -> np.ndarray:
    return special.fdtrc(df1, df2, f)


def critical_t(df: np.ndarray, alpha: float) -> np.ndarray:
    """The t whose two-sided p is alpha."""
    df = np.asarray(df, float)
    t, few = np.asarray(_critical_series(alpha)(1 / np.maximum(df, _MANY_DF))), df < _MANY_DF
    t[few] = -special.stdtrit(df[few], alpha / 2)
    return t


@cache
def _critical_series(alpha: float) -> Polynomial:
    """The quantile is so smooth in 1/df that a short series gives it to twelve digits, twenty times sooner."""
    series = Chebyshev.interpolate(lambda inverse: -special.stdtrit(1 / inverse, alpha / 2), 10, [0, 1 / _MANY_DF])
    return series.convert(kind=Polynomial)


def z_of_p(p: np.ndarray, sign: np.ndarray | float = 1.0) -> np.ndarray:
    """The normal deviate with this two-sided p."""
    return np.copysign(special.ndtri(np.maximum(p, 1e-300) / 2), sign)


def fdr(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjusted p, over the values that are not NaN."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    scaled = p[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted


def bonferroni(p: np.ndarray) -> np.ndarray:
    return np.minimum(p * np.count_nonzero(~np.isnan(p)), 1.0)
