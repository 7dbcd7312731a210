"""The report of `lme` says what the run found."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import nimiss
from nimiss.report import html
from nimiss.report.lme.layout import compose
from nimiss.report.page import Plot, Table
from tests.io.images import forms

FORMULA = "~ age * group + (1 | id)"


@pytest.fixture(scope="module")
def study():
    """Thirty people, a third of whom leave early. Group b grows faster in one corner."""
    table, values = forms.study(people=30)
    values.reshape(-1, *forms.SHAPE)[:, :2, :3, 1:3] += (
        (table.age * (table.group == "b")).to_numpy().reshape(-1, 1, 1, 1)
    )
    kept = (table.wave < 3) | (table.index >= 30)
    return table[kept].reset_index(drop=True), values[kept]


def blocks_of(result, kind):
    page = compose(result.findings)
    parts = (page.finding, page.people, *page.sections.values())
    return [block for part in parts for block in part if isinstance(block, kind)]


def test_the_report_of_a_wide_table_does_not_multiply_its_outcomes(study):
    table = study[0].join(pd.DataFrame(np.random.default_rng(0).normal(size=(len(study[0]), 3000))).add_prefix("y"))
    result = nimiss.fit_lme(table, formula=FORMULA, outcomes="y*")
    tracemalloc.start()
    names = [plot.name for plot in blocks_of(result, Plot)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "trajectories" in names and peak < 5 * table.memory_usage().sum()


def table_of(result, start):
    return next(table.rows for table in blocks_of(result, Table) if start in table.caption)


def drawn(result):
    """The names of the figures, once ours have been drawn."""
    shared = {"flow", "missing-patterns", "retention", "visits-by-age"}
    return [plot.name for plot in blocks_of(result, Plot) if plot.name not in shared and html.draw(plot).axes]


def test_volumes(study):
    table, values = study
    result = nimiss.fit_lme(
        table,
        formula=FORMULA,
        data=forms.nifti(values),
        visit="wave",
        test="age:group",
        permutations=99,
        compare="~ age + group + (1 | id)",
        jobs=1,
    )
    assert drawn(result) == ["effect-agegroupb", "overlap", "available-against-complete", "aic"]
    assert table_of(result, "1 significant cluster for").loc[:, "Sign":"Voxels"].to_numpy().tolist() == [["+", 12]]
    ours, theirs = result.clusters[result.clusters.cluster == 1].itertuples()
    assert table_of(result, "in each significant cluster").iloc[0].tolist() == ["1", 12, theirs.size, ours.overlap]
    assert table_of(result, "Every coefficient").Term.tolist()[:3] == ["age:groupb", "avg(age)", "avg(groupb)"]
    items = dict(table_of(result, "COBIDAS").to_numpy())
    assert items["Search region"].startswith("120 voxels of 2 × 2.5 × 3 mm (1.8 cm³)")
    assert "99 sign flips of 30 independent blocks" in items["Family-wise test of age:groupb"]
    page = compose(result.findings)
    assert "the 20 participants who were seen at every planned visit" in page.methods
    assert any("20% false positives" in line for line in page.assumptions)


def test_the_papers_cluster_method_is_described_as_such(study):
    table, values = study
    options = {"test": "age", "cluster_method": "acf", "permutations": 20, "jobs": 1}
    page = compose(nimiss.fit_lme(table, formula=FORMULA, data=forms.nifti(values), **options).findings)
    assert re.search(r"20 Gaussian fields .* FWHM [\d.]+ mm; @cox", page.methods)
    assert any('--test "avg(age)"' in block for block in page.finding if isinstance(block, str))


def test_one_outcome_leads_with_averages(study):
    table, values = study
    result = nimiss.fit_lme(table.assign(y=values[:, 1]), formula="y " + FORMULA, visit="wave", jobs=1)
    assert drawn(result) == ["trajectories", "coefficients"]
    rows = table_of(result, "Fixed effects").set_index("Term")
    assert rows.index.tolist()[:3] == ["avg(age)", "avg(groupb)", "age:groupb"]
    fixed = result.fixed[result.fixed.analysis == "available"].set_index("term")
    assert rows.Estimate.tolist() == fixed.estimate[rows.index].tolist()


def test_a_term_that_complete_cases_cannot_estimate_has_no_count(study):
    table, values = study
    kept = ((table.group == "a") | (table.wave < 3)).to_numpy()
    result = nimiss.fit_lme(table[kept], formula="~ group + age + (1 | id)", data=values[kept], visit="wave", jobs=1)
    counts = table_of(result, "Counts of outcomes").set_index("Term or model")
    assert counts["Complete cases"].isna().to_dict() == {"groupb": True, "age": False}


def test_edges_and_an_f_test(study):
    table, values = study
    matrices = np.zeros((len(table), 6, 6))
    matrices[:, *np.triu_indices(6, 1)] = values[:, 1:60:4]
    options = {"formula": "~ factor(wave) + (1 | id)", "test": "factor(wave)", "permutations": 99, "jobs": 1}
    result = nimiss.fit_lme(table, data=matrices + matrices.swapaxes(1, 2), **options)
    assert drawn(result) == ["effect-factorwave", "connectome-factorwave", "trajectories"]
    assert "edges that share a node (@zalesky)" in compose(result.findings).methods


def test_the_page_shows_markup_as_text_and_names_no_participant(study, tmp_path):
    table, values = study
    table = table.assign(id="person" + table.id, group=table.group.replace("b", "<i>b"))
    wide = pd.concat([table, pd.DataFrame(values[:, 1:3], columns=["y<script>", "y$x^{"])], axis=1)
    nimiss.fit_lme(wide, formula="~ group + (1 | id)", outcomes="y*", jobs=1).save(tmp_path / "out")
    page = re.sub(r"base64,[^\"]*", "", (tmp_path / "out" / "report.html").read_text(encoding="utf-8"))
    assert "y&lt;script&gt;" in page
    assert not re.search(r"<script|<i>|personp|@[a-z]", page)
