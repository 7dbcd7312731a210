import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import nimiss
from nimiss.report import apply, cpm
from nimiss.report.cpm.predictions import mean_roc
from nimiss.report.html import draw, plots
from nimiss.report.page import Table
from tests.io.connectomes.studies import make_study

STUDY = make_study(90)
EDGES = STUDY.edges
EDGES[60:75, 0] = EDGES[75:, 1] = np.nan
TABLE = STUDY.table.assign(
    sex=np.where(STUDY.table.trait > 0, "m", "f"),
    third=pd.qcut(STUDY.table.trait, 3, labels=["low", "middle", "high"]),
    noise=np.random.default_rng(1).normal(size=90),
)


def run(edges=EDGES, **options):
    return nimiss.run_cpm(edges, table=TABLE, jobs=1, **{"folds": 3, "repeats": 2, **options})


def tables_of(blocks):
    return [block.rows for block in blocks if isinstance(block, Table)]


def test_the_table_of_scores_is_the_summary():
    result = run(target="trait", imputers="mean,task-average")
    (rows,) = tables_of(cpm.compose(result.findings).finding)
    summary = result.summary.query("metric == 'r2'")
    assert list(rows["Method"]) == ["mean", "task-average", "complete-case", "only-1", "only-2"]
    np.testing.assert_allclose(
        rows["R²"].astype(float), summary.set_index("imputer")["mean"][rows["Method"]], atol=5e-4
    )


def test_no_gain_is_claimed_for_a_method_that_does_not_beat_chance():
    findings = run(target="noise").findings
    findings.table("summary").loc[:, ["gain", "gain_low", "gain_high"]] = 0.2, 0.1, 0.3
    page = cpm.compose(findings)
    assert set(tables_of(page.finding)[0]["Reading"]) == {"may be chance"}
    assert "no evidence about the brain" in page.sections["Which edges predict"][0]


def test_the_planted_nodes_and_networks_lead():
    nodes = pd.DataFrame({"name": STUDY.nodes, "network": np.repeat(list("abc"), 4)})
    page = cpm.compose(run(target="trait", nodes=nodes).findings)
    _, by_node, by_network = tables_of(page.sections["Which edges predict"])
    assert set(by_node["Node"][:8]) == set(STUDY.nodes[:8])
    assert by_network.iloc[0].tolist() == ["a and b", 32, 0, 16]


def test_the_methods_paragraph_follows_the_options():
    text = cpm.compose(run(target="trait", model="sum", select="5%", covariates="noise").findings).methods
    assert all(words in text for words in ("3-fold", "the best 5%", "summed positive", "regressed noise out"))
    assert not any(words in text for words in ("ridge", "permutations", "support vector"))


def test_the_roc_curve_has_the_area_of_scikit_learn():
    rng = np.random.default_rng(0)
    observed = rng.random(300) < 0.4
    rows = pd.DataFrame({"observed": observed, "score": (observed + rng.normal(size=300)).round()})
    assert mean_roc(rows, "True").mean() == pytest.approx(roc_auc_score(observed, rows["score"]), abs=3e-3)


@pytest.mark.parametrize(
    ("options", "figure"),
    [
        ({"target": "sex", "folds": "loo", "baselines": "complete-case"}, "predictions"),
        ({"target": "third", "select": "none", "baselines": "none"}, "predictions"),
        ({"target": "noise", "select": "1e-12", "repeats": 1}, "scores"),
        ({"target": "trait", "select": "0.01,10%,auto", "test_on": "all"}, "thresholds"),
        ({"target": "trait,noise", "pc1": True, "permutations": 5}, "permutations"),
        ({"target": "trait,sex,third,noise"}, "targets"),
        (
            {
                "target": "sex",
                "edges": np.where(np.arange(90)[:, None, None] % 2 == [[0], [1]], np.nan, STUDY.edges),
                "test_on": "all",
            },
            "scores",
        ),
        ({"target": "trait", "edges": STUDY.edges[:, 0, :60]}, "scores"),
    ],
    ids=["leave-one-out", "three classes", "no edge", "thresholds", "pc1", "targets", "nobody complete", "no atlas"],
)
def test_unusual_runs_have_their_figures(options, figure):
    found = plots(run(**options).findings)
    by_name = {plot.name: plot for plot in found}
    assert len(by_name) == len(found)
    assert draw(by_name[figure]).axes[0].has_data()


@pytest.mark.parametrize("target", ["trait", "sex"])
@pytest.mark.parametrize("table", [TABLE, None], ids=["scored", "not scored"])
def test_the_report_of_apply_says_whether_predictions_were_checked(target, table):
    result = nimiss.apply_cpm(run(target=target), EDGES, table=table)
    assert ("not checked" in apply.compose(result.findings).assumptions[-1]) == (table is None)
    assert result.plot().axes[0].has_data()
