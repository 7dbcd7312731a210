"""Writes lmertest_answers.npz: python -m tests.lme.make_lmertest_answers [OUTCOMES [FILE]]. Needs R with lmerTest."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import run_r
from tests.lme.designs import CASES, case, formula_of

ANSWERS = Path(__file__).with_name("lmertest_answers.npz")
# One row an outcome: deviance, sigma, four estimates, their SEs, their df, then F and df of both group terms.
SCRIPT = """
suppressMessages(library(lmerTest))
d <- read.csv("table.csv"); Y <- as.matrix(read.csv("y.csv"))
control <- lmerControl(check.nobs.vs.nRE = "ignore")
one <- function(y) {{
  d$y <- y
  fit <- suppressMessages(suppressWarnings(lmer(y {formula}, d, REML = {reml}, control = control)))
  f <- contest(fit, diag(4)[3:4, ])
  c(-2 * logLik(fit), sigma(fit), coef(summary(fit))[, 1:3], f[["F value"]], f$DenDF)
}}
write.csv(t(apply(Y, 2, function(y) tryCatch(one(y), error = function(e) rep(NA, 16)))), "out.csv", row.names = FALSE)
"""


def answers(name, count):
    table, _, y, reml = case(name, count)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/table.csv", index=False)
        pd.DataFrame(y).to_csv(f"{folder}/y.csv", index=False)
        run_r(SCRIPT.format(formula=formula_of(CASES[name][0]), reml=str(reml).upper()), folder)
        return pd.read_csv(f"{folder}/out.csv").to_numpy()


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 25
    np.savez_compressed(sys.argv[2] if len(sys.argv) > 2 else ANSWERS, **{name: answers(name, count) for name in CASES})
