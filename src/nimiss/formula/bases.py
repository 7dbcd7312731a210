"""R's polynomial and spline bases. Each is learnt from one sample, and returned as a function of any other."""

from collections.abc import Callable

import numpy as np

from nimiss.formula.values import Misuse

Expansion = Callable[[np.ndarray], np.ndarray]


def orthogonal_polynomial(sample: np.ndarray, degree: int) -> Expansion:
    if len(np.unique(sample)) <= degree:
        raise Misuse("the degree must be below the number of distinct values")
    centre = sample.mean()
    # Each column is x times the last, made orthonormal to all before it; `steps` replays that on other values.
    columns, steps = np.full((len(sample), 1), len(sample) ** -0.5), []
    for _ in range(degree):
        raised = (sample - centre) * columns[:, -1]
        overlap = columns.T @ raised
        rest = raised - columns @ overlap
        steps.append((overlap, np.linalg.norm(rest)))
        columns = np.column_stack([columns, rest / steps[-1][1]])

    def expand(x: np.ndarray) -> np.ndarray:
        basis = np.full((len(x), 1), len(sample) ** -0.5)
        for overlap, norm in steps:
            basis = np.column_stack([basis, ((x - centre) * basis[:, -1] - basis @ overlap) / norm])
        return basis[:, 1:]

    return expand


def quantile_knots(sample: np.ndarray, count: int, bounds: np.ndarray) -> np.ndarray:
    inside = sample[(sample >= bounds[0]) & (sample <= bounds[1])]
    if not inside.size:
        raise Misuse("no value lies between the boundary knots")
    return np.quantile(inside, np.linspace(0, 1, count + 2)[1:-1])


def _splines(knots: np.ndarray, bounds: np.ndarray, degree: int) -> Callable[..., np.ndarray]:
    from scipy.interpolate import BSpline

    if not bounds[0] < bounds[1] or ((knots <= bounds[0]) | (knots >= bounds[1])).any():
        raise Misuse("knots must lie strictly inside the range of the values. Lower df, or give other knots")
    sequence = np.sort(np.concatenate([np.repeat(bounds, degree + 1), knots]))
    return BSpline(sequence, np.eye(len(sequence) - degree - 1), degree)


def b_spline(knots: np.ndarray, bounds: np.ndarray, degree: int, intercept: bool) -> Expansion:
    splines = _splines(knots, bounds, degree)
    return lambda x: splines(x)[:, not intercept :]


def natural_spline(knots: np.ndarray, bounds: np.ndarray, intercept: bool) -> Expansion:
    splines = _splines(knots, bounds, 3)
    curvature = splines(bounds, 2)[:, not intercept :] + 0.0  # the sign of a zero would flip a reflection
    straight_at_bounds = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]

    def expand(x: np.ndarray) -> np.ndarray:
        inside = np.clip(x, *bounds)
        return (splines(inside) + (x - inside)[:, None] * splines(inside, 1))[:, not intercept :] @ straight_at_bounds

    return expand
