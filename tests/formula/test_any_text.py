"""Any text gives a result or an InputError."""

import os
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nimiss.errors import InputError
from nimiss.formula.filters import row_filter
from nimiss.formula.functions import FUNCTIONS, LEARNERS
from nimiss.formula.model import outcome_values
from nimiss.formula.syntax import deparse, parse_expression
from tests.formula.study import STUDY, model_of

MODEL = model_of("y ~ poly(age, 2) * cond + group * factor(visit) + log(mean.fd) + (1 | id)")
EXAMPLES = settings(max_examples=int(os.environ.get("NIMISS_EXAMPLES", 200)))

ATOMS = ["age", "cond", "group", "id", "visit", "`brain size`", "0", "1", "2", "1e999", "1e-320", "'pos'", "''", "TRUE"]
OPERATORS = ["+", "-", "*", "/", ":", "^", "|", "||", "&", "==", "<", "%in%", "%%", "not in"]
NAMES = [name for name in FUNCTIONS | LEARNERS if name[0].isalpha()] + ["", "age.isin", "isna"]
KEYWORDS = ["", "", "", "", "df=", "raw=", "knots=", "x=", "ref=", "levels=", "scale=", "Boundary.knots="]


def _grown(parts):
    arguments = st.lists(st.tuples(st.sampled_from(KEYWORDS), parts).map("".join), max_size=3).map(", ".join)
    return st.one_of(
        st.tuples(parts, st.sampled_from(OPERATORS), parts).map(" ".join),
        st.tuples(st.sampled_from("-!"), parts).map("".join),
        st.builds("{}({})".format, st.sampled_from(NAMES), arguments),
        st.builds("{}({}, {})".format, st.sampled_from(NAMES), parts, parts),
        st.builds("{}({})".format, st.sampled_from(NAMES), parts),
    )


def _jumbles(words):
    return st.lists(st.sampled_from([*words, *"() ,.`'~=[]"]), max_size=10).map("".join)


EXPRESSIONS = st.recursive(st.sampled_from(ATOMS), _grown, max_leaves=6)
TEXTS = st.one_of(EXPRESSIONS, EXPRESSIONS, _jumbles(ATOMS + OPERATORS), st.text(max_size=20))
WEIGHTS = ["1*pos", "-1*neg", "1*patient", "1*10", "0*2", "13", "0", "1e308", "nan", "inf", "&", "1/3*neu", "*", ""]
CODES = st.lists(
    st.builds(
        "{} : {}".format,
        st.sampled_from(["cond", "group", "age", "visit", "mean.fd", "& cond", ""]),
        st.lists(st.sampled_from(WEIGHTS), max_size=3).map(" ".join),
    ),
    max_size=3,
).map(" ".join)


@EXAMPLES
@given(TEXTS, st.sampled_from(["~ {}", "y ~ cond * I({})", "y ~ cond + ({} | id)", "~ (1 | {})", "{} ~ age", "{}"]))
def test_a_formula(text, frame):
    with suppress(InputError):
        model = model_of(frame.format(text))
        assert np.isfinite(model.design.x).all()
        assert all(np.isfinite(rows).all() for rows in (model.hypotheses() | model.term_tests()).values())
        model.missing_slopes()
        assert outcome_values(model.formula, STUDY).shape == (len(STUDY),)


@EXAMPLES
@given(TEXTS, st.sampled_from([0, 1, len(STUDY)]))
def test_a_filter(text, rows):
    table = STUDY.assign(age=STUDY.age.where(STUDY.visit > 0), cond=STUDY.cond.where(STUDY.visit > 0))[:rows]
    with suppress(InputError):
        kept = row_filter(text, table)
        assert (kept.dtype, kept.shape) == (bool, (rows,))


@EXAMPLES
@given(st.one_of(TEXTS, _jumbles([*MODEL.design.names, *OPERATORS, "avg(", "2", "1e308"])))
def test_a_contrast_or_a_tested_name(text):
    with suppress(InputError):
        assert np.isfinite(MODEL.contrast(text)).all()
    with suppress(InputError):
        assert MODEL.resolve_test(text, MODEL.hypotheses())[1].ndim == 2


@EXAMPLES
@given(st.one_of(CODES, TEXTS))
def test_a_glt_code(text):
    with suppress(InputError):
        rows = MODEL.glt(text)
        assert np.isfinite(rows).all()
        assert rows.any(axis=1).all()


@given(EXPRESSIONS.filter(lambda text: "e999" not in text and "not in" not in text))
def test_printing_an_expression_is_stable(text):
    with suppress(InputError):
        printed = deparse(parse_expression(text, "expression"))
        assert deparse(parse_expression(printed, "expression")) == printed


@pytest.mark.parametrize(
    "code", ["open({!r}, 'w')", "__import__('os').mkdir({!r})", "file.create({!r})", "I(eval({!r}))"]
)
def test_no_text_runs_code(code, tmp_path):
    text = code.format(str(tmp_path / "made"))
    for use in (lambda text: model_of(f"~ {text}"), lambda text: row_filter(text, STUDY), MODEL.contrast, MODEL.glt):
        with pytest.raises(InputError):
            use(text)
    assert not list(tmp_path.iterdir())
