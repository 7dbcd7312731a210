import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.impute import KNNImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import nimiss
from nimiss import ConnectomeImputer, CPMClassifier, CPMRegressor, InputError, PhenotypeImputer
from nimiss.impute.phenotypes import IMPUTERS
from nimiss.options.cpm import CONNECTOME_IMPUTERS
from tests.impute.tables import deleted, mixed


def study(people=90, tasks=3, edges=45):
    """Scans with a third of the later ones missing, and a target that the first ten edges carry."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=people)
    x = rng.normal(size=(people, 1, edges)) + rng.normal(size=(people, tasks, edges))
    x[:, :, :10] += y[:, None, None]
    x[:, 1:][rng.random((people, tasks - 1)) < 0.3] = np.nan
    return x.astype(np.float32), y


X, Y = study()


@pytest.mark.parametrize(
    "estimator",
    [CPMRegressor(), CPMClassifier(), *map(ConnectomeImputer, CONNECTOME_IMPUTERS), *map(PhenotypeImputer, IMPUTERS)],
    ids=repr,
)
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert {result["check_name"] for result in results if result["status"] != "passed"} <= {"check_array_api_input"}


@pytest.mark.parametrize("imputer", CONNECTOME_IMPUTERS)
def test_regressor_equals_a_fold_of_run_cpm(imputer):
    options = {"imputers": [imputer], "baselines": "none", "penalty": 30, "repeats": 1, "folds": 3, "test_on": "all"}
    found = nimiss.run_cpm(X, table=pd.DataFrame({"y": Y}), target="y", **options).predictions
    fold = found[(found["fold"] == 1) & (found["imputer"] == imputer)]
    test = fold["subject"].astype(int).to_numpy() - 1
    model = CPMRegressor(imputer, penalty=30).fit(np.delete(X, test, axis=0), np.delete(Y, test))
    np.testing.assert_allclose(model.predict(X[test]), fold["predicted"], atol=1e-3)


def test_pipeline_equals_that_of_scikit_learn_and_the_regressor():
    flat = X.reshape(len(X), -1)
    expected = make_pipeline(KNNImputer(), Ridge(30)).fit(flat[:60], Y[:60]).predict(flat[60:])
    piped = make_pipeline(ConnectomeImputer("knn"), Ridge(30)).fit(X[:60], Y[:60])
    whole = CPMRegressor("knn", select="none", penalty=30, tasks=3).fit(flat[:60], Y[:60])
    np.testing.assert_allclose(piped.predict(X[60:]), expected, atol=1e-4)
    np.testing.assert_allclose(whole.predict(flat[60:]), expected, atol=1e-4)


def test_coefficients_give_the_prediction_of_a_complete_person():
    model = CPMRegressor().fit(X, Y)
    flat = X[~np.isnan(X).any(axis=(1, 2))].reshape(-1, 135)
    np.testing.assert_allclose(flat @ model.coef_ + model.intercept_, model.predict(flat), atol=1e-4)
    assert model.support_.reshape(3, 45)[:, :10].mean() > 0.9 > 0.1 > model.support_.reshape(3, 45)[:, 10:].mean()


def test_search_and_cross_validation():
    search = GridSearchCV(CPMRegressor(), {"imputer": ["mean", "task-average"], "select": [0.01, "10%"]}, cv=3)
    assert search.fit(X, Y).best_score_ > 0.6
    labels = np.where(Y > 0, "patient", "control")
    assert cross_val_score(clone(CPMClassifier("knn")), X, labels, cv=3, scoring="roc_auc").mean() > 0.85
    assert set(CPMClassifier().fit(X, labels).predict(X)) == {"patient", "control"}


@pytest.mark.parametrize("name", CONNECTOME_IMPUTERS)
def test_a_test_person_is_not_filled_from_other_test_people(name):
    others_changed = X[60:].copy()
    gappy = np.isnan(others_changed).any(axis=(1, 2)).argmax()
    others_changed[np.arange(30) != gappy] += 5
    for answer in (ConnectomeImputer(name).fit(X[:60]).transform, CPMRegressor(name).fit(X[:60], Y[:60]).predict):
        np.testing.assert_allclose(answer(others_changed)[gappy], answer(X[60:])[gappy], atol=1e-4)


def test_phenotype_imputer_keeps_names_and_classes():
    frame = pd.DataFrame(deleted(mixed(80)[0]), columns=[*"abcde", "sex", "site"], index=range(100, 180))
    filled = PhenotypeImputer(categorical=["sex", "site"]).set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(filled.where(frame.notna()), frame)
    assert set(filled["site"]) == {2, 4, 7}


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: CPMRegressor("task_average").fit(X, Y), "Did you mean 'task-average'"),
        (lambda: CPMRegressor(select=5).fit(X, Y), "p-value between 0 and 1"),
        (lambda: CPMRegressor(model="svm").fit(X, Y), "svm"),
        (lambda: CPMRegressor(tasks=4).fit(X.reshape(90, -1), Y), "do not divide"),
        (lambda: CPMRegressor().fit(X, Y).predict(X[:, :2]), "2 tasks, not 3"),
        (lambda: CPMRegressor().fit(np.tile(np.eye(4), (90, 1, 1)), Y), "square matrices"),
        (lambda: PhenotypeImputer().fit([[1, np.nan], [2, np.nan]]), "no value"),
        (lambda: PhenotypeImputer(categorical=["sex"]).fit([[1, 2], [2, 1]]), "positions or names"),
    ],
)
def test_mistakes_are_named(use, message):
    with pytest.raises(InputError, match=message):
        use()
