"""Rows × outcomes with NaN for missing, read a chunk of outcomes at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from nimiss.data.space import Labels, Space

_VALUES_AT_ONCE = 1 << 20


class Store(Protocol):
    def read(self, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        """A new float64 array of these rows and outcomes. Row -1 is a scan that does not exist: all NaN."""


@dataclass(frozen=True)
class ArrayStore:
    values: np.ndarray  # never written to: it may be the user's own

    def read(self, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        values = self.values[rows, start:stop].astype(float, order="C", copy=False)
        values[rows < 0] = np.nan
        return values


@dataclass(frozen=True)
class _Screened:
    store: Store
    refused: Callable[[np.ndarray], np.ndarray]

    def read(self, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        values = self.store.read(rows, start, stop)
        values[self.refused(values)] = np.nan
        return values


@dataclass(frozen=True)
class Chunk:
    start: int
    stop: int
    _values: "Outcomes | np.ndarray"

    def load(self) -> np.ndarray:
        return self._values.read(self.start, self.stop) if isinstance(self._values, Outcomes) else self._values

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A worker on another machine cannot open our temporary file, so the values travel."""
        return Chunk, (self.start, self.stop, self.load())


@dataclass(frozen=True, eq=False)
class Outcomes:
    store: Store
    space: Space
    stored_rows: np.ndarray  # each row's place in the store; -1 where it has none
    known_counts: np.ndarray | None = None  # `counts`, where the reader has taken them on its way

    @classmethod
    def from_array(cls, values: np.ndarray, space: Space | None = None) -> "Outcomes":
        space = space or Labels(tuple(str(number) for number in range(values.shape[1])))
        return cls(ArrayStore(values), space, np.arange(len(values)))

    @property
    def rows(self) -> int:
        return len(self.stored_rows)

    @cached_property
    def counts(self) -> np.ndarray:
        """How many outcomes each row has."""
        if self.known_counts is not None:
            return self.known_counts
        return self.space.size - np.sum([np.isnan(chunk.load()).sum(axis=1) for chunk in self.chunks()], axis=0)

    @property
    def any_observed(self) -> np.ndarray:
        return self.counts > 0

    def take(self, rows: np.ndarray) -> "Outcomes":
        """Some rows, by position or by a bool for each. No value is copied."""
        known = vars(self).get("counts", self.known_counts)
        return replace(self, stored_rows=self.stored_rows[rows], known_counts=None if known is None else known[rows])

    def without(self, refused: Callable[[np.ndarray], np.ndarray]) -> tuple["Outcomes", int]:
        """These outcomes with the values that `refused` marks as missing, and the number of such values."""
        gaps, lost = np.zeros((2, self.rows), np.int64)
        for chunk in self.chunks():
            values = chunk.load()
            gaps += np.isnan(values).sum(axis=1)
            lost += refused(values).sum(axis=1)
        store = _Screened(self.store, refused) if lost.any() else self.store
        return Outcomes(store, self.space, self.stored_rows, self.space.size - gaps - lost), int(lost.sum())

    def read(self, start: int, stop: int) -> np.ndarray:
        """Rows × outcomes from `start` to `stop`, in float64. The caller may write to it."""
        return self.store.read(self.stored_rows, start, min(stop, self.space.size))

    def chunks(self, size: int | None = None) -> list[Chunk]:
        """`size` outcomes each; by default, some megabytes."""
        size, total = size or max(128, _VALUES_AT_ONCE // max(self.rows, 1)), self.space.size
        return [Chunk(start, min(start + size, total), self) for start in range(0, total, size)]
