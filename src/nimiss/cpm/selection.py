"""Which edges of a task go with the target, for many training sets in one pass over the scans."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import betainc, betaincinv

from nimiss.cpm.confounds import column_pairs, orthonormal, solve_by_edge
from nimiss.cpm.panels import Scans
from nimiss.cpm.problem import Problem
from nimiss.cpm.products import weighted_sums

EVERY_EDGE = "none"
_MOST_SUMS = 2**24  # values held at once


@dataclass(frozen=True)
class Chosen:
    edges: np.ndarray  # those that any response selects, ascending
    signs: np.ndarray  # responses × edges, int8: the sign of the correlation, or 0 where not selected


def select_edges(scans: Scans, task: int, problems: Sequence[Problem], rules: Sequence[str]) -> list[dict[str, Chosen]]:
    """For each problem, what each rule selects among its training people who have the scan."""
    keys, tests = [], {}
    for problem in problems:
        has_scan = np.flatnonzero(scans.present[problem.rows[: problem.n_train], task])
        parts = (problem.rows[has_scan], problem.y[has_scan], problem.design)
        keys.append((*(part.tobytes() for part in parts if part is not None),))
        if keys[-1] not in tests:
            design = None if problem.design is None else problem.design[has_scan]
            tests[keys[-1]] = _Test.of(parts[0], parts[1], design, problem.classes)
    chosen = {}
    for key, test, (r, n) in zip(tests, tests.values(), _correlations(scans, task, list(tests.values())), strict=True):
        chosen[key] = {rule: _apply(rule, r, n, test.df) for rule in rules}
    return [chosen[key] for key in keys]


@dataclass(frozen=True)
class _Test:
    people: np.ndarray
    basis: np.ndarray  # people × columns: orthonormal, and spans the intercept and covariates
    y: np.ndarray  # people × responses, or an indicator for each class; columns of length 1 (or 0)
    pooled: bool  # the columns of y make one analysis of variance

    @classmethod
    def of(cls, people: np.ndarray, y: np.ndarray, design: np.ndarray | None, classes: int) -> "_Test":
        n = max(len(people), 1)
        basis = np.full((len(people), 1), n**-0.5) if design is None or not len(people) else orthonormal(design)[0]
        if classes > 2 and len(people):
            y = (y == np.unique(y)).astype(float)
        else:
            y = y - y[:1]  # exactly 0 for a constant
            y -= y.sum(axis=0) / n
        length = np.linalg.norm(y, axis=0)
        return cls(people, basis, y / np.where(length > 0, length, 1), classes > 2)

    @property
    def df(self) -> int:
        return max(self.y.shape[1] - 1, 1) if self.pooled else 1

    def weights(self, gaps: bool) -> list[list[np.ndarray]]:
        """The sums that `correlate` needs: of values, of squares and of gaps. Each part is sums × people."""
        ones = np.ones((1, len(self.people)))
        residual = (self.y - self.basis @ (self.basis.T @ self.y)).T
        if not gaps:
            return [[self.basis.T, residual], [ones], []]
        mixed = (residual[:, None] * self.basis.T).reshape(len(residual) * self.basis.shape[1], -1)
        return [[self.basis.T, residual], [ones], [ones, column_pairs(self.basis), mixed, self.y.T, self.y.T**2]]

    def correlate(self, sums: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Each edge's correlation with each response (for classes, its correlation ratio), and its sample size."""
        moments, products, squares, *lost = sums
        n, coefficients, y_spread = np.array([len(self.people)]), moments, np.float32(1)
        if lost:
            count, pairs, mixed, y_sum, y_squares = lost
            n = n - np.rint(count[0]).astype(int)
            coefficients = solve_by_edge(pairs, moments)
            products += (mixed.reshape(len(products), len(moments), -1) * coefficients).sum(axis=1)
            y_spread = 1 - y_squares - (0 if self.pooled else y_sum**2 / np.maximum(n, 1).astype(np.float32))
            y_spread[y_spread < 1e-5] = np.inf
        spread = squares[0] - (moments * coefficients).sum(axis=0)
        spread[spread <= 1e-5 * squares[0]] = np.inf  # what is left of a constant edge is rounding
        products *= 1 / np.sqrt(spread * y_spread)
        return (np.linalg.norm(products, axis=0)[None] if self.pooled else products), n


