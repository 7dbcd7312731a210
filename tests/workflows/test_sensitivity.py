import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import nimiss
from tests.sensitivity.oracles import FORMULA, PLAN, small_study

NUMBERS = ["setting", "estimate", "se", "p"]
MANY = PLAN | {"formula": FORMULA.removeprefix("y "), "method": "all"}
ARGUMENTS = ("--formula", FORMULA, "--visit", "wave", "--visits", "0,1,2,3", "--jobs", 1)


def outcomes(count):
    """One design, and outcomes that each have their own dropouts."""
    values = np.column_stack([small_study(seed=seed)["y"] for seed in range(count)])
    values[:8, 1] = np.nan
    return small_study().drop(columns="y"), values


def assert_same(one, other, rtol=2e-4):
    assert one["status"].tolist() == other["status"].tolist()
    np.testing.assert_allclose(one[NUMBERS[:3]], other[NUMBERS[:3]], rtol=rtol, atol=1e-7)


def test_each_outcome_has_its_own_dropouts():
    table, values = outcomes(3)
    together = nimiss.run_sensitivity(table, data=values, **MANY).sensitivity
    for column, name in enumerate(together["outcome"].unique()):
        alone = nimiss.run_sensitivity(table, data=values[:, [column]], **MANY).sensitivity
        assert_same(together[together["outcome"] == name], alone)


def test_row_order_labels_and_units_change_nothing():
    table = small_study()
    first = nimiss.run_sensitivity(table, method="all", **PLAN)
    changed = table.sample(frac=1, random_state=0)
    changed = changed.assign(
        id="sub-" + (500 - changed["id"]).astype(str), y=1e6 + 1e3 * changed["y"], time=365 * changed["time"]
    )
    second = nimiss.run_sensitivity(changed, method="all", **PLAN)
    scaled = second.sensitivity.copy()
    scaled[["estimate", "se"]] *= 0.365
    scaled.loc[scaled["method"] == "tipping", "setting"] /= 1e3
    assert_same(first.sensitivity, scaled)
    np.testing.assert_allclose(first.tipping["delta_sd"], second.tipping["delta_sd"], rtol=1e-4)


def test_jobs_change_no_bit(monkeypatch):
    monkeypatch.setattr("nimiss.sensitivity.analysis.chunk_size", lambda design: 8)
    table, values = outcomes(20)
    one, two = (nimiss.run_sensitivity(table, data=values, **MANY | {"jobs": jobs}) for jobs in (1, 2))
    pd.testing.assert_frame_equal(one.sensitivity, two.sensitivity, check_exact=True)


def test_rows_that_the_table_lacks_are_built_like_those_that_it_has():
    table = small_study().assign(time=lambda table: table["wave"] * 2 + table["id"] / 50)
    whole, seen = (nimiss.run_sensitivity(each, method="all", **PLAN) for each in (table, table.dropna()))
    assert_same(whole.sensitivity, seen.sensitivity)


def test_the_mar_rows_are_those_of_lme():
    mar = nimiss.run_sensitivity(small_study(), **PLAN).sensitivity.query("method == 'mar'")
    fixed = nimiss.fit_lme(small_study(), formula=FORMULA).fixed.set_index("term").loc[PLAN["test"]]
    np.testing.assert_allclose(mar[NUMBERS[1:]], fixed[NUMBERS[1:]], rtol=1e-9)


def test_an_outcome_without_a_fit_or_without_dropouts_stops_nothing(tmp_path):
    table, values = outcomes(5)
    values[:, 0], values[:, 1] = 1.0, np.nan
    values[:, 2] = np.where(np.isnan(values[:, 2]), np.random.default_rng(0).normal(size=len(values)), values[:, 2])
    values[table["group"] == 1, 3] = np.nan
    result = nimiss.run_sensitivity(table, data=values, **MANY)
    rows = result.sensitivity.query("term == 'time:group'")
    status = rows.groupby(["outcome", "method"])["status"].first().unstack()
    assert (status.iloc[0] == "constant").all() and (status.iloc[1] == "too_few_rows").all()
    assert (status.iloc[2][["selection", "shared-parameter"]] == "no_dropout").all()
    assert (status.iloc[3][["mar", "tipping", "pattern-mixture", "selection"]] == "not_estimable").all()
    assert (rows["estimate"].notna() == rows["status"].isin(["ok", "singular"])).all()
    delta = result.tipping.query("term == 'time:group' and shift == 'all'")["delta"].to_numpy()
    assert np.isnan(delta[[0, 1, 3]]).all() and np.isinf(delta[2])
    assert (result.save(tmp_path / "out") / "report.html").is_file()


def test_someone_seen_after_the_last_planned_visit_has_not_dropped_out():
    table = small_study()
    gone = table.query("wave == 3 and y != y")
    later = pd.concat([table, gone.assign(wave=4, time=4.0, y=1.0)])
    result = nimiss.run_sensitivity(later, method="all", **PLAN)
    assert "Nobody dropped out" in result.findings.headline[0]
    assert np.isinf(result.tipping["delta"]).all()


