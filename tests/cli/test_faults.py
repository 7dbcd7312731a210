"""Interruptions, full disks, rival runs, and what --overwrite may touch."""

import errno
import json
import signal
import subprocess
import sys

import numpy as np
import pytest

from nimiss.io.folder import OutputFolder
from nimiss.lme import analysis
from nimiss.workflows import result
from tests.lme import designs

SIGNAL_AT_THIRD_CHUNK = """
import os, sys
from nimiss.cli.app import run_command
from nimiss.io.folder import OutputFolder
save = OutputFolder.save
def save_then_signal(self, name, arrays):
    save(self, name, arrays)
    if name == "1-2":
        os.kill(os.getpid(), int(sys.argv[1]))
OutputFolder.save = save_then_signal
sys.exit(run_command(sys.argv[2:]))
"""


@pytest.fixture
def command(tmp_path):
    """Five chunks of outcomes; the output folder comes last."""
    table = designs.study(0, people=20)
    table.to_csv(tmp_path / "table.csv", index=False)
    np.save(tmp_path / "y.npy", designs.outcomes(designs.design_of(table, designs.INTERCEPT), 4500, 0))
    inputs = [str(tmp_path / "table.csv"), "--data", str(tmp_path / "y.npy")]
    return ["lme", *inputs, "--formula", "~ age + (1|id)", "--test", "age", "--no-report", "--out"]


@pytest.fixture
def fitted_chunks(monkeypatch):
    starts, fit_chunk = [], analysis._fit_chunk
    monkeypatch.setattr(
        analysis, "_fit_chunk", lambda plan, chunk: starts.append(chunk.start) or fit_chunk(plan, chunk)
    )
    return starts


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def interrupt(cli, monkeypatch, *arguments):
    with monkeypatch.context() as patch:
        patch.setattr(result, "write_findings", full_disk)
        done = cli(*arguments)
    assert done.code == 1 and "disk is full" in done.err


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_the_same_command_resumes_after_a_signal(cli, command, tmp_path, fitted_chunks, number, code):
    out = tmp_path / "out"
    script = [sys.executable, "-c", SIGNAL_AT_THIRD_CHUNK, str(int(number))]
    stopped = subprocess.run([*script, *command, out], capture_output=True, text=True)
    assert stopped.returncode == code and "Traceback" not in stopped.stderr
    assert number == signal.SIGKILL or "again to resume" in stopped.stderr
    assert [path.name for path in out.iterdir()] == [".unfinished"]
    assert cli(*command, out).code == 0
    assert sorted(fitted_chunks) == [3000, 4000]
    cli(*command, tmp_path / "whole")
    assert contents(out) == contents(tmp_path / "whole")


def test_a_full_disk_keeps_the_chunks_and_a_torn_one_is_made_again(cli, command, tmp_path, monkeypatch, fitted_chunks):
    out = tmp_path / "out"
    interrupt(cli, monkeypatch, *command, out)
    assert not (out / "run.json").exists()
    (torn,) = out.rglob("1-1.npz")
    torn.write_bytes(torn.read_bytes()[:5000])
    fitted_chunks.clear()
    assert cli(*command, out, "--jobs", 1).code == 0 and fitted_chunks == [1000]
    cli(*command, tmp_path / "whole")
    assert (out / "fixed.tsv").read_bytes() == (tmp_path / "whole/fixed.tsv").read_bytes()


@pytest.mark.parametrize("change", ["option", "input"])
def test_chunks_of_another_run_are_never_reused(cli, command, tmp_path, monkeypatch, fitted_chunks, change):
    out = tmp_path / "out"
    interrupt(cli, monkeypatch, *command, out)
    if change == "input":
        np.save(tmp_path / "y.npy", np.load(tmp_path / "y.npy") * 2)
    again = [*command, out, *["--ml"] * (change == "option")]
    before, refused = contents(out), cli(*again)
    assert refused.code == 2 and "other inputs or options" in refused.err and contents(out) == before
    fitted_chunks.clear()
    assert cli(*again, "--overwrite").code == 0 and len(fitted_chunks) == 5


def test_two_runs_cannot_write_one_folder(cli, command, tmp_path):
    first = OutputFolder(tmp_path / "out", overwrite=False)
    first.claim("first")
    second = cli(*command, tmp_path / "out", "--overwrite")
    assert second.code == 2 and "Another run is writing" in second.err
    assert (tmp_path / "out/.unfinished/chunks-first").is_dir()
    first.release()


def test_overwrite_replaces_only_what_nimiss_wrote(cli, command, tmp_path, monkeypatch):
    out = tmp_path / "out"
    cli(*command, out, "--compare", "~ 1 + (1|id)")
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    assert cli(*command, out).code == 2 and contents(out) == before
    interrupt(cli, monkeypatch, *command, out, "--overwrite")
    assert before.items() <= contents(out).items()
    assert cli(*command, out, "--overwrite").code == 0
    assert (out / "notes.txt").read_text() == "mine" and not (out / "models.tsv").exists()


@pytest.mark.parametrize("name", ["fixed.tsv", "run.json", "report.html"])
def test_a_users_file_is_never_replaced(cli, command, tmp_path, name):
    out = tmp_path / "out"
    out.mkdir()
    (out / name).write_text("mine")
    for flags in ([], ["--overwrite"]):
        done = cli(*command, out, *flags)
        assert done.code == 2 and name in done.err and contents(out) == {name: b"mine"}


def test_a_record_cannot_name_files_outside_its_folder(cli, command, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "run.json").write_text(json.dumps({"format_version": 1, "files": ["../y.npy", str(tmp_path / "table.csv")]}))
    assert cli(*command, out, "--overwrite").code == 0
    assert (tmp_path / "y.npy").exists() and (tmp_path / "table.csv").exists()
