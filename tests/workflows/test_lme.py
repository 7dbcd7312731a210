import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nimiss
from nimiss.lme.inference import critical_t
from tests.lme import designs
from tests.workflows import make_ladder_answers

SLOPE = "~ age * group + (1 + age | id)"
DTI = "~ years + case + sex + (1 + years | ID)"


def row(table, **values):
    found = table[(table[list(values)] == pd.Series(values)).all(axis=1)]
    assert len(found) == 1
    return found.iloc[0]


@pytest.mark.parametrize(
    ("file", "formula", "ml", "term", "estimate", "se", "df", "deviance", "rows"),
    [
        ("trials/nimh_schizophrenia.csv", "imps79 ~ TxDrug*SqrtWeek + (SqrtWeek|id)",
         True, "TxDrug:SqrtWeek", -0.640517, 0.077519, 404.0, 4649.001, 1603),
        ("dti/dti.csv", "cca_50 " + DTI, False, "years", 0.0061611, 0.0013836, None, -1426.322, 381),
        ("dti/dti.csv", "rcst_1 " + DTI, False, "years", 0.040140, 0.006941, None, -390.081, 257),
        ("qtim/thickness.tsv", "L_superiorfrontal_thickavg ~ age + sex + (1|family_id) + (1|participant_id)",
         False, "age", -0.0137847, 0.0011715, 843.1, -1560.219, 1200),
    ],
)  # fmt: skip
def test_lmertests_answers_on_real_data(real_data, file, formula, ml, term, estimate, se, df, deviance, rows):
    result = nimiss.fit_lme(real_data / file, formula=formula, ml=ml, se="expected")
    fixed, fit = row(result.fixed, term=term), result.fits.iloc[0]
    assert fixed.estimate == pytest.approx(estimate, abs=5e-4 * se)
    assert fixed.se == pytest.approx(se, rel=2e-4)
    assert df is None or fixed.df == pytest.approx(df, abs=0.1)
    assert fit.deviance == pytest.approx(deviance, abs=1e-3)
    assert (fit.n_obs, fit.status) == (rows, "ok" if df else "singular")


def test_the_usual_trial_model_with_a_variance_that_is_not_identified(real_data):
    formula = "CHANGE ~ (BASVAL + THERAPY)*factor(VISIT) + (0 + factor(VISIT)|PATIENT)"
    glt = "last=THERAPY : 1*DRUG -1*PLACEBO VISIT : 1*7"
    result = nimiss.fit_lme(real_data / "trials/antidepressant.csv", formula=formula, glt=glt, se="expected")
    last = row(result.fixed, term="last")
    assert (last.estimate, last.se) == pytest.approx((-2.802, 1.114), abs=1e-3)
    assert last.df == pytest.approx(150, abs=0.5)


def test_every_dti_outcome_is_fitted_in_both_analyses(real_data):
    options = {"outcomes": "cca_*,rcst_*", "visit": "visit", "complete": 3, "test": "years,case"}
    result = nimiss.fit_lme(real_data / "dti/dti.csv", formula=DTI, **options)
    assert len(result.fits) == 2 * 148 and result.fits.status.isin(["ok", "singular"]).all()
    complete = result.fixed.query("analysis == 'complete'")
    assert complete.query("term == 'case'")[["estimate", "p_fwe"]].isna().all(axis=None)  # no control came back
    assert complete.query("term == 'years'").p_fwe.notna().all()
    assert "Complete cases cannot estimate it" in repr(result)


def test_slims_edges_from_one_command(real_data, cli, tmp_path):
    inputs = [real_data / "slim/scans.tsv", "--data", real_data / "slim/connectomes.npz", "--visit", "visit"]
    model = ["--formula", "~ years + sex + (1 | participant_id)", "--test", "sex", "--permutations", 99]
    assert cli("lme", *inputs, *model, "--no-report", "--out", tmp_path).code == 0
    tables = nimiss.read_results(tmp_path).tables
    assert len(tables["fits"]) == 2 * 12_720
    assert tables["fits"].groupby("analysis").n_obs.max().to_dict() == {"available": 976, "complete": 303}
    assert tables["clusters"].p_fwe.min() == 0.01


