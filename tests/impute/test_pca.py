import numpy as np

from nimiss.impute.phenotypes import impute
from tests.impute.tables import nrmse


def errors(correlation, components=None):
    """In 20 studies with one auxiliary and 70% of the target missing."""
    for seed in range(20):
        rng = np.random.default_rng(seed)
        truth = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 200)
        gappy = truth.copy()
        gappy[:140, 0] = np.nan
        yield nrmse(impute("pca", gappy, np.zeros(2, bool), rng, components), truth, gappy)


def test_one_good_auxiliary_is_always_used():
    """The best possible error is 0.6. Cross-validation that may choose no component gives about 1 in most studies."""
    assert max(errors(0.8)) < 0.75


def test_an_unrelated_auxiliary_does_little_harm():
    assert np.mean(list(errors(0))) < 1.02 * np.mean(list(errors(0, components=0)))
