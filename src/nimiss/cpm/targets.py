"""The number that is predicted in one fold: imputed for training people, or the first component of several."""

from dataclasses import dataclass

import numpy as np

from nimiss.cpm.inputs import Target
from nimiss.impute.phenotypes import impute


@dataclass(frozen=True)
class Component:
    """Target columns to one number: `(values - centre) @ weights`."""

    centre: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray) -> "Component":
        """The first principal component of the pairwise correlations, or a single column as it is."""
        if values.shape[1] == 1:
            return cls(np.zeros(1), np.ones(1))
        seen = (~np.isnan(values)).astype(float)
        counts = np.maximum(seen.T @ seen, 1)
        centre = np.nansum(values, axis=0) / counts.diagonal()
        x = np.nan_to_num(values - centre)
        sums = x.T @ seen  # of the row's column, over the people who have both
        spreads = (x**2).T @ seen - sums**2 / counts
        spreads[spreads <= 1e-12 * ((x**2).T @ seen)] = np.inf
        loadings = np.linalg.eigh((x.T @ x - sums * sums.T / counts) / np.sqrt(spreads * spreads.T))[1][:, -1]
        deviations = np.sqrt(spreads.diagonal() / counts.diagonal())
        return cls(centre, loadings * np.sign(loadings[np.abs(loadings) > 1e-9][0]) / deviations)

    def scores(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.centre) * self.weights).sum(axis=1)


def impute_target(
    target: Target, train: np.ndarray, imputer: str, components: int | None, rng: np.random.Generator
) -> np.ndarray:
    """The target columns of the training people, filled from these people's phenotypes alone."""
    parts = [target.columns] if target.auxiliary is None else [target.columns, target.auxiliary]
    own = target.columns.values[train]
    if not np.isnan(own).any():
        return own
    values = np.hstack([part.values[train] for part in parts])
    categorical = np.array([bool(levels) for part in parts for levels in part.levels])
    return impute(imputer, values, categorical, rng, components)[:, : own.shape[1]]
