"""Predictive mean matching by chained equations (van Buuren and Groothuis-Oudshoorn, 2011), all chains at once."""

import numpy as np

from nimiss.compiled import kernel
from nimiss.impute.columns import Columns

CHAINS, PASSES, DONORS = 10, 5, 5
RIDGE = 1e-5  # keeps collinear predictors solvable
JITTER = 1e-9  # breaks ties between donors at random


def fill(columns: Columns, rng: np.random.Generator, components: int | None) -> np.ndarray:
    chains = _Chains(columns)
    gaps = np.isnan(columns.values)
    # Each column has its own stream, so that one with gaps only in new rows disturbs no other.
    seeds = rng.integers(2**63, size=gaps.shape[1])
    streams = {column: np.random.default_rng(seed) for column, seed in enumerate(seeds) if gaps[:, column].any()}
    for column, stream in streams.items():
        chains.start(column, stream)
    for _ in range(PASSES):
        for column, stream in streams.items():
            chains.update(column, stream)
    means = chains.design.mean(axis=0)
    return np.column_stack([columns.decode(column, means[span].T) for column, span in enumerate(chains.spans)])


class _Chains:
    def __init__(self, columns: Columns) -> None:
        self.columns, self.spans, self.n = columns, columns.spans(), columns.training
        gaps = np.isnan(columns.values).T
        self.donors = [np.flatnonzero(~column[: self.n]) for column in gaps]
        self.takers = [np.flatnonzero(column) for column in gaps]
        encoded = [columns.encode(column, cells).T for column, cells in enumerate(np.nan_to_num(columns.values).T)]
        design = np.vstack([*encoded, np.ones(len(columns.values))])
        self.design = np.tile(design, (CHAINS, 1, 1))  # chains × terms × rows; the intercept is the last term
        self.gram = np.tile(design[:, : self.n] @ design[:, : self.n].T, (CHAINS, 1, 1))  # over the training rows
        # The intercept stands for each column's commonest class.
        self.predictor = np.ones(len(design), dtype=bool)
        self.predictor[[span.start for span, classes in zip(self.spans, columns.classes, strict=True) if classes]] = 0

    def start(self, column: int, rng: np.random.Generator) -> None:
        self._take(column, self._picks(column, len(self.donors[column]), rng))

    def update(self, column: int, rng: np.random.Generator) -> None:
        """Type 1 matching: donors are predicted by least squares, takers by a draw from the posterior."""
        donors, takers = self.donors[column], self.takers[column]
        coefficients = self._coefficients(column, rng)
        predicted = coefficients @ self.design
        offers = predicted[:, 0, donors] + JITTER * rng.random((CHAINS, len(donors)))
        ranks = self._picks(column, min(DONORS, len(donors)), rng)
        needs = np.ascontiguousarray(predicted[:, 1, takers])
        self._take(column, _match(np.ascontiguousarray(offers), offers.argsort(axis=1), needs, ranks))

    def _coefficients(self, column: int, rng: np.random.Generator) -> np.ndarray:
        """Chains × (least squares, posterior draw) × terms."""
        span, count = self.spans[column], len(self.donors[column])
        absent = self.design.take(self.takers[column][: self.n - count], axis=2)
        gram = self.gram - absent @ absent.swapaxes(1, 2)
        terms = np.flatnonzero(self.predictor)
        terms = terms[(terms < span.start) | (terms >= span.stop)]
        across = gram[:, terms]
        xx, xy, yy = across[:, :, terms] + RIDGE * count * np.eye(len(terms)), across[:, :, span], gram[:, span, span]
        # If xx = LL', then xx⁻¹Lz has covariance xx⁻¹.
        solved = np.linalg.solve(
            xx, np.concatenate([xy, np.linalg.cholesky(xx) @ rng.standard_normal((CHAINS, len(terms), 1))], axis=2)
        )
        slopes, noise = solved[:, :, :-1], solved[:, :, -1]
        explained = xy.swapaxes(1, 2) @ slopes
        scores = _class_scores(np.diag(yy[0]), explained) if self.columns.classes[column] else np.ones((CHAINS, 1))
        squares = np.maximum(np.einsum("cj,cjk,ck->c", scores, yy - explained, scores), 0)
        sigma = np.sqrt(squares / rng.chisquare(max(count - len(terms), 1), CHAINS))
        coefficients = np.zeros((CHAINS, 2, gram.shape[1]))
        estimate = np.einsum("ctj,cj->ct", slopes, scores)
        coefficients[:, 0, terms], coefficients[:, 1, terms] = estimate, estimate + sigma[:, None] * noise
        return coefficients

    def _picks(self, column: int, choices: int, rng: np.random.Generator) -> np.ndarray:
        """Chains × takers random choices. New rows share one, so that none depends on which others there are."""
        own = self.n - len(self.donors[column])
        drawn = (rng.random((CHAINS, own + 1)) * choices).astype(np.int64)
        return drawn.take(np.minimum(np.arange(len(self.takers[column])), own), axis=1)

    def _take(self, column: int, chosen: np.ndarray) -> None:
        span, training = self.spans[column], self.design[:, :, : self.n]
        values = self.columns.values[self.donors[column], column][chosen]
        self.design[:, span, self.takers[column]] = self.columns.encode(column, values).swapaxes(1, 2)
        if len(self.donors[column]) < self.n:
            products = training @ training[:, span].swapaxes(1, 2)
            self.gram[:, :, span], self.gram[:, span] = products, products.swapaxes(1, 2)


def _class_scores(counts: np.ndarray, explained: np.ndarray) -> np.ndarray:
    """Chains × classes: the numbers for the classes that the predictors explain best (first canonical variate)."""
    root = np.sqrt(counts)
    centred = explained / np.outer(root, root) - np.outer(root, root) / counts.sum()
    scores = np.linalg.eigh(centred)[1][:, :, -1] / root * np.sqrt(counts.sum())
    return scores * np.where(scores[:, :1] < 0, -1, 1)


@kernel
def _match(offers: np.ndarray, order: np.ndarray, needs: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """For each of `needs` (chains × takers), the index of the offer that is its rank-th nearest, from 0."""
    chains, count = offers.shape
    chosen = np.empty_like(ranks)
    line = np.empty(count + 2)  # the sorted offers, between two that are never the nearest
    line[0], line[count + 1] = -np.inf, np.inf
    for chain in range(chains):
        for i in range(count):
            line[i + 1] = offers[chain, order[chain, i]]
        for taker in range(needs.shape[1]):
            need = needs[chain, taker]
            below, length = 0, count + 1
            while length > 1:
                half = length // 2
                below += half * (line[below + half] < need)
                length -= half
            above, nearest = below + 1, 1
            for _ in range(ranks[chain, taker] + 1):
                down = need - line[below] < line[above] - need
                nearest = below if down else above
                below -= down
                above += not down
            chosen[chain, taker] = order[chain, nearest - 1]
    return chosen
