"""One training set, with the people who are predicted from it."""

from dataclasses import dataclass

import numpy as np

from nimiss.cpm.confounds import Coding, orthonormal
from nimiss.cpm.inputs import Columns


@dataclass(frozen=True, eq=False)
class Problem:
    rows: np.ndarray  # people: the training set, then the test set
    n_train: int
    y: np.ndarray  # rows × responses (several only for permutations); class codes, or numbers less the covariates' fit
    classes: int  # 0 for a number
    design: np.ndarray | None = None  # rows × columns; None without covariates
    coding: Coding | None = None
    y_coefficients: np.ndarray | None = None  # design columns × responses

    @classmethod
    def pose(
        cls, train: np.ndarray, test: np.ndarray, y: np.ndarray, classes: int, covariates: Columns | None
    ) -> "Problem":
        rows = np.concatenate([train, test])
        if covariates is None:
            return cls(rows, len(train), y[rows], classes)
        coding = Coding.fit(covariates, train)
        design = coding.design(covariates.values[rows])
        basis, to_design = orthonormal(design[: len(train)])
        coefficients = np.zeros((design.shape[1], 1)) if classes else to_design @ (basis.T @ y[train])
        return cls(rows, len(train), y[rows] - design @ coefficients, classes, design, coding, coefficients)

    @classmethod
    def without_target(cls, people: int, n_train: int) -> "Problem":
        return cls(np.arange(people), n_train, np.empty((people, 0)), 0)

    def responses(self) -> np.ndarray:
        """What least squares fits: the numbers, or ±1 for the second of two classes, or for each of more."""
        if not self.classes:
            return self.y
        return np.where(self.y == (1 if self.classes == 2 else np.arange(self.classes)), 1.0, -1.0)
