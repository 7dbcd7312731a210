"""Every command's report in a real browser: offline, without errors, without names, and with users' text as text."""

import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

from nimiss.workflows.demo import write_demo_files
from tests.conftest import skip_or_fail
from tests.report.browser import chromium

SCRIPT = "<script>x</script>"
NAME = "Quillon"  # in every participant's ID
FORMULA = f"--formula '~ age + `{SCRIPT}` + (1 | participant_id)'"
STUDY = f"visits.tsv {FORMULA} --visit wave --visits 1,2,3"
PREDICTION = f"connectomes.npz --table participants.tsv --target '{SCRIPT}' --folds 3 --repeats 1 --penalty 1"
NOT_THE_FIRST = f"--where \"participant_id != '{NAME}001'\""
PATTERNS = "--rates 0.2 --patterns 2"
COMMANDS = {
    "cpm": f"cpm {PREDICTION} --nodes nodes.tsv --motion motion.tsv --max-fd 0.3 {NOT_THE_FIRST}",
    "apply": "apply model.npz connectomes.npz --table participants.tsv",
    "lme": f"lme {STUDY} --outcomes '{SCRIPT} area,lh_insula' --exclude 'mean_fd > 0.3'",
    "lme-images": f"lme visits.tsv {FORMULA} --images image --mask mask.nii.gz",
    "sensitivity": f"sensitivity {STUDY} --outcomes '{SCRIPT} area' --test '`{SCRIPT}`'",
    "describe": f"describe visits.tsv --subject participant_id --visit wave --covariates '{SCRIPT}'",
    "describe-connectomes": f"describe connectomes.npz --table participants.tsv --covariates '{SCRIPT}'",
    "impute": f"impute participants.tsv --method mean --columns '{SCRIPT},nih_reading'",
    "simulate-connectomes": f"simulate connectomes {PREDICTION} --imputers mean {PATTERNS}",
    "simulate-phenotypes": f"simulate phenotypes {PREDICTION} --auxiliary nih_* --phenotype-imputers pca {PATTERNS}",
    "simulate-inclusion": f"simulate inclusion {PREDICTION} --imputers mean --steps 2",
}
WITHOUT_COLUMNS = {
    "impute-connectomes": "impute connectomes.npz --method mean",
    "simulate-dropout": "simulate dropout --mechanism mar --replications 5 --subjects 40",
}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        skip_or_fail("Chromium is not on PATH")
    with chromium(program, tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The demo's files, with telling IDs, a column called <script>, and people who cannot be matched."""
    folder = tmp_path_factory.mktemp("study")
    write_demo_files(folder)
    renamed = {"visits": {"group": SCRIPT, "lh_precentral": f"{SCRIPT} area"}, "participants": {"iq": SCRIPT}}
    for name in (*renamed, "motion"):
        table = pd.read_table(folder / f"{name}.tsv").rename(columns=renamed.get(name, {}))
        table["participant_id"] = table["participant_id"].str.replace("sub-", NAME)
        table[:-3].to_csv(folder / f"{name}.tsv", sep="\t", index=False)
    with np.load(folder / "connectomes.npz") as file:
        arrays = {**file, "subject": np.char.replace(file["subject"], "sub-", NAME)}
    np.savez(folder / "connectomes.npz", **arrays)
    return folder


@pytest.mark.parametrize("name", COMMANDS | WITHOUT_COLUMNS)
def test_the_report_is_safe_to_send(name, browser, study, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(study)
    monkeypatch.setattr("nimiss.report.html._PRINT_DPI", 40)
    if name == "apply":
        cli("cpm", *shlex.split(PREDICTION), "--baselines", "none", "--no-report", "--out", tmp_path / "trained")
        shutil.copy(*(tmp_path / "trained" / "models").iterdir(), "model.npz")
    done = cli(*shlex.split((COMMANDS | WITHOUT_COLUMNS)[name]), "--jobs", 1, "--out", tmp_path / "out")
    assert done.code == 0, done.err
    report = tmp_path / "out" / "report.html"
    visit = browser.visit(report)
    assert (visit.requests, visit.errors, visit.scripts) == ([], [], 0)
    assert visit.images and all(visit.images)
    assert NAME.casefold() not in report.read_text(encoding="utf-8").casefold()
    assert (SCRIPT in visit.text) == (name in COMMANDS)


def test_the_browser_notices_a_request_an_error_and_a_script(browser, tmp_path):
    (tmp_path / "bad.html").write_text('<img src="absent.png"><script>missing()</script>')
    visit = browser.visit(tmp_path / "bad.html")
    assert visit.requests == [(tmp_path / "absent.png").as_uri()]
    assert (visit.scripts, visit.images) == (1, [0])
    assert any("missing is not defined" in error for error in visit.errors)
