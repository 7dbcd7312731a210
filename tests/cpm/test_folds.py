import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nimiss.cpm.folds import assign_folds

SEEDS = st.integers(0, 1000)


@given(st.lists(st.integers(0, 3), min_size=10, max_size=80), st.integers(2, 10), SEEDS)
def test_folds_and_their_classes_differ_by_one_person_at_most(strata, count, seed):
    strata = np.array(strata)
    folds = assign_folds(strata, np.arange(len(strata)), count, np.random.default_rng(seed))
    for people in (folds, *(folds[strata == stratum] for stratum in range(4))):
        assert np.ptp(np.bincount(people, minlength=count)) <= 1


@given(st.lists(st.integers(0, 15), min_size=5, max_size=80), st.integers(2, 10), SEEDS)
def test_groups_stay_whole_and_no_fold_is_empty_whatever_the_labels(groups, count, seed):
    groups, strata = np.array(groups), np.arange(len(groups)) % 3
    folds = assign_folds(strata, groups, count, np.random.default_rng(seed))
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert len(set(folds)) == min(count, len(set(groups)))
    np.testing.assert_array_equal(assign_folds(2 - strata, 99 - groups, count, np.random.default_rng(seed)), folds)
