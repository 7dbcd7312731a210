"""Writes lmertest_answers.npz: python -m tests.lme.make_lmertest_answers. Needs R with lmerTest."""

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
control <- lmerControl(check.nobs.vs.nRE = "ignore"{control})
one <- function(y) {{
  d$y <- y
  fit <- suppressMessages(suppressWarnings(lmer(y {formula}, d, REML = {reml}, control = control)))
  f <- contest(fit, diag(4)[3:4, ])
  c(-2 * logLik(fit), sigma(fit), coef(summary(fit))[, 1:3], f[["F value"]], f$DenDF)
}}
write.csv(t(apply(Y, 2, function(y) tryCatch(one(y), error = function(e) rep(NA, 16)))), "out.csv", row.names = FALSE)
"""


def answers(name, count, which=slice(None), control=""):
    table, _, y, reml = case(name, count)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/table.csv", index=False)
        pd.DataFrame(y[:, which]).to_csv(f"{folder}/y.csv", index=False)
        run_r(SCRIPT.format(formula=formula_of(CASES[name][0]), reml=str(reml).upper(), control=control), folder)
        return pd.read_csv(f"{folder}/out.csv").to_numpy()


if __name__ == "__main__":
    np.savez_compressed(ANSWERS, **{name: answers(name, 25) for name in CASES})
