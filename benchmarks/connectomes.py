"""Reading connectomes: many XCP-D files, and a large array that is already in memory or in one file."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import Row, median_time
from nimiss.options.connectomes import ConnectomeOptions
from nimiss.parallel import allocated_cores
from nimiss.workflows.inputs.connectomes import load_connectomes
from nimiss.workflows.run import Run

_TASKS = ("mid", "nback", "rest", "sst")
_DISTINCT = 50  # matrices; the other files are links to these, so that the case needs no gigabytes of disk


def _load(source):
    options = ConnectomeOptions()
    return load_connectomes(source, options, Run(options))


def _write_xcpd(folder, people, nodes):
    rng = np.random.default_rng(0)
    names = [f"Parcel_{node}" for node in range(nodes)]
    paths = []
    for number in range(people * len(_TASKS)):
        subject, task = f"sub-{number // len(_TASKS):05}", _TASKS[number % len(_TASKS)]
        stem = folder / subject / "func" / f"{subject}_task-{task}_space-fsLR"
        stem.parent.mkdir(parents=True, exist_ok=True)
        Path(f"{stem}_desc-linc_qc.tsv").write_text(f"sub\ttask\tmean_fd\n{subject}\t{task}\t{rng.gamma(4, 0.03)}\n")
        paths.append(Path(f"{stem}_seg-4S{nodes}Parcels_stat-pearsoncorrelation_relmat.tsv"))
        if number < _DISTINCT:
            matrix = pd.DataFrame(rng.normal(size=(200, nodes)), columns=names).corr()
            matrix.to_csv(paths[-1], sep="\t", na_rep="n/a", index_label="Node")
        else:
            os.link(paths[number % _DISTINCT], paths[-1])
    return paths


def xcpd_files(people=1250, nodes=156):
    upper = np.triu_indices(nodes, 1)

    def with_pandas():
        return np.array([np.arctanh(pd.read_table(path, index_col="Node").to_numpy()[upper]) for path in sample])

    with tempfile.TemporaryDirectory() as folder:
        paths = _write_xcpd(Path(folder), people, nodes)
        sample = paths[:100]
        _load(paths[0])  # compiles
        seconds, connectomes = median_time(lambda: _load(folder), warm=False)
        peer_seconds, expected = median_time(with_pandas)
    difference = np.abs(connectomes.edges.reshape(len(paths), -1)[: len(sample)] - expected).max()
    return Row(
        "xcpd-files",
        f"read {len(paths):,} cached XCP-D files of {nodes} nodes, with their motion",
        "pandas.read_table, scaled to every core",
        seconds,
        peer_seconds * len(paths) / len(sample) / allocated_cores(),
        f"edges within {difference:.0e}",
    )


def large_npz():
    edges = np.random.default_rng(0).standard_normal((855, 7, 35_778), np.float32)
    edges[::4, 2] = np.nan
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "connectomes.npz"
        np.savez(path, edges=edges)
        del edges
        seconds, _ = median_time(lambda: _load(path).present)
    return Row("npz-file", "read and check an .npz of 855 people × 7 tasks × 35,778 edges", "", seconds, None)


CASES = {"xcpd-files": xcpd_files, "npz-file": large_npz}
