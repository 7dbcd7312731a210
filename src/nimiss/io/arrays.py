"""A .npy file of rows × outcomes, read a piece at a time."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nimiss.data.outcomes import ArrayStore
from nimiss.errors import InputError

_ROWS_AT_ONCE = 256


def map_npy(path: Path) -> np.memmap:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{path} is not a whole .npy file of numbers ({error}). Save it again with numpy.save."
        ) from None


@dataclass(frozen=True)
class NpyStore:
    """Maps the file anew for each piece: pages of a mapping that stayed open would count as our memory."""

    path: Path
    dtype: np.dtype
    offset: int
    shape: tuple[int, ...]
    by_columns: bool

    @classmethod
    def of(cls, mapped: np.memmap, path: Path) -> "NpyStore":
        return cls(path, mapped.dtype, mapped.offset, mapped.shape, not mapped.flags.c_contiguous)

    def read(self, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        values = np.empty((len(rows), stop - start))
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape, "F" if self.by_columns else "C")
            piece = slice(first, first + _ROWS_AT_ONCE)
            values[piece] = ArrayStore(np.asarray(mapped)).read(rows[piece], start, stop)
        return values
