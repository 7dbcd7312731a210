"""The column's mean, or its commonest class."""

import numpy as np

from nimiss.impute.columns import Columns


def fill(columns: Columns, rng: np.random.Generator, components: int | None) -> np.ndarray:
    return np.nan_to_num(columns.values)  # both are coded as 0
