"""Robust matrix completion: A minimises ‖A‖* + λ‖X − A‖² over the observed entries.

For a completed Y = U s V', the best A is U (s − τ)₊ V' with τ = 1/(2λ), which leaves a function of Y's gaps alone.
Reweighted least squares minimises it: with P = I − U (1 − τ/s)₊ U', each step lowers tr(Y'PY) over the gaps.
"""

import numpy as np

from nimiss.compiled import kernel
from nimiss.cpm.features import Block, Features, Fill

TAU = 2.0  # λ = 0.25
_STRETCH = 1.8  # any multiple of a step below 2 still lowers the objective, and plain steps fall short
_TOLERANCE = 2e-5
_MOST_STEPS = 300


def prepare(features: Features) -> Fill:
    blocks = list(features)
    n_train = features.problem.n_train
    ends = np.cumsum([len(block.columns) for block in blocks])
    spans = [slice(end - len(block.columns), end) for block, end in zip(blocks, ends, strict=True)]
    matrix = np.hstack([block.values + block.offset for block in blocks])
    train, test = matrix[:n_train], matrix[n_train:]
    left, singular = _complete(train, blocks, spans)
    right = (left / singular).T @ train
    train[:] = (left * (singular - TAU)) @ right
    observed = np.hstack([block.observed()[n_train:] for block in blocks])
    test[:] = _scores(test * observed, observed, right, singular - TAU) @ right
    span_of = {block.panel.first_feature + block.columns[0]: span for block, span in zip(blocks, spans, strict=True)}
    return lambda block: matrix[:, span_of[block.panel.first_feature + block.columns[0]]] - block.offset


def _complete(y: np.ndarray, blocks: list[Block], spans: list[slice]) -> tuple[np.ndarray, np.ndarray]:
    """Move the gaps of `y` to the minimum. Returns its left singular vectors and values, where these exceed τ."""
    previous = np.inf
    has_gaps = any((block.gappy < len(y)).any() for block in blocks)
    for step in range(_MOST_STEPS):
        is_tall = y.shape[1] < len(y)
        squares, vectors = _eigen(y.T @ y if is_tall else y @ y.T)
        singular = np.sqrt(np.maximum(squares, 0))
        objective = np.where(singular > TAU, singular - TAU / 2, squares / (2 * TAU)).sum(dtype=float)
        vectors, singular = vectors[:, singular > TAU], singular[singular > TAU]
        left = y @ (vectors / singular) if is_tall else vectors
        if not has_gaps or previous - objective <= _TOLERANCE * objective or step == _MOST_STEPS - 1:
            break
        previous = objective
        kept = left * np.sqrt(1 - TAU / singular)
        weights = -(kept @ kept.T)
        weights[np.diag_indices(len(y))] += 1 + 1e-6  # definite, in spite of rounding
        for block, span in zip(blocks, spans, strict=True):
            _improve(y[:, span], weights, block)
    return left, singular


def _improve(y: np.ndarray, weights: np.ndarray, block: Block) -> None:
    in_training = block.gappy < len(y)
    if (absent := block.gappy[in_training & block.whole_rows]).size:
        rows = weights[absent]
        y[absent] -= (_STRETCH * np.linalg.inv(rows[:, absent])) @ (rows @ y)
    if (partial := in_training & ~block.whole_rows).any():
        rows = weights[block.gappy[partial]]
        among = rows.take(block.gappy[partial], axis=1)
        y[block.gappy[partial]] -= _sweep(among, (y.T @ rows.T), block.missing[partial].T.copy()).T


@kernel
def _sweep(weights: np.ndarray, gradients: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """One pass of successive over-relaxation through each column's gaps. Arrays are columns × rows."""
    steps = np.zeros(gradients.shape, np.float32)
    gaps = np.empty(len(weights), np.int64)
    for column in range(len(gradients)):
        found = 0
        for row in range(len(weights)):
            if missing[column, row]:
                gradient = gradients[column, row]
                for earlier in gaps[:found]:
                    gradient -= weights[row, earlier] * steps[column, earlier]
                steps[column, row] = _STRETCH * gradient / weights[row, row]
                gaps[found] = row
                found += 1
    return steps


@kernel
def _eigen(symmetric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """NumPy would work in double precision, and SciPy would hold the GIL."""
    return np.linalg.eigh(symmetric)


def _scores(rows: np.ndarray, observed: np.ndarray, right: np.ndarray, singular: np.ndarray) -> np.ndarray:
    """z = (Vₒ'Vₒ + τS⁻¹)⁻¹Vₒ'xₒ for each new row, where Vₒ'Vₒ = I − Vₘ'Vₘ. `right` is V'."""
    scale = 1 / np.sqrt(1 + TAU / singular)
    scaled = right.T * scale
    z = rows @ scaled
    patterns: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(~observed.all(axis=1)).tolist():
        patterns.setdefault(observed[row].tobytes(), []).append(row)
    for alike in patterns.values():
        lost = scaled[~observed[alike[0]]]
        if len(lost) < len(singular):  # Woodbury's identity gives the smaller system
            z[alike] += np.linalg.solve(np.eye(len(lost)) - lost @ lost.T, lost @ z[alike].T).T @ lost
        else:
            z[alike] = np.linalg.solve(np.eye(len(singular)) - lost.T @ lost, z[alike].T).T
    return z * scale
