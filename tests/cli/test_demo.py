import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

from nimiss import fit_lme, read_results
from nimiss.cli.app import run_command
from nimiss.simulate.demo_study import CLUSTER_CENTRE, FASTER_THINNING


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder") / "demo"
    assert run_command(["demo", "--out", str(folder), "--no-report", "--quiet"]) == 0
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_demo_finds_what_was_planted(demo):
    slopes = read_results(demo / "lme").tables["fixed"].query("analysis == 'available' and term == 'age:grouppatient'")
    assert set(slopes.query("p_fwe < 0.05")["outcome"]) == set(FASTER_THINNING)
    r2 = read_results(demo / "cpm").tables["summary"].query("metric == 'r2'").set_index("imputer")["mean"]
    assert r2["task-average"] > r2["complete-case"] > 0


def test_the_images_hold_the_planted_cluster(demo):
    formula = "~ age * group + (1 | participant_id)"
    options = {"images": "image", "mask": demo / "mask.nii.gz", "test": "age:group", "permutations": 99}
    cluster = fit_lme(demo / "visits.tsv", formula=formula, **options).clusters.iloc[0]
    assert cluster["p_fwe"] == 0.01
    assert np.linalg.norm(cluster[["x", "y", "z"]].to_numpy(float) - CLUSTER_CENTRE) < 12


def test_an_interrupted_demo_resumes_and_prints_a_command_that_gives_the_same(demo, cli, tmp_path):
    copy = shutil.copytree(demo, tmp_path / "my demo", ignore=shutil.ignore_patterns("lme"))
    before = contents(copy)
    done = cli("demo", "--out", copy, "--no-report")
    assert done.code == 0, done.err
    assert before.items() <= contents(copy).items()
    [command] = [shlex.split(line) for line in done.out.splitlines() if line.startswith("$ nimiss ")]
    assert cli(*command[2:], "--overwrite").code == 0
    pd.testing.assert_frame_equal(*(read_results(root / "lme").tables["fixed"] for root in (copy, demo)))


def test_a_finished_demo_is_left_alone(demo, cli):
    before = contents(demo)
    done = cli("demo", "--out", demo)
    assert (done.code, "--overwrite" in done.err) == (2, True)
    assert contents(demo) == before


@pytest.mark.parametrize("name", ["participants.tsv", "lme/report.html"])
@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_a_users_own_file_is_never_replaced(name, flags, cli, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert cli("demo", "--out", tmp_path, *flags).code == 2
    assert contents(tmp_path) == {tmp_path / name: b"mine"}
