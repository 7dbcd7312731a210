import numpy as np
import pytest

from benchmarks.null_studies import false_positive_rates
from nimiss.data.outcomes import Outcomes
from nimiss.errors import InputError
from nimiss.lme.fit import fit
from nimiss.lme.flips import Flips, draw_signs, flip_chunk, flip_test
from tests.lme import designs, oracle


@pytest.mark.parametrize(("name", "tested"), [("slope-gaps", [3]), ("nested", [2, 3]), ("crossed", [2])])
def test_flips_equal_the_textbook_statistic(name, tested):
    table, design, y, _ = designs.case(name, 3)
    test = flip_test(design, "x", np.eye(4)[tested])
    packed = draw_signs(test, 20, np.random.SeedSequence(0))
    unit = (Outcomes.from_array(y).chunks()[0], np.ones(3, bool), fit(design, y).optima.roots)
    found = flip_chunk(Flips(test, packed, 0.0), unit)
    values = np.zeros((20, 3))
    values[found["flip"], found["outcome"]] = found["value"]

    signs = np.vstack([np.ones(test.n_blocks), 1.0 - 2 * np.unpackbits(packed, axis=1, count=test.n_blocks)])
    w = np.delete(design.x, tested, axis=1)
    if name == "crossed":
        w = np.hstack([w, np.eye(6)[table.site][:, 1:]])
        assert test.in_fixed == ("site",) and test.n_blocks == table.family.nunique()
    null = test.null.fit(y)
    for outcome, seen in enumerate(~np.isnan(y.T)):
        v = oracle.fitted_covariance(test.null.design, null, outcome, seen)
        squares = oracle.flip_statistics(
            v, w[seen], design.x[seen][:, tested], y[seen, outcome], test.blocks[seen], signs
        )
        assert found["statistic"][outcome] ** 2 == pytest.approx(squares[0], rel=1e-4)
        np.testing.assert_allclose(values[:, outcome] ** 2, squares[1:], rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(found["largest"], np.abs(values).max(axis=1), rtol=1e-6)


def test_an_effect_between_a_few_sites_cannot_be_flipped():
    table = designs.study(0).assign(site=lambda table: table.id % 4)
    with pytest.raises(InputError, match="between the levels of site"):
        flip_test(designs.design_of(table, [("id", ["1"]), ("site", ["1"])]), "group", np.eye(4)[2:3])


def test_null_studies_keep_their_level_and_a_planted_effect_is_found():
    null = false_positive_rates((8, 52), covariates=0, studies=60, side=6, flips=199)
    assert null["outcomes"] <= 0.14 and null["clusters"] <= 0.14  # the 99.9% limit of 60 studies at 5%
    assert false_positive_rates((30, 30), covariates=0, studies=3, side=6, flips=199, effect=1.5)["clusters"] == 1
