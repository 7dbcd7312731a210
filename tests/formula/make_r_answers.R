# Writes study.csv and r_answers.json. Run it in this folder, with lme4, lmerTest, emmeans and jsonlite.
suppressMessages({library(lmerTest); library(emmeans); library(splines)})
set.seed(1)
study <- expand.grid(cond = c("neg", "neu", "pos"), visit = c(0, 2, 10), id = sprintf("%03d", 1:24))
person <- as.integer(study$id)
study$family <- paste0("f", (person + 1) %/% 2)
study$group <- ifelse(person %% 3 == 0, "patient", "control")
study$site <- c("A", "B", "C", "D")[person %% 4 + 1]
study$age <- round(runif(24, 8, 14)[person] + study$visit / 2, 2)
study$mean.fd <- round(runif(nrow(study), 0.05, 0.4), 3)
study$`brain size` <- round(rnorm(24, 1200, 90))[person]
study$y <- round(rnorm(24)[person] + 0.2 * study$age * (study$cond == "pos") + rnorm(nrow(study)), 3)
study <- study[sort(sample(nrow(study), 150)), ]
write.csv(study, "study.csv", row.names = FALSE, quote = FALSE)
study <- read.csv("study.csv", check.names = FALSE, stringsAsFactors = TRUE, colClasses = c(id = "factor"))

fixed <- c(
  "1", "age*group", "group*age", "cond*site", "age:group + cond + group", "age*group*cond", "(age + group + cond)^2",
  "(age + group)*(cond + mean.fd)", "(age + group + cond + mean.fd)^3 - age:group:cond", "age*group - age",
  "0 + group", "group - 1", "-1 + age + cond + group", "0 + age*group", "0 + group:cond", "0 + age + age:cond",
  "0 + age:cond + mean.fd:group", "0 + cond + cond:group", "0 + age + age:group + cond:site", "0 + age + 1",
  "age:group", "age + age:group", "group + age:group", "cond + cond:group", "age:cond:group", "group/age",
  "group/cond/age", "(group + cond)/age", "group + age %in% group", "age:mean.fd + age:cond", "cond + age:cond:group",
  "age + I(age^2)", "I(age-10)*group + I((age-10)^2)", "I(age/12) + I(2*mean.fd) + I(-visit^2)", "I(age**2)",
  "I(age - mean(age)) + I(mean.fd/sd(mean.fd))", "I(age > 12)*group", "I(cond == 'neg')", "I(`brain size`/1e5)",
  "I(site %in% c('A','B'))", "I(age*0.0001) + I(mean.fd*1000.50)", "log(age) + sqrt(mean.fd) + exp(mean.fd)",
  "log(age, 2) + log10(mean.fd + 1)", "scale(age)*group", "scale(age, scale=FALSE) + scale(mean.fd, FALSE)",
  "scale(age, center=10)", "poly(age, 3)", "poly(age,2)*cond", "poly(age, 1)", "poly(age, degree=2, raw=TRUE)",
  "factor(visit)*group", "as.factor(visit)", "0 + factor(visit)", "relevel(cond, ref='pos')*age",
  "relevel(factor(visit), '10')", "factor(cond, levels=c('neu','pos','neg'))", "`brain size`*group + mean.fd",
  "bs(age)", "bs(age, df=5)", "bs(age, knots=c(11,14), degree=1)", "0 + bs(age, 5, intercept=TRUE)", "ns(age, 1)",
  "ns(age, 2)", "splines::ns(age, 3)", "ns(age, df=4)*group", "ns(age, knots=c(11,14), Boundary.knots=c(9,17))", "0 + ns(age, 3, intercept=TRUE)",
  "ifelse(group == 'patient', age, 0) + pmax(age - 12, 0)"
)
# A matrix is kept as three rows and a weighted sum of all rows. `later` lies outside the range of the ages.
digest <- function(x) unname(rbind(x[c(1, 70, 150), , drop = FALSE], sin(seq_len(nrow(x))) %*% x))
later <- transform(study, age = age * 1.5 - 5, check.names = FALSE)
matrices <- lapply(fixed, function(text) {
  frame <- model.frame(as.formula(paste("~", text)), study)
  x <- model.matrix(terms(frame), frame)
  answer <- list(names = I(colnames(x)), terms = I(attr(terms(frame), "term.labels")), digest = digest(x))
  if (grepl("poly|[bn]s\\(|scale", text)) answer$later <- digest(suppressWarnings(model.matrix(terms(frame), later)))
  answer
})

