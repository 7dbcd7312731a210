import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from nimiss.cli.app import app
from nimiss.cli.execute import DEFAULT_OUTPUT, FLAT, Output
from nimiss.options.base import Options, flag
from nimiss.parallel import allocated_cores

# By the name of each result folder. {} is the demo's folder.
_ANALYSES = {
    "cpm": "cpm {}/connectomes.npz --table {}/participants.tsv --target iq --groups family --nodes {}/nodes.tsv",
    "lme": "lme {}/visits.tsv --formula '~ age * group + sex + (1 + age | participant_id)' --outcomes 'lh_*,rh_*' "
    "--visit wave --exclude 'mean_fd > 0.3' --test age:group",
}


def demo(*, options: Annotated[Options | None, FLAT] = None, output: Output = DEFAULT_OUTPUT) -> None:
    """Generate a small study, save it as ordinary input files, and run cpm and lme on them."""
    from nimiss.io.folder import RECORD, OutputFolder
    from nimiss.workflows.demo import holds_demo, save_demo

    options = options or Options()
    root = output.out or Path("nimiss-demo")
    unfinished = [name for name in _ANALYSES if output.overwrite or not (root / name / RECORD).exists()]
    inputs = OutputFolder(root, output.overwrite)
    resuming = not output.overwrite and bool(unfinished) and holds_demo(root, options.seed)
    if not resuming:
        inputs.check()
    for name in unfinished:
        OutputFolder(root / name, output.overwrite).check()

    if not resuming:
        save_demo(inputs, options.seed)
    if not output.quiet:
        print(f"The files of an invented study are in {root}.")
    commands = [_command(name, root, options, output) for name in unfinished]
    with ExitStack() as cleanup:
        # Compiling and drawing keep one core busy, so the second analysis starts on another.
        several_cores = (options.jobs or allocated_cores()) > 1
        begun = [_begin(command, cleanup) if at and several_cores else None for at, command in enumerate(commands)]
        for command, process in zip(commands, begun, strict=True):
            if not output.quiet:
                print(f"\n$ {shlex.join(['nimiss', *command])}", flush=True)
            printed = process.communicate()[0] if process else ""
            if process and process.returncode == 0:
                print(printed, end="")
            else:  # run here, it also says what went wrong there
                app(command, exit_on_error=False, print_error=False)


def _begin(command: list[str], cleanup: ExitStack) -> subprocess.Popen[str]:
    line = [sys.executable, "-m", "nimiss", *command]
    process = cleanup.enter_context(subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
    cleanup.callback(process.kill)
    return process


def _command(name: str, root: Path, options: Options, output: Output) -> list[str]:
    arguments = [word.replace("{}", root.as_posix()) for word in shlex.split(f"{_ANALYSES[name]} --out {{}}/{name}")]
    for option, value in (vars(options) | vars(output)).items():
        if value and option != "out":
            arguments += [flag(option)] if value is True else [flag(option), str(value)]
    return arguments
