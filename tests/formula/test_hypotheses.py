import numpy as np
import pytest

from nimiss.errors import InputError
from tests.formula.study import STUDY, model_of

MODEL = model_of("y ~ age * group + age * cond + I(age^2) + (1 | id)")


def weights(**named):
    return weights_of({name.replace("_", ":"): weight for name, weight in named.items()})


def weights_of(named, model=MODEL):
    assert set(named) <= set(model.design.names)
    return np.array([named.get(name, 0) for name in model.design.names])


def test_only_coefficients_under_an_interaction_get_an_average():
    averages = MODEL.averages()
    assert list(averages) == ["avg(age)", "avg(grouppatient)", "avg(condneu)", "avg(condpos)"]
    expected = weights(age=1, age_grouppatient=1 / 2, age_condneu=1 / 3, age_condpos=1 / 3)
    np.testing.assert_allclose(averages["avg(age)"], expected)


def test_type_three_tests_ignore_the_reference_level_and_the_zero_of_age():
    def explained(model):
        inverse = np.linalg.inv(model.design.x.T @ model.design.x)
        beta = inverse @ model.design.x.T @ STUDY.y
        return [
            rows @ beta @ np.linalg.solve(rows @ inverse @ rows.T, rows @ beta) for rows in model.term_tests().values()
        ]

    text = "~ age * group * cond"
    moved = model_of(text, STUDY.assign(age=STUDY.age * 12 - 100), cond="pos", group="patient")
    np.testing.assert_allclose(explained(moved), explained(model_of(text)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("age + 2*age:grouppatient", {"age": 1, "age:grouppatient": 2}),
        ("-group:age*2", {"age:grouppatient": -2}),
        ("(condneu + condpos)/2 - `condpos`", {"condneu": 0.5, "condpos": -0.5}),
        ("(Intercept) + 13*age + 1.69e2 * I( age^2 )", {"(Intercept)": 1, "age": 13, "I(age^2)": 169}),
        ("avg(condpos) - condpos", {"age:condpos": STUDY.age.mean()}),
    ],
)
def test_a_contrast_is_a_sum_of_coefficients(text, expected):
    np.testing.assert_allclose(MODEL.contrast(text), weights_of(expected))


def test_levels_may_hold_operators():
    table = STUDY.assign(wave=STUDY.cond.cat.rename_categories(["ses-1", "ses-10", "ses-2 late"]))
    model = model_of("~ wave", table)
    assert model.contrast("waveses-2 late-waveses-10").tolist() == [0, -1, 1]
    assert model.glt("wave : 1*ses-2 late -1*ses-10").tolist() == [[0, -1, 1]]


@pytest.mark.parametrize(
    "code", ["cond : 1*pos -1*neu age : 13", "age:13 cond:+1*pos-1*NEU", "cond : - 1.0 * neu + 2/2*'pos'  age : 13"]
)
def test_a_glt_code_may_be_spaced_in_any_way(code):
    expected = weights(condpos=1, condneu=-1, age_condpos=13, age_condneu=-13)
    np.testing.assert_allclose(MODEL.glt(code), [expected], atol=0)


def test_ampersand_joins_rows_and_redundant_ones_are_dropped():
    within = MODEL.glt("cond : 1*pos -1*neg & 1*neu -1*neg & 1*pos -1*neu age : 9")
    whole = MODEL.glt("cond : 1*pos -1*neg age : 9 & cond : 1*neu -1*neg age : 9")
    assert len(within) == 2
    np.testing.assert_array_equal(within, whole)


def test_a_slope_in_a_glt_code_weighs_no_other_coefficient():
    [row] = MODEL.glt("group : 1*patient -1*control age :")
    np.testing.assert_allclose(row, weights(age_grouppatient=1), rtol=1e-10, atol=0)


@pytest.mark.parametrize(
    ("asked", "name", "rows"),
    [
        ("age", "age", 1),
        ("avg(age)", "avg(age)", 1),
        ("group:age", "age:grouppatient", 1),
        ("avg(group)", "avg(grouppatient)", 1),
        ("avg(I(age ^ 2))", "I(age^2)", 1),
        ("cond:age", "age:cond", 2),
        ("cond", "cond", 2),
        ("mine", "mine", 1),
    ],
)
def test_test_names_a_coefficient_an_average_a_contrast_or_a_term(asked, name, rows):
    hypotheses = MODEL.hypotheses(["mine=age + age:group"], ["pos=cond : 1*pos"])
    found, matrix = MODEL.resolve_test(asked, hypotheses)
    assert list(hypotheses)[-3:] == ["avg(condpos)", "mine", "pos"]
    assert (found, len(matrix)) == (name, rows)
    np.testing.assert_array_equal(matrix, (MODEL.term_tests() | hypotheses)[name])


@pytest.mark.parametrize(
    ("contrast", "glt", "message"),
    [
        (["age"], [], "takes a name"),
        (["age=age"], [], "has that name"),
        (["a=age"], ["a=age :"], "has that name"),
        (["a=condpso"], [], "Did you mean 'condpos'"),
        (["a=age*group"], [], "interaction as a:b"),
        (["a=age + 1"], [], "cannot be added"),
        (["a=age - age"], [], "other than 0"),
        (["a=age/0"], [], "finite"),
        ([], ["a=1*pos"], "needs a colon"),
        ([], ["a=site : 1*A"], "not among the formula's fixed effects"),
        ([], ["a=cond : 1*post"], "Did you mean 'pos'"),
        ([], ["a=cond : pos -1*neg"], "needs a weight"),
        ([], ["a=cond :"], "is a factor"),
        ([], ["a=age : old"], "not a number"),
        ([], ["a=cond : 1*pos -1*neg group : 1*patient -1*control"], "lack that interaction"),
    ],
)
def test_a_bad_hypothesis_is_told_why(contrast, glt, message):
    with pytest.raises(InputError, match=message):
        MODEL.hypotheses(contrast, glt)
