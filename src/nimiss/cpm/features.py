"""The selected edges of one training set, a block of columns at a time, before and after they are filled."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nimiss.compiled import kernel
from nimiss.cpm.confounds import column_pairs, orthonormal, solve_by_edge
from nimiss.cpm.panels import Panel
from nimiss.cpm.problem import Problem

_BLOCK_CELLS = 2**23
_HELD_CELLS = 2**25  # more than this is read again at each pass, to bound the memory


@dataclass(frozen=True, eq=False)
class Block:
    """Some columns of one task, for the training rows and then the test rows."""

    panel: Panel
    columns: np.ndarray
    problem: Problem
    values: np.ndarray  # rows × columns, less their fit on the training rows; 0 where missing
    coefficients: np.ndarray  # of that fit: the mean, then any covariates; × columns
    counts: np.ndarray  # columns; observed training values
    gappy: np.ndarray  # the rows with a missing value, ascending
    missing: np.ndarray  # gappy rows × columns
    whole_rows: np.ndarray  # gappy rows; whether all of it is missing, and not only some nodes

    @classmethod
    def read(cls, panel: Panel, columns: np.ndarray, problem: Problem, task: int) -> "Block":
        values = panel.read(problem.rows, columns, task)
        means, counts, gappy, missing = _centre(values, problem.n_train)
        block = cls(panel, columns, problem, values, means[None], counts, gappy, missing, np.all(missing, axis=1))
        return block if problem.design is None else block._without_covariates(problem.design)

    @property
    def offset(self) -> np.ndarray:
        """What was taken from the features only to centre them. Residuals are centred as they are."""
        return self.coefficients[0] * np.float32(self.problem.design is None)

    def observed(self) -> np.ndarray:
        observed = np.ones(self.values.shape, bool)
        observed[self.gappy] = ~self.missing
        return observed

    def with_gaps_as(self, guesses: np.ndarray) -> np.ndarray:
        """`values`, with each missing one taken from `guesses` (gappy rows × columns, or one row for all)."""
        if not self.gappy.size:
            return self.values
        filled = self.values.copy()
        filled[self.gappy] = np.where(self.missing, guesses, self.values[self.gappy])
        return filled

    def _without_covariates(self, design: np.ndarray) -> "Block":
        in_training = self.gappy < self.problem.n_train
        rows = np.delete(np.arange(self.problem.n_train), self.gappy[in_training & self.whole_rows])
        basis, to_design = orthonormal(design[rows])
        padded = np.zeros((len(design), basis.shape[1]), np.float32)
        padded[rows] = basis
        fit = padded.T @ self.values
        if (partial := in_training & ~self.whole_rows).any():
            fit = solve_by_edge(column_pairs(padded[self.gappy[partial]]) @ self.missing[partial], fit)
        coefficients = (to_design @ fit).astype(np.float32)
        values = self.values - design.astype(np.float32) @ coefficients
        values[self.gappy] *= ~self.missing
        coefficients[0] += self.coefficients[0]
        return replace(self, values=values, coefficients=coefficients)


class Features:
    def __init__(self, problem: Problem, parts: Sequence[tuple[Panel, np.ndarray]]) -> None:
        self.problem = problem
        step = max(1, _BLOCK_CELLS // len(problem.rows))
        self.parts = [(panel, all_of[at : at + step]) for panel, all_of in parts for at in range(0, len(all_of), step)]
        self.width = sum(len(columns) for _, columns in self.parts)
        self._held = list(self._read()) if self.width * len(problem.rows) <= _HELD_CELLS else None

    def __iter__(self) -> Iterator[Block]:
        return self._read() if self._held is None else iter(self._held)

    def numbers(self) -> np.ndarray:
        """Each feature's number among the columns of all panels: for an edge, task × edges + edge."""
        return np.concatenate([np.empty(0, int), *(panel.first_feature + columns for panel, columns in self.parts)])

    def _read(self) -> Iterator[Block]:
        return (Block.read(panel, columns, self.problem, panel.task) for panel, columns in self.parts)


Fill = Callable[[Block], np.ndarray]  # a block's values with none missing


class Filled:
    """The matrix that a model sees: rows × features, filled, and centred on the training rows."""

    def __init__(self, features: Features, fill: Fill) -> None:
        self.features, self.fill = features, fill
        self.problem, self.width = features.problem, features.width
        self.is_tall = self.width < self.problem.n_train
        # It is built whole only if it is small, or smaller than its Gram matrix.
        self.is_held = self.is_tall or self.width * len(self.problem.rows) <= _HELD_CELLS
        self._whole: np.ndarray | None = None
        self._gram: np.ndarray | None = None

    def pieces(self) -> Iterator[tuple[slice, np.ndarray]]:
        """The matrix as runs of columns."""
        if self.is_held:
            yield slice(None), self.whole()
            return
        start = 0
        for block in self.features:
            piece = np.empty_like(block.values)
            _place_centred(self.fill(block), self.problem.n_train, piece, 0)
            yield slice(start, start := start + piece.shape[1]), piece

    def whole(self) -> np.ndarray:
        if self._whole is None:
            self._whole = np.empty((len(self.problem.rows), self.width), np.float32)
            start = 0
            for block in self.features:
                _place_centred(self.fill(block), self.problem.n_train, self._whole, start)
                start += len(block.columns)
        return self._whole

    @property
    def gram(self) -> np.ndarray:
        """Rows × rows. Python 3.11's cached_property would let only one thread at a time compute one."""
        if self._gram is None:
            products = (piece @ piece.T for _, piece in self.pieces())
            self._gram = next(products)
            for product in products:
                self._gram += product
        return self._gram

    def feature_weights(self, dual: np.ndarray) -> np.ndarray:
        """Weights on training rows (rows × outputs), as weights on features."""
        dual = dual.astype(np.float32)
        return np.vstack([piece[: len(dual)].T @ dual for _, piece in self.pieces()])


@kernel
def _centre(values: np.ndarray, n_train: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """In place, take off the training means and set NaN to 0. Returns means, counts, gappy rows and their masks."""
    rows, columns = values.shape
    totals, counts = np.zeros(columns), np.zeros(columns)
    gappy, found = np.empty(rows, np.int64), 0
    for row in range(rows):
        source, has_gap = values[row], False
        for column in range(columns):
            has_gap |= source[column] != source[column]
        if has_gap:
            gappy[found] = row
            found += 1
        if row < n_train:
            for column in range(columns):
                value = source[column]
                totals[column] += value if value == value else np.float32(0)
                counts[column] += 1.0 if value == value else 0.0
    means = np.empty(columns, np.float32)
    for column in range(columns):
        means[column] = totals[column] / max(counts[column], 1.0)
    missing = np.empty((found, columns), np.bool_)
    for at in range(found):
        source = values[gappy[at]]
        for column in range(columns):
            missing[at, column] = source[column] != source[column]
    for row in range(rows):
        source = values[row]
        for column in range(columns):
            value = source[column] - means[column]
            source[column] = value if value == value else np.float32(0)
    return means, counts, gappy[:found], missing


@kernel
def _place_centred(values: np.ndarray, n_train: int, matrix: np.ndarray, start: int) -> None:
    rows, columns = values.shape
    totals, means = np.zeros(columns), np.empty(columns, np.float32)
    for row in range(n_train):
        source = values[row]
        for column in range(columns):
            totals[column] += source[column]
    for column in range(columns):
        means[column] = totals[column] / n_train
    for row in range(rows):
        source, target = values[row], matrix[row, start:]
        for column in range(columns):
            target[column] = source[column] - means[column]
