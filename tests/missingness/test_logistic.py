import numpy as np
from scipy import optimize, special

from nimiss.missingness.logistic import fit_logistic

RNG = np.random.default_rng(0)
X, OWN = RNG.normal(size=(200, 2)), RNG.normal(size=(200, 3))
EVENT = RNG.logistic(size=200) < X[:, 0] + OWN[:, 0] - 1
ONES = np.ones((200, 1))


def reference(x, event):
    """The root of the score equations."""
    design = np.column_stack([np.ones(len(x)), x])
    found = optimize.root(lambda beta: design.T @ (event - special.expit(design @ beta)), np.zeros(design.shape[1]))
    assert found.success
    return found.x


def test_each_outcome_is_fitted_on_its_own_rows():
    own = np.where(np.random.default_rng(1).random(OWN.shape) < 0.3, np.nan, OWN)
    fit = fit_logistic(ONES, X, EVENT, own)
    for outcome, rows in enumerate(~np.isnan(own.T)):
        expected = reference(np.column_stack([X, own[:, outcome]])[rows], EVENT[rows])
        np.testing.assert_allclose(fit.estimate[outcome], expected, rtol=1e-6)


def test_a_level_at_which_nobody_leaves_has_no_estimate_and_spoils_no_other():
    level = ~EVENT & (np.arange(200) < 30)
    estimate = fit_logistic(ONES, np.column_stack([X, level]), EVENT).estimate[0]
    assert np.isnan(estimate[-1])
    np.testing.assert_allclose(estimate[:-1], reference(X[~level], EVENT[~level]), rtol=1e-5)


def test_an_outcome_that_is_constant_absent_or_separates_has_no_estimate():
    own = np.column_stack([np.full(200, 0.1), np.full(200, np.nan), EVENT, np.zeros(200), OWN[:, 0]])
    assert np.isnan(fit_logistic(ONES, X, EVENT, own).estimate[:, -1]).tolist() == [True] * 4 + [False]
