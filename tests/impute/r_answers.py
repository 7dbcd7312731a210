"""R's answers for seeded inputs. `python -m tests.impute.r_answers DATA_FOLDER` makes them again.

Of the CNP scores only summaries are kept. NIMISS_RSCRIPT has mice and missForest; NIMISS_MISSMDA_RSCRIPT has missMDA.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import run_r
from tests.impute.tables import cognition, deleted, nrmse, scores

FILE = Path(__file__).with_suffix(".json")
SEEDS = 12
# rows, columns, factors, components (None: by cross-validation)
PCA_CASES = [(40, 6, 2, 1), (40, 6, 2, 3), (60, 8, 3, None), (12, 15, 2, 2), (50, 3, 1, None), (80, 5, 0, None)]
CALLS = {
    "pmm": "Reduce(`+`, mice::complete(mice::mice(x, m = 10, method = 'pmm', printFlag = FALSE), 'all')) / 10",
    "forest": "missForest::missForest(x)$ximp",
    # The criterion depends on the columns' units unless they are scaled first.
    "pca": "missMDA::imputePCA(x, ncp = missMDA::estim_ncpPCA(scale(x), ncp.min = 1)$ncp)$completeObs",
}


def pca_input(index):
    n, p, factors, _ = PCA_CASES[index]
    return deleted(scores(n, p, factors, seed=index), 0.15, seed=index)


def in_r(tables, calls):
    """Each table as its R call fills it, and the seconds that each call took."""
    with tempfile.TemporaryDirectory() as scratch:
        lines = ["set.seed(1)"]
        for index, (table, call) in enumerate(zip(tables, calls, strict=True)):
            np.savetxt(f"{scratch}/{index}.txt", table)
            lines.append(
                f"x <- read.table('{index}.txt', na.strings = 'nan'); start <- Sys.time(); filled <- {call}\n"
                "cat(as.numeric(Sys.time() - start, units = 'secs'), '')\n"
                f"write.table(filled, '{index}.txt', row.names = FALSE, col.names = FALSE)"
            )
        printed = run_r("\n".join(lines), scratch, f"NIMISS_{'MISSMDA_' if 'missMDA' in calls[0] else ''}RSCRIPT")
        return [np.loadtxt(f"{scratch}/{index}.txt") for index in range(len(tables))], list(map(float, printed.split()))


def main(folder):
    tables = [pca_input(index) for index in range(len(PCA_CASES))]
    calls = [f"missMDA::imputePCA(x, ncp = {c[3]})$completeObs" if c[3] else CALLS["pca"] for c in PCA_CASES]
    filled = in_r(tables, calls)[0]
    answers = {"pca": [full[np.isnan(table)].round(6).tolist() for full, table in zip(filled, tables, strict=True)]}
    truth = cognition(folder)
    tables = [deleted(truth, seed=seed) for seed in range(SEEDS)]
    for name, call in CALLS.items():
        pairs = zip(in_r(tables, [call] * SEEDS)[0], tables, strict=True)
        answers[f"cnp_nrmse_{name}"] = [round(nrmse(full, truth, table), 7) for full, table in pairs]
    FILE.write_text("{\n" + ",\n".join(f'"{key}": {json.dumps(value)}' for key, value in answers.items()) + "\n}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
