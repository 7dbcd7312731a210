"""Runs a workflow for the terminal: messages, a progress bar and the output folder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import nimiss
from nimiss.errors import InputError
from nimiss.options.base import Options, section
from nimiss.parallel import Progress

FLAT = Parameter(name="*")


@section("Output")
class _Output:
    out: Path | None = None
    """The folder for results. Default: nimiss-COMMAND."""
    overwrite: bool = False
    """Replace the files of an earlier run in that folder."""
    no_report: bool = False
    """Write no report and no figures."""
    quiet: bool = False
    """Print nothing but errors."""


Output = Annotated[_Output, FLAT]
DEFAULT_OUTPUT = _Output()


def execute(function_name: str, inputs: Sequence[Any], options: Options | None, output: Output) -> None:
    from nimiss.io.folder import OutputFolder
    from nimiss.workflows.result import publish
    from nimiss.workflows.run import Run

    def echo(text: str) -> None:
        if not output.quiet:
            print(text, flush=True)

    function = getattr(nimiss, function_name)
    options = options or function.options()
    folder = OutputFolder(output.out or "nimiss-" + function.command.replace(" ", "-"), output.overwrite)
    folder.check()
    try:
        with _progress_bar(output.quiet) as progress:
            findings = Run(options, echo, progress, folder).execute(function, *inputs).findings
        echo("\n".join(["", *findings.headline, *(f"Caution: {text}" for text in findings.cautions), ""]))
        publish(findings, folder, report=not output.no_report)
    except InputError:
        folder.release(keep_chunks=False)
        raise
    finally:
        folder.release()
    echo(f"Results: {folder.path}" if output.no_report else f"Report: {folder.path / 'report.html'}")


@contextmanager
def _progress_bar(quiet: bool) -> Iterator[Progress | None]:
    if quiet:
        yield None
        return
    from rich import progress as rich
    from rich.console import Console

    console = Console(stderr=True)
    label = rich.TextColumn("{task.description}", markup=False)
    columns = (label, rich.BarColumn(), rich.TaskProgressColumn(), rich.TimeRemainingColumn())
    with rich.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", visible=False)

        def show(description: str, done: int, total: int) -> None:
            bar.update(task, description=description, completed=done, total=total, visible=done < total)

        yield show
