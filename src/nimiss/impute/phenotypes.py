"""The way in to every phenotype imputer.

An imputer is a module of this package with `fill(columns, rng, components) -> rows × columns`, named in `IMPUTERS`.
"""

from dataclasses import dataclass
from importlib import import_module

import numpy as np

from nimiss.errors import InputError, suggestion
from nimiss.impute.columns import Columns
from nimiss.options.impute import PHENOTYPE_IMPUTERS as IMPUTERS

__all__ = ["IMPUTERS", "component_count", "impute"]


def impute(
    name: str,
    values: np.ndarray,
    categorical: np.ndarray,
    rng: np.random.Generator,
    components: int | None = None,
    new: np.ndarray | None = None,
) -> np.ndarray:
    """A copy of `values` (rows × columns, classes as codes) with its NaN filled. An empty column stays empty.

    With `new`, those rows are filled and returned instead, each from `values` and its own cells alone.
    """
    if name not in IMPUTERS:
        raise InputError(f"There is no phenotype imputer '{name}'. {suggestion(name, IMPUTERS)}")
    wanted = np.array(values if new is None else new, dtype=float)
    gaps = np.isnan(wanted)
    if not gaps.any():
        return wanted
    coding = _Coding.of(values, categorical)
    filled = np.tile(coding.centre, (len(wanted), 1))
    if gaps[:, coding.varying].any():
        columns, order = coding.columns(values, new)
        # A single column has nothing to be predicted from.
        module = import_module(f"nimiss.impute.{name if len(coding.varying) > 1 else 'mean'}")
        coded = module.fill(columns, rng, components)
        filled[:, coding.varying] = coding.restore(coded[np.argsort(order)] if new is None else coded[len(values) :])
    return np.where(gaps, filled, wanted)


def component_count(values: np.ndarray, categorical: np.ndarray, components: int | None = None) -> int:
    """The number of components that `pca` uses on these values."""
    from nimiss.impute.pca import fit

    coding = _Coding.of(values, categorical)
    return fit(coding.columns(values, None)[0], components).components if len(coding.varying) > 1 else 0


@dataclass(frozen=True)
class _Coding:
    """Between the user's values and `Columns`, so that units, class labels and row order change no imputed value."""

    varying: np.ndarray  # indices of the columns with two or more observed values
    centre: np.ndarray  # of every column; NaN for an empty one
    scale: np.ndarray
    levels: dict[int, np.ndarray]  # for each varying column of classes: its codes, the commonest first

    @classmethod
    def of(cls, values: np.ndarray, categorical: np.ndarray) -> "_Coding":
        centre, scale, levels = np.full(values.shape[1], np.nan), np.zeros(values.shape[1]), {}
        for column, cells in enumerate(np.asarray(values, dtype=float).T):
            seen = np.sort(cells[~np.isnan(cells)])
            if not seen.size or seen[0] == seen[-1]:
                centre[column] = seen[0] if seen.size else np.nan
            elif categorical[column]:
                codes, counts = np.unique(seen, return_counts=True)
                levels[column], scale[column] = codes[np.argsort(-counts, kind="stable")], 1
            else:
                centre[column] = seen.sum() / seen.size
                deviations = seen - centre[column]
                scale[column] = np.sqrt(deviations @ deviations / seen.size)
        return cls(np.flatnonzero(scale), centre, scale, levels)

    def columns(self, values: np.ndarray, new: np.ndarray | None) -> tuple[Columns, np.ndarray]:
        """The columns, with the training rows sorted by their contents, and that order."""
        coded = self._code(values)
        order = np.lexsort(coded.T)
        rows = coded[order] if new is None else np.vstack([coded[order], self._code(new)])
        classes = np.array([len(self.levels.get(column, ())) for column in self.varying.tolist()])
        return Columns(rows, classes, len(values)), order

    def _code(self, values: np.ndarray) -> np.ndarray:
        coded = (values[:, self.varying] - self.centre[self.varying]) / self.scale[self.varying]
        for column, codes in self.levels.items():
            match = values[:, column, None] == codes  # a class that training never saw counts as missing
            coded[:, np.searchsorted(self.varying, column)] = np.where(match.any(axis=1), match.argmax(axis=1), np.nan)
        return coded

    def restore(self, coded: np.ndarray) -> np.ndarray:
        values = coded * self.scale[self.varying] + self.centre[self.varying]
        for column, codes in self.levels.items():
            position = np.searchsorted(self.varying, column)
            values[:, position] = codes[coded[:, position].astype(int)]
        return values
