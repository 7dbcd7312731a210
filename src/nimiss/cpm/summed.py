"""The classic model: least squares on the sum of the positive edges and the sum of the negative ones."""

import numpy as np

from nimiss.compiled import kernel
from nimiss.cpm.features import Filled
from nimiss.cpm.linear import Linear


def fit_sums(filled: Filled, signs: np.ndarray) -> Linear:
    """One output for each response, from its own row of `signs` (responses × features)."""
    n_train = filled.problem.n_train
    y = filled.problem.responses()[:n_train]
    sums = np.zeros((len(signs), 2, len(filled.problem.rows)), np.float32)
    for span, piece in filled.pieces():
        _add_by_sign(np.ascontiguousarray(piece.T), np.ascontiguousarray(signs[:, span]), sums)
    train, intercept = sums[..., :n_train].astype(float), y.mean(axis=0)
    inverse = np.linalg.pinv(train @ train.mT, rcond=1e-12, hermitian=True)
    slopes = inverse @ (train @ (y - intercept).T[..., None])
    outputs = (slopes * sums[..., n_train:]).sum(axis=1).T + intercept
    return Linear(outputs, intercept, lambda: ((signs > 0) * slopes[:, 0] + (signs < 0) * slopes[:, 1]).T)


@kernel
def _add_by_sign(features: np.ndarray, signs: np.ndarray, sums: np.ndarray) -> None:
    """`features` is features × rows, and `sums` is responses × (positive, negative) × rows."""
    for response in range(len(signs)):
        for feature in range(len(features)):
            if signs[response, feature]:
                source, total = features[feature], sums[response, 0 if signs[response, feature] > 0 else 1]
                for row in range(len(source)):
                    total[row] += source[row]
