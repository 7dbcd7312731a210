"""p-values, intervals and corrections for many tests."""

import numpy as np
from scipy import special


def p_of_t(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Two-sided."""
    return 2 * special.stdtr(df, -np.abs(t))


def p_of_f(f: np.ndarray, df1: np.ndarray, df2: np.ndarray) -> np.ndarray:
    return special.fdtrc(df1, df2, f)


def critical_t(df: np.ndarray, alpha: float) -> np.ndarray:
    """The t whose two-sided p is alpha."""
    return -special.stdtrit(df, alpha / 2)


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
