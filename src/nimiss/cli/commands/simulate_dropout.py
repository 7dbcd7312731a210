from typing import Annotated

from nimiss.cli.execute import DEFAULT_OUTPUT, FLAT, Output, execute
from nimiss.options.simulate_dropout import DropoutOptions


def dropout(*, options: Annotated[DropoutOptions | None, FLAT] = None, output: Output = DEFAULT_OUTPUT) -> None:
    """Bias, coverage and power of a two-group longitudinal study under dropout.

    Each study is analysed with all available data and with complete cases. The defaults are the population of
    Matta et al. (2018); give your own values and a list of --subjects to plan a study.
    """
    execute("simulate_dropout", [], options, output)
