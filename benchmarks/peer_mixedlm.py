"""Times mixedlm-rs for benchmarks/lme.py, in its own environment: FOLDER FORMULA NAME."""

import statistics
import sys
import time
import warnings

import mixedlm_rs
import numpy as np
import pandas as pd
import patsy

warnings.simplefilter("ignore")
folder, formula, name = sys.argv[1:]
table, y = pd.read_csv(f"{folder}/table.csv"), np.load(f"{folder}/y.npy").astype(float)
# The design is built once: parsing the formula for each outcome would take most of the peer's time.
x = patsy.dmatrix(formula.partition(" + (")[0], table)
age = x.design_info.column_names.index("age")
x, z, people = np.asarray(x), np.asarray(patsy.dmatrix("~ age", table)), table["id"].to_numpy()


def fit(values):
    result = mixedlm_rs.MixedLM(values, x, people, z).fit()
    return -2 * result.llf, result.fe_params[age], result.bse_fe[age]


fit(y[:, 0])
seconds = []
for _ in range(3):
    start = time.perf_counter()
    answers = [fit(values) for values in y.T]
    seconds.append(time.perf_counter() - start)
np.save(f"{folder}/out{name}.npy", answers)
print(statistics.median(seconds))
