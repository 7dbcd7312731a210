"""Likelihood-ratio tests along a ladder of nested models (Matta et al., Eq. 21 to 23)."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import special

from nimiss.data.design import Design, RandomTerm
from nimiss.errors import InputError
from nimiss.lme.fit import orthonormal
from nimiss.lme.summary import Step


def require_nested(designs: Sequence[Design], formulas: Sequence[str]) -> None:
    for (small, large), (name, larger_name) in zip(pairwise(designs), pairwise(formulas), strict=True):
        terms = all(any(_term_within(term, other) for other in large.random) for term in small.random)
        sizes = [len(design.names) + design.n_variance_parameters for design in (small, large)]
        if not (terms and _within(small.x, large.x) and sizes[0] < sizes[1]):
            raise InputError(
                f'--compare "{name}" is not a smaller model nested in "{larger_name}". List the models smallest first, '
                "each with only terms of the next; --formula is the last."
            )


def steps(
    designs: Sequence[Design], formulas: Sequence[str], deviance: np.ndarray, parameters: np.ndarray
) -> list[Step]:
    """`deviance` (by ML) and `parameters` are models × outcomes."""
    aic, nothing = deviance + 2 * parameters, np.full(deviance.shape[1], np.nan)
    found = [Step(nothing, formulas[0], deviance[0], aic[0], nothing, nothing, False)]
    for index, (small, large) in enumerate(pairwise(designs), start=1):
        chisq = np.maximum(deviance[index - 1] - deviance[index], 0)
        df = np.where(np.isnan(chisq), np.nan, parameters[index] - parameters[index - 1])
        on_boundary = _random_effects(large) == _random_effects(small) + 1
        p = np.where(df > 0, special.chdtrc(df, chisq), np.nan)
        if on_boundary:
            p = (p + np.where(df > 1, special.chdtrc(df - 1, chisq), chisq < 1e-7)) / 2
        found.append(Step(p, formulas[index], deviance[index], aic[index], chisq, df, on_boundary))
    return found


def _random_effects(design: Design) -> int:
    return sum(len(term.names) for term in design.random)


def _term_within(term: RandomTerm, other: RandomTerm) -> bool:
    pairs = np.unique(np.column_stack([term.codes, other.codes]), axis=0)
    same_levels = len(pairs) == len(np.unique(term.codes)) == len(np.unique(other.codes))
    return same_levels and _within(term.z, other.z)


def _within(columns: np.ndarray, others: np.ndarray) -> bool:
    small, large = orthonormal(columns)[0], orthonormal(others)[0]
    return bool(np.linalg.norm(small - large @ (large.T @ small)) < 1e-6)
