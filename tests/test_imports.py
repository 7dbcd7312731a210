"""Start-up is quick because heavy libraries load only where they are used."""

import subprocess
import sys

import pytest

import nimiss

HEAVY = {"numpy", "pandas", "numba", "scipy.stats", "sklearn", "matplotlib", "nilearn", "nibabel", "distributed"}


def loaded_by(*arguments):
    code = (
        "import sys; from nimiss.cli.app import run_command; assert not run_command(sys.argv[1:]); print(*sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return HEAVY & set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("command", ["", "lme", "cpm", "sensitivity", "describe", "impute", "demo", "simulate dropout"])
def test_help_loads_nothing_heavy(command):
    assert loaded_by(*command.split(), "--help") == set()


def test_a_table_without_a_report_loads_only_the_numerical_core(demo_files, tmp_path):
    model = ["--formula", "lh_insula ~ age + (1 | participant_id)", "--visit", "wave"]
    assert loaded_by("lme", demo_files / "visits.tsv", *model, "--no-report", "--out", tmp_path) == {
        "numpy",
        "pandas",
        "numba",
    }


def test_every_public_name_exists():
    assert all(callable(getattr(nimiss, name)) for name in nimiss.__all__)
