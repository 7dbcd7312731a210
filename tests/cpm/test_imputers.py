import numpy as np
import pytest

from nimiss.cpm.features import Features
from nimiss.cpm.imputers import IMPUTERS, fill_connectomes
from nimiss.cpm.panels import EdgePanel, Scans
from nimiss.cpm.problem import Problem
from nimiss.options.cpm import CONNECTOME_IMPUTERS
from tests.cpm import textbook
from tests.cpm.studies import as_connectomes, study, validate


def test_the_options_name_every_imputer():
    assert tuple(IMPUTERS) == CONNECTOME_IMPUTERS


@pytest.mark.parametrize("imputer", IMPUTERS)
def test_every_gap_is_filled_and_nothing_else_changes(imputer):
    edges, _ = study(gaps=0.05)
    edges[:, 0, 3] = np.nan
    before = edges.copy()
    filled = fill_connectomes(imputer, edges)
    np.testing.assert_array_equal(edges, before)
    np.testing.assert_array_equal(filled[~np.isnan(edges)], edges[~np.isnan(edges)])
    assert np.isnan(filled).sum() == np.isnan(filled[:, 0, 3]).sum() == len(edges)


@pytest.mark.parametrize("imputer", IMPUTERS)
def test_a_hidden_scan_is_never_read(imputer):
    whole, _ = study(missing=0)
    edges, _ = study()
    present = as_connectomes(edges).present
    np.testing.assert_array_equal(fill_connectomes(imputer, whole, present), fill_connectomes(imputer, edges))


@pytest.mark.parametrize("imputer", ["task-average", "mean", "constant", "knn"])
def test_new_people_are_filled_as_by_scikit_learn(imputer):
    edges, _ = study(gaps=0.05)
    expected = textbook.filled(edges.astype(float), slice(None), np.arange(50), np.arange(50, 70), imputer)[1]
    filled = fill_connectomes(imputer, edges[50:], training=edges[:50])
    np.testing.assert_allclose(filled.reshape(20, -1), expected, atol=1e-5)


@pytest.mark.parametrize("gaps", [0, 0.08])
@pytest.mark.parametrize(("nodes", "missing"), [(5, 0.2), (12, 0.2), (12, 0.6)])
def test_rmc_reaches_the_objective_of_soft_impute(nodes, missing, gaps):
    edges, _ = study(people=60, nodes=nodes, missing=missing, gaps=gaps)
    present, columns = as_connectomes(edges).present, np.arange(edges.shape[2])
    problem = Problem.without_target(60, 45)
    features = Features(problem, [(EdgePanel(Scans.of(edges, present), task), columns) for task in range(3)])
    fill = IMPUTERS["rmc"](features)
    a = np.hstack([fill(block) + block.offset for block in features]).astype(float)
    x = edges.reshape(60, -1).astype(float)
    best = textbook.rmc_objective(x[:45], textbook.soft_impute(x[:45], tolerance=1e-8))
    assert textbook.rmc_objective(x[:45], a[:45]) == pytest.approx(best, rel=1e-4)
    np.testing.assert_allclose(a[45:], textbook.rmc_new_rows(a[:45], x[45:]), atol=1e-4)


@pytest.mark.parametrize("rule", ["0.1", "none"])
def test_rmc_predicts_as_soft_impute_does(rule):
    edges, y = study(people=45, nodes=15)
    found = validate(edges, y, imputers=("rmc",), select=(rule,), penalty=2.0, test_on="all")
    train, test = map(np.flatnonzero, found.plan.split(0, 0))
    expected = textbook.ridge(edges, y, train, test, 2.0, imputer="rmc", rule=rule)[0]
    np.testing.assert_allclose(found.held_out[0, 0, test, 1], expected, atol=0.02)
