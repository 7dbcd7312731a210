"""What every imputer is given: columns free of units and labels."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Columns:
    """Every column varies among the training rows. Later rows are filled too, but nothing is learnt from them."""

    values: np.ndarray  # rows × columns, NaN where missing; z-scores, or class codes with 0 for the commonest
    classes: np.ndarray  # how many classes each column has; 0 for numbers
    training: int  # how many of the leading rows are training rows

    def spans(self) -> list[slice]:
        """Where each column lies once classes are written as indicators."""
        ends = np.cumsum(np.maximum(self.classes, 1)).tolist()
        return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    def encode(self, column: int, values: np.ndarray) -> np.ndarray:
        """Values of one column with a last axis added: the number itself, or an indicator for each class."""
        values = values[..., None]
        if not self.classes[column]:
            return values
        return np.where(np.isnan(values), np.nan, values == np.arange(self.classes[column]))

    def decode(self, column: int, encoded: np.ndarray) -> np.ndarray:
        """The number, or the class with the largest share."""
        return encoded.argmax(axis=-1) if self.classes[column] else encoded[..., 0]
