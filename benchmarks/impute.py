"""The phenotype imputers beside missMDA, mice and missForest, and on larger tables."""

import statistics
from functools import partial

import numpy as np

from benchmarks.timing import Row, median_time
from nimiss.impute.phenotypes import impute
from nimiss.parallel import one_blas_thread
from tests.impute.r_answers import CALLS, in_r
from tests.impute.tables import deleted, nrmse, scores

PEERS = {"pca": "missMDA", "pmm": "mice", "forest": "missForest"}


def _timed(name, table):
    with one_blas_thread():
        return median_time(lambda: impute(name, table, np.zeros(table.shape[1], bool), np.random.default_rng(0)))


def beside_r(name):
    truth = scores(800, 10, factors=3)
    table = deleted(truth)
    seconds, ours = _timed(name, table)
    (_, theirs, *_), (_, *peer_seconds) = in_r([table] * 4, [CALLS[name]] * 4)  # the first call loads the package
    if name == "pca":
        agreement = f"within {np.abs((ours - theirs) / truth.std(axis=0)).max():.0e} SD"
    else:
        agreement = f"NRMSE {nrmse(ours, truth, table):.3f} against {nrmse(theirs, truth, table):.3f}"
    work = f"800 × 10, 20% missing, {name}"
    return Row(f"P1-{name}", work, PEERS[name], seconds, statistics.median(peer_seconds), agreement)


def alone(name, shape, n, p):
    truth = scores(n, p, factors=3)
    table = deleted(truth)
    seconds, filled = _timed(name, table)
    agreement = f"NRMSE {nrmse(filled, truth, table):.3f}"
    return Row(f"{name}-{shape}", f"{n:,} × {p}, 20% missing, {name}", "", seconds, None, agreement)


CASES = {f"P1-{name}": partial(beside_r, name) for name in PEERS} | {
    f"{name}-{shape}": partial(alone, name, shape, n, p)
    for shape, n, p in (("long", 11_000, 10), ("wide", 500, 60))
    for name in PEERS
}
