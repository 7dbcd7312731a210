"""Reading some edges of some people, without copying the connectomes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from nimiss.compiled import kernel


@dataclass(frozen=True)
class Scans:
    edges: np.ndarray  # rows × tasks × edges
    rows: np.ndarray  # people × tasks: the row of `edges` that holds the scan, or -1

    @classmethod
    def of(cls, edges: np.ndarray, present: np.ndarray | None = None, rows: np.ndarray | None = None) -> "Scans":
        """`rows` is each person's row of `edges`, where they are not in the people's order."""
        present = np.ones(edges.shape[:2], bool) if present is None else present
        rows = np.arange(len(edges)) if rows is None else rows
        edges = np.ascontiguousarray(edges, np.float32).view()
        edges.flags.writeable = False  # always, so that each kernel is compiled once
        return cls(edges, np.ascontiguousarray(np.where(present, rows[:, None], -1)))

    @cached_property
    def present(self) -> np.ndarray:
        return self.rows >= 0

    @property
    def shape(self) -> tuple[int, int, int]:
        """People, tasks and edges."""
        return len(self.rows), self.edges.shape[1], self.edges.shape[2]


class Panel(Protocol):
    """One task's columns. They are its edges, unless they have been rotated."""

    @property
    def task(self) -> int: ...

    @property
    def present(self) -> np.ndarray:
        """People × tasks."""

    @property
    def first_feature(self) -> int:
        """The number of its column 0 among the columns of all panels."""

    def read(self, people: np.ndarray, columns: np.ndarray, task: int) -> np.ndarray:
        """A new array of these columns in the given task's scans, with NaN where missing."""

    def own_average(self, people: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Each person's mean over the tasks in which they have the column. It counts only where they lack it here."""

    def ones(self, columns: np.ndarray) -> np.ndarray:
        """These columns of a scan whose edges are all 1."""


class EdgePanel:
    def __init__(self, scans: Scans, task: int) -> None:
        self._scans, self.present, self.task = scans, scans.present, task
        self.first_feature = task * scans.shape[2]

    def read(self, people: np.ndarray, columns: np.ndarray, task: int) -> np.ndarray:
        return _gather(self._scans.edges, task, self._scans.rows[people, task], columns)

    def own_average(self, people: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return _average_tasks(self._scans.edges, self._scans.rows[people], columns)

    def ones(self, columns: np.ndarray) -> np.ndarray:
        return np.ones(len(columns), np.float32)


class HeldPanel(EdgePanel):
    """Copies the edges that many fits will read, since picking them from whole scans misses the cache every time."""

    def __init__(self, scans: Scans, task: int, held: np.ndarray) -> None:
        super().__init__(scans, task)
        self._held = held
        self._copies: dict[int, np.ndarray] = {}
        self._averages: np.ndarray | None = None

    def read(self, people: np.ndarray, columns: np.ndarray, task: int) -> np.ndarray:
        return pick(self._copy(task), people, np.searchsorted(self._held, columns))

    def own_average(self, people: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self._averages is None:
            values = self._copy(self.task)
            gappy = np.flatnonzero(np.isnan(values.sum(axis=1)))
            self._averages = np.empty_like(values)
            self._averages[gappy] = super().own_average(gappy, self._held)
        return pick(self._averages, people, np.searchsorted(self._held, columns))

    def _copy(self, task: int) -> np.ndarray:
        if task not in self._copies:
            self._copies[task] = super().read(np.arange(len(self.present)), self._held, task)
        return self._copies[task]


def pick(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`matrix[np.ix_(rows, columns)]` in float32, several times faster. Row -1 is all NaN."""
    view = matrix[:, None]
    view.flags.writeable = False
    return _gather(view, 0, rows, columns)


@kernel
def _gather(edges: np.ndarray, task: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    values = np.empty((len(rows), len(columns)), np.float32)
    for at in range(len(rows)):
        scan, target = edges[rows[at], task], values[at]
        if rows[at] >= 0:
            for column in range(len(columns)):
                target[column] = scan[np.uint64(columns[column])]
        else:
            for column in range(len(columns)):
                target[column] = np.nan
    return values


@kernel
def _average_tasks(edges: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    averages = np.zeros((len(rows), len(columns)), np.float32)
    counts = np.zeros(len(columns), np.float32)
    for at in range(len(rows)):
        total = averages[at]
        for task in range(edges.shape[1]):
            if rows[at, task] >= 0:
                scan = edges[rows[at, task], task]
                for column in range(len(columns)):
                    value = scan[np.uint64(columns[column])]
                    total[column] += value if value == value else np.float32(0)
                    counts[column] += np.float32(value == value)
        for column in range(len(columns)):
            total[column] /= counts[column]
            counts[column] = 0
    return averages
