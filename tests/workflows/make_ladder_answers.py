"""Prints R's answers that test_lme.py quotes: python -m tests.workflows.make_ladder_answers. Needs R with lmerTest."""

import tempfile

from benchmarks.timing import run_r
from tests.lme import designs

SCRIPT = """
suppressMessages(library(lmerTest)); options(digits = 9)
d <- read.csv("table.csv")
fit <- function(formula) lmer(formula, d, REML = FALSE, control = lmerControl(optimizer = "bobyqa"))
print(data.frame(anova(fit(y ~ 1 + (1 | id)), fit(y ~ age + (1 | id)), fit(y ~ age + I(age^2) + (1 | id)),
                       fit(y ~ age + I(age^2) + (age | id)),
                       fit(y ~ age + I(age^2) + group + (age | id) + (1 | site)))))
print(-2 * logLik(lm(y ~ 1, d)))
print(data.frame(anova(lmer(y ~ factor(wave) * factor(group) + (age || id) + (1 | family), d))))
"""


def study():
    table = designs.study(11)
    return table.assign(y=designs.outcomes(designs.design_of(table, designs.SLOPE), 3, 11)[:, 2])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        study().to_csv(f"{folder}/table.csv", index=False)
        print(run_r(SCRIPT, folder))
