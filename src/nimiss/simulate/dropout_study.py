"""Longitudinal studies from a known population, with dropout: Matta et al., Eq. 13 to 19."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit

from nimiss.options.simulate_dropout import DropoutOptions


@dataclass(frozen=True)
class Studies:
    """Replications of one design."""

    waves: np.ndarray  # the time of each
    group: np.ndarray  # people; 1 is the paper's ADHD
    auxiliary: np.ndarray  # people; 1 is the paper's "has siblings"
    values: np.ndarray  # people × waves × replications, before dropout
    seen: np.ndarray  # the same shape

    def table(self) -> pd.DataFrame:
        """One row for each person and planned wave."""
        person = np.repeat(np.arange(len(self.group)), len(self.waves))
        wave = np.tile(self.waves, len(self.group))
        columns = {"id": person, "wave": wave, "group": self.group[person], "auxiliary": self.auxiliary[person]}
        return pd.DataFrame(columns, dtype=float)

    def outcomes(self, complete_only: bool = False) -> np.ndarray:
        """The table's rows × replications, NaN where unseen."""
        seen = self.seen[:, -1:] if complete_only else self.seen
        return np.where(seen, self.values, np.nan).reshape(-1, self.values.shape[2])


def generate_studies(
    population: DropoutOptions, mechanism: str, subjects: int, strengths: np.ndarray, rng: np.random.Generator
) -> Studies:
    """One replication for each of `strengths`, the paper's α₃."""
    waves = np.array(population.waves, dtype=float)
    group = (np.arange(subjects) >= subjects - round(subjects * population.group_share)).astype(float)
    auxiliary = np.arange(subjects) % 2.0

    first, second = rng.standard_normal((2, subjects, 1, len(strengths)))
    intercepts = population.beta1 + population.psi11 * first
    deviations = population.psi22 * (population.rho21 * first + np.sqrt(1 - population.rho21**2) * second)
    slopes = population.beta2 + population.beta3 * group[:, None, None] + deviations
    noise = rng.standard_normal((subjects, len(waves), len(strengths)))
    values = intercepts + slopes * waves[:, None] + population.sigma * noise

    centred = values - values.mean(axis=0)
    cause = {
        "covariate": group[:, None, None],
        "auxiliary": auxiliary[:, None, None],
        "mar": centred[:, :-1],
        "mnar": centred[:, 1:],
    }[mechanism]
    attrition = np.take(population.attrition, np.arange(len(waves) - 1), mode="clip")
    log_odds = logit(attrition)[:, None] + strengths * cause
    stays = rng.logistic(size=(subjects, len(waves) - 1, len(strengths))) > log_odds
    seen = np.ones(values.shape, dtype=bool)
    seen[:, 1:] = np.logical_and.accumulate(stays, axis=1)
    return Studies(waves, group, auxiliary, values, seen)
