"""The `nimiss` command and its exit codes."""

import errno
import gc
import os
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress

from cyclopts import App, CycloptsError, Parameter

from nimiss.errors import InputError
from nimiss.version import __version__

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130
_RESUME = "Run the same command again to resume."

app = App(
    name="nimiss",
    help="Prediction and mixed models for neuroimaging studies with missing data.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
simulate = App(name="simulate", help="Run the papers' simulations, on generated data or your own.")
app.command(simulate)

for parent, name, function, summary in (
    (app, "demo", "demo:demo", "Generate a small study and run both analyses on it."),
    (app, "lme", "lme:lme", "Fit a mixed model at every parcel, voxel or edge, on all available data."),
    (app, "sensitivity", "sensitivity:sensitivity", "Say how far a finding depends on dropout being random."),
    (app, "describe", "describe:describe", "Say what is missing, and what predicts it."),
    (app, "cpm", "cpm:cpm", "Predict phenotypes from incomplete connectomes."),
    (app, "apply", "cpm:apply", "Predict new people with a saved model."),
    (app, "impute", "impute:impute", "Fill the gaps of a table or of connectomes."),
    (simulate, "dropout", "simulate_dropout:dropout", "Bias, coverage and power under dropout."),
    (simulate, "connectomes", "simulate_prediction:connectomes", "Prediction as scans go missing."),
    (simulate, "phenotypes", "simulate_prediction:phenotypes", "Prediction as phenotypes go missing."),
    (simulate, "inclusion", "simulate_prediction:inclusion", "Prediction as incomplete people are added."),
):
    parent.command(f"nimiss.cli.commands.{function}", name=name, help=summary)


def run_command(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit code. NIMISS_DEBUG=1 shows the traceback of a fault."""
    try:
        app(list(arguments), exit_on_error=False, print_error=False)
    except (InputError, CycloptsError) as error:
        return _stop(BAD_INPUT, f"Error: {_cause(error)}")
    except KeyboardInterrupt:
        return _stop(INTERRUPTED, f"Interrupted. {_RESUME}")
    except MemoryError:
        return _stop(FAILED, "Error: out of memory. Try fewer --jobs, or a larger machine.")
    except BrokenExecutor:
        return _stop(FAILED, f"Error: a worker was killed, perhaps for lack of memory. Try fewer --jobs. {_RESUME}")
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return _stop(FAILED, f"Error: the disk is full. Free some space. {_RESUME}")
        if isinstance(error, OSError) and error.filename:
            return _stop(BAD_INPUT, f"Error: cannot use {error.filename}: {error.strerror}.")
        if os.environ.get("NIMISS_DEBUG"):
            raise
        return _stop(FAILED, f"nimiss has a fault: {error!r}. Please report it, with NIMISS_DEBUG=1 set.")
    return 0


def main() -> None:
    with suppress(AttributeError):  # a Windows console or a log file may not be able to show Greek letters
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    # Importing and compiling make millions of objects that live to the end. Searching them for garbage, again and
    # again and once more at exit, would take a fifth of a short run.
    gc.set_threshold(50_000)
    code = run_command(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def _cause(error: BaseException) -> BaseException:
    """Our own message, where cyclopts wrapped it while building the options."""
    inner = error.__cause__ or error.__context__
    return inner if isinstance(error, CycloptsError) and isinstance(inner, InputError) else error


def _stop(code: int, message: str) -> int:
    print(message, file=sys.stderr)
    return code
