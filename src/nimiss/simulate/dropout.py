"""Fits every simulated study with and without its dropouts. Replications are the outcomes of one call to the solver."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from nimiss.formula.model import build_model
from nimiss.formula.parse import parse_formula
from nimiss.lme.fit import MixedModel
from nimiss.lme.fits import Fits
from nimiss.lme.status import Status
from nimiss.options.simulate_dropout import DropoutOptions
from nimiss.parallel import Arrays, Runner
from nimiss.simulate.dropout_study import Studies, generate_studies

ANALYSES = ("available", "complete")
_VALUES_A_BATCH, _MOST_IN_A_BATCH = 2**20, 250


class _Batch(NamedTuple):
    mechanism: str
    subjects: int
    strength: tuple[float, float]
    first: int
    size: int


def formula_text(options: DropoutOptions) -> str:
    """Eq. 13, or Eq. 16 without the group."""
    return "~ wave + (1 + wave | id)" if options.omit_covariate else "~ wave + wave:group + (1 + wave | id)"


def replicate(options: DropoutOptions, runner: Runner) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row for each study and analysis; and for each study, the share of each group seen at each wave."""
    batches = []
    for mechanism, subjects, strength in product(options.mechanism, options.sample_sizes, options.strength_ranges):
        size = int(np.clip(_VALUES_A_BATCH // (subjects * len(options.waves)), 1, _MOST_IN_A_BATCH))
        for first in range(0, options.replications, size):
            batches.append(_Batch(mechanism, subjects, strength, first, min(size, options.replications - first)))
    estimates, retained = [], []
    for batch, arrays in zip(batches, runner.map("Simulating", _simulate, options, batches), strict=True):
        study = {"mechanism": batch.mechanism, "subjects": batch.subjects, "strength": arrays["strength"]}
        for analysis in ANALYSES:
            own = {name.partition(".")[2]: values for name, values in arrays.items() if name.startswith(analysis)}
            numbers = batch.first + 1 + np.arange(batch.size)
            estimates.append(pd.DataFrame(study | {"replication": numbers, "analysis": analysis} | own))
        shares = {key: arrays["retained"][key] for key in np.ndindex(2, len(options.waves))}
        retained.append(pd.DataFrame(study | shares))
    table = pd.concat(estimates, ignore_index=True)
    table["status"] = table["status"].map({int(status): status.label for status in Status})
    return table, pd.concat(retained, ignore_index=True)


def _simulate(options: DropoutOptions, batch: _Batch) -> Arrays:
    # Mechanisms and strengths share their random numbers, so differences between them are not Monte Carlo noise.
    rng = np.random.default_rng(np.random.SeedSequence(options.seed, spawn_key=(batch.subjects, batch.first)))
    strengths = rng.uniform(*batch.strength, batch.size)
    studies = generate_studies(options, batch.mechanism, batch.subjects, strengths, rng)
    model = MixedModel(build_model(parse_formula(formula_text(options)), studies.table(), "id", {}).design)
    arrays = {"strength": strengths, "retained": _retained(studies, batch.mechanism)}
    for analysis in ANALYSES:
        fits = model.fit(studies.outcomes(analysis == "complete"), observed=options.se == "observed")
        # Two waves cannot tell a random slope from the residual, though the fixed effects are sound.
        found = _fixed(fits) | (_variances(fits) if len(options.waves) > 2 else {})
        arrays |= {f"{analysis}.{name}": values for name, values in found.items()}
    return arrays


def _retained(studies: Studies, mechanism: str) -> np.ndarray:
    group = studies.auxiliary if mechanism == "auxiliary" else studies.group
    return np.array([studies.seen[group == level].mean(axis=0) for level in (0, 1)])


def _fixed(fits: Fits) -> Arrays:
    found = {"status": fits.status, "n_subjects": fits.n_subjects}
    estimate, se, df = fits.t_tests(np.eye(fits.beta.shape[1]))
    for position in range(estimate.shape[1]):
        name = f"beta{position + 1}"
        found |= {name: estimate[:, position], f"{name}_se": se[:, position], f"{name}_df": df[:, position]}
    return found


def _variances(fits: Fits) -> Arrays:
    covariance = fits.random[0]
    intercept, slope = np.sqrt(covariance[:, 0, 0]), np.sqrt(covariance[:, 1, 1])
    with np.errstate(invalid="ignore", divide="ignore"):
        return {"psi11": intercept, "psi22": slope, "rho21": covariance[:, 0, 1] / (intercept * slope)}
