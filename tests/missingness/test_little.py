import numpy as np
import pytest

from nimiss.missingness.little import little_test

STUDIES = 4000


def studies(people, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(people, 1, STUDIES)) + rng.normal(size=(people, 3, STUDIES)), rng


@pytest.mark.parametrize("people", [81, 300])
@pytest.mark.parametrize("kind", ["gaps", "dropout"])
def test_it_holds_its_level_under_mcar(people, kind):
    values, rng = studies(people)
    missing = rng.random(values.shape) < 0.25
    if kind == "dropout":
        missing[:, 0] = False
        missing = np.logical_or.accumulate(missing, axis=1)
    assert 0.035 < (little_test(np.where(missing, np.nan, values))["p"] < 0.05).mean() < 0.06


def test_it_finds_dropout_that_depends_on_the_outcome():
    values, rng = studies(200)
    values[:, 1:] = np.where(values[:, :1] + rng.logistic(size=(200, 1, STUDIES)) > 1, np.nan, values[:, 1:])
    assert (little_test(values)["p"] < 0.05).mean() > 0.99


def test_where_there_is_nothing_to_test():
    values = studies(60)[0][:, :, :4].copy()
    values[:20, 2, 1:] = np.nan
    values[:, :, 1] *= 0
    values[:, 1, 2] = 2 * values[:, 0, 2]
    assert np.isnan(little_test(values)["p"]).tolist() == [True, True, True, False]
