import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from tests.cpm.studies import in_classes, score, study, validate


def by_fold(predictions, function):
    return predictions.groupby(["repeat", "fold"]).apply(function)


def predictions_of(found, imputer):
    return found.predictions([str(person) for person in range(len(found.plan.present))]).query("imputer == @imputer")


def test_scores_of_a_number():
    found = validate(*study(signal=0.05), repeats=3, folds=4)
    predictions = predictions_of(found, "task-average")
    functions = {
        "r2": lambda p: metrics.r2_score(p.observed, p.predicted),
        "r": lambda p: stats.pearsonr(p.observed, p.predicted).statistic,
        "mae": lambda p: metrics.mean_absolute_error(p.observed, p.predicted),
        "paper_r": lambda p: by_fold(p, lambda f: max(metrics.r2_score(f.observed, f.predicted), 0) ** 0.5).mean(),
    }
    for metric, function in functions.items():
        expected = [function(repeat) for _, repeat in predictions.groupby("repeat")]
        np.testing.assert_allclose(found.scores().query("metric == @metric")["value"], expected)
        assert score(found, "task-average", metric) == pytest.approx(np.mean(expected))
        assert score(found, "task-average", metric, "sd") == pytest.approx(np.std(expected, ddof=1))


@pytest.mark.parametrize("classes", [2, 3])
def test_scores_of_classes(classes):
    edges, y = study(signal=0.04)
    found = validate(edges, in_classes(y, classes), classes=classes)
    predictions = predictions_of(found, "task-average")
    columns = {"b": "score"} if classes == 2 else {name: f"score_{name}" for name in "abc"}

    def auc(fold):
        return np.mean([metrics.roc_auc_score(fold.observed == name, fold[column]) for name, column in columns.items()])

    assert score(found, "task-average", "auc") == pytest.approx(by_fold(predictions, auc).mean())
    accuracy = metrics.balanced_accuracy_score(predictions.observed, predictions.predicted)
    assert score(found, "task-average", "balanced_accuracy") == pytest.approx(accuracy)


def test_the_gain_is_the_corrected_resampled_t_test_on_fold_losses():
    edges, y = study(people=90, missing=0, signal=0.04)
    edges[40:, 0] = np.nan
    found = validate(edges, y, repeats=3, folds=5, baselines=("complete-case",))
    losses = [
        by_fold(predictions_of(found, imputer), lambda fold: ((fold.observed - fold.predicted) ** 2).mean())
        for imputer in ("complete-case", "task-average")
    ]
    gains = (losses[0] - losses[1]) / y[:40].var()
    error = np.sqrt(gains.var() * (1 / 15 + 1 / 4))
    low, high = stats.t.interval(0.95, 14, gains.mean(), error)
    expected = {"gain_low": low, "gain_high": high, "p_gain": 2 * stats.t.sf(abs(gains.mean()) / error, 14)}
    expected["gain"] = score(found, "task-average", "r2") - score(found, "complete-case", "r2")
    for column, value in (expected | {"n_train": 82, "n_test": 40}).items():
        assert score(found, "task-average", "r2", column) == pytest.approx(value)


def test_leave_one_out_pools_what_a_fold_cannot_score():
    edges, y = study(people=30, missing=0.1, signal=0.05)
    found = validate(edges, in_classes(y, 2), classes=2, folds="loo", repeats=5, baselines=("complete-case",))
    predictions = predictions_of(found, "task-average")
    assert len(predictions) == predictions.fold.nunique() == found.plan.complete.sum()
    assert score(found, "task-average", "auc") == pytest.approx(
        metrics.roc_auc_score(predictions.observed, predictions.score)
    )
    assert 0 < score(found, "task-average", "auc", "p_gain") <= 1
    assert validate(edges, y, folds="loo").summary()["mean"].notna().all()


@pytest.mark.parametrize("classes", [0, 2])
def test_a_baseline_with_too_few_to_train_on_has_no_score(classes):
    edges, y = study(missing=0)
    edges[4:, 0] = np.nan
    y = in_classes(y, classes) if classes else y
    summary = validate(edges, y, classes=classes, test_on="all", baselines=("complete-case",), permutations=2).summary()
    assert summary.query("imputer == 'complete-case'")[["mean", "p_permutation"]].isna().all(axis=None)
    assert summary.query("tested_on == 'all'")["mean"].notna().all()
