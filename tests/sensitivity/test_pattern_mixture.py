import numpy as np
import pytest

import nimiss
from tests.sensitivity.oracles import PLAN, small_study


def test_the_nimh_trial_gives_the_answers_of_hedeker_and_gibbons(real_data):
    result = nimiss.run_sensitivity(
        real_data / "trials" / "nimh_schizophrenia.csv",
        formula="imps79 ~ TxDrug*SqrtWeek + (SqrtWeek|id)",
        visit="Week",
        visits="0,1,3,6",
        test="(Intercept),TxDrug,SqrtWeek,TxDrug:SqrtWeek",
        method="pattern-mixture",
        ml=True,
    )
    parts, average = result.pattern_mixture, result.sensitivity.query("method == 'pattern-mixture'")
    np.testing.assert_allclose(parts["completers"], [5.221, 0.202, -0.393, -0.539], atol=6e-4)
    np.testing.assert_allclose(parts["difference"], [0.320, -0.399, 0.252, -0.635], atol=6e-4)
    np.testing.assert_allclose(average["estimate"], [5.296, 0.109, -0.335, -0.687], atol=6e-4)
    np.testing.assert_allclose(parts["deviance"], 4623.3, atol=0.06)
    np.testing.assert_allclose(parts["share"], 102 / 437)


def with_dropouts(table):
    return table.assign(left=table["id"].isin(table.query("wave == 3 and y != y")["id"]).astype(float))


def test_the_average_is_a_contrast_of_the_interacted_model_with_the_variance_of_the_share():
    table = with_dropouts(small_study())
    share = table["left"].mean()
    contrast = f"average=time:group + {share}*time:group:left"
    fixed = nimiss.fit_lme(table, formula="y ~ time * group * left + (1 + time | id)", contrast=contrast).fixed
    average, difference = (fixed.set_index("term").loc[term] for term in ("average", "time:group:left"))
    found = nimiss.run_sensitivity(table, method="pattern-mixture", **PLAN).sensitivity.iloc[-1]
    assert found["estimate"] == pytest.approx(average["estimate"], rel=1e-5)
    variance = average["se"] ** 2 + share * (1 - share) / 120 * difference["estimate"] ** 2
    assert found["se"] ** 2 == pytest.approx(variance, rel=1e-4)


def test_a_term_that_dropouts_cannot_estimate_takes_the_completers_value():
    table = with_dropouts(small_study())
    table.loc[(table["left"] == 1) & (table["wave"] > 0), "y"] = np.nan
    table["wave"] += 1  # so that the dropouts' slope is aliased with their intercept, and not simply empty
    result = nimiss.run_sensitivity(
        table, formula="y ~ wave * group + (1 | id)", visit="wave", visits="1,2,3,4", method="pattern-mixture"
    )
    expected = nimiss.fit_lme(table, formula="y ~ wave * group + left * group + (1 | id)").fixed.set_index("term")
    found = result.sensitivity.iloc[-1]
    assert found[["estimate", "se"]].tolist() == pytest.approx(
        expected.loc["wave:group", ["estimate", "se"]].tolist(), 1e-5
    )
    assert any("cannot estimate wave, wave:group" in note for note in result.findings.notes)
