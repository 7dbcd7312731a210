"""A mixed model as arrays."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class RandomTerm:
    """One `(columns | group)` with an unstructured covariance. `(a || g)` is several of these."""

    group: str
    codes: np.ndarray  # rows; integers from 0 that name each row's level, perhaps with gaps
    z: np.ndarray  # rows × columns
    names: tuple[str, ...]


@dataclass(frozen=True)
class Design:
    x: np.ndarray  # rows × coefficients
    names: tuple[str, ...]
    random: tuple[RandomTerm, ...]
    subjects: np.ndarray  # rows; integers from 0 that name each row's person

    @property
    def n_variance_parameters(self) -> int:
        """Of the random effects, without σ."""
        return sum(len(term.names) * (len(term.names) + 1) // 2 for term in self.random)

    def take(self, rows: np.ndarray) -> "Design":
        """Some rows, with the coding, centring and bases of the whole."""
        random = tuple(replace(term, codes=term.codes[rows], z=term.z[rows]) for term in self.random)
        return Design(self.x[rows], self.names, random, self.subjects[rows])