def test_images_give_maps_that_equal_the_same_numbers_as_a_table(cli, tmp_path):
    table, values = outcomes(8)
    values = values.astype(np.float32)
    table.to_csv(tmp_path / "scans.csv", index=False)
    nib.save(nib.Nifti1Image(values.T.reshape(2, 2, 2, -1), np.eye(4)), tmp_path / "scans.nii")
    nib.save(nib.Nifti1Image(np.ones((2, 2, 2), np.uint8), np.eye(4)), tmp_path / "mask.nii")
    images = ("--data", tmp_path / "scans.nii", "--mask", tmp_path / "mask.nii", "--out", tmp_path / "out")
    settings = ("--method", "all", "--delta", "-0.5", "--psi", "-0.5,0.5")
    done = cli("sensitivity", tmp_path / "scans.csv", "--formula", MANY["formula"], *ARGUMENTS[2:], *images, *settings)
    assert done.code == 0, done.err
    index = nimiss.read_results(tmp_path / "out").tables["maps/index"]
    assert not (tmp_path / "out" / "sensitivity.tsv").exists() and index["file"].is_unique

    def image(analysis, stat):
        file = index.query("analysis == @analysis and stat == @stat")["file"].item()
        return nib.load(tmp_path / "out" / "maps" / file).get_fdata().ravel()

    plain = nimiss.run_sensitivity(table, data=values, **MANY | {"test": "time:group", "delta": -0.5, "psi": -0.5})
    points, rows = plain.tipping, plain.sensitivity
    survives = points["delta_sd"].abs().groupby(points["outcome"]).min().clip(upper=10)
    np.testing.assert_allclose(image("tipping", "survives"), survives * (points["p_mar"][::3] < 0.05).to_numpy(), 1e-5)
    np.testing.assert_allclose(image("tipping_shift-group1", "delta"), points["delta"][2::3], 1e-5)
    np.testing.assert_allclose(image("tipping_shift-all_delta-m0p5", "p"), rows.query("shift == 'all'")["p"], 1e-4)
    np.testing.assert_allclose(
        image("selection_psi-m0p5", "effect"), rows.query("method == 'selection'")["estimate"], 1e-5
    )


def test_the_command_writes_its_tables_and_a_report_that_names_no_one(cli, tmp_path):
    table = small_study().assign(id=lambda table: "secret" + table["id"].astype(str))
    table["group"] = table["group"].map({0: "<script>a", 1: "b"})
    table.to_csv(tmp_path / "trial.csv", index=False)
    done = cli("sensitivity", tmp_path / "trial.csv", *ARGUMENTS, "--method", "all", "--out", tmp_path / "out")
    assert done.code == 0 and "stays significant unless" in done.out
    tables = nimiss.read_results(tmp_path / "out").tables
    assert list(tables["sensitivity"]) == ["method", "outcome", "term", "shift", *NUMBERS, "status"]
    assert list(tables["tipping"])[:5] == ["outcome", "term", "shift", "delta", "delta_sd"]
    assert tables["sensitivity"]["method"].nunique() == 5
    report = (tmp_path / "out" / "report.html").read_text()
    assert "secret" not in report and "<script>" not in report
    assert "identified only by" in report and "Diggle and Kenward" in report


def test_a_term_of_several_columns_is_tested_a_column_at_a_time():
    plan = PLAN | {"formula": "y ~ factor(wave) * group + (1 | id)", "test": "factor(wave):group"}
    terms = nimiss.run_sensitivity(small_study(), **plan).tipping["term"].unique()
    assert list(terms) == [f"factor(wave){wave}:group" for wave in (1, 2, 3)]


def test_numbers_that_the_formula_takes_as_factors_are_groups_and_are_never_advanced():
    table = small_study().assign(arm=lambda table: table["id"] % 3)
    table["scanner"] = np.minimum(table["wave"] + table["id"] % 2, 2)
    plan = PLAN | {"formula": "y ~ time * factor(arm) + factor(scanner) + (1 | id)", "test": "time:factor(arm)1"}
    assert nimiss.run_sensitivity(table.dropna(), **plan).tipping["shift"].tolist() == [
        "all",
        "arm=0",
        "arm=1",
        "arm=2",
    ]


def twice(table):
    return pd.concat([table, table.assign(y=table["y"] + np.random.default_rng(0).normal(size=len(table)))])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"visits": None}, "--visits is needed"),
        (None, {"visits": [0]}, "at least two"),
        (None, {"psi": [1]}, "belongs to the method selection"),
        (None, {"method": "selection", "psi": [11]}, "from -10 to 10"),
        (None, {"method": "selektion"}, "Did you mean 'selection'"),
        (None, {"test": "tme"}, "Did you mean 'time'"),
        (None, {"shift": "grup == 1"}, "Did you mean 'group'"),
        (None, {"shift": "group == 7"}, "true at no follow-up visit"),
        (None, {"exclude": "wave == 2"}, "Nobody has a usable observation at visit 2"),
        (lambda table: table.query("group == 1 or wave == 0"), {}, r"group = 0 has a follow-up.*1000: \d+"),
        (lambda table: table.assign(y=1.0), {}, r"No outcome could be fitted \(status: constant"),
        (twice, {"method": "selection"}, "one value for each person and visit"),
        (
            lambda table: table.assign(site=table["id"] % 5),
            {"method": "shared-parameter", "formula": FORMULA + " + (1 | site)"},
            "random effects of site",
        ),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_reason(change, options, message):
    with pytest.raises(nimiss.InputError, match=message):
        nimiss.run_sensitivity(change(small_study()) if change else small_study(), **PLAN | options)


def test_all_runs_the_methods_that_the_design_allows_and_says_why_not_the_rest():
    result = nimiss.run_sensitivity(twice(small_study()), method="all", **PLAN)
    assert set(result.sensitivity["method"]) == {"mar", "tipping", "pattern-mixture"}
    assert any("one value for each person and visit" in text for text in result.findings.cautions)


def test_controls_with_one_visit_are_refused_with_their_patterns(cli, real_data, tmp_path):
    model = ("--formula", "cca_50 ~ years + case + (1 | ID)", "--visit", "visit", "--visits", "1,2,3")
    done = cli("sensitivity", real_data / "dti" / "dti.csv", *model, "--out", tmp_path / "out")
    assert done.code == 2 and "100: 42" in done.err and not (tmp_path / "out").exists()
