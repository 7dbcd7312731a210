import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from nimiss.cli.app import run_command

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def skip_or_fail(reason):
    """A test may skip on a user's machine, but never in CI."""
    (pytest.fail if os.environ.get("NIMISS_NO_SKIPS") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("NIMISS_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        skip_or_fail("the public data sets are absent: set NIMISS_TEST_DATA")
    return folder.resolve()


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command line in this process: `cli("lme", path, ...)` has `.code`, `.out` and `.err`."""
    monkeypatch.setenv("NIMISS_DEBUG", "1")

    def run(*arguments):
        code = run_command([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def demo_files(tmp_path_factory):
    from nimiss.workflows.demo import write_demo_files

    folder = tmp_path_factory.mktemp("demo")
    write_demo_files(folder)
    return folder