random <- c("(1|id)", "(age|id)", "(age + mean.fd||id)", "(0 + cond|id)", "(cond||id)", "(1|family/id)", "(age - 1|id)",
            "(1|site/family/id)", "(1|id) + (1|id:cond) + (1|site)", "(age||family/id)", "(1|id:visit)")
bars <- lapply(random, function(text) {
  parts <- suppressMessages(lFormula(as.formula(paste("y ~", text)), study,
                                     control = lmerControl(check.nobs.vs.nRE = "ignore")))$reTrms
  levels <- sapply(parts$flist, nlevels)[attr(parts$flist, "assign")]
  I(unname(paste(names(parts$cnms), levels, sapply(parts$cnms, paste, collapse = " "))))
})

fit <- lmer(y ~ age * group * cond + mean.fd + (1 | id), study)
curved <- lmer(y ~ (age + I(age^2)) * group + factor(visit) * group + (1 | id), study)
cells <- lmer(y ~ 0 + cond * group + cond:age + (1 | id), study)
emm_options(lmer.df = "satterthwaite", msg.interaction = FALSE, msg.nesting = FALSE)
row <- function(grid, i = 1) as.numeric(summary(grid)[i, c(attr(summary(grid), "estName"), "SE", "df")])
versus <- function(grid, ...) contrast(grid, list(c(...)))
joint <- function(grid) as.numeric(test(grid, joint = TRUE)[, c("F.ratio", "df1")])
marginal <- list(
  list(formula = "y ~ age * group * cond + mean.fd + (1 | id)", rows = list(
    "avg(age)" = row(emtrends(fit, ~1, "age")),
    "avg(grouppatient)" = row(versus(emmeans(fit, ~group), -1, 1)),
    "avg(condpos)" = row(versus(emmeans(fit, ~cond), -1, 0, 1)),
    "avg(age:condneu)" = row(versus(emtrends(fit, ~cond, "age"), -1, 1, 0)),
    "avg(grouppatient:condpos)" = row(versus(emmeans(fit, ~ group * cond), 1, -1, 0, 0, -1, 1)),
    "cond : 1*pos -1*neg age : 13" = row(versus(emmeans(fit, ~cond, at = list(age = 13)), -1, 0, 1)),
    "group : 1*patient" = row(emmeans(fit, ~group), 2),
    "cond : 0.5*pos +0.5*neg -1*neu group : 1*control" = row(versus(emmeans(fit, ~ cond * group), .5, -1, .5, 0, 0, 0)),
    "group : 1*patient -1*control age :" = row(versus(emtrends(fit, ~group, "age"), -1, 1))
  ), f = list(
    "cond : 1*pos -1*neg & 1*neu -1*neg age : 13" = joint(contrast(emmeans(fit, ~cond, at = list(age = 13)), "trt.vs.ctrl")),
    "cond" = joint(contrast(emmeans(fit, ~cond), "trt.vs.ctrl")),
    "age:cond" = joint(contrast(emtrends(fit, ~cond, "age"), "trt.vs.ctrl")),
    "group:cond" = joint(contrast(emmeans(fit, ~ group * cond), interaction = "trt.vs.ctrl"))
  )),
  list(formula = "y ~ (age + I(age^2)) * group + factor(visit) * group + (1 | id)", rows = list(
    "avg(grouppatient)" = row(versus(emmeans(curved, ~group), -1, 1)),
    "avg(factor(visit)10)" = row(versus(emmeans(curved, ~visit), -1, 0, 1)),
    "group : 1*patient -1*control visit : 1*10 age : 15" =
      row(versus(emmeans(curved, ~group, at = list(age = 15, visit = 10)), -1, 1)),
    "group : 1*patient age :" = row(emtrends(curved, ~group, "age", delta.var = 1e-6), 2)
  )),
  list(formula = "y ~ 0 + cond * group + cond:age + (1 | id)", rows = list(
    "avg(condneu)" = row(emmeans(cells, ~cond), 2),
    "avg(grouppatient)" = row(versus(emmeans(cells, ~group), -1, 1))
  ))
)
answers <- c(
  sapply(seq_along(fixed), function(i) jsonlite::toJSON(c(fixed = fixed[i], matrices[[i]]), auto_unbox = TRUE, digits = I(10))),
  sapply(seq_along(random), function(i) jsonlite::toJSON(list(random = random[i], bars = bars[[i]]), auto_unbox = TRUE)),
  sapply(marginal, jsonlite::toJSON, auto_unbox = TRUE, digits = I(10))
)
writeLines(c("[", paste(answers, collapse = ",\n"), "]"), "r_answers.json")
