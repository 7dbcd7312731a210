import json
from pathlib import Path

import numpy as np
import pytest

import nimiss
from tests.missingness.studies import dropout_study

R = json.loads(Path(__file__).with_name("r_answers.json").read_text())


@pytest.fixture(scope="module")
def result():
    return nimiss.describe_missing(dropout_study(), outcomes="y", covariates="group,site,age")


def test_the_dropout_model_is_glm(result):
    model = result.dropout_model
    terms = ["before 2", "before 3", "before 4", "grouppatient", "sitenorth", "sitewest", "age", "last_outcome"]
    assert model["term"].tolist() == terms
    np.testing.assert_allclose(model[["estimate", "se", "z", "p"]], R["coefficients"], rtol=1e-5)


def test_covariates_get_the_likelihood_ratios_of_drop1(result):
    np.testing.assert_allclose(result.covariates["p_missing"], R["tests"], rtol=1e-6)


def test_little_statistic(result):
    np.testing.assert_allclose(result.mcar.loc[0, ["chisq", "df"]].astype(float), R["little"], rtol=1e-4)


def test_the_difference_at_baseline_has_welch_p(result):
    assert result.differences.set_index("variable").loc["y at visit 1", "p"] == pytest.approx(R["welch"][0])
