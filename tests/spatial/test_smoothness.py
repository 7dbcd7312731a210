from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats
from scipy.spatial.distance import cdist

from nimiss.data.space import Grid
from nimiss.parallel import Runner
from nimiss.spatial.smoothness import Acf, Autocorrelation, simulate_cluster_sizes

TRUTH = Acf(0.6, 4.0, 7.0)


@pytest.fixture(scope="module")
def ball():
    """A grid with unequal voxel sides, and 1,500 exact draws of TRUTH on it."""
    offsets = np.indices((13, 13, 11)) - np.reshape([6, 6, 5], (3, 1, 1, 1))
    grid = Grid((offsets**2).sum(axis=0) < 38, np.diag([-3.0, 3, 4, 1]))
    root = np.linalg.cholesky(TRUTH(cdist(grid.positions(), grid.positions())))
    return grid, np.random.default_rng(0).normal(size=(1500, grid.size)) @ root.T


def fitted(grid, volumes):
    autocorrelation = Autocorrelation(grid)
    for part in np.array_split(volumes, 3):
        autocorrelation.add(part)
    return autocorrelation.fit()


def test_the_fwhm_of_the_papers_parameters():
    """The figure quoted for them, 16.145, is a micrometre off the exact root."""
    r = Acf(0.578615, 6.37267, 14.402).fwhm / 2
    assert 0.578615 * np.exp(-(r**2) / (2 * 6.37267**2)) + 0.421385 * np.exp(-r / 14.402) == pytest.approx(0.5, 1e-10)
    assert 2 * r == pytest.approx(16.144, abs=5e-4)


@pytest.mark.parametrize("missing", [0, 0.2])
def test_the_fit_recovers_the_curve_whatever_is_missing(missing, ball):
    grid, volumes = ball
    volumes = np.where(np.random.default_rng(1).random((300, grid.size)) < missing, np.nan, 50 * volumes[:300])
    r = np.linspace(3, 20, 30)
    assert_allclose(fitted(grid, volumes)(r), TRUTH(r), atol=0.015)


def test_white_noise_is_not_smooth(ball):
    grid, _ = ball
    assert fitted(grid, np.random.default_rng(2).normal(size=(60, grid.size)))(3.0) < 0.01


def test_simulated_sizes_are_those_of_exact_fields(ball):
    grid, volumes = ball

    def largest(values):
        labels = (ndimage.label(sign * grid.unmask(values, 0) > stats.norm.isf(0.005))[0] for sign in (1, -1))
        return max(np.bincount(side.ravel())[1:].max(initial=0) for side in labels)

    exact = np.array([largest(values) for values in volumes])
    simulated = simulate_cluster_sizes(grid, TRUTH, 0.01, "faces", 1501, 0, Runner())
    assert len(simulated) == 1501
    assert stats.ks_2samp(exact, simulated).pvalue > 0.01
    assert 0.03 < np.mean(exact > np.quantile(simulated, 0.95)) < 0.07


def test_threads_change_nothing_and_one_slice_works():
    grid = Grid(np.ones((12, 1, 12), bool), np.eye(4))
    with ThreadPoolExecutor(2) as pool:
        runners = (Runner(), Runner(pool, 2))
        alone, together = (simulate_cluster_sizes(grid, Acf(1, 1, 1), 0.05, "edges", 600, 3, r) for r in runners)
    assert_array_equal(alone, together)
    assert alone.mean() > 1
