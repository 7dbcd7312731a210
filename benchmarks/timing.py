"""What every benchmark shares: the clock, the peers and the shape of a row."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ONE_THREAD = os.environ | {f"{pool}_NUM_THREADS": "1" for pool in ("OPENBLAS", "OMP", "RAYON")}


@dataclass
class Row:
    """One line of the table. Times are seconds for the whole workload on every core."""

    name: str
    work: str
    peer: str
    seconds: float
    peer_seconds: float | None
    agreement: str = ""
    peak_gib: float | None = None  # default: the peak of the process that made the row
    kernel_flops: float | None = None  # useful operations of the inner kernel, to set against the CPU's rate
    single_precision: bool = False


def median_time(function, repeats=3, warm=True):
    """The median seconds of `function()`, and its last answer."""
    if warm:
        function()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = function()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), answer


def command_time(*arguments, repeats=3, warm=True):
    """The median seconds of a nimiss command in a process of its own, and its peak memory in GiB."""
    # Linux counts a parent's memory in its child's peak, so the child reads its own high-water mark.
    code = (
        "import atexit; from nimiss.cli.app import main;"
        "atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])); main()"
    )

    def run():
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-c", code, *map(str, arguments), "--out", folder, "--quiet"]
            return int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()[-1]) / 2**20

    return median_time(run, repeats, warm)


def run_r(code, folder=None, variable="NIMISS_RSCRIPT"):
    """Run R code in `folder`, with the Rscript that the environment variable names, and return what it prints."""
    with tempfile.TemporaryDirectory() as scratch:
        script = Path(scratch) / "peer.R"
        script.write_text(code)
        command = [os.environ.get(variable, "Rscript"), str(script)]
        done = subprocess.run(command, cwd=folder or scratch, env=ONE_THREAD, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout
