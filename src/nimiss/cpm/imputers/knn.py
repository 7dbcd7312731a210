"""The mean of the five nearest training people who have the edge, as scikit-learn's KNNImputer."""

import numpy as np

from nimiss.compiled import kernel
from nimiss.cpm.features import Block, Features, Fill

NEIGHBOURS = 5


def prepare(features: Features) -> Fill:
    needy = np.unique(np.concatenate([np.empty(0, int), *(block.gappy for block in features)]))
    distances = _distances(features, needy)
    nearest = np.argsort(distances, axis=1)
    comparable = np.isfinite(distances).sum(axis=1)

    def fill(block: Block) -> np.ndarray:
        at = np.searchsorted(needy, block.gappy)
        return block.with_gaps_as(_donate(block.values, block.gappy, block.missing, nearest[at], comparable[at]))

    return fill


def _distances(features: Features, needy: np.ndarray) -> np.ndarray:
    """Needy rows × training rows: the mean squared difference over the features that both have, or infinity."""
    n_train = features.problem.n_train
    squared, shared = np.zeros((2, len(needy), n_train), np.float32)
    for block in features if needy.size else ():
        sizes = block.panel.ones(block.columns) ** 2
        if block.whole_rows.all():  # then the block acts as one column, observed or not
            observed = np.ones((len(block.values), 1), np.float32)
            observed[block.gappy] = 0
            squares, sizes = np.vecdot(block.values, block.values)[:, None], sizes.sum(keepdims=True)
        else:
            observed, squares = block.observed().astype(np.float32), block.values**2
        left = np.hstack([-2 * block.values[needy], squares[needy], observed[needy]])
        squared += left @ np.hstack([block.values[:n_train], observed[:n_train], squares[:n_train]]).T
        shared += (observed[needy] * sizes) @ observed[:n_train].T
    return np.divide(squared, shared, out=np.full_like(squared, np.inf), where=shared > 0)


@kernel
def _donate(
    values: np.ndarray, gappy: np.ndarray, missing: np.ndarray, nearest: np.ndarray, comparable: np.ndarray
) -> np.ndarray:
    """Gappy rows × columns. A gap with no donor gets 0, the training mean."""
    columns = values.shape[1]
    mask_of = np.full(len(values), -1)
    for at in range(len(gappy)):
        mask_of[gappy[at]] = at
    means = np.zeros(missing.shape, np.float32)
    wanted, nothing_missing = np.zeros(columns, np.float32), np.zeros(columns, np.bool_)
    for at in range(len(gappy)):
        total = means[at]
        for column in range(columns):
            wanted[column] = NEIGHBOURS if missing[at, column] else 0
        for donor in nearest[at, : comparable[at]]:
            lacks, source = missing[mask_of[donor]] if mask_of[donor] >= 0 else nothing_missing, values[donor]
            unfinished = False
            for column in range(columns):
                gives = np.float32((wanted[column] > 0) & (not lacks[column]))
                total[column] += gives * source[column]
                wanted[column] -= gives
                unfinished |= wanted[column] > 0
            if not unfinished:
                break
        for column in range(columns):
            total[column] /= max(np.float32(NEIGHBOURS) - wanted[column], np.float32(1))
    return means
