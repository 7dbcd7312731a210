"""Saved models, and `nimiss apply`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import nimiss
from tests.cpm import textbook
from tests.cpm.studies import QUICK, TASKS, save_study, study, table_of

EDGES, Y = study(people=100, gaps=0.03)
TABLE = table_of(Y)
OLD, NEW = np.arange(70), np.arange(70, 100)


def trained(folder, **options):
    folder.mkdir(exist_ok=True)
    path = save_study(folder, EDGES[OLD], Y[OLD])[0]
    result = nimiss.run_cpm(path, table=TABLE[:70], **{"target": "y", "penalty": 2} | QUICK | options)
    return result.save(folder / "out", report=False) / "models"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("trained"), imputers="all", target="y,kind")


def test_a_new_process_predicts_incomplete_people_as_the_recipe_does(models, tmp_path):
    files = save_study(tmp_path, EDGES[NEW], Y[NEW])
    command = [
        "-m",
        "nimiss",
        "apply",
        models / "y_task-average_none.npz",
        *files,
        "--no-report",
        "--out",
        tmp_path / "o",
    ]
    subprocess.run([sys.executable, *command], check=True, capture_output=True)
    tables = nimiss.read_results(tmp_path / "o").tables
    expected = textbook.ridge(EDGES, Y, OLD, NEW, 2, imputer="task-average")[0]
    assert np.isnan(EDGES[NEW]).all(axis=2).any()
    np.testing.assert_allclose(tables["predictions"]["predicted"], expected, atol=2e-5)
    assert tables["scores"]["value"][0] == pytest.approx(r2_score(Y[NEW], expected), abs=1e-5)
    here = nimiss.apply_cpm(models / "y_task-average_none.npz", files[0]).predictions
    np.testing.assert_array_equal(here["predicted"], tables["predictions"]["predicted"])


def test_tasks_are_matched_by_name_and_an_absent_one_is_imputed(models, tmp_path):
    np.savez(tmp_path / "new.npz", edges=EDGES[NEW][:, [2, 0]], task=[TASKS[2], TASKS[0]])
    predicted = nimiss.apply_cpm(models / "y_constant_none.npz", tmp_path / "new.npz").predictions["predicted"]
    edges = EDGES.copy()
    edges[NEW, 1] = np.nan
    expected = textbook.ridge(edges, Y, OLD, NEW, 2, imputer="constant")[0]
    expected[np.isnan(edges[NEW]).all(axis=(1, 2))] = np.nan
    np.testing.assert_allclose(predicted, expected, atol=2e-5)


def test_classes_keep_their_names(models):
    result = nimiss.apply_cpm(models / "kind_mean_none.npz", EDGES[NEW], table=TABLE[70:].assign(id=range(30)))
    assert (result.predictions["predicted"].to_numpy() == TABLE["kind"][70:]).mean() > 0.8
    assert ((result.predictions["score"] > 0) == (result.predictions["predicted"] == "low")).all()
    with pytest.raises(nimiss.InputError, match="classes are high, low"):
        nimiss.apply_cpm(models / "kind_mean_none.npz", EDGES[NEW], table=TABLE[70:].assign(kind="H"))


@pytest.mark.parametrize("stored", [None, "model_format_1.npz"])
def test_covariates_travel_with_the_model_and_stored_formats_still_open(stored, tmp_path):
    if stored:
        model = Path(__file__).with_name(stored)
    else:
        model = trained(tmp_path, covariates="age,kind") / "y_task-average_none.npz"
    predictions = nimiss.apply_cpm(model, EDGES[NEW], table=TABLE[70:]).predictions
    covariates = np.column_stack([TABLE["age"], TABLE["kind"] == "low"])
    expected = textbook.ridge(EDGES, Y, OLD, NEW, 2, imputer="task-average", covariates=covariates)
    np.testing.assert_allclose(predictions[["predicted", "observed"]].T, expected, atol=2e-5)
    for table in (None, TABLE[70:].drop(columns="age")):
        with pytest.raises(nimiss.InputError, match="adjusts for age"):
            nimiss.apply_cpm(model, EDGES[NEW], table=table)


def test_a_model_of_fishers_z_is_never_given_raw_correlations():
    z = 2 * EDGES / np.nanmax(np.abs(EDGES))
    result = nimiss.run_cpm(np.tanh(z[OLD]), table=TABLE[:70], target="y", fisher_z=True, **QUICK)
    with pytest.raises(nimiss.InputError, match="Add --fisher-z"):
        nimiss.apply_cpm(result, np.tanh(z[NEW]))
    from_raw = nimiss.apply_cpm(result, np.tanh(z[NEW]), fisher_z=True).predictions["predicted"]
    np.testing.assert_allclose(from_raw, nimiss.apply_cpm(result, z[NEW]).predictions["predicted"], atol=1e-4)


def test_a_result_stands_for_its_first_model_and_a_component_is_scored():
    table = TABLE.assign(y2=10 * Y + np.random.default_rng(1).normal(size=100))
    result = nimiss.run_cpm(EDGES[OLD], table=table[:70], target="y,y2", pc1=True, **QUICK)
    applied = nimiss.apply_cpm(result, EDGES[NEW], table=table[70:])
    z = (table[["y", "y2"]][70:] - table[["y", "y2"]][:70].mean()) / table[["y", "y2"]][:70].std(ddof=0)
    np.testing.assert_allclose(applied.predictions["observed"], z.sum(axis=1) / np.sqrt(2))
    assert applied.scores["value"][0] > 0.7


def test_a_model_holds_nothing_of_any_one_person(models):
    assert not [path for path in models.iterdir() if "knn" in path.name or "rmc" in path.name]
    with np.load(models / "y_task-average_none.npz", allow_pickle=False) as archive:
        assert all(70 not in array.shape for array in archive.values())
        assert "p001" not in str(archive["about"])


def rewritten(change):
    def damage(path):
        with np.load(path) as archive:
            arrays = dict(archive)
        np.savez(path, **change(arrays))

    return damage


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    with np.load(path) as archive:
        content[content.index(archive["weights"].tobytes()) + 9] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.unlink(), "no model file"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_text("hello"), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-300]), "damaged"),
        (flip_a_byte, "damaged"),
        (rewritten(lambda arrays: arrays | {"weights": arrays["weights"][:-1]}), "damaged"),
        (rewritten(lambda arrays: {name: arrays[name] for name in arrays.keys() - {"fill"}}), "damaged"),
        (rewritten(lambda arrays: arrays | {"about": np.array([{}], object)}), "damaged"),
        (rewritten(lambda arrays: arrays | {"format_version": 2}), "later nimiss"),
        (rewritten(lambda _: {"edges": EDGES}), "not a model"),
    ],
)
def test_a_damaged_model_is_refused(cli, models, tmp_path, damage, words):
    path = tmp_path / "model.npz"
    path.write_bytes((models / "y_mean_none.npz").read_bytes())
    damage(path)
    done = cli("apply", path, *save_study(tmp_path, EDGES[NEW], Y[NEW]), "--out", tmp_path / "out")
    assert done.code == 2
    assert words in done.err
    assert "model.npz" in done.err
    assert not (tmp_path / "out").exists()


def test_another_atlas_or_an_unknown_task_is_refused(models, tmp_path):
    with pytest.raises(nimiss.InputError, match=r"91 edges \(14 nodes\).* 45 edges \(10 nodes\)"):
        nimiss.apply_cpm(models / "y_mean_none.npz", study(nodes=10)[0])
    np.savez(tmp_path / "new.npz", edges=EDGES[NEW], task=["rest", "nback", "gambling"])
    with pytest.raises(nimiss.InputError, match="does not know the task gambling"):
        nimiss.apply_cpm(models / "y_mean_none.npz", tmp_path / "new.npz")


def test_a_single_task_model_predicts_only_those_who_have_the_task(models):
    predictions = nimiss.apply_cpm(models / "y_only-nback_none.npz", EDGES[NEW]).predictions
    pd.testing.assert_series_equal(
        predictions["predicted"].isna(), pd.Series(np.isnan(EDGES[NEW, 1]).all(axis=1), name="predicted")
    )
