"""What every model is in the end: weights on features, and a rule that turns their sums into a prediction."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np


@dataclass(frozen=True)
class Linear:
    outputs: np.ndarray  # test rows × outputs
    intercept: np.ndarray  # outputs
    weights: Callable[[], np.ndarray]  # features × outputs, on centred features; most fits are never asked
    penalty: float = np.nan


def class_pairs(classes: int) -> list[tuple[int, int]]:
    return list(combinations(range(classes), 2))


def decide(outputs: np.ndarray, classes: int, model: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's prediction and its scores: one for a number or two classes, else one for each class."""
    if classes <= 2:
        return (outputs[:, 0] > 0).astype(float) if classes else outputs[:, 0], outputs
    if model == "svm":  # votes between pairs, with ties broken by the margins, as scikit-learn's SVC
        sides = np.array([np.eye(classes)[second] - np.eye(classes)[first] for first, second in class_pairs(classes)])
        margins = outputs @ sides
        votes = (outputs > 0) @ np.maximum(sides, 0) + (outputs <= 0) @ np.maximum(-sides, 0)
        outputs = votes + margins / (3 * (np.abs(margins) + 1))
    return outputs.argmax(axis=1).astype(float), outputs
