"""The short tables of the `lme` report."""

import numpy as np
import pandas as pd

from nimiss.data.findings import Findings
from nimiss.data.space import Edges, Space
from nimiss.errors import counted
from nimiss.lme.summary import Analysis, FTest, Summary, TTest
from nimiss.report.page import Block, Table

_STRONGEST, _MOST_CLUSTERS, _MOST_ROWS = 8, 15, 40


def is_single(space: Space) -> bool:
    return space.size == 1 and not space.is_image


def discoveries(analysis: Analysis, term: str, alpha: float) -> tuple[np.ndarray, str]:
    """The significant outcomes by the rule that the headline uses, and that rule."""
    tested = analysis.family_wise.get(term)
    if tested is None:
        return analysis.test(term).p_fdr <= alpha, f"false discovery rate {alpha:g}"
    if tested.clusters is None:
        return tested.p <= alpha, f"family-wise error {alpha:g}"
    return tested.significant_clusters(alpha) > 0, f"in clusters, family-wise error {alpha:g}"


def coefficient_order(summary: Summary) -> list[str]:
    """The leading tests, then other averages, then the plain coefficients."""
    tests = summary.analyses["available"].t_tests
    averages = [name for name in tests if name.startswith("avg(")]
    return [name for name in dict.fromkeys([*summary.leading, *averages, *tests]) if name in tests][:_MOST_ROWS]


def coefficient_table(summary: Summary) -> Table:
    available, names = summary.analyses["available"], coefficient_order(summary)
    rows = pd.concat([_test_rows(available.t_tests[name], np.array([0])) for name in names], ignore_index=True)
    rows.insert(0, "Term", names)
    if flipped := {name: tested.p[0] for name, tested in available.family_wise.items() if name in names}:
        rows["p, sign flips"] = rows["Term"].map(flipped)
    return Table("Fixed effects, from all available data (fixed.tsv).", rows)


def strongest_table(analysis: Analysis, space: Space, term: str) -> Table:
    test = analysis.test(term)
    which = np.argsort(test.p, kind="stable")[:_STRONGEST]
    rows = _test_rows(test, which).assign(**{"p, FDR": test.p_fdr[which]})
    if term in analysis.family_wise:
        rows["p, family-wise"] = analysis.family_wise[term].p[which]
    rows.insert(0, space.noun[0].capitalize(), space.names(which))
    return Table(f"The {space.noun[1]} with the smallest p for {term}.", rows)


def overview_table(summary: Summary, space: Space, alpha: float) -> Table:
    rows = []
    for name in coefficient_order(summary):
        test = summary.analyses["available"].t_tests[name]
        signs, known = test.estimate[test.p_fdr <= alpha], test.estimate[~np.isnan(test.estimate)]
        rows.append((name, len(known), np.median(known) if len(known) else None, np.sum(signs > 0), np.sum(signs < 0)))
    columns = ["Term", "Estimated at", "Median estimate", "Positive", "Negative"]
    caption = f"Every coefficient, with its counts of significant {space.noun[1]} (false discovery rate {alpha:g})."
    return Table(caption, pd.DataFrame(rows, columns=columns))


def cluster_table(findings: Findings, space: Space, term: str) -> Block:
    clusters, options = findings.table("clusters"), findings.options
    clusters = clusters[(clusters.analysis == "available") & (clusters.term == term)].sort_values(
        "p_fwe", kind="stable"
    )
    if clusters.empty:
        return f"No {space.noun[0]} reaches the cluster-forming p of {options.cluster_p:g} for {term}."
    significant = int((clusters.p_fwe <= options.alpha).sum())
    shown = clusters[: min(significant, _MOST_CLUSTERS) or 3]
    rows = {
        "Cluster": shown.cluster,
        "Sign": np.where(shown.sign > 0, "+", "−"),
        space.noun[1].capitalize(): shown["size"],
        "Mass": shown.mass,
        "Peak statistic": shown.peak,
        "Peak at": [_place(row.x, row.y, row.z) or row.peak_outcome for row in shown.itertuples()],
        "p, family-wise": shown.p_fwe,
    }
    if isinstance(findings.details.analyses["available"].test(term), FTest):
        del rows["Sign"]
    kind = "network" if isinstance(space, Edges) else "cluster"
    caption = f"{counted(significant, 'significant ' + kind)} for {term}"
    if significant != len(shown):
        caption += f"; these are the {len(shown)} largest of all"
    return Table(f"{caption} (clusters.tsv).", pd.DataFrame(rows))


def term_table(analysis: Analysis, space: Space) -> list[Block]:
    if not is_single(space) or not analysis.f_tests:
        return []
    rows = pd.concat([_test_rows(test, np.array([0])) for test in analysis.f_tests.values()])
    rows.insert(0, "Term", list(analysis.f_tests))
    return [Table("F tests of whole terms, each averaged over the others (terms.tsv).", rows[:_MOST_ROWS])]


def ladder_table(analysis: Analysis, space: Space, alpha: float) -> list[Block]:
    steps = analysis.steps
    if not steps:
        return []
    rows = pd.DataFrame({"Model": [f"M{number}: {step.formula}" for number, step in enumerate(steps, 1)]})
    caption = "Nested models, fitted by maximum likelihood, each against the one above."
    if is_single(space):
        rows["AIC"], rows["χ²"] = [f"{step.aic[0]:.1f}" for step in steps], [step.chisq[0] for step in steps]
        rows["df"], rows["p"] = [step.df[0] for step in steps], [step.p[0] for step in steps]
    else:
        aic = np.array([step.aic for step in steps])
        rows["Lowest AIC"] = np.bincount(aic[:, ~np.isnan(aic).any(axis=0)].argmin(axis=0), minlength=len(steps))
        rows[f"Better, Bonferroni {alpha:g}"] = ["", *(np.sum(step.p_bonferroni <= alpha) for step in steps[1:])]
        caption += f" Counts of {space.noun[1]}."
    return [Table(caption, rows)]


def variance_table(analysis: Analysis, space: Space) -> Table:
    parameters = {**analysis.random, ("Residual", "sd"): analysis.sigma}
    rows = pd.DataFrame(list(parameters), columns=["Group", "Parameter"])
    known = [values[~np.isnan(values)] for values in parameters.values()]
    quartiles = np.array([np.quantile(values, [0.5, 0.25, 0.75]) if len(values) else [np.nan] * 3 for values in known])
    if is_single(space):
        return Table("Random effects (random.tsv).", rows.assign(Estimate=quartiles[:, 0])[:_MOST_ROWS])
    rows[["Median", "Lower quartile", "Upper quartile"]] = quartiles
    return Table(f"Random effects, over the {space.noun[1]}.", rows[:_MOST_ROWS])


def _test_rows(test: TTest | FTest, which: np.ndarray) -> pd.DataFrame:
    if isinstance(test, FTest):
        return pd.DataFrame({"F": test.f[which], "df1": test.df1[which], "df2": test.df2[which], "p": test.p[which]})
    estimate, se = test.estimate[which], test.se[which]
    bounds = zip(*test.interval(which), strict=True)
    intervals = [None if np.isnan(low) else f"{low:.3g} to {high:.3g}" for low, high in bounds]
    return pd.DataFrame({"Estimate": estimate, "SE": se, "95% CI": intervals, "df": test.df[which], "p": test.p[which]})


def _place(*mm: float) -> str | None:
    return None if np.isnan(mm).any() else ", ".join(str(round(value)) for value in mm) + " mm"
