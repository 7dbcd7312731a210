import numpy as np
import pandas as pd
import pytest

from nimiss.errors import InputError
from nimiss.formula.model import Model, outcome_values, usable_rows
from nimiss.formula.parse import parse_formula
from tests.formula.study import STUDY, model_of, r_answers

MATRICES, BARS = r_answers("fixed"), r_answers("random")


def digest(x):
    return np.vstack([x[[0, 69, 149]], np.sin(np.arange(1, len(x) + 1)) @ x])


@pytest.mark.parametrize("text", MATRICES)
def test_names_order_and_coding_are_those_of_r(text):
    # Not build_model, since R's coding of a few of these is rank deficient.
    model, answer = Model(parse_formula(f"~ {text} + (1 | id)"), STUDY, "id", {}), MATRICES[text]
    assert list(model.design.names) == answer["names"]
    assert list(model.term_columns) == answer["terms"]
    np.testing.assert_allclose(digest(model.design.x), answer["digest"], rtol=1e-8, atol=1e-9)
    if "later" in answer:
        later = model.design_for(STUDY.assign(age=STUDY.age * 1.5 - 5))
        np.testing.assert_allclose(digest(later.x), answer["later"], rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("text", BARS)
def test_random_terms_are_those_of_lme4(text):
    terms = model_of(f"y ~ {text}").design.random
    found = [f"{term.group} {len(set(term.codes))} {' '.join(term.names)}" for term in terms]
    assert sorted(found) == sorted(BARS[text]["bars"])


def test_a_formula_lists_its_columns():
    formula = parse_formula("log(`brain size`) ~ poly(age, 2) * group + (mean.fd || family/id)")
    assert (formula.outcome, formula.outcome_columns) == ("log(`brain size`)", ("brain size",))
    assert formula.columns == ("age", "group", "mean.fd", "family", "id")
    assert set(formula.groups) == {"family", "id"}
    assert parse_formula("`a-b` ~ 1").outcome == "a-b"
    assert parse_formula("~ 1").outcome is None


def test_an_intercept_can_be_removed_after_a_random_term():
    assert model_of("~ (1|id) - 1 + group").design.names == ("groupcontrol", "grouppatient")


def test_reference_sets_the_first_level():
    names = model_of("~ cond + factor(visit) + (0 + cond | id)", cond="POS", visit="2", site="B").design.names
    assert names == ("(Intercept)", "condneg", "condneu", "factor(visit)0", "factor(visit)10")


def test_levels_without_rows_get_no_column():
    assert model_of("~ cond", STUDY[STUDY.cond != "neg"]).design.names == ("(Intercept)", "condpos")


def test_row_order_changes_nothing():
    text, order = "~ ns(age, 3) * cond + (scale(age) | family/id)", np.random.default_rng(0).permutation(len(STUDY))
    design, shuffled = model_of(text).design.take(order), model_of(text, STUDY.iloc[order]).design
    np.testing.assert_allclose(shuffled.x, design.x, atol=1e-12)
    np.testing.assert_array_equal(shuffled.subjects, design.subjects)
    np.testing.assert_array_equal(shuffled.random[0].codes, design.random[0].codes)


def test_other_rows_keep_the_centring_and_codes_and_new_people_get_new_codes():
    known = STUDY[STUDY.id != "001"]
    model = model_of("~ I(age - mean(age)) + cond + (1 | family/id)", known)
    design = model.design_for(STUDY.astype({"cond": str}))
    again = design.take(known.index.to_numpy())
    np.testing.assert_allclose(again.x, model.design.x)
    np.testing.assert_array_equal(again.random[0].codes, model.design.random[0].codes)
    assert set(design.subjects[STUDY.id == "001"]) == {23}
    with pytest.raises(InputError, match="level 'odd'"):
        model.design_for(STUDY.assign(cond="odd"))


def test_usable_rows_and_outcomes_with_gaps():
    table = pd.DataFrame({"y": [1, np.nan, 4, 9], "age": [1, 2, np.nan, 4], "id": pd.Categorical([*"aab", None])})
    formula = parse_formula("sqrt(y) ~ age + (1 | id)")
    assert usable_rows(formula, table).tolist() == [True, True, False, False]
    np.testing.assert_array_equal(outcome_values(formula, table), [1, np.nan, 2, 3])
    with pytest.raises(InputError, match="no finite value where y is 1"):
        outcome_values(parse_formula("log(y - 1) ~ 1"), table)
    with pytest.raises(InputError, match="not labels such as 'a'"):
        outcome_values(parse_formula("id ~ 1"), table)


def test_units_do_not_decide_the_rank():
    days = STUDY.assign(age=STUDY.age * 365 + 7e5, **{"mean.fd": STUDY["mean.fd"] * 1e-12})
    assert len(model_of("~ (age + I(age^2)) * group + mean.fd", days).design.names) == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age + (1|id)", "needs a ~"),
        ("~ age + (1|id", r"expected an operator or \)"),
        ("~ age + 1|id", "in brackets of its own"),
        ("~ age * (1|id)", "in brackets of its own"),
        ("~ agee", "Did you mean 'age'"),
        ("~ age + age^2", r"I\(age\^2\)"),
        ("~ age - visit", r"I\(a - b\)"),
        ("~ 2*age", r"I\(2 \* age\)|not a term"),
        ("~ .", "Name each term"),
        ("~ 0 + (1|id)", "no fixed effect"),
        ("~ (0|id)", "no random effect"),
        ("~ (1|id) + (1|id)", "twice"),
        ("~ (1|id + site)", "term of their own"),
        ("~ offset(age)", "'offset' is not a function"),
        ("~ __import__('os')", "'__import__' is not a function"),
        ("~ age; system('ls')", "';' has no meaning"),
        ("~ ifelse(is.na(age), 0, age)", "left out"),
        ("~ log(visit)", "where visit is 0"),
        ("~ log(cond)", "not labels"),
        ("~ poly(visit, 3)", "below the number of distinct"),
        ("~ poly(age, 1e9)", "from 1 to 30"),
        ("~ poly(age, order=2)", r"poly\(x, degree, raw\)"),
        ("~ ns(visit, 8)", "Lower df"),
        ("~ relevel(cond, 'poss')", "Did you mean 'pos'"),
        ("~ I(age > 0)", "only one level"),
        ("~ age + I(age*12)", r"I\(age \* 12\) is a combination of age\."),
        ("~ group:cond", "cannot estimate grouppatient:condpos"),
        ("~ id * factor(age)", "the limit is 500"),
        ("~ " + "*".join(f"x{i}" for i in range(40)), "more than 500 terms"),
        ("~ (" + "+".join(f"x{i}" for i in range(60)) + ")^1e9", "more than 500 terms"),
        ("~ " + "(" * 500 + "age" + ")" * 500, "nested"),
        ("~ " + "+".join(["age"] * 900), "chains"),
        ("~ " + "a" * 10_000, "the limit is 10,000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_formula_is_told_why(text, message):
    with pytest.raises(InputError, match=message):
        model_of(text)


def test_the_longest_chain_is_read():
    assert len(model_of("~ cond + I(" + "+".join(["age"] * 195) + ") + (1|id)").missing_slopes()) == 1


def test_a_bad_reference_is_told_why():
    for reference, message in (
        ({"cond": "no"}, "no level 'no'"),
        ({"visit": "2"}, "--factors"),
        ({"x": "1"}, "column"),
    ):
        with pytest.raises(InputError, match=message):
            model_of("~ cond + visit", **reference)


def test_a_repeated_condition_without_a_slope_is_found_and_the_suggestion_cures_it():
    [(factor, cure)] = model_of("y ~ age + group * cond + (1 | id)").missing_slopes()
    assert (factor, cure) == ("cond", "y ~ age + group * cond + (1 + cond | id)")
    for text in (cure, "y ~ cond + (1|id) + (1|id:cond)", "y ~ group + age + (1|id)"):
        assert model_of(text).missing_slopes() == []
    assert model_of("y ~ cond + (1 | id)", STUDY[STUDY.visit == 0]).missing_slopes() == []
