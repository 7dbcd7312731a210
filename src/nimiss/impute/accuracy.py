"""How close imputed values come to true ones."""

from dataclasses import dataclass, replace

import numpy as np

from nimiss.impute.phenotypes import impute
from nimiss.parallel import Arrays, Runner

HIDDEN_PARTS = 10  # a check hides one part of each column's observed values
MOST_CHECKS, ENOUGH_HIDDEN = 5, 100


@dataclass(frozen=True)
class Imputation:
    name: str  # of the imputer
    values: np.ndarray  # rows × columns, NaN where missing
    categorical: np.ndarray
    components: int | None
    seed: int


def nrmse(imputed: np.ndarray, true: np.ndarray, spread: float | None = None) -> float:
    """Root mean squared error over the SD of the true values, or over `spread`. NaN if either is undefined."""
    if not true.size or not (spread := float(true.std()) if spread is None else spread):
        return np.nan
    return float(np.sqrt(np.mean((imputed - true) ** 2)) / spread)


def fill_and_check(job: Imputation, runner: Runner) -> tuple[np.ndarray, np.ndarray]:
    """The filled values, and each column's error on observed values that were hidden: NRMSE, or the share wrong."""
    order = np.lexsort(job.values.T)  # so that what is hidden does not depend on the order of the rows
    job = replace(job, values=job.values[order])
    checks = min(-(-ENOUGH_HIDDEN * HIDDEN_PARTS // len(job.values)), MOST_CHECKS)
    filled, *trials = (arrays["filled"] for arrays in runner.map("Imputing", _fill, job, [None, *range(checks)]))
    parts = _parts(job)
    guesses = np.select([parts == part for part in range(checks)], trials, np.nan)
    errors = np.full(job.values.shape[1], np.nan)
    for column, (true, guess) in enumerate(zip(job.values.T, guesses.T, strict=True)):
        if (tried := ~np.isnan(guess)).any() and job.categorical[column]:
            errors[column] = np.mean(guess[tried] != true[tried])
        else:
            errors[column] = nrmse(guess[tried], true[tried], np.nanstd(true))
    return filled[np.argsort(order)], errors


def _parts(job: Imputation) -> np.ndarray:
    """The part that each observed cell belongs to; -1 where missing."""
    parts = np.random.default_rng([job.seed, 1]).integers(HIDDEN_PARTS, size=job.values.shape)
    return np.where(np.isnan(job.values), -1, parts)


def _fill(job: Imputation, hidden: int | None) -> Arrays:
    values = job.values if hidden is None else np.where(_parts(job) == hidden, np.nan, job.values)
    return {"filled": impute(job.name, values, job.categorical, np.random.default_rng(job.seed), job.components)}
