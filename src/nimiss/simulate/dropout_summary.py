"""Bias, coverage, power and retention over replications, each with its Monte Carlo error."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from nimiss.lme.inference import critical_t
from nimiss.options.simulate_dropout import DropoutOptions

PARAMETERS = ("beta1", "beta2", "beta3", "psi11", "psi22", "rho21")
MECHANISM_NAMES = {
    "covariate": "Dropout by group",
    "auxiliary": "Dropout by an unrelated variable",
    "mar": "Dropout by the last value (MAR)",
    "mnar": "Dropout by the unseen value (MNAR)",
}
STRENGTH_BINS = 5
TARGET_POWER = 0.8
_SUMMARY_COLUMNS = (
    *("mechanism", "strength", "analysis", "parameter", "truth", "mean", "bias", "mc_error", "mean_se", "coverage"),
    *("power", "subjects", "sd", "mean_se_mc_error", "coverage_mc_error", "power_mc_error", "fitted", "replications"),
)


def effect_of_interest(options: DropoutOptions) -> str:
    return "beta2" if options.omit_covariate else "beta3"


def plus_minus(value: float, error: float) -> str:
    """Both to the error's first digit."""
    if not error > 0:
        return "" if np.isnan(value) else f"{value:.4g}"
    decimals = max(0, -int(np.floor(np.log10(error))))
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"


def _conditions(table: pd.DataFrame, options: DropoutOptions) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """A range of strengths is cut into equal bins, each named by its middle."""
    low, high = options.strength_ranges[0]
    if low < high:
        width = (high - low) / STRENGTH_BINS
        bins = np.minimum((table["strength"] - low) // width, STRENGTH_BINS - 1)
        table = table.assign(strength=(low + (bins + 0.5) * width).round(12))
    for mechanism in options.mechanism:
        for (subjects, strength), rows in table[table["mechanism"] == mechanism].groupby(["subjects", "strength"]):
            yield {"mechanism": mechanism, "strength": strength, "subjects": subjects}, rows


def margin_of_error(studies: pd.DataFrame, parameter: str, alpha: float) -> pd.Series:
    return studies[f"{parameter}_se"] * critical_t(studies[f"{parameter}_df"].to_numpy(), alpha)


def summarise(replications: pd.DataFrame, options: DropoutOptions) -> pd.DataFrame:
    rows = [
        condition | {"analysis": analysis, "parameter": parameter} | _performance(studies, parameter, options)
        for condition, both in _conditions(replications, options)
        for analysis, studies in both.groupby("analysis")
        for parameter in PARAMETERS
        if parameter in studies
    ]
    return pd.DataFrame(rows, columns=_SUMMARY_COLUMNS)


def _performance(studies: pd.DataFrame, parameter: str, options: DropoutOptions) -> dict[str, Any]:
    truth, estimates = getattr(options, parameter), studies[parameter]
    found = {"truth": truth, "mean": estimates.mean(), "bias": estimates.mean() - truth, "sd": estimates.std()}
    found |= {"mc_error": estimates.sem(), "fitted": estimates.count(), "replications": len(studies)}
    if f"{parameter}_se" in studies and estimates.count():
        margin = margin_of_error(studies, parameter, options.alpha)
        means = {
            "mean_se": studies[f"{parameter}_se"],
            "coverage": ((estimates - truth).abs() <= margin)[estimates.notna()],
            "power": estimates.abs() > margin,  # a study that cannot be fitted finds nothing
        }
        for name, values in means.items():
            found |= {name: values.mean(), f"{name}_mc_error": values.astype(float).sem()}
    return found


def retention(retained: pd.DataFrame, options: DropoutOptions) -> pd.DataFrame:
    """`by` says what splits the people: the auxiliary variable under that mechanism, else the group."""
    rows = [
        condition
        | {"by": "auxiliary" if condition["mechanism"] == "auxiliary" else "group", "level": level, "wave": time}
        | {"retained": studies[level, wave].mean(), "mc_error": studies[level, wave].sem()}
        for condition, studies in _conditions(retained, options)
        for level in (0, 1)
        for wave, time in enumerate(options.waves)
    ]
    return pd.DataFrame(rows)


def size_for_power(sizes: np.ndarray, power: np.ndarray) -> int:
    """Where the curve first reaches the target, from below. The normal deviate of power is nearly linear in √size."""
    reached = int(np.argmax(power >= TARGET_POWER))
    around = slice(reached - 1, reached + 1)
    root = np.interp(ndtri(TARGET_POWER), ndtri(power[around].clip(1e-3, 1 - 1e-3)), np.sqrt(sizes[around]))
    return int(float(f"{np.ceil(root**2):.2g}"))


def smoothed(x: np.ndarray, y: np.ndarray, at: np.ndarray, span: float = 0.75) -> tuple[np.ndarray, np.ndarray]:
    """A loess curve with quadratic pieces, as R's default, and its Monte Carlo error."""
    curve, error = np.empty((2, len(at)))
    for position, point in enumerate(at):
        distance = (x - point) / np.quantile(np.abs(x - point), span)
        powers = np.vander(distance, 3, increasing=True)
        weighted = powers.T * np.clip(1 - np.abs(distance) ** 3, 0, None) ** 3
        smoother = np.linalg.solve(weighted @ powers, weighted)
        coefficients = smoother @ y
        curve[position], error[position] = coefficients[0], np.linalg.norm(smoother[0] * (y - powers @ coefficients))
    return curve, error
