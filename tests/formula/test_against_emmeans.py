import numpy as np
import pytest

from nimiss.lme.fit import fit
from tests.formula.study import STUDY, model_of, r_answers

ANSWERS = r_answers("formula")


@pytest.mark.parametrize("text", ANSWERS)
def test_averages_glt_codes_and_term_tests_are_those_of_emmeans(text):
    model = model_of(text)
    fits = fit(model.design, STUDY[["y"]].to_numpy(), observed=False)
    named = model.hypotheses() | model.term_tests()
    for name, (estimate, se, df) in ANSWERS[text]["rows"].items():
        found = np.ravel(fits.t_tests(named[name] if name in named else model.glt(name)))
        assert found[0] == pytest.approx(estimate, abs=1e-4 * se), name
        assert found[1:] == pytest.approx([se, df], rel=1e-3), name
    for name, (f, df1) in ANSWERS[text].get("f", {}).items():
        found = np.ravel(fits.f_test(named[name] if name in named else model.glt(name)))
        assert found[:2] == pytest.approx([f, df1], abs=1e-3), name  # emmeans rounds F to three decimals
