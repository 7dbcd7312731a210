"""Ridge regression, on the features' or the people's Gram matrix, whichever is smaller."""

import numpy as np

from nimiss.compiled import kernel
from nimiss.cpm.features import Filled
from nimiss.cpm.linear import Linear
from nimiss.cpm.panels import pick

MULTIPLES = np.logspace(-3, 3, 50)  # the candidate penalties, over the features' summed variance
_TUNING_TOLERANCE, _TOLERANCE = 1e-5, 1e-9


class Ridge:
    def __init__(self, filled: Filled) -> None:
        self.filled, self.n_train = filled, filled.problem.n_train
        self.responses = filled.problem.responses()
        self.intercept = self.responses[: self.n_train].mean(axis=0)
        self.y = self.responses[: self.n_train] - self.intercept
        if filled.is_tall:
            self.train, self.test = np.split(filled.whole(), [self.n_train])
            self.system, self.sides = self.train.T @ self.train, self.train.T @ self.y.astype(np.float32)
            self.size = filled.width
        else:
            self.system, self.sides, self.test = filled.gram, self.y, filled.gram[self.n_train :, : self.n_train]
            self.size = self.n_train
        self.variance = self.system.diagonal()[: self.size].sum(dtype=float) / self.n_train

    def fit(self, penalty: float) -> Linear:
        solution = _solutions(self.system, self.sides, np.array([penalty]), _TOLERANCE)[:, 0].T
        return Linear(
            self.test @ solution + self.intercept,
            self.intercept,
            lambda: solution if self.filled.is_tall else self.filled.feature_weights(solution),
            penalty,
        )

    def test_losses(self) -> np.ndarray:
        """The test rows' squared error under each of `MULTIPLES`."""
        truth = self.responses[self.n_train :] - self.intercept
        return _losses(self.system, self.sides, self.test, truth, self.variance)

    def inner_losses(self, splits: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """The same, summed over splits of the training rows that keep these features as they are."""
        losses = np.zeros(len(MULTIPLES))
        for train, test in splits:
            mean = self.y[train].mean(axis=0)
            if self.filled.is_tall:
                others = np.delete(np.arange(self.n_train), train)
                rest = self.train[others]
                total = -rest.sum(axis=0)  # of the inner training rows, since the columns are centred
                system = self.system - rest.T @ rest - np.outer(total, total / len(train))
                sides = self.sides - rest.T @ self.y[others].astype(np.float32) - np.outer(total, mean)
                new = self.train[test] - total / len(train)
            else:
                gram = pick(self.system, np.concatenate([train, test]), train)
                _centre_gram(gram)
                system, sides, new = gram, self.y[train] - mean, gram[len(train) :]
            losses += _losses(system, sides, new, self.y[test] - mean, self.variance)
        return losses


def _losses(system: np.ndarray, sides: np.ndarray, new: np.ndarray, truth: np.ndarray, variance: float) -> np.ndarray:
    solutions = _solutions(system, sides, MULTIPLES * variance, _TUNING_TOLERANCE).astype(np.float32)
    return ((solutions @ new.T - truth.T[:, None]) ** 2).sum(axis=(0, 2))


def _solutions(system: np.ndarray, sides: np.ndarray, penalties: np.ndarray, tolerance: float) -> np.ndarray:
    """Outputs × penalties × unknowns."""
    return np.array([_shifted_cg(system, side.astype(float), penalties, tolerance) for side in sides.T])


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


@kernel
def _shifted_cg(system: np.ndarray, side: np.ndarray, penalties: np.ndarray, tolerance: float) -> np.ndarray:
    """Solve (A + αI)x = b for each ascending α, where A is the leading len(b) × len(b) of `system`.

    All share the conjugate gradients of the smallest α: their residuals are its residual times ζ (Jegerlehner, 1996).
    """
    size, active = len(side), len(penalties)
    solutions, directions = np.zeros((active, size)), np.empty((active, size))
    residual, product = side.copy(), np.empty(size)
    zeta, last_zeta = np.ones(active), np.ones(active)
    norm = 0.0
    for row in range(size):
        norm += side[row] * side[row]
        for shift in range(active):
            directions[shift, row] = side[row]
    first_norm, last_step, last_turn = norm, 1.0, 0.0
    for _ in range(10 * size + 100):
        curvature = _multiply(system, penalties[0], directions[0], product)
        if not curvature > 0 or norm <= tolerance**2 * first_norm:
            break
        step, new_norm = norm / curvature, 0.0
        for row in range(size):
            residual[row] -= step * product[row]
            new_norm += residual[row] * residual[row]
        turn = new_norm / norm
        for shift in range(active):
            now, before = zeta[shift], last_zeta[shift]
            stiffer = 1 + step * (penalties[shift] - penalties[0])
            ratio = before * last_step / (step * last_turn * (before - now) + before * last_step * stiffer)
            zeta[shift], last_zeta[shift] = now * ratio, now
            own_step, own_turn, own_zeta = step * ratio, turn * ratio * ratio, now * ratio
            solution, direction = solutions[shift], directions[shift]
            for row in range(size):
                solution[row] += own_step * direction[row]
                direction[row] = own_zeta * residual[row] + own_turn * direction[row]
        while active > 1 and zeta[active - 1] ** 2 * new_norm < 1e-16 * first_norm:
            active -= 1
        norm, last_step, last_turn = new_norm, step, turn
    return solutions


@kernel
def _multiply(system: np.ndarray, penalty: float, vector: np.ndarray, product: np.ndarray) -> float:
    """product = (A + αI) vector, from A's lower triangle. Returns vector'product."""
    for row in range(len(vector)):
        entries, own, total = system[row], vector[row], 0.0
        for column in range(row):
            total += entries[column] * vector[column]
            product[column] += entries[column] * own
        product[row] = total + (entries[row] + penalty) * own
    curvature = 0.0
    for row in range(len(vector)):
        curvature += vector[row] * product[row]
    return curvature
