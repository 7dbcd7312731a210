import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from nimiss.impute.trees import forest_predictions


@pytest.mark.parametrize("classes", [0, 3])
def test_forest_agrees_with_scikit_learn(classes):
    rng = np.random.default_rng(0)
    x, queries = rng.normal(size=(5, 200)), rng.normal(size=(5, 100))
    y = np.sin(2 * x[0]) + x[1] * (x[2] > 0) + 0.3 * rng.normal(size=200)
    slot = np.digitize(y, [-0.5, 0.5]) if classes else np.zeros(200)
    order, amount = x.argsort(axis=1).astype(np.uint32), np.ones(200) if classes else y
    ours = forest_predictions(x, order, slot.astype(np.uint32), amount, queries, classes or 1, 2000, 2, 1, np.uint64(1))
    settings = {"n_estimators": 400, "max_features": 2, "random_state": 0}
    if classes:
        theirs = RandomForestClassifier(**settings).fit(x.T, slot).predict_proba(queries.T)
    else:
        theirs = RandomForestRegressor(**settings).fit(x.T, y).predict(queries.T)[:, None]
    # With 400 trees, scikit-learn's own answers vary from seed to seed by about this much.
    assert np.sqrt(np.mean((ours - theirs) ** 2)) < (0.03 if classes else 0.05)
