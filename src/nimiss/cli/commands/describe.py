from pathlib import Path
from typing import Annotated

from nimiss.cli.execute import DEFAULT_OUTPUT, FLAT, Output, execute
from nimiss.options.describe import DescribeOptions


def describe(
    input: Path, /, *, options: Annotated[DescribeOptions | None, FLAT] = None, output: Output = DEFAULT_OUTPUT
) -> None:
    """Say what is missing, and what predicts it.

    Parameters
    ----------
    input
        A table with one row for each observation, or connectomes.
    """
    execute("describe_missing", [input], options, output)
