from pathlib import Path
from typing import Annotated

from nimiss.cli.execute import DEFAULT_OUTPUT, FLAT, Output, execute
from nimiss.options.lme import LmeOptions


def lme(table: Path, /, *, options: Annotated[LmeOptions | None, FLAT] = None, output: Output = DEFAULT_OUTPUT) -> None:
    """Fit a mixed model at every parcel, voxel or edge, on all available data.

    Parameters
    ----------
    table
        One row for each observation.
    """
    execute("fit_lme", [table], options, output)
