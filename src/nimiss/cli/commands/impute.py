from pathlib import Path
from typing import Annotated

from nimiss.cli.execute import DEFAULT_OUTPUT, FLAT, Output, execute
from nimiss.options.impute import ImputeOptions


def impute(
    source: Path, /, *, options: Annotated[ImputeOptions | None, FLAT] = None, output: Output = DEFAULT_OUTPUT
) -> None:
    """Fill the gaps of a table or of connectomes.

    Parameters
    ----------
    source
        A table with one row a person, or connectomes. Imputing before cross-validation leaks, since test people's
        values shape the training set: for prediction use `nimiss cpm`, which imputes inside each fold.
    """
    from nimiss.workflows.impute import holds_connectomes

    options = options or ImputeOptions()
    execute("impute_connectomes" if holds_connectomes(source, options) else "impute_table", [source], options, output)