def test_a_ladder_of_models_equals_rs_anova():
    ladder = ["~ 1", "~ 1 + (1|id)", "~ age + (1|id)", "~ age + I(age^2) + (1|id)", "~ age + I(age^2) + (age|id)"]
    formula = "y ~ age + I(age^2) + group + (age|id) + (1|site)"
    models = nimiss.fit_lme(make_ladder_answers.study(), formula=formula, compare=ladder).models
    assert models.model.tolist() == [*ladder, formula]
    np.testing.assert_allclose(
        models.deviance, [728.170875, 728.127023, 726.466834, 726.124784, 677.226532, 659.253487]
    )
    np.testing.assert_allclose(models.aic, [732.170875, 734.127023, 734.466834, 736.124784, 691.226532, 677.253487])
    np.testing.assert_array_equal(models.df, [np.nan, 1, 1, 1, 2, 2])
    added = [(0.043852, 1), (48.898252, 2), (17.973045, 2)]  # these steps add a variance
    mixed = [(stats.chi2.sf(chisq, df) + (df > 1 and stats.chi2.sf(chisq, df - 1))) / 2 for chisq, df in added]
    np.testing.assert_allclose(models.p[1:], [mixed[0], 0.197577845, 0.558648331, *mixed[1:]], rtol=1e-4)


@pytest.mark.parametrize("smaller", ["~ load + (1|id)", "~ age + (1|site)", "~ age * group + (age|id)"])
def test_models_that_are_not_nested_are_refused(smaller):
    with pytest.raises(nimiss.InputError, match="not a smaller model nested in"):
        nimiss.fit_lme(make_ladder_answers.study(), formula="y " + SLOPE, compare=smaller)


@pytest.mark.parametrize(("offset", "leading"), [(0, ["age", "I(age^2)"]), (12, ["I(age^2)"])])
def test_the_slope_of_a_curve_at_an_age_that_nobody_has_is_no_headline(offset, leading):
    table = make_ladder_answers.study().assign(age=lambda table: table.age + offset)
    headline = nimiss.fit_lme(table, formula="y ~ age + I(age^2) + (1 | id)").findings.headline
    assert [line.split(":")[0] for line in headline] == leading


def test_terms_equal_lmertests_anova():
    formula = "y ~ factor(wave) * factor(group) + (age || id) + (1 | family)"
    terms = nimiss.fit_lme(make_ladder_answers.study(), formula=formula, se="expected").terms
    np.testing.assert_allclose(terms.f, [0.970897284, 18.352174898, 1.302567848], rtol=1e-3)
    np.testing.assert_allclose(terms.df2, [157.839708, 187.540597, 157.891754], rtol=0.005)
    assert terms.df1.tolist() == [3, 1, 3]


def test_intervals_and_corrections_equal_scipys():
    table = designs.study(0)
    y = designs.outcomes(designs.design_of(table, designs.SLOPE), 40, 0)
    y[:, 3] = 1.0
    result = nimiss.fit_lme(table, formula=SLOPE, data=y, visit="wave")
    age = result.fixed.query("analysis == 'available' and term == 'age'").dropna(subset="p")
    assert len(age) == 39
    np.testing.assert_allclose(age.p_fdr, stats.false_discovery_control(age.p))
    np.testing.assert_allclose(age.p_bonferroni, np.minimum(39 * age.p, 1))
    np.testing.assert_allclose([age.ci_low, age.ci_high], stats.t.interval(0.95, age.df, age.estimate, age.se))
    found = result.fixed.query("term == 'age' and p_fdr <= 0.05").groupby("analysis").outcome.agg(set)
    counts = row(result.comparison, term="age", correction="fdr")
    assert (counts.available, counts.complete) == (len(found.available), len(found.complete))
    assert counts.both == len(found.available & found.complete)


