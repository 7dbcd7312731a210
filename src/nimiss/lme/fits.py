"""A chunk of fitted outcomes: estimates, standard errors and Satterthwaite's degrees of freedom."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nimiss.compiled import kernel
from nimiss.lme.solver.optimum import Optima
from nimiss.lme.status import Status

_LEAST_DF = 0.05  # below this, the estimate rests on a variance that the data do not identify


class Bases(NamedTuple):
    """From the solver's whitened coordinates back to the design's."""

    x: np.ndarray
    x_scales: np.ndarray
    z: tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Fits:
    """Arrays have one row an outcome. What an outcome cannot estimate is NaN."""

    optima: Optima
    bases: Bases
    reml: bool
    observed: bool

    @property
    def status(self) -> np.ndarray:
        return self.optima.counts[:, 0]

    @property
    def n_obs(self) -> np.ndarray:
        return self.optima.counts[:, 1]

    @property
    def n_subjects(self) -> np.ndarray:
        return self.optima.counts[:, 2]

    @cached_property
    def fitted(self) -> np.ndarray:
        return self.status <= Status.SINGULAR

    @cached_property
    def sigma(self) -> np.ndarray:
        return np.where(self.fitted, np.sqrt(self.optima.scalars[:, 1]), np.nan)

    @cached_property
    def _kept(self) -> np.ndarray:
        return np.diagonal(self.optima.aliases, axis1=1, axis2=2) == 0

    @property
    def deviance(self) -> np.ndarray:
        units = 2 * (self._kept * np.log(self.bases.x_scales)).sum(axis=1) if self.reml else 0.0
        return np.where(self.fitted, self.optima.scalars[:, 0] + units, np.nan)

    @property
    def rank(self) -> np.ndarray:
        return self._kept.sum(axis=1)

    @cached_property
    def random_roots(self) -> tuple[np.ndarray, ...]:
        """For each term, a matrix whose product with its transpose is `random`."""
        roots = self.optima.roots * self.sigma[:, None, None, None]
        return tuple(basis @ roots[:, term, : len(basis), : len(basis)] for term, basis in enumerate(self.bases.z))

    @cached_property
    def random(self) -> tuple[np.ndarray, ...]:
        """For each term, the covariance of its random effects."""
        return tuple(root @ root.mT for root in self.random_roots)

    @cached_property
    def solution(self) -> np.ndarray:
        """Coefficients that give the fitted values, also where some of them are not estimable alone."""
        return np.where(self.fitted[:, None], self.optima.beta @ self.bases.x.T, np.nan)

    @cached_property
    def root(self) -> np.ndarray:
        """root' root is a generalised inverse of X'V⁻¹X."""
        return self.optima.root @ self.bases.x.T * self.sigma[:, None, None]

    @cached_property
    def beta(self) -> np.ndarray:
        return np.where(self.estimable(np.eye(len(self.bases.x))), self.solution, np.nan)

    @cached_property
    def expected(self) -> np.ndarray:
        """(X'V⁻¹X)⁻¹."""
        return self._covariance(np.eye(len(self.bases.x)), observed=False)

    @cached_property
    def covariance(self) -> np.ndarray:
        return self._covariance(np.eye(len(self.bases.x)), self.observed)

    def estimable(self, rows: np.ndarray) -> np.ndarray:
        """Outcomes × rows: whether the outcome's own rows of X determine this sum of coefficients."""
        estimable = np.repeat(self.fitted[:, None], len(rows), axis=1)
        deficient = ~self._kept.all(axis=1)
        weights, aliases = rows @ self.bases.x, self.optima.aliases[deficient]
        allowed = 1e-7 * np.linalg.norm(aliases, axis=2)[:, :, None] * np.linalg.norm(weights, axis=1)
        estimable[deficient] &= (np.abs(aliases @ weights.T) <= allowed).all(axis=1)
        return estimable

    def t_tests(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Estimate, standard error and df of each sum of coefficients, as outcomes × rows."""
        estimate, se, df = self._tests((rows @ self.bases.x)[None])
        known = self.estimable(rows) & (df > _LEAST_DF)
        return np.where(known, estimate, np.nan), np.where(known, se, np.nan), np.where(known, df, np.nan)

    def f_test(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """F and its two df, for the hypothesis that all these sums are 0. The second is lmerTest's."""
        rows = independent_rows(rows, self.bases.x)
        count = len(rows)
        if count == 1:
            estimate, se, df = (values[:, 0] for values in self.t_tests(rows))
            return (estimate / se) ** 2, np.where(np.isnan(df), np.nan, 1.0), df
        known = np.reshape(self.estimable(rows).all(axis=1), (-1, 1, 1))
        expected = np.where(known, self._covariance(rows, observed=False), np.eye(count))
        covariance = np.where(known, self._covariance(rows, self.observed), np.eye(count))
        estimate = self.solution @ rows.T
        f = (estimate * np.linalg.solve(covariance, estimate[:, :, None])[:, :, 0]).sum(axis=1) / count
        each = self._tests(np.linalg.eigh(expected)[1].mT @ (rows @ self.bases.x))[2]
        with np.errstate(divide="ignore", invalid="ignore"):
            mean_f = (each / (each - 2)).sum(axis=1)
            df = np.where((each > 2).all(axis=1), 2 * mean_f / (mean_f - count), np.minimum(each.mean(axis=1), 2))
        valid = known[:, 0, 0] & (each > _LEAST_DF).all(axis=1)
        return np.where(valid, f, np.nan), np.where(valid, count, np.nan), np.where(valid, df, np.nan)

    def _tests(self, weights: np.ndarray) -> np.ndarray:
        optima = self.optima
        out = np.empty((3, len(optima.beta), weights.shape[1]))
        _test(
            np.ascontiguousarray(weights), optima.beta, optima.root, optima.slopes, optima.scalars, self.observed, out
        )
        return out

    def _covariance(self, rows: np.ndarray, observed: bool) -> np.ndarray:
        """Of sums of coefficients: C, or with observed information C + J Cov(θ) J'."""
        parts = self.optima.root @ (rows @ self.bases.x).T
        if observed:
            shifts = self.optima.slopes[:, :, -1, :-1] @ parts * np.sqrt(self.optima.scalars[:, 2, None, None])
            parts = np.concatenate([parts, shifts], axis=1)
        scale = np.where(self.estimable(rows), self.sigma[:, None], np.nan)
        return parts.mT @ parts * scale[:, :, None] * scale[:, None, :]


def independent_rows(rows: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The rows that the earlier ones do not imply, judged in the whitened basis so that units do not matter."""
    whitened = rows @ basis
    whitened /= np.maximum(np.linalg.norm(whitened, axis=1, keepdims=True), 1e-300)
    ranks = [np.linalg.matrix_rank(whitened[: index + 1], tol=1e-9) for index in range(len(rows))]
    return rows[np.diff([0, *ranks]) > 0]


@kernel
def _test(
    weights: np.ndarray,
    beta: np.ndarray,
    root: np.ndarray,
    slopes: np.ndarray,
    scalars: np.ndarray,
    observed: bool,
    out: np.ndarray,
) -> None:
    """weights is (outcomes or 1) × sums × p. With w = root·l and v = σ²w'w, along each direction of ψ̂:

    d log v = w'Dw / w'w − D[y, y] and d estimate = −√(y'Py) w'D[·, y]. Satterthwaite's df is 2 / Var(log v).
    """
    p = beta.shape[1]
    w = np.empty(p)
    for m in range(len(beta)):
        own = m if len(weights) > 1 else 0
        variance, df = scalars[m, 1], scalars[m, 2]
        for row in range(weights.shape[1]):
            estimate = length = 0.0
            for i in range(p):
                estimate += weights[own, row, i] * beta[m, i]
                value = 0.0
                for j in range(i + 1):
                    value += root[m, i, j] * weights[own, row, j]
                w[i] = value
                length += value * value
            log_variance, shifts = 2.0 / df, 0.0
            for k in range(slopes.shape[1]):
                change = shift = 0.0
                for i in range(p):
                    value = 0.5 * slopes[m, k, i, i] * w[i]
                    for j in range(i):
                        value += slopes[m, k, i, j] * w[j]
                    change += 2.0 * value * w[i]
                    shift += slopes[m, k, p, i] * w[i]
                log_variance += (change / length - slopes[m, k, p, p]) ** 2
                shifts += df * shift * shift
            out[0, m, row] = estimate
            out[1, m, row] = np.sqrt(variance * (length + observed * shifts))
            out[2, m, row] = 2.0 / log_variance
