"""Where outcomes lie. The solver never learns what a voxel is."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np


class Space:
    noun: ClassVar[tuple[str, str]] = ("outcome", "outcomes")
    is_image: ClassVar[bool] = False  # results go to disk as maps instead of tables

    @property
    def size(self) -> int:
        raise NotImplementedError

    def names(self) -> np.ndarray:
        """One text for each outcome."""
        raise NotImplementedError

    def positions(self) -> np.ndarray | None:
        """Outcomes × 3, in mm, where that is known."""
        return None


@dataclass(frozen=True)
class Labels(Space):
    labels: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.labels)

    def names(self) -> np.ndarray:
        return np.array(self.labels, dtype=object)
