"""The claims of Liang et al. (2024) on data that are partly or wholly generated. `python -m benchmarks.liang NAME`.

`cnp-*` read the ten cognitive scores of the UCLA CNP from the folder that NIMISS_TEST_DATA names.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import nimiss
from tests.impute.tables import cognition, deleted

EDGES = 1770  # 60 nodes


def connectomes_of(trait, tasks, rng):
    """Each scan is its task's mean, the person's own pattern and noise. A tenth of the edges carry the trait."""
    effect = rng.normal(0, 0.016, EDGES) * (rng.random(EDGES) < 0.1)
    person = np.outer(trait, effect) + rng.normal(0, 0.12, (len(trait), EDGES))
    task = rng.normal(0.2, 0.2, EDGES) + rng.normal(0, 0.1, (tasks, EDGES))
    return (person[:, None] + task + rng.normal(0, 0.16, (len(trait), tasks, EDGES))).astype(np.float32)


def seven_tasks():
    """Figure 3, with as many tasks as the HCP. Motion is mostly a trait of the person, and unrelated to the target."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": [f"p{person}" for person in range(300)], "iq": rng.normal(size=300)})
    moved = np.exp(rng.normal(-2.5, 0.5, (300, 1)) + rng.normal(0, 0.2, (300, 7)))
    motion = pd.DataFrame({"id": table["id"].repeat(7), "task": [*range(1, 8)] * 300, "mean_fd": moved.ravel()})
    options = {"mechanism": "all", "motion": motion, "rates": [0, 0.2, 0.4, 0.8], "patterns": 10}
    return nimiss.simulate_connectomes(connectomes_of(table["iq"], 7, rng), table=table, target="iq", **options)


def _cnp(tasks):
    """The real scores, and connectomes generated from their mean z-score."""
    scores = cognition(Path(os.environ["NIMISS_TEST_DATA"]))
    general = ((scores - scores.mean(axis=0)) / scores.std(axis=0)).mean(axis=1)
    table = pd.DataFrame(scores, columns=["reasoning", *(f"other{number}" for number in range(9))])
    return connectomes_of(general / general.std(), tasks, np.random.default_rng(0)), table


def cnp_phenotypes():
    """Figure 5: matrix reasoning, with nine auxiliaries."""
    edges, table = _cnp(tasks=2)
    options = {"auxiliary": "other*", "rates": [0, 0.2, 0.4, 0.7], "patterns": 20}
    return nimiss.simulate_phenotypes(edges, table=table, target="reasoning", **options)


def cnp_both():
    """Figures 4 and 6: the first component, with 7% of the scores deleted and 30% of the people lacking a scan."""
    edges, table = _cnp(tasks=2)
    rng = np.random.default_rng(1)
    lacking = np.flatnonzero(rng.random(len(edges)) < 0.3)
    edges[lacking, rng.integers(2, size=len(lacking))] = np.nan
    table[:] = deleted(table.to_numpy(), 0.07)
    options = {"imputers": "task-average,mean", "phenotype_imputers": "all", "baselines": "complete-case"}
    return nimiss.run_cpm(edges, table=table, target="*", pc1=True, **options)


STUDIES = {"seven-tasks": seven_tasks, "cnp-phenotypes": cnp_phenotypes, "cnp-both": cnp_both}

if __name__ == "__main__":
    for name in sys.argv[1:] or STUDIES:
        summary = STUDIES[name]().summary
        print(name, summary[summary["metric"].isin(["r2", "nrmse"])].round(4).to_string(index=False), sep="\n")