@pytest.mark.parametrize("alpha", [0.05, 1e-4])
def test_critical_t(alpha):
    df = np.geomspace(0.5, 1e7, 500)
    np.testing.assert_allclose(critical_t(df, alpha), stats.t.isf(alpha / 2, df), rtol=1e-11)


def test_the_complete_case_analysis_is_a_fit_of_the_complete_people():
    table = make_ladder_answers.study()
    both = nimiss.fit_lme(table, formula="y " + SLOPE, visit="wave").fixed.query("analysis == 'complete'")
    alone = nimiss.fit_lme(table[table.groupby("id").y.transform("size") == 4], formula="y " + SLOPE).fixed
    np.testing.assert_allclose(both[["estimate", "se", "df"]][:4], alone[["estimate", "se", "df"]][:4], rtol=1e-8)


def test_jobs_change_no_bit_and_row_order_no_answer():
    table = designs.study(1)
    y = designs.outcomes(designs.design_of(table, designs.SLOPE), 2500, 1, gaps=0.05)
    options = {"formula": SLOPE, "test": "age:group", "permutations": 200}
    one, three = (nimiss.fit_lme(table, data=y, jobs=jobs, **options).fixed for jobs in (1, 3))
    pd.testing.assert_frame_equal(one, three, check_exact=True)
    order = np.random.default_rng(0).permutation(len(y))
    shuffled = nimiss.fit_lme(table.iloc[order], data=y[order], **options).fixed
    pd.testing.assert_frame_equal(one.drop(columns="p_fwe"), shuffled.drop(columns="p_fwe"), rtol=1e-4, atol=1e-7)
    np.testing.assert_allclose(one.p_fwe, shuffled.p_fwe, atol=0.005)


def self_referential_study(folder):
    """Matta et al.'s Eq. 20, with Table 5's patterns, and a cube of voxels where self exceeds other."""
    rng = np.random.default_rng(0)
    patterns = {"111": 22, "100": 24, "110": 10, "101": 2, "011": 7, "010": 7, "001": 3, "000": 6}
    people = [pattern for pattern, count in patterns.items() for _ in range(count)]
    rows = [
        (f"p{person}", wave + 1, 3 * (wave - 1) + rng.normal(0, 0.2), 0.1 if seen == "1" else 0.9)
        for person, pattern in enumerate(people)
        for wave, seen in enumerate(pattern)
    ]
    table = pd.DataFrame(rows, columns=["id", "wave", "age", "mean_fd"])
    table = table.merge(pd.DataFrame({"tar": [-0.5, -0.5, 0.5, 0.5], "dom": [-0.5, 0.5, -0.5, 0.5]}), how="cross")
    values = rng.normal(size=(8, 8, 8, len(table))) + rng.normal(size=(8, 8, 8, 81))[..., pd.factorize(table.id)[0]]
    values[2:5, 2:5, 2:5] += 0.9 * table.tar.to_numpy()
    affine = np.array([[3.0, 0, 0, -12], [0, 3, 0, 30], [0, 0, 3, 0], [0, 0, 0, 1]])
    nib.save(nib.Nifti1Image(values.astype("f4"), affine), folder / "bold.nii")
    table.to_csv(folder / "scans.csv", index=False)


