"""The report of `nimiss sensitivity`."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from nimiss.data.findings import Findings
from nimiss.errors import listing, prose
from nimiss.report.brain.plots import map_plot
from nimiss.report.missing import flow_plot, visit_blocks
from nimiss.report.page import Block, Page, Plot, Table
from nimiss.report.sensitivity import figures
from nimiss.sensitivity.analysis import JOINT_METHODS
from nimiss.sensitivity.plan import Failure
from nimiss.sensitivity.summary import MOST_SURVIVED, STATUS_LABELS, Estimates, Summary

_MOST_TESTS = 4
_MOST_ROWS = 30


def compose(findings: Findings) -> Page:
    summary: Summary = findings.details
    estimable = np.flatnonzero(np.isfinite(summary.mar.p).any(axis=0))
    tests = [int(test) for test in estimable[:_MOST_TESTS]]
    has_tipping = "tipping" in summary.answers
    tipping = [block for test in tests if has_tipping for block in _tipping(summary, test)]
    side_by_side = [block for test in tests if summary.models for block in _side_by_side(summary, test)]
    return Page(
        "How far the findings depend on dropout being random",
        tipping or side_by_side,
        [*([flow_plot(summary.flow)] if len(summary.flow) > 1 else []), *visit_blocks(summary.visits)],
        {
            "The methods side by side": side_by_side if has_tipping else [],
            "Those who left, beside those who stayed": _patterns(summary, tests),
            "What identifies the joint models": _joint_models(summary),
        },
        _assumptions(summary),
        _methods(summary, findings),
    )


def _at(summary: Summary, outcome: int) -> str:
    if summary.space.size == 1:
        return ""
    return f" where it is clearest ({summary.name(outcome)})"


def _tipping(summary: Summary, test: int) -> list[Block]:
    term, outcome, blocks = summary.tests[test], summary.strongest(test), list[Block]()
    found, noun = summary.significant[:, test], summary.space.noun
    if summary.space.size > 1 and found.any():
        blocks.append(_survival_map(summary, test))
        caption = f"The {noun[1]} at which {term} is still significant as the shift grows."
        blocks.append(Plot(f"survival-{test + 1}", caption, partial(figures.survival_curves, summary, test)))
    caption = (
        f"{term}{_at(summary, outcome)}, with its {_level(summary)} interval, when the values after dropout are higher "
        "or lower than MAR predicts. Each panel shifts other people. The dot is the MAR estimate, and the dashed line "
        "is the tipping point."
    )
    blocks.append(Plot(f"tipping-{test + 1}", caption, partial(figures.tipping_curves, summary, test, outcome)))
    shifts = summary.shifts_of(test)[:_MOST_ROWS]
    delta = summary.answers["tipping"]["delta"][outcome, test, shifts]
    rows = pd.DataFrame({"Who moves": [summary.shifts[shift].who for shift in shifts]})
    for name, values in (("Tipping point", delta), ("In SDs", delta / summary.sd[outcome])):
        rows[name] = ["never" if np.isinf(value) else float(value) for value in values]
    caption = f"Tipping points of {term}{_at(summary, outcome)}. The outcome's SD is {summary.sd[outcome]:.3g}."
    return [*blocks, Table(caption, rows)]


def _survival_map(summary: Summary, test: int) -> Plot:
    space, values = summary.space, summary.survives(test)
    caption = (
        f"How large a departure from MAR {summary.tests[test]} survives at each {space.noun[0]}: the smallest shift of "
        f"the values after dropout, in SDs and up to {MOST_SURVIVED:g}, that makes it non-significant. It is 0 where "
        "the term is not significant under MAR, and here has the sign of the effect."
    )
    values = values * np.sign(summary.mar.estimate[:, test])
    label = "Shift survived (SD), signed as the effect"
    return map_plot(space, values, f"survives-{test + 1}", caption, label, highlight=summary.significant[:, test])


def _level(summary: Summary) -> str:
    return f"{100 * (1 - summary.alpha):g}%"


def _side_by_side(summary: Summary, test: int) -> list[Block]:
    term, outcome, methods = summary.tests[test], summary.strongest(test), [summary.mar, *summary.models]
    caption = f"{term}{_at(summary, outcome)}, under each model of dropout, with {_level(summary)} intervals."
    forest = Plot(f"methods-{test + 1}", caption, partial(figures.methods_forest, summary, test, outcome))
    if summary.space.size == 1:
        rows = [
            (found.title, found.estimate[0, test], found.se[0, test], found.p[0, test], STATUS_LABELS[found.status[0]])
            for found in methods[:_MOST_ROWS]
        ]
        return [forest, Table(term, pd.DataFrame(rows, columns=["Method", "Estimate", "SE", "p", "Status"]))]
    caption = (
        f"{term} under each model against MAR, one dot for each {summary.space.noun[0]}. Blue stays significant, red "
        "is significant under MAR alone, and grey is not significant under MAR."
    )
    counts = [
        (found.title, *(int(each.sum()) for each in _tallies(summary, found, test))) for found in methods[:_MOST_ROWS]
    ]
    table = pd.DataFrame(counts, columns=["Method", "With an estimate", "Significant", "Also under MAR, same sign"])
    return [
        Plot(f"against-mar-{test + 1}", caption, partial(figures.methods_scatter, summary, test)),
        Table(f"Counts of {summary.space.noun[1]} for {term}, at p < {summary.alpha:g}, uncorrected.", table),
        forest,
    ]


def _tallies(summary: Summary, found: Estimates, test: int) -> tuple[np.ndarray, ...]:
    return np.isfinite(found.p[:, test]), found.p[:, test] < summary.alpha, summary.kept(found, test)


def _patterns(summary: Summary, tests: list[int]) -> list[Block]:
    if not tests or not (found := summary.answers.get("pattern-mixture")):
        return []
    parts = {"Completers": "completers", "SE": "completers_se", "Dropouts' difference": "difference"}
    parts["SE of the difference"] = "difference_se"
    rows = [
        {"Term": summary.tests[test] + _at(summary, outcome)}
        | {title: found[name][outcome, test] for title, name in parts.items()}
        | {"Share who left": found["share"][outcome], "Average": found["estimate"][outcome, 0, test]}
        for test, outcome in zip(tests, map(summary.strongest, tests), strict=True)
    ]
    return [
        Table("The pattern-mixture model. Its estimate is the average, weighted by the shares.", pd.DataFrame(rows))
    ]


def _joint_models(summary: Summary) -> list[Block]:
    models = [found for found in summary.models if found.method in JOINT_METHODS]
    if not models:
        return []
    blocks: list[Block] = [
        "The data hold no value after dropout, so they cannot say whether leaving depended on it. The selection and "
        "shared-parameter models are identified only by assuming that the model is right and the outcome normal: they "
        "read skew and curvature among those who stayed as a trace of who left. A skewed outcome, outliers or a "
        "missing term look the same to them. Take their estimates as one more scenario, and their test as no proof for "
        "or against MAR.",
        f"The chance of leaving has its own level at each visit, and depends on {_hazard_terms(summary)}.",
    ]
    if any((found.status == Failure.DIVERGED).any() for found in models):
        blocks.append(
            "A fit has diverged when its likelihood keeps rising as the link between leaving and the unseen grows. "
            "That is common with a few hundred people. It has no estimate; fix the link with --psi instead."
        )
    if summary.space.size > 1:
        statuses = {found.title: pd.Series(found.status).map(STATUS_LABELS).value_counts() for found in models}
        counts = pd.DataFrame(statuses).T.fillna(0).astype(int).rename_axis("Method").reset_index()
        return [*blocks, Table(f"How the fits ended, in {summary.space.noun[1]}.", counts.head(_MOST_ROWS))]
    rows = [
        (found.title, found.setting[0], chisq, int(links), chdtrc(links, chisq))
        for found in models
        if not found.fixed
        for chisq, links in [[summary.answers[found.method][name][0, 0] for name in ("chisq", "links")]]
    ]
    caption = "Wald tests that leaving does not depend on the unseen. ψ₂ is the log odds of leaving per SD of it."
    return [*blocks, Table(caption, pd.DataFrame(rows, columns=["Method", "ψ₂", "χ²", "df", "p"]))] if rows else blocks


def _hazard_terms(summary: Summary) -> str:
    covariates = f"{listing(summary.hazard_covariates)} and " if summary.hazard_covariates else ""
    return f"{covariates}the last observed value"


def _assumptions(summary: Summary) -> list[str]:
    lines = [
        f"A dropout is a person with no usable value at visit {summary.visits.planned[-1]} or later, outcome by "
        "outcome. Someone who missed a visit and came back is taken as missing at random there.",
        "No analysis of the observed data can confirm that dropout is at random. Whether a departure is plausible is a "
        "question for those who know why people left.",
    ]
    if "tipping" in summary.answers:
        lines.append(
            "A shift is the same at every visit after dropout, and is counted from what the model predicts for that "
            "person from their own earlier values. An SD is that of all observed values of the outcome. "
            f"{summary.unseen_rows}"
        )
    if "pattern-mixture" in summary.answers:
        lines.append(
            "The pattern-mixture model assumes that those who left went on along the trend that they had begun."
        )
    if summary.space.size > 1:
        lines.append(
            f"Significance is at p < {summary.alpha:g} for each {summary.space.noun[0]} alone. To follow a corrected "
            "result of nimiss lme, give its threshold as --alpha."
        )
    return lines


def _methods(summary: Summary, findings: Findings) -> str:
    options, done = findings.options, summary.answers
    each = f"each of {summary.space.size:,} {summary.space.noun[1]}" if summary.space.size > 1 else summary.name(0)
    text = [
        f"We fitted the linear mixed model {options.formula} to {each} "
        f"by {'ML' if options.ml else 'REML'} on all available "
        f"data, with standard errors from {options.se} information and Satterthwaite's degrees of freedom. This "
        f"assumes that data are missing at random (MAR; @matta). We examined how far {prose(summary.tests)} depends "
        f"on that assumption, taking as dropouts those not seen at visit {summary.visits.planned[-1]} or later, and "
        "earlier gaps as MAR."
    ]
    if "tipping" in done:
        text.append(
            "In a tipping-point analysis, the values after dropout were shifted by δ from their MAR prediction (a "
            f"closed form of δ-adjusted multiple imputation), for {prose(shift.who for shift in summary.shifts)}, "
            f"and we found the δ nearest zero at which p crossed {summary.alpha:g}."
        )
    if "pattern-mixture" in done:
        text.append(
            "A pattern-mixture model let every fixed effect differ between completers and dropouts, and averaged the "
            "two by their shares, whose variance entered the standard errors (@hedeker)."
        )
    hazard = f"the log odds of leaving depended on the visit, {_hazard_terms(summary)}"
    if "selection" in done:
        fixed = f", with a coefficient fixed at {prose(f'{psi:g}' for psi in summary.psi)} per SD" * bool(summary.psi)
        text.append(
            f"In a selection model, {hazard}, and also on the current, possibly unseen, value{fixed} (@diggle)."
        )
    if "shared-parameter" in done:
        text.append(f"In a shared-parameter model, {hazard}, and also on the person's random effects (@wu).")
    if done.keys() & set(JOINT_METHODS):
        text.append(
            "Joint models were fitted by maximum likelihood with Gauss–Hermite quadrature, with standard errors from "
            "observed information and the MAR fit's degrees of freedom; they are identified only by normality."
        )
    return " ".join([*text, f"Analyses used nimiss {findings.provenance['versions']['nimiss']}."])
