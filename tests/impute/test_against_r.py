import json

import numpy as np
import pytest

from nimiss.impute.phenotypes import impute
from tests.impute.r_answers import FILE, PCA_CASES, SEEDS, pca_input
from tests.impute.tables import cognition, deleted, nrmse

ANSWERS = json.loads(FILE.read_text())


def fill(name, values, seed=0, components=None):
    return impute(name, values, np.zeros(values.shape[1], bool), np.random.default_rng(seed), components)


def cnp_errors(name, folder):
    truth = cognition(folder)
    tables = [deleted(truth, seed=seed) for seed in range(SEEDS)]
    return [nrmse(fill(name, table, seed), truth, table) for seed, table in enumerate(tables)]


@pytest.mark.parametrize("index", range(len(PCA_CASES)))
def test_pca_equals_missmda(index):
    values = pca_input(index)
    expected = values.copy()
    expected[np.isnan(values)] = ANSWERS["pca"][index]
    difference = (fill("pca", values, components=PCA_CASES[index][3]) - expected) / np.nanstd(values, axis=0)
    assert np.abs(difference).max() < 1e-5


def test_pca_has_the_error_of_missmda_on_cnp(real_data):
    assert cnp_errors("pca", real_data) == pytest.approx(ANSWERS["cnp_nrmse_pca"], abs=1e-6)


@pytest.mark.parametrize("name", ["pmm", "forest"])
def test_error_on_cnp_is_within_3_percent_of_r(name, real_data):
    assert np.mean(cnp_errors(name, real_data)) == pytest.approx(np.mean(ANSWERS[f"cnp_nrmse_{name}"]), rel=0.03)
