"""Generated tables of correlated scores, for tests and benchmarks."""

import numpy as np


def scores(n, p, factors=2, seed=0):
    """Scores in unlike units that share some factors."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(n, factors)) @ rng.normal(0.5, 0.7, (factors, p))
    return ((shared + 0.6 * rng.normal(size=(n, p))) * rng.uniform(1, 20, p) + rng.uniform(0, 100, p)).round(3)


def mixed(n, seed=0):
    """Five scores, two classes and three classes, all related; and which columns are classes."""
    values = scores(n, 7, factors=1, seed=seed)
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    factor = np.linalg.svd(values, full_matrices=False)[0][:, 0] * np.sqrt(n)
    noise = np.random.default_rng(seed + 1).normal(0, 0.3, (2, n))
    values[:, 5] = factor + noise[0] > 0.3
    values[:, 6] = np.array([7, 2, 4])[np.digitize(factor + noise[1], [-0.7, 0.2])]
    return values, np.arange(7) >= 5


def deleted(values, rate=0.2, seed=0):
    return np.where(np.random.default_rng([seed, 1]).random(values.shape) < rate, np.nan, values)


def nrmse(filled, truth, gappy):
    return float(np.sqrt(np.mean(((filled - truth) / truth.std(axis=0))[np.isnan(gappy)] ** 2)))


def cognition(folder):
    return np.loadtxt(folder / "cnp" / "cognition.tsv", skiprows=1, usecols=range(4, 14), delimiter="\t")
