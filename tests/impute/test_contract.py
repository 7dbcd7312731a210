"""What every phenotype imputer promises."""

import numpy as np
import pytest

from nimiss.impute.phenotypes import IMPUTERS, impute
from tests.impute.tables import deleted, mixed, nrmse, scores

pytestmark = pytest.mark.parametrize("name", IMPUTERS)
TRUTH, CLASSES = mixed(150)
GAPPY = deleted(TRUTH)
NAN = np.nan


def fill(name, values=GAPPY, categorical=CLASSES, **more):
    return impute(name, values, np.asarray(categorical), np.random.default_rng(1), **more)


def test_fills_every_gap_and_nothing_else(name):
    given = GAPPY.copy()
    filled = fill(name, given)
    seen = ~np.isnan(GAPPY)
    np.testing.assert_array_equal(given, GAPPY)
    np.testing.assert_array_equal(filled[seen], TRUTH[seen])
    assert np.isfinite(filled).all()
    assert set(filled[:, 5]) == {0, 1} and set(filled[:, 6]) == {2, 4, 7}
    np.testing.assert_array_equal(fill(name), filled)


@pytest.mark.parametrize("as_new_rows", [False, True])
def test_beats_the_mean_on_numbers_and_classes(name, as_new_rows):
    truth, _ = mixed(600)
    gappy = deleted(truth)
    filled = fill(name, gappy[300:], new=gappy[:300]) if as_new_rows else fill(name, gappy[:300])
    truth, gappy = truth[:300], gappy[:300]
    error = nrmse(filled[:, :5], truth[:, :5], gappy[:, :5])
    right = (filled == truth)[:, 5:][np.isnan(gappy[:, 5:])].mean()
    assert (error > 0.9 and right < 0.62) if name == "mean" else (error < 0.87 and right > 0.7)


def test_row_order_units_and_labels_change_nothing(name):
    def relabel(values):
        changed = values * [365.25, 1e-6, 1, 3, 1, 1, 1] + [0, 0, 1e4, -7, 0, 0, 0]
        changed[:, 5:] = 9 - values[:, 5:]
        return changed

    order = np.random.default_rng(0).permutation(len(GAPPY))
    expected = relabel(fill(name))[order]
    assert np.abs((fill(name, relabel(GAPPY)[order]) - expected) / expected.std(axis=0)).max() < 1e-8


@pytest.mark.parametrize("training", [GAPPY[:140], TRUTH[:140]], ids=["gaps", "complete"])
def test_a_new_row_is_not_filled_from_other_new_rows(name, training):
    new = deleted(TRUTH[140:], 0.3, seed=3)
    new[0, 6] = 99  # a class that training never saw
    together = fill(name, training, new=new)
    alone = [fill(name, training, new=row[None])[0] for row in new[:5]]
    np.testing.assert_allclose(together[:5], alone, atol=1e-10)
    assert np.isfinite(together).all() and together[0, 6] == 99


def test_a_constant_column_is_continued_and_an_empty_one_stays_empty(name):
    values = np.column_stack([np.full(150, NAN), GAPPY, np.where(np.arange(150) % 3, 0.1, NAN)])
    filled = fill(name, values, [False, *CLASSES, False])
    assert np.isnan(filled[:, 0]).all() and (filled[:, -1] == 0.1).all()
    np.testing.assert_array_equal(filled[:, 1:-1], fill(name))


AWKWARD = {
    "one column": [[1], [NAN], [3]],
    "three rows": [[1, 2], [NAN, 5], [3, NAN]],
    "two rows": [[1, 2, NAN], [2, 1, 4]],
    "an empty row": [[1, 2], [NAN, NAN], [3, 5], [4, 4], [0, 1]],
    "never together": [[1, NAN], [2, NAN], [4, NAN], [NAN, 3], [NAN, 5], [NAN, 9]],
    "duplicate columns": deleted(np.tile(scores(30, 2), 2)),
    "more columns than rows": deleted(scores(10, 25)),
}


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("classes", [False, True])
def test_awkward_tables_get_values_near_the_observed(name, case, classes):
    values = np.array(AWKWARD[case], dtype=float)
    categorical = (np.arange(values.shape[1]) < 2) & classes
    low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    for filled in (fill(name, values, categorical), fill(name, values, categorical, new=values)):
        assert ((filled >= 2 * low - high) & (filled <= 2 * high - low)).all()
    assert np.isfinite(fill(name, values, categorical, new=values, components=99)).all()