def _correlations(scans: Scans, task: int, tests: list[_Test]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    people = np.unique(np.concatenate([np.empty(0, int), *(test.people for test in tests)]))
    done, gaps = 0, False
    while done < len(tests):
        batch, held = [], 0
        for test in tests[done:]:
            batch.append((test, test.weights(gaps)))
            held += sum(len(part) for kind in batch[-1][1] for part in kind) * max(scans.shape[2], len(people))
            if held > _MOST_SUMS:
                break
        weights, spans = _stacked(batch, people)
        sums = weighted_sums(scans.edges, task, scans.rows[people, task], *weights)
        if sums is None:
            gaps = True
            continue
        for (test, _), own in zip(batch, spans, strict=True):
            yield test.correlate([sums[kind][span] for kind, span in own])
        done += len(batch)


def _stacked(
    batch: list[tuple[_Test, list[list[np.ndarray]]]], people: np.ndarray
) -> tuple[list[np.ndarray], list[list[tuple[int, slice]]]]:
    """Every test's weights as three matrices over `people`, and where each test's parts lie in them."""
    counts = [sum(len(part) for _, kinds in batch for part in kinds[kind]) for kind in range(3)]
    weights = [np.zeros((count, len(people)), np.float32) for count in counts]
    filled = [0, 0, 0]
    spans: list[list[tuple[int, slice]]] = []
    for test, kinds in batch:
        positions = np.searchsorted(people, test.people)
        spans.append([])
        for kind, parts in enumerate(kinds):
            for part in parts:
                span = slice(filled[kind], filled[kind] + len(part))
                weights[kind][span, positions] = part
                filled[kind] = span.stop
                spans[-1].append((kind, span))
    return weights, spans


def _apply(rule: str, r: np.ndarray, n: np.ndarray, df: int) -> Chosen:
    least = np.zeros(1, np.float32)
    if rule.endswith("%"):
        r = _best_share(r, n, df, float(rule[:-1]) / 100)
    elif rule != EVERY_EDGE:
        sizes = range(n.min(), n.max() + 1)
        least = np.array([_least_correlation(float(rule), size, df) for size in sizes], np.float32)[n - sizes.start]
    signs = (r > least).view(np.int8) - (r < -least).view(np.int8)
    edges = np.flatnonzero(signs.any(axis=0))
    return Chosen(edges, signs if len(edges) == r.shape[1] else signs.take(edges, axis=1))


@lru_cache(2**16)
def _least_correlation(p: float, n: int, df: int) -> float:
    """Under the null, 1 − r² has the distribution Beta((n − df − 1)/2, df/2)."""
    return float(np.sqrt(1 - betaincinv((n - df - 1) / 2, df / 2, p))) if n > df + 1 else np.inf


def _best_share(r: np.ndarray, n: np.ndarray, df: int, share: float) -> np.ndarray:
    """`r`, with 0 for all but the edges of smallest p."""
    rank = -np.abs(r) * (n > df + 1)
    if len(n) > 1:
        p = betainc(np.maximum(n - df - 1, 1) / 2, df / 2, np.clip(1 - np.square(rank, dtype=float), 0, 1))
        rank = np.where(p > 0, p, rank)  # p underflows in large samples
    count = max(1, round(share * r.shape[1]))
    kept = np.zeros(r.shape, bool)
    np.put_along_axis(kept, np.argpartition(rank, count - 1, axis=1)[:, :count], True, axis=1)
    return r * (kept & (n > df + 1))