@pytest.mark.parametrize("method", ["flip", "acf"])
def test_the_papers_task_study_from_one_command(cli, tmp_path, method):
    self_referential_study(tmp_path)
    formula = "~ (age + I(age^2)) * (tar + dom) + tar:dom + (1 + age | id)"
    inputs = [tmp_path / "scans.csv", "--data", tmp_path / "bold.nii", "--visit", "wave", "--exclude", "mean_fd > 0.5"]
    options = ["--test", "tar", "--cluster-method", method, "--no-report", "--out", tmp_path / "out"]
    done = cli("lme", *inputs, "--formula", formula, *options)
    assert done.code == 0 and "552 observations of 75 people" in done.out and "22 people with 264" in done.out
    assert "has no random slope" in done.out
    clusters = nimiss.read_results(tmp_path / "out").tables["clusters"].query("p_fwe <= 0.05")
    available, complete = row(clusters, analysis="available"), clusters.query("analysis == 'complete'")
    assert 26 <= available["size"] <= 29 and available.sign == 1
    assert (
        available.overlap == pytest.approx(complete["size"].sum(), abs=1) and complete["size"].sum() < available["size"]
    )
    assert -6 <= available.x <= 0 and 36 <= available.y <= 42 and 6 <= available.z <= 12
    numbers = nib.load(tmp_path / "out/maps/analysis-available_contrast-tar_stat-cluster_statmap.nii.gz").get_fdata()
    assert np.sum(numbers == 1) == available["size"] and numbers[3, 3, 3] == 1


def test_a_voxel_where_one_group_has_no_data_and_coverage_that_differs_by_group():
    table = designs.study(2)
    y = designs.outcomes(designs.design_of(table, designs.SLOPE), 64, 2)
    y[table.group == 1, 0] = np.nan
    y[np.random.default_rng(0).random(y.shape) < 0.1 * table.group.to_numpy()[:, None]] = np.nan
    image, mask = (nib.Nifti1Image(values, np.eye(4)) for values in (y.T.reshape(4, 4, 4, -1), np.ones((4, 4, 4))))
    result = nimiss.fit_lme(table, formula=SLOPE, data=image, mask=mask, test="group")
    for stat in ("effect", "p", "pfwe", "cluster"):
        assert np.argwhere(np.isnan(result.image(stat, "group").get_fdata())).tolist() == [[0, 0, 0]]
    assert np.isfinite(result.image("effect", "age").get_fdata()).all()
    assert result.image("nsubjects", "group 1").get_fdata()[0, 0, 0] == 0
    assert "that a scan covers depends on group" in repr(result)
    with pytest.raises(nimiss.InputError, match="Did you mean 'effect'"):
        result.image("efect", "age")


@pytest.mark.parametrize(
    ("formula", "content", "message"),
    [
        ("y ~ aeg + (1|id)", None, "Did you mean 'age'"),
        ("y ~ __import__('os').mkdir('ran') + (1|id)", None, "formula"),
        ("y ~ age", None, "no random effect"),
        ("group ~ age * group + (1|id)", None, "fully explained by the fixed effects"),
        ("y ~ age + (1|id)", "", "empty"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(cli, tmp_path, monkeypatch, formula, content, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text(make_ladder_answers.study().to_csv(index=False) if content is None else content)
    done = cli("lme", "t.csv", "--formula", formula, "--out", "new/results")
    assert done.code == 2 and message in done.err and done.err.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_tables_written_in_pieces_equal_whole_ones(demo_files, tmp_path, monkeypatch):
    options = {"formula": "~ age * group + (1 | participant_id)", "outcomes": "lh_*,rh_*", "visit": "wave"}
    whole = nimiss.fit_lme(demo_files / "visits.tsv", **options)
    tables = {name: getattr(whole, name) for name in ("fixed", "fits", "random", "terms")}
    monkeypatch.setattr("nimiss.workflows.lme.tables._ROWS_AT_ONCE", 11)
    pieces = nimiss.fit_lme(demo_files / "visits.tsv", **options)
    saved = nimiss.read_results(pieces.save(tmp_path / "out", report=False))
    for name, table in tables.items():
        pd.testing.assert_frame_equal(getattr(pieces, name), table)
        pd.testing.assert_frame_equal(saved.tables[name], table, check_dtype=False)
