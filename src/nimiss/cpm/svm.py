"""The linear support vector machine with C = 1, solved by LIBSVM on the Gram matrix."""

import numpy as np

from nimiss.cpm.features import Filled
from nimiss.cpm.linear import Linear, class_pairs


def fit_svm(filled: Filled) -> Linear:
    """One output for each pair of classes, positive for the second. A number is fitted in units of its SD."""
    from sklearn.svm import SVC, SVR

    problem = filled.problem
    y = problem.y[: problem.n_train, 0]
    pairs = class_pairs(problem.classes)
    dual, intercept = np.zeros((len(y), len(pairs) or 1)), np.zeros(len(pairs) or 1)
    for output in range(len(intercept)):
        if pairs:
            rows = np.flatnonzero(np.isin(y, pairs[output]))
            goal, machine = np.where(y[rows] == pairs[output][1], 1.0, -1.0), SVC(kernel="precomputed")
        else:
            rows, goal, machine = np.arange(len(y)), y, SVR(kernel="precomputed")
        intercept[output] = goal.sum() / max(len(rows), 1)
        if not filled.width or len(np.unique(goal)) < 2:
            continue
        # LIBSVM stops early, so its answer depends on which class it meets first. Make that the first person's.
        centre, scale = (0.0, goal[0]) if pairs else (intercept[output], goal.std())
        machine.fit(filled.gram[rows].take(rows, axis=1), (goal - centre) / scale)
        dual[rows[machine.support_], output] = scale * machine.dual_coef_[0]
        intercept[output] = centre + scale * machine.intercept_[0]
    outputs = filled.gram[len(y) :, : len(y)] @ dual + intercept
    return Linear(outputs, intercept, lambda: filled.feature_weights(dual))
