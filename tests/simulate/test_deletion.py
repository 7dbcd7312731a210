import numpy as np
import pytest

from nimiss.simulate.deletion import deleted_scans, deleted_values


@pytest.mark.parametrize("rate", [0, 0.1, 0.5, 0.8])
def test_the_rate_is_met_and_everyone_keeps_a_scan(rate):
    weights = np.random.default_rng(0).lognormal(size=(100, 5))
    deleted = deleted_scans(weights, rate, np.random.default_rng(1))
    assert deleted.mean() == rate and not deleted.all(axis=1).any()
    assert deleted_values((100, 5), rate, np.random.default_rng(1)).mean() == rate


def test_the_chance_of_deletion_is_proportional_to_the_weight():
    weights = np.tile([1.0, 1, 2, 4], (50_000, 1))
    shares = deleted_scans(weights, 0.02, np.random.default_rng(0)).mean(axis=0)
    assert shares == pytest.approx([0.01, 0.01, 0.02, 0.04], rel=0.12)
