"""Who is tested with whom."""

import numpy as np

from nimiss.compiled import kernel


def by_first_appearance(labels: np.ndarray) -> np.ndarray:
    """Codes from 0 that do not depend on what the labels are called."""
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def assign_folds(strata: np.ndarray, groups: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Each person's fold, with groups whole and each stratum spread as evenly as they allow."""
    groups = by_first_appearance(groups)
    groups = rng.permutation(groups.max() + 1)[groups]
    shuffled = np.argsort(groups, kind="stable")
    strata = by_first_appearance(strata[shuffled])
    members = np.zeros((groups.max() + 1, strata.max() + 1))
    np.add.at(members, (groups[shuffled], strata), 1)
    # Large groups go first, but only roughly so, or every repeat would place sites alike.
    order = np.lexsort((members.argmax(axis=1), -np.floor(np.log2(members.sum(axis=1)))))
    return _deal(members, order, folds)[groups]


@kernel
def _deal(members: np.ndarray, order: np.ndarray, folds: int) -> np.ndarray:
    """Give each group (a row of counts by stratum) to the fold with fewest of its like, then with fewest people."""
    held = np.zeros((folds, members.shape[1]))
    chosen = np.zeros(len(members), np.int64)
    for group in order:
        least_alike, least_size = np.inf, np.inf
        for fold in range(folds):
            alike, size = 0.0, 0.0
            for stratum in range(members.shape[1]):
                alike += held[fold, stratum] * members[group, stratum]
                size += held[fold, stratum]
            if alike < least_alike or (alike == least_alike and size < least_size):
                least_alike, least_size, chosen[group] = alike, size, fold
        for stratum in range(members.shape[1]):
            held[chosen[group], stratum] += members[group, stratum]
    return chosen
