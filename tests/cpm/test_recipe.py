"""The engine against the recipe written with scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.svm import SVC, SVR

from nimiss.cpm import features as engine_features
from nimiss.cpm import selection
from nimiss.cpm.inputs import Columns, Settings
from nimiss.cpm.validation import fit_model
from tests.cpm import textbook
from tests.cpm.studies import as_connectomes, as_target, in_classes, study, validate

EXACT = ("task-average", "mean", "constant", "knn")


def first_fold(validation):
    return tuple(map(np.flatnonzero, validation.plan.split(0, 0)))


def confounds(y):
    rng = np.random.default_rng(5)
    return np.column_stack([1e4 * (y + rng.normal(size=len(y))), rng.random(len(y)) < 0.5])


@pytest.mark.parametrize("gaps", [0, 0.04])
@pytest.mark.parametrize("rule", ["0.001", "0.3", "10%", "none"])
@pytest.mark.parametrize("adjusted", [False, True])
def test_ridge_with_a_given_penalty(gaps, rule, adjusted):
    edges, y = study(gaps=gaps, nodes=19 if rule == "none" else 12)
    covariates = confounds(y) if adjusted else None
    found = validate(edges, y, imputers=EXACT, select=(rule,), penalty=2.0, test_on="all", covariates=covariates)
    train, test = first_fold(found)
    for imputer, held_out in zip(EXACT, found.held_out, strict=False):
        predicted, observed = textbook.ridge(
            edges, y, train, test, 2.0, imputer=imputer, rule=rule, covariates=covariates
        )
        np.testing.assert_allclose(held_out[0, test, 1], predicted, atol=2e-5, err_msg=imputer)
        np.testing.assert_allclose(held_out[0, test, 0], observed, atol=1e-9)


@pytest.mark.parametrize("covariates", [False, True])
def test_rotated_edges_beside_a_few_with_gaps(covariates):
    edges, y = study(people=40, nodes=20)
    edges[::5, 1, :19] = np.nan
    imputers = EXACT[1:] if covariates else EXACT
    covariates = confounds(y) if covariates else None
    options = {"imputers": imputers, "select": ("none",), "penalty": 2.0, "test_on": "all", "covariates": covariates}
    found = validate(edges, y, explain=True, **options)
    for method, held_out in zip(found.plan.methods[:-1], found.held_out, strict=False):
        weights = []
        for fold in range(3):
            train, test = map(np.flatnonzero, found.plan.split(0, fold))
            x, new, target, _ = textbook.features(edges, y, train, test, method.imputer, "none", covariates)
            model = Ridge(alpha=2.0).fit(x, target[train])
            np.testing.assert_allclose(held_out[0, test, 1], model.predict(new), atol=2e-5)
            weights.append(model.coef_)
        np.testing.assert_allclose(found.edges[method].weight, np.mean(weights, axis=0), atol=1e-6)
        assert (found.edges[method].share == 1).all()


def test_reading_in_pieces_changes_nothing(monkeypatch):
    edges, y = study(gaps=0.04)
    options = {
        "imputers": (*EXACT, "rmc"),
        "select": ("none", "0.3"),
        "penalty": 2.0,
        "test_on": "all",
        "explain": True,
    }
    whole = validate(edges, y, **options)
    monkeypatch.setattr(engine_features, "_BLOCK_CELLS", 2000)
    monkeypatch.setattr(engine_features, "_HELD_CELLS", 2000)
    monkeypatch.setattr(selection, "_MOST_SUMS", 100)
    pieces = validate(edges, y, **options)
    for number, method in enumerate(whole.plan.methods[:-1]):
        tolerance = 0.01 if method.imputer == "rmc" else 1e-5
        np.testing.assert_allclose(pieces.held_out[number], whole.held_out[number], atol=tolerance)
        np.testing.assert_allclose(pieces.edges[method].weight, whole.edges[method].weight, atol=tolerance)


def test_baselines():
    edges, y = study()
    found = validate(edges, y, baselines=("complete-case", "single-task"), penalty=2.0)
    train, test = first_fold(found)
    has = ~np.isnan(edges[train, :, 0])
    expected = {"complete-case": textbook.ridge(edges, y, train[has.all(axis=1)], test, 2.0)[0]}
    for task in range(3):
        expected[f"only-{task + 1}"] = textbook.ridge(edges[:, [task]], y, train[has[:, task]], test, 2.0)[0]
    assert [method.imputer for method in found.plan.methods] == ["task-average", *expected]
    np.testing.assert_allclose(found.held_out[1:, 0, test, 1], list(expected.values()), atol=2e-5)


@pytest.mark.parametrize("rule", ["0.01", "0.4"])  # fewer features than people, and more
@pytest.mark.parametrize("tuning", ["nested", "paper"])
def test_tuned_penalty(tuning, rule):
    edges, y = study(signal=0.07)
    covariates = confounds(y)[:, 1:]
    found = validate(edges, y, imputers=("mean",), select=(rule,), tuning=tuning, covariates=covariates)
    train, test = first_fold(found)
    inner = found.plan.inner_folds(0, 0)
    x, new, target, _ = textbook.features(edges, y, train, test, rule=rule, covariates=covariates)
    if tuning == "nested":
        losses = textbook.nested_losses(edges, y, train, inner, rule=rule, covariates=covariates)
    else:
        losses = textbook.paper_losses(x, target[train], inner[train])
    penalty = np.logspace(-3, 3, 50)[losses.argmin()] * x.var(axis=0).sum()
    assert found.tuning().penalty[0] == pytest.approx(penalty, rel=1e-5)
    expected = Ridge(alpha=penalty).fit(x, target[train]).predict(new)
    np.testing.assert_allclose(found.held_out[0, 0, test, 1], expected, atol=1e-4)


def test_auto_takes_the_threshold_with_the_least_inner_error():
    edges, y = study(signal=0.15, seed=3)
    rules = ("0.001", "0.01", "0.05", "none")
    found = validate(edges, y, imputers=("mean",), select=("auto", *rules))
    train, test = first_fold(found)
    losses = [textbook.nested_losses(edges, y, train, found.plan.inner_folds(0, 0), rule=rule).min() for rule in rules]
    assert found.tuning().threshold[0] == rules[np.argmin(losses)]
    np.testing.assert_array_equal(found.held_out[0, 0, test], found.held_out[1 + np.argmin(losses), 0, test])


@pytest.mark.parametrize("gaps", [0, 0.04])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", ["svm", "ridge"])
def test_classes(model, classes, gaps):
    edges, y = study(gaps=gaps)
    codes, covariates = in_classes(y, classes), confounds(y)[:, 1:]
    found = validate(edges, codes, classes=classes, model=model, penalty=2.0, test_on="all", covariates=covariates)
    train, test = first_fold(found)
    x, new, _, _ = textbook.features(edges, codes, train, test, "task-average", "0.05", covariates, classes)
    peer = SVC(kernel="linear", break_ties=True) if model == "svm" else RidgeClassifier(alpha=2.0)
    peer.fit(x, codes[train])
    np.testing.assert_array_equal(found.held_out[0, 0, test, 1], peer.predict(new))
    scores = peer.decision_function(new).reshape(len(test), -1)
    np.testing.assert_allclose(found.held_out[0, 0, test, 2:], scores, atol=3e-3 if model == "svm" else 2e-5)


def test_svm_of_a_number():
    edges, y = study()
    found = validate(edges, 100 + 15 * y, imputers=("mean",), model="svm")
    train, test = first_fold(found)
    x, new, _, _ = textbook.features(edges, y, train, test)
    scaled = SVR(kernel="linear").fit(x, (y[train] - y[train].mean()) / y[train].std()).predict(new)
    expected = 100 + 15 * (y[train].mean() + y[train].std() * scaled)
    np.testing.assert_allclose(found.held_out[0, 0, test, 1], expected, atol=0.05)


@pytest.mark.parametrize("rule", ["0.05", "none"])
def test_summed_edges(rule):
    edges, y = study(gaps=0.03)
    found = validate(edges, y, model="sum", select=(rule,), test_on="all")
    train, test = first_fold(found)
    expected = textbook.summed(edges, y, train, test, imputer="task-average", rule=rule)
    np.testing.assert_allclose(found.held_out[0, 0, test, 1], expected, atol=2e-5)


def test_a_factor_as_covariate_and_gaps_in_covariates():
    edges, y = study()
    site, age = np.arange(70) % 4 % 3, confounds(y)[:, 0]
    values = np.column_stack([site, age])
    values[::9, 0] = values[1::7, 1] = np.nan
    found = validate(edges, y, penalty=2.0, covariates=Columns(("site", "age"), values, (("a", "b", "c"), ())))
    train, test = first_fold(found)
    site, age = np.nan_to_num(values[:, 0], nan=0), np.nan_to_num(values[:, 1], nan=np.nanmean(values[train, 1]))
    design = np.column_stack([site == 1, site == 2, age])
    expected = textbook.ridge(edges, y, train, test, 2.0, imputer="task-average", covariates=design)[0]
    np.testing.assert_allclose(found.held_out[0, 0, test, 1], expected, atol=2e-5)


@pytest.mark.parametrize("imputer", [*EXACT, "rmc"])
@pytest.mark.parametrize(
    ("model", "classes", "adjusted"), [("ridge", 0, 0), ("ridge", 0, 1), ("svm", 3, 0), ("sum", 2, 0)]
)
def test_a_fitted_model_predicts_as_the_fold_does(imputer, model, classes, adjusted):
    edges, y = study(gaps=0.03)
    covariates = confounds(y) if adjusted else None
    y = in_classes(y, classes) if classes else y
    options = {"imputers": (imputer,), "select": ("0.05",), "model": model, "penalty": 2.0}
    found = validate(edges, y, classes=classes, covariates=covariates, test_on="all", **options)
    train, test = first_fold(found)
    own = Columns.numbers(covariates[train]) if adjusted else None
    fitted = fit_model(as_connectomes(edges[train]), as_target(y[train], classes), Settings(**options), covariates=own)
    predicted, scores = fitted.predict(edges[test], covariates=covariates[test] if adjusted else None)
    tolerance = 0.01 if imputer == "rmc" else 1e-4  # rounding can make rmc stop one step sooner
    np.testing.assert_allclose(np.column_stack([predicted, scores]), found.held_out[0, 0, test, 1:], atol=tolerance)
