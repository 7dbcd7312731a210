from pathlib import Path
from typing import Annotated

from nimiss.cli.execute import DEFAULT_OUTPUT, FLAT, Output, execute
from nimiss.options.cpm import CpmOptions, PeopleOptions


def cpm(
    connectomes: Path, /, *, options: Annotated[CpmOptions | None, FLAT] = None, output: Output = DEFAULT_OUTPUT
) -> None:
    """Predict phenotypes from incomplete connectomes.

    Parameters
    ----------
    connectomes
        A .npz, .npy or .mat file, an XCP-D or CONN folder, a manifest, or a pattern such as "{subject}_{task}.txt".
    """
    execute("run_cpm", [connectomes], options, output)


def apply(
    model: Path,
    connectomes: Path,
    /,
    *,
    options: Annotated[PeopleOptions | None, FLAT] = None,
    output: Output = DEFAULT_OUTPUT,
) -> None:
    """Predict new people with a saved model, and score the predictions if --table holds the target.

    Parameters
    ----------
    model
        A file from the models folder of `nimiss cpm`.
    connectomes
        The new people's connectomes, in any form that `nimiss cpm` reads. Scans may be missing.
    """
    execute("apply_cpm", [model, connectomes], options, output)
