"""Runs the benchmarks: python -m benchmarks [NAME ...]. Writes their rows into docs/performance.md."""

import dataclasses
import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks.timing import Row, median_time
from nimiss.parallel import allocated_cores, one_blas_thread

AREAS = ("lme", "sensitivity", "cpm", "impute", "dropout", "tables", "images", "connectomes", "startup")
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
HEADER = (
    "| Case | Work | nimiss | Peer | Ratio | Peak memory | Kernel | Agreement |\n|---|---|---|---|---|---|---|---|\n"
)


def cases():
    return {name: case for area in AREAS for name, case in import_module(f"benchmarks.{area}").CASES.items()}


def product_rate(dtype):
    """Operations a second in a large matrix product, on every core."""
    matrix = np.ones((2000, 2000), dtype)
    with one_blas_thread():
        return allocated_cores() * 2 * 2000**3 / median_time(lambda: matrix @ matrix)[0]


def run_here(name):
    row = cases()[name]()
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20
    print(json.dumps(dataclasses.asdict(dataclasses.replace(row, peak_gib=row.peak_gib or peak))))


def line(name):
    """A process for each case keeps their peaks of memory apart."""
    done = subprocess.run([sys.executable, "-m", "benchmarks", "--here", name], stdout=subprocess.PIPE, check=True)
    row = Row(**json.loads(done.stdout.splitlines()[-1]))
    peer = ratio = kernel = ""
    if row.peer_seconds:
        peer, ratio = f"{row.peer}, {number(row.peer_seconds)} s", f"{number(row.peer_seconds / row.seconds)}×"
    if row.kernel_flops:
        rate = product_rate(np.float32 if row.single_precision else np.float64)
        kernel = f"{row.kernel_flops / row.seconds / rate:.0%}"
    cells = (name, row.work, f"{number(row.seconds)} s", peer, ratio, f"{row.peak_gib:.2f} GiB", kernel, row.agreement)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def main(names):
    known = list(cases())
    if unknown := set(names) - set(known):
        sys.exit(f"No case {', '.join(unknown)}. The cases are {', '.join(known)}.")
    for name in names or known:
        print(new := line(name), end="", flush=True)
        before, table, after = re.split(re.escape(HEADER) + r"((?:\|.*\n)*)", PAGE.read_text(encoding="utf-8"))
        lines = {text.split(" | ")[0][2:]: text for text in table.splitlines(keepends=True)} | {name: new}
        PAGE.write_text(before + HEADER + "".join(lines.get(each, "") for each in known) + after, encoding="utf-8")


if __name__ == "__main__":
    run_here(sys.argv[2]) if sys.argv[1:2] == ["--here"] else main(sys.argv[1:])
