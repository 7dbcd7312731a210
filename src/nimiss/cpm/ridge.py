"""Ridge regression, on the features' or the people's Gram matrix, whichever is smaller."""

from dataclasses import dataclass

import numpy as np

from nimiss.compiled import kernel
from nimiss.cpm.features import Filled
from nimiss.cpm.linear import Linear
from nimiss.cpm.panels import pick
from nimiss.cpm.shifted_cg import solve_shifted

MULTIPLES = np.logspace(-3, 3, 50)  # the candidate penalties, over the features' summed variance
_TUNING_TOLERANCE, _TOLERANCE = 1e-4, 1e-9

Splits = list[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class _System:
    """(A + αI)x = sides, and the predictions `new @ x`."""

    matrix: np.ndarray  # A is its leading square, or with `is_factor` it is matrix' matrix
    sides: np.ndarray  # unknowns × outputs
    new: np.ndarray  # test rows × unknowns
    is_factor: bool = False

    def trace(self) -> float:
        squares = np.vecdot(self.matrix, self.matrix) if self.is_factor else self.matrix.diagonal()[: len(self.sides)]
        return float(squares.sum(dtype=float))

    def solution(self, penalty: float) -> np.ndarray:
        found = (solve_shifted(self.matrix, self.is_factor, b, np.array([penalty]), _TOLERANCE) for b in self.sides.T)
        return np.column_stack([mix[0] @ basis for mix, basis in found])

    def losses(self, truth: np.ndarray, variance: float) -> np.ndarray:
        """The squared error under each of `MULTIPLES`."""
        losses = np.zeros(len(MULTIPLES))
        for side, own in zip(self.sides.T, truth.T, strict=True):
            mix, basis = solve_shifted(self.matrix, self.is_factor, side, MULTIPLES * variance, _TUNING_TOLERANCE)
            losses += ((mix @ (basis @ self.new.T) - own) ** 2).sum(axis=1)
        return losses


def fit_ridge(filled: Filled, penalty: float | None, losses: np.ndarray | None, splits: Splits) -> Linear:
    """With the given penalty, or else the best by `losses`, or else the best over `splits` of the training rows."""
    y, intercept = _centred_responses(filled)
    y = y[: filled.problem.n_train]
    system = _gram_system(filled, y)
    if penalty is None:
        variance = system.trace() / len(y)
        if losses is None:
            losses = sum((_split_losses(filled, system, y, *split, variance) for split in splits), 0 * MULTIPLES)
        penalty = float(MULTIPLES[::-1][losses[::-1].argmin()] * variance)  # a tie goes to the larger penalty
    solution = system.solution(penalty)

    def weights() -> np.ndarray:
        return solution if filled.is_tall else filled.feature_weights(solution)

    return Linear(system.new @ solution + intercept, intercept, weights, penalty)


def penalty_losses(filled: Filled) -> np.ndarray:
    """The test rows' squared error under each of `MULTIPLES`."""
    y, truth = np.split(_centred_responses(filled)[0], [filled.problem.n_train])
    if filled.is_held:  # the few dozen passes of one solve cost less than a Gram matrix
        train, test = np.split(filled.whole(), [len(y)])
        system = _System(train, train.T @ y.astype(np.float32), test, is_factor=True)
    else:
        system = _gram_system(filled, y)
    return system.losses(truth, system.trace() / len(y))


def _centred_responses(filled: Filled) -> tuple[np.ndarray, np.ndarray]:
    responses = filled.problem.responses()
    mean = responses[: filled.problem.n_train].mean(axis=0)
    return responses - mean, mean


def _gram_system(filled: Filled, y: np.ndarray) -> _System:
    if not filled.is_tall:
        return _System(filled.gram, y, filled.gram[len(y) :, : len(y)])
    train, test = np.split(filled.whole(), [len(y)])
    return _System(train.T @ train, train.T @ y.astype(np.float32), test)


def _split_losses(
    filled: Filled, outer: _System, y: np.ndarray, train: np.ndarray, test: np.ndarray, variance: float
) -> np.ndarray:
    """The paper's tuning keeps the features as they are, so an inner system follows from the outer one."""
    mean = y[train].mean(axis=0)
    if filled.is_tall:
        others = np.delete(np.arange(len(y)), train)
        rest = filled.whole()[others]
        total = -rest.sum(axis=0)  # of the inner training rows, since the columns are centred
        matrix = outer.matrix - rest.T @ rest
        matrix -= np.outer(total, total / len(train))
        sides = outer.sides - rest.T @ y[others].astype(np.float32) - np.outer(total, mean)
        system = _System(matrix, sides, filled.whole()[test] - total / len(train))
    else:
        gram = pick(outer.matrix, np.concatenate([train, test]), train)
        _centre_gram(gram)
        system = _System(gram, y[train] - mean, gram[len(train) :])
    return system.losses(y[test] - mean, variance)


@kernel
def _centre_gram(gram: np.ndarray) -> None:
    """In place: (training + test rows) × training rows becomes the products of rows less the training mean."""
    n_train = gram.shape[1]
    means = np.empty(len(gram), np.float32)
    for row in range(len(gram)):
        total = 0.0
        for column in range(n_train):
            total += gram[row, column]
        means[row] = total / n_train
    grand = 0.0
    for row in range(n_train):
        grand += means[row] / n_train
    for row in range(len(gram)):
        shift = np.float32(means[row] - grand)
        for column in range(n_train):
            gram[row, column] -= shift + means[column]
