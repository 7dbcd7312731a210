"""Writes r_answers.json: `python -m tests.missingness.make_r_answers`, with NIMISS_RSCRIPT naming Rscript.

R builds its own rows at risk from the long table, and takes Little's maximum likelihood from nlme.
"""

import tempfile
from pathlib import Path

from benchmarks.timing import run_r
from tests.missingness.studies import dropout_study

CODE = """
long <- read.csv("long.csv", stringsAsFactors = TRUE)
long$left <- long$wave == ave(long$wave, long$id, FUN = max)
risk <- subset(long, wave < 4)
fit <- glm(left ~ 0 + factor(wave) + group + site + age + y, binomial, risk, control = list(epsilon = 1e-13))

normal <- nlme::gls(y ~ 0 + factor(wave), long, method = "ML", correlation = nlme::corSymm(form = ~ wave | id),
  weights = nlme::varIdent(form = ~ 1 | wave), control = list(tolerance = 1e-10, msTol = 1e-12))
wide <- with(long, tapply(y, list(id, wave), mean))
sigma <- unclass(nlme::getVarCov(normal, individual = rownames(wide)[complete.cases(wide)][1]))
sigma <- sigma * nrow(wide) / (nrow(wide) - 1)
patterns <- split(as.data.frame(wide), apply(is.na(wide), 1, paste, collapse = ""))
distances <- sapply(patterns, function(rows) {
  seen <- !is.na(unlist(rows[1, ]))
  c(nrow(rows) * mahalanobis(colMeans(rows)[seen], coef(normal)[seen], sigma[seen, seen, drop = FALSE]), sum(seen))
})

complete <- complete.cases(wide)
cat(jsonlite::toJSON(list(
  coefficients = unname(coef(summary(fit))),
  tests = drop1(fit, test = "LRT")[c("group", "site", "age"), "Pr(>Chi)"],
  little = rowSums(distances) - c(0, 4),
  welch = t.test(wide[complete, 1], wide[!complete, 1])$p.value
), digits = 12, pretty = TRUE))
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        dropout_study().to_csv(Path(folder) / "long.csv", index=False)
        Path(__file__).with_name("r_answers.json").write_text(run_r(CODE, folder) + "\n")
