from pathlib import Path
from typing import Annotated

from nimiss.cli.execute import DEFAULT_OUTPUT, FLAT, Output, execute
from nimiss.options.simulate_prediction import InclusionOptions, ScanDeletionOptions, ValueDeletionOptions


def connectomes(
    source: Path, /, *, options: Annotated[ScanDeletionOptions | None, FLAT] = None, output: Output = DEFAULT_OUTPUT
) -> None:
    """Delete scans of the complete people, and see how each imputer's prediction and accuracy hold up.

    Parameters
    ----------
    source
        Connectomes, as for `nimiss cpm`.
    """
    execute("simulate_connectomes", [source], options, output)


def phenotypes(
    source: Path, /, *, options: Annotated[ValueDeletionOptions | None, FLAT] = None, output: Output = DEFAULT_OUTPUT
) -> None:
    """Delete values of the target and its auxiliaries, and see how each phenotype imputer holds up.

    Parameters
    ----------
    source
        Connectomes, as for `nimiss cpm`.
    """
    execute("simulate_phenotypes", [source], options, output)


def inclusion(
    source: Path, /, *, options: Annotated[InclusionOptions | None, FLAT] = None, output: Output = DEFAULT_OUTPUT
) -> None:
    """Add the incomplete people to training in steps, the least incomplete first, and test on the complete.

    Parameters
    ----------
    source
        Connectomes, as for `nimiss cpm`.
    """
    execute("simulate_inclusion", [source], options, output)
