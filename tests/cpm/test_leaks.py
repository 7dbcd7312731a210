"""Nothing about a test person, or their relatives, may reach the model that predicts them."""

import numpy as np
import pytest

from nimiss.cpm.imputers import IMPUTERS
from tests.cpm.studies import in_classes, score, study, validate

EVERY_IMPUTER = tuple(IMPUTERS)
BASELINES = ("complete-case", "single-task")


def phenotypes(y, columns, seed, missing=0.25):
    rng = np.random.default_rng(seed)
    values = y[:, None] + 0.5 * rng.normal(size=(len(y), columns))
    return np.where(rng.random(values.shape) < missing, np.nan, values)


def predictions(validation, people):
    return validation.held_out[:, 0, people, 1:]


@pytest.mark.parametrize("columns", [1, 3])  # a plain target, and a first component
@pytest.mark.parametrize("changed", ["target", "auxiliaries"])
def test_a_test_persons_phenotypes_never_reach_their_model(changed, columns):
    edges, y = study(people=50, nodes=10, missing=0.1)
    values = {"target": phenotypes(y, columns, 1, 0.3 / columns), "auxiliaries": phenotypes(y, 2, 2)}
    options = {"phenotype_imputers": ("pca", "pmm", "forest", "mean", "none"), "baselines": BASELINES}
    options["covariates"] = phenotypes(0 * y, 1, 3)
    before = validate(edges, values["target"], auxiliary=values["auxiliaries"], **options)
    test = before.plan.split(0, 0)[1]
    values[changed][test] = 20 - 7 * values[changed][test]
    after = validate(edges, values["target"], auxiliary=values["auxiliaries"], **options)
    np.testing.assert_array_equal(after.plan.folds, before.plan.folds)
    np.testing.assert_array_equal(predictions(after, test), predictions(before, test))
    assert not np.allclose(predictions(after, ~test), predictions(before, ~test), equal_nan=True)


@pytest.mark.parametrize("model", ["svm", "ridge"])
def test_a_test_persons_class_never_reaches_their_model(model):
    edges, y = study()
    codes, options = in_classes(y, 3), {"classes": 3, "model": model, "select": ("auto",)}
    before = validate(edges, codes, **options)
    test = before.plan.split(0, 0)[1]
    after = validate(edges, np.where(test, (codes + 1) % 3, codes), given=before.plan.folds, **options)
    np.testing.assert_array_equal(predictions(after, test), predictions(before, test))


@pytest.mark.parametrize("gaps", [0, 0.04])
@pytest.mark.parametrize("select", ["0.1", "none"])
def test_other_test_peoples_scans_never_reach_a_prediction(select, gaps):
    edges, y = study(people=45, nodes=15, gaps=gaps)
    options = {"imputers": EVERY_IMPUTER, "select": (select,), "test_on": "all", "penalty": 2.0}
    before = validate(edges, y, **options)
    test = np.flatnonzero(before.plan.split(0, 0)[1])
    watched = test[~before.plan.complete[test]][:3]
    others = np.setdiff1d(test, watched)
    # Near copies of the watched people would be their nearest neighbours; the rest move every mean.
    edges[others] += 3
    donors = others[before.plan.complete[others]][:3]
    edges[donors] = np.nan_to_num(edges[watched], nan=5)
    after = validate(edges, y, **options)
    np.testing.assert_allclose(predictions(after, watched), predictions(before, watched), atol=1e-4)


def twins():
    """Pairs with the same target and like scans, and no other signal. The second of each lacks a scan."""
    edges, y = study(people=60, tasks=2, nodes=25, missing=0, signal=0)
    edges = np.repeat(edges, 2, axis=0)
    edges += np.random.default_rng(1).normal(0, 0.05, edges.shape).astype(np.float32)
    edges[1::2, 0] = np.nan
    return edges, np.repeat(y, 2), np.repeat(np.arange(60), 2)


def test_an_incomplete_twin_stays_out_of_training():
    edges, y, families = twins()
    options = {"select": ("none",), "penalty": 1.0}
    assert score(validate(edges, y, **options), "task-average", "r2") > 0.5
    assert score(validate(edges, y, groups=families, **options), "task-average", "r2") < 0


def test_twins_share_an_inner_fold():
    edges, y, families = twins()
    inner = validate(edges, y, groups=families).plan.inner_folds(0, 0)
    np.testing.assert_array_equal(inner[::2], inner[1::2])
    assert set(inner) == {-1, 0, 1, 2, 3, 4}


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize(("classes", "metric", "chance"), [(0, "r2", 0), (2, "auc", 0.5)])
def test_a_confound_that_drives_both_sides_is_removed(classes, metric, chance, gaps):
    edges, age = study(people=200, nodes=10, signal=0.4, gaps=gaps)
    y = age + 0.4 * np.random.default_rng(1).normal(size=200)
    y = in_classes(y, 2) if classes else y
    assert score(validate(edges, y, classes=classes), "task-average", metric) > chance + 0.35
    adjusted = validate(edges, y, classes=classes, covariates=age, select=("0.2", "none"))
    for select in ("0.2", "none"):
        assert score(adjusted, "task-average", metric, select=select) < chance + 0.08
    if not classes:
        observed = adjusted.held_out[0, 0, adjusted.plan.complete, 0]
        assert abs(np.corrcoef(observed, age[adjusted.plan.complete])[0, 1]) < 0.2


def test_an_imputed_target_is_never_scored():
    edges, y = study()
    target = phenotypes(y, 1, 1, missing=0.4)
    found = validate(edges, target, auxiliary=phenotypes(y, 3, 2), phenotype_imputers=("pca",), test_on="all")
    np.testing.assert_array_equal(found.held_out[0, 0, :, 0], target[:, 0])


def test_missingness_alone_is_scored():
    edges, y = study(people=150, missing=0, signal=0)
    edges[y > 0.3, 1] = np.nan
    found = validate(edges, y, test_on="all", baselines=BASELINES)
    assert score(found, "missingness-only", "r2") > 0.5
    tested_on = found.summary().groupby("imputer")["tested_on"].agg(set)
    assert tested_on["task-average"] == {"all", "complete"}
    assert tested_on["complete-case"] == tested_on["only-1"] == {"complete"}
