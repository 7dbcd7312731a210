from pathlib import Path
from typing import Annotated

from nimiss.cli.execute import DEFAULT_OUTPUT, FLAT, Output, execute
from nimiss.options.sensitivity import SensitivityOptions


def sensitivity(
    table: Path, /, *, options: Annotated[SensitivityOptions | None, FLAT] = None, output: Output = DEFAULT_OUTPUT
) -> None:
    """Say how far a finding depends on dropout being random.

    Parameters
    ----------
    table
        One row for each observation.
    """
    execute("run_sensitivity", [table], options, output)
