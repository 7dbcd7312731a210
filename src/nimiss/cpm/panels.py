"""Reading some edges of some people, without copying the connectomes."""

from typing import Protocol

import numpy as np

from nimiss.compiled import kernel


class Panel(Protocol):
    """One task's columns. They are its edges, unless they have been rotated."""

    task: int
    present: np.ndarray  # people × tasks
    first_feature: int  # the number of its column 0 among the columns of all panels

    def read(self, rows: np.ndarray, columns: np.ndarray, task: int) -> np.ndarray:
        """A new array of these columns in the given task's scans, with NaN where missing."""

    def own_average(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Each person's mean over the tasks in which they have the column. It counts only where they lack it here."""

    def ones(self, columns: np.ndarray) -> np.ndarray:
        """These columns of a scan whose edges are all 1."""


class EdgePanel:
    def __init__(self, edges: np.ndarray, present: np.ndarray, task: int) -> None:
        self.edges, self.present, self.task = edges, present, task
        self.first_feature = task * edges.shape[2]

    def read(self, rows: np.ndarray, columns: np.ndarray, task: int) -> np.ndarray:
        return gather(self.edges, self.present, task, rows, columns)

    def own_average(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return _average_tasks(self.edges, self.present, rows, columns)

    def ones(self, columns: np.ndarray) -> np.ndarray:
        return np.ones(len(columns), np.float32)


class HeldPanel(EdgePanel):
    """Copies the edges that many fits will read, since picking them from whole scans misses the cache every time."""

    def __init__(self, edges: np.ndarray, present: np.ndarray, task: int, held: np.ndarray) -> None:
        super().__init__(edges, present, task)
        self._held = held
        self._copies: dict[int, np.ndarray] = {}
        self._averages: np.ndarray | None = None

    def read(self, rows: np.ndarray, columns: np.ndarray, task: int) -> np.ndarray:
        return pick(self._copy(task), rows, np.searchsorted(self._held, columns))

    def own_average(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self._averages is None:
            values = self._copy(self.task)
            gappy = np.flatnonzero(np.isnan(values.sum(axis=1)))
            self._averages = np.empty_like(values)
            self._averages[gappy] = super().own_average(gappy, self._held)
        return pick(self._averages, rows, np.searchsorted(self._held, columns))

    def _copy(self, task: int) -> np.ndarray:
        if task not in self._copies:
            self._copies[task] = super().read(np.arange(len(self.edges)), self._held, task)
        return self._copies[task]


def pick(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`matrix[np.ix_(rows, columns)]` in float32, several times faster."""
    return gather(matrix[:, None], np.ones((len(matrix), 1), bool), 0, rows, columns)


@kernel
def gather(edges: np.ndarray, present: np.ndarray, task: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    values = np.empty((len(rows), len(columns)), np.float32)
    for row in range(len(rows)):
        scan, target = edges[rows[row], task], values[row]
        if present[rows[row], task]:
            for column in range(len(columns)):
                target[column] = scan[np.uint64(columns[column])]
        else:
            for column in range(len(columns)):
                target[column] = np.nan
    return values


@kernel
def _average_tasks(edges: np.ndarray, present: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    averages = np.zeros((len(rows), len(columns)), np.float32)
    counts = np.zeros(len(columns), np.float32)
    for row in range(len(rows)):
        total = averages[row]
        for task in range(edges.shape[1]):
            if present[rows[row], task]:
                scan = edges[rows[row], task]
                for column in range(len(columns)):
                    value = scan[np.uint64(columns[column])]
                    total[column] += value if value == value else np.float32(0)
                    counts[column] += np.float32(value == value)
        for column in range(len(columns)):
            total[column] /= counts[column]
            counts[column] = 0
    return averages
