"""Patterns of missing data for the prediction experiments.

With the same generator, a higher rate deletes all that a lower one does, so curves over rates are smooth.
"""

import numpy as np


def most_scans_deleted(tasks: int) -> float:
    """The highest rate at which everyone keeps a scan."""
    return 1 - 1 / tasks + 1e-9


def deleted_scans(weights: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """People × tasks. Scans are drawn one by one in proportion to `weights`, passing over each person's last."""
    waits = rng.exponential(size=weights.shape) / weights
    waits[np.arange(len(waits)), waits.argmax(axis=1)] = np.inf
    return _first(waits, rate)


def deleted_values(shape: tuple[int, ...], rate: float, rng: np.random.Generator) -> np.ndarray:
    return _first(rng.random(shape), rate)


def _first(waits: np.ndarray, share: float) -> np.ndarray:
    chosen = np.zeros(waits.size, dtype=bool)
    chosen[waits.argsort(axis=None)[: round(share * waits.size)]] = True
    return chosen.reshape(waits.shape)
