import numpy as np
import pytest

from benchmarks.cpm_studies import DESIGNS, uniformity
from nimiss.cpm.permutations import Shuffler
from nimiss.cpm.plan import PERMUTATION_STREAM
from tests.cpm.studies import in_classes, score, study, validate


def test_families_swap_whole_with_their_like_and_sites_stay():
    groups = np.repeat(np.arange(9), [1, 1, 2, 2, 2, 3, 3, 12, 12])
    strata = np.zeros(len(groups), int)
    strata[[3, 4, 15, 16]] = 1
    orders = Shuffler(strata, groups).draw(np.random.default_rng(0), 200)
    assert (np.sort(orders) == np.arange(len(groups))).all()
    assert (strata[orders] == strata).all()
    sources = [{tuple(set(groups[order[groups == group]].tolist())) for order in orders} for group in range(9)]
    pairs = [{(0,), (1,)}, {(2,), (3,)}, {(5,), (6,)}]
    assert sources == [pairs[0], pairs[0], pairs[1], pairs[1], {(4,)}, pairs[2], pairs[2], {(7,)}, {(8,)}]
    assert len(set(orders[:, -1])) == 12


def drawn_orders(plan):
    return Shuffler(plan.strata_of_permutations, plan.groups).draw(plan.rng(PERMUTATION_STREAM), 3)


def test_permutations_fitted_together_equal_separate_runs():
    edges, y = study(gaps=0.02)
    y[::11] = np.nan
    options = {"model": "sum", "test_on": "all", "baselines": ("complete-case", "single-task")}
    found = validate(edges, y, permutations=3, **options)
    for number, order in enumerate(drawn_orders(found.plan)):
        alone = validate(edges, y[order], **options)
        assert len(found.null) == 6
        for (method, tested_on), null in found.null.items():
            assert null[number, 0] == pytest.approx(score(alone, method.imputer, "r2", tested_on=tested_on), abs=1e-5)


@pytest.mark.parametrize("classes", [0, 2])
def test_a_permutation_moves_whole_rows_of_phenotypes(classes):
    edges, y = study()
    rng = np.random.default_rng(1)
    auxiliary, covariates = y[:, None] + rng.normal(size=(70, 2)), rng.normal(size=70)
    y = np.where(rng.random(70) < 0.2, np.nan, in_classes(y, 2) if classes else y)
    options = {"classes": classes, "model": "ridge", "penalty": 2.0, "phenotype_imputers": ("pca",)}
    found = validate(edges, y, auxiliary=auxiliary, covariates=covariates, permutations=3, **options)
    for null, order in zip(*found.null.values(), drawn_orders(found.plan), strict=True):
        moved = {"auxiliary": auxiliary[order], "covariates": covariates[order], "given": found.plan.folds[:, order]}
        np.testing.assert_allclose(null, validate(edges, y[order], **moved, **options).summary()["mean"], atol=1e-4)


def test_a_real_effect_beats_every_permutation():
    assert (validate(*study(), permutations=9).summary()["p_permutation"] == 0.1).all()


@pytest.mark.parametrize("design", ["unrelated people, sum", "families, sum", "families without --groups, sum"])
def test_p_is_uniform_over_null_studies_unless_families_are_ignored(design):
    p = [DESIGNS[design](seed) for seed in range(100)]
    assert (uniformity(p, 99) > 0.01) == ("without" not in design)
