"""Maximises many likelihoods side by side: BFGS, then a check of the curvature that it ends on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nimiss.compiled import kernel

# (problem of each point, points) -> values, gradients, and a size that grows without bound when a fit diverges
Objective = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]

_MOST_EVALUATIONS = 300
_RESTARTS = 4
_LONGEST_STEP = 1.0
_CLIMBED = 1e-6  # g'H⁻¹g is the squared distance from the top, in standard errors
_AT_THE_TOP = 1e-4
_FLAT = 1e-4  # a smaller curvature is none: every parameter is scaled so that a change of 1 is a large one
_SADDLE = -1e-2
_DIFFERENCE = 1e-6


@dataclass
class Climb:
    """Where each problem's search stands."""

    theta: np.ndarray  # problems × parameters
    value: np.ndarray
    gradient: np.ndarray
    size: np.ndarray


def climb(objective: Objective, problems: np.ndarray, start: np.ndarray, inverse: np.ndarray, limit: float) -> Climb:
    """BFGS from `start`, with `inverse` as the first inverse curvature: a row of zeros there holds a parameter fixed.

    A search stops where its size passes `limit`.
    """
    count = len(start)
    state = Climb(start.copy(), np.full(count, -np.inf), np.zeros(start.shape), np.zeros(count))
    arrays = (state.theta, state.value, state.gradient, state.size, inverse.copy(), np.zeros(start.shape))
    active, points = np.arange(count), start.copy()
    for _ in range(_MOST_EVALUATIONS):
        if not len(active):
            break
        going = _advance(active, points, *objective(problems[active], points), *arrays, limit)
        active, points = active[:going], points[:going]
    return state


def curvature(
    objective: Objective, problems: np.ndarray, theta: np.ndarray, gradient: np.ndarray, free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and eigenvectors of minus the Hessian in the `free` parameters, by differences of gradients."""
    count, size = theta.shape
    points = theta[:, None, :] + _DIFFERENCE * np.eye(size)[free]
    moved = objective(np.repeat(problems, len(free)), points.reshape(-1, size))[1].reshape(points.shape)
    information = np.nan_to_num((gradient[:, None, :] - moved)[:, :, free] / _DIFFERENCE, posinf=0, neginf=0)
    values, vectors = np.linalg.eigh((information + information.transpose(0, 2, 1)) / 2)
    padded = np.zeros((count, size, len(free)))
    padded[:, free] = vectors
    return values, padded


def inverse_of(values: np.ndarray, vectors: np.ndarray, floor: float = _FLAT) -> np.ndarray:
    return (vectors / np.maximum(np.abs(values), floor)[:, None, :]) @ vectors.transpose(0, 2, 1)


def settle(objective: Objective, state: Climb, free: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """Move each search on until it stands on a maximum. Return its covariance, and whether it does."""
    count, size = state.theta.shape
    covariance, settled = np.full((count, size, size), np.nan), np.zeros(count, dtype=bool)
    todo = np.flatnonzero((state.size <= limit) & np.isfinite(state.value))
    for attempt in range(_RESTARTS + 1):
        values, vectors = curvature(objective, todo, state.theta[todo], state.gradient[todo], free)
        inverse = inverse_of(values, vectors)
        step = np.einsum("mab,mb->ma", inverse, state.gradient[todo])
        saddle = values[:, 0] < _SADDLE
        done = ~saddle & (np.einsum("ma,ma->m", step, state.gradient[todo]) < _AT_THE_TOP)
        covariance[todo[done]], settled[todo[done]] = inverse[done], True
        state.theta[todo[done]] += step[done]
        if done.all() or attempt == _RESTARTS:
            break
        todo, start = todo[~done], (state.theta[todo] + 0.1 * saddle[:, None] * vectors[:, :, 0])[~done]
        again = climb(objective, todo, start, inverse[~done], limit)
        for name, array in vars(again).items():
            getattr(state, name)[todo] = array
        todo = todo[(again.size <= limit) & np.isfinite(again.value)]
    return covariance, settled


@kernel
def _learn(inverse: np.ndarray, step: np.ndarray, old: np.ndarray, new: np.ndarray, scratch: np.ndarray) -> None:
    """The BFGS update. Where the surface bends upwards there is none, and the next step goes further instead."""
    size, bend, predicted = len(step), 0.0, 0.0
    for a in range(size):
        total = 0.0
        for b in range(size):
            total += inverse[a, b] * (old[b] - new[b])
        scratch[a] = total
        bend += step[a] * (old[a] - new[a])
        predicted += total * (old[a] - new[a])
    slope = 0.0
    for a in range(size):
        slope += step[a] * old[a]
    if bend > 1e-8 * slope:
        cross, along = 1 / bend, (1 + predicted / bend) / bend
    else:
        cross, along = 0.0, 2 / slope
    for a in range(size):
        for b in range(size):
            inverse[a, b] += along * step[a] * step[b] - cross * (scratch[a] * step[b] + step[a] * scratch[b])


@kernel
def _advance(
    active: np.ndarray,
    points: np.ndarray,
    new_value: np.ndarray,
    new_gradient: np.ndarray,
    new_size: np.ndarray,
    theta: np.ndarray,
    value: np.ndarray,
    gradient: np.ndarray,
    size: np.ndarray,
    inverse: np.ndarray,
    step: np.ndarray,
    limit: float,
) -> int:
    """Accept or shorten each active search's step. Those that go on, and their next points, move to the front."""
    parameters, going = theta.shape[1], 0
    scratch = np.empty(parameters)
    for place in range(len(active)):
        j, slope, check = active[place], 0.0, 0.0
        for a in range(parameters):
            slope += step[j, a] * gradient[j, a]
            check += new_gradient[place, a]
        gain = new_value[place] - value[j]
        if np.isfinite(check + new_value[place]) and gain > 1e-4 * slope - 1e-7:
            if slope > 0:
                _learn(inverse[j], step[j], gradient[j], new_gradient[place], scratch)
            value[j], size[j], slope, longest = new_value[place], new_size[place], 0.0, 0.0
            for a in range(parameters):
                total = 0.0
                for b in range(parameters):
                    total += inverse[j, a, b] * new_gradient[place, b]
                theta[j, a], gradient[j, a], step[j, a] = points[place, a], new_gradient[place, a], total
                slope += total * gradient[j, a]
                longest = max(longest, abs(total))
            shrink, finished = min(1.0, _LONGEST_STEP / longest), slope < _CLIMBED or size[j] > limit
        else:
            parabola = slope / (2 * (slope - gain))
            shrink, finished = min(parabola, 0.5) if parabola > 0.1 else 0.1, slope < 1e-3 * _CLIMBED
        if not finished:
            for a in range(parameters):
                step[j, a] *= shrink
                points[going, a] = theta[j, a] + step[j, a]
            active[going] = j
            going += 1
    return going
