"""The report of `nimiss describe`, with advice by the four guidelines of Matta et al. (2018)."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nimiss.data.findings import Findings
from nimiss.errors import counted, listing, prose
from nimiss.missingness.description import ALPHA, Description, p_text
from nimiss.missingness.dropout import LAST_OUTCOME
from nimiss.report.brain.networks import short
from nimiss.report.missing import age_plots, pattern_plot, retention_plot, visit_summary
from nimiss.report.page import Block, Page, Plot, Table
from nimiss.report.style import BLUE, GREY, new_figure

_MOST_ROWS = 30
_MOST_PANELS, _MOST_LEVELS = 2, 6


def compose(findings: Findings) -> Page:
    found: Description = findings.details
    visits = found.visits
    people: list[Block] = [visit_summary(visits)] if found.has_order else []
    if found.has_order and len(visits.planned) > 1:
        people.append(retention_plot(visits, _panels(found)))
    retention = findings.table("retention").query("group == 'all'").drop(columns=["group", "retention"])
    headings = {
        "n": "people",
        "n_seen": "seen",
        "n_usable": "usable",
        "n_dropped_out": "dropped out",
        "n_gap": "in a gap",
    }
    people += [Table("People with data.", retention.rename(columns=headings).head(_MOST_ROWS)), *age_plots(visits)]
    return Page(
        title="What is missing, and what follows",
        finding=[pattern_plot(visits.seen, visits.usable, visits.planned, "visit" if found.has_order else "task")],
        people=people,
        sections={
            "How complete cases differ from the rest": _differences(findings.table("differences")),
            "What predicts dropout" if found.has_order else "What predicts a missing scan": _model(findings, found),
            "What to do": [] if visits.usable.all() else _advice(found),
        },
        assumptions=_assumptions(found),
        methods=_methods(findings, found),
    )


def _panels(found: Description) -> dict[str, dict[str, np.ndarray]]:
    """The groups that say most about dropout, among those with few enough levels to draw."""
    ranked = found.covariates.sort_values("p_missing", kind="stable")["covariate"]
    names = [name for name in ranked if 0 < len(found.groups.get(name, ())) <= _MOST_LEVELS]
    return {name: found.groups[name] for name in names[:_MOST_PANELS]}


def _differences(table: pd.DataFrame) -> list[Block]:
    table = table.dropna(subset="smd")
    if table.empty:
        return []
    shown = table.loc[table["smd"].abs().nlargest(_MOST_ROWS).index].sort_index()
    clear = table[table["p"] < ALPHA]
    named = [f"{row.variable} ({row.smd:+.2f} SD)" for row in clear.itertuples()]
    text = f"Complete cases differ in {prose(named)}." if named else "No difference is clear at the 5% level."
    caption = (
        "Complete cases minus everyone else, in standard deviations, with 95% intervals. Differences within the grey "
        "band are usually taken as negligible."
    )
    return [text, Plot("differences", caption, partial(_draw_differences, shown))]


def _draw_differences(table: pd.DataFrame) -> Figure:
    figure = new_figure(0.8 + 0.22 * len(table), width=6.0)
    axes = figure.subplots()
    places = np.arange(len(table))
    axes.axvspan(-0.1, 0.1, color=GREY, alpha=0.15, linewidth=0)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.hlines(places, table["ci_low"], table["ci_high"], color=BLUE)
    axes.plot(table["smd"], places, "o", color=BLUE, markersize=4)
    axes.set_yticks(places, [short(name, 40) for name in table["variable"]])
    axes.set(ylim=(len(table) - 0.5, -0.5), xlabel="Standardised difference (complete − others)")
    return figure


def _model(findings: Findings, found: Description) -> list[Block]:
    table = findings.table("dropout_model")
    if table.empty:
        return []
    first = table[table["outcome"].isna() | (table["outcome"] == found.outcome)]
    rows = first.assign(term=first["term"].replace(LAST_OUTCOME, f"last {found.outcome}"))
    rows = rows[["term", "estimate", "se", "p"]].rename(columns={"estimate": "log odds"})
    event = "dropping out before the next visit" if found.has_order else "lacking at least one scan"
    caption = f"The odds of {event}, from {first['n_events'].iloc[0]:,} cases in {first['n'].iloc[0]:,} chances."
    if rows["log odds"].isna().any():
        caption += " A term is n/a where it has no finite estimate, as when nobody in a group is missing."
    blocks: list[Block] = [Table(caption, rows.tail(_MOST_ROWS))]
    if len(found.covariates):
        headings = {"p_missing": "p, predicts who is missing", "p_outcome": f"p, predicts {found.outcome or 'outcome'}"}
        blocks.append(
            Table("Each covariate, given the others.", found.covariates.rename(columns=headings).head(_MOST_ROWS))
        )
    if findings.space and found.last_outcome_z is not None and np.isfinite(found.last_outcome_z).any():
        from nimiss.report.brain.plots import map_plot

        caption = "How strongly each outcome's last value predicts dropout. Above 0, people with higher values left."
        blocks.append(map_plot(findings.space, found.last_outcome_z, "dropout-by-outcome", caption, "z"))
    return blocks


def _advice(found: Description) -> list[Block]:
    return [
        f"1. Consider the mechanism. {_mechanism(found)}",
        f"2. Use the available data. {_available(found)}",
        f"3. Focus on the analysis model. {_covariate_advice(found)}",
        f"4. Take one assumption for all outcomes. {_one_assumption(found)}",
    ]


def _mechanism(found: Description) -> str:
    if found.against_mcar:
        text = "These data speak against MCAR, so an analysis of complete cases may be biased."
    elif found.predictors():
        text = "Who is missing depends on covariates, but these tests found no link to the observed outcomes."
    elif found.little is not None or found.last_outcome:
        text = "These tests found nothing against MCAR, but they can miss a real link, above all in a small study."
    else:
        text = "MCAR could not be tested here."
    text += (
        " No test can confirm that data are missing at random (MAR), since that is a claim about values nobody saw. "
        "Write down why people missed a scan, and why scans failed quality control."
    )
    return f"{text} Then run nimiss sensitivity to see how far a finding depends on MAR." if found.has_order else text


def _available(found: Description) -> str:
    visits = found.visits
    partial_people = int((visits.usable.any(axis=1) & ~visits.complete).sum())
    text = f"Complete cases alone would discard all data of {counted(partial_people, 'person', 'people')}. "
    if found.has_order:
        return text + (
            "A mixed model on every observation (nimiss lme) is valid under MCAR and under MAR, and is more precise. "
            "People with a single visit count too."
        )
    return (
        text + "nimiss cpm imputes their missing scans inside each fold, and shows what is gained over complete cases."
    )


def _covariate_advice(found: Description) -> str:
    if found.covariates.empty:
        return "No covariates were examined. Name those that may explain who is missing with --covariates."
    if not found.has_order and found.predictors():  # what matters is the target, which is not known here
        return (
            f"Who lacks a scan depends on {prose(found.predictors())}, so complete cases are a selected sample. "
            "Give nimiss cpm, as --covariates, whichever of these may also affect your target."
        )
    sentences = []
    if both := found.predictors(of_outcome=True):
        sentences.append(f"Put {prose(both)} in the model: linked both to who is missing and to the outcome.")
    if only := found.predictors(of_outcome=False):
        sentences.append(
            f"For {prose(only)} there is a link to who is missing, but no clear one to the outcome. That alone is no "
            "reason to add a covariate; add it if you expect it to affect the outcome."
        )
    if untested := [name for name in found.predictors() if name not in (*both, *only)]:
        sentences.append(f"Who is missing depends on {prose(untested)}. Model whichever also affects the outcome.")
    return (
        " ".join(sentences) or "No covariate clearly predicts who is missing. Choose covariates for the outcome's sake."
    )


def _one_assumption(found: Description) -> str:
    text = "Fit every parcel, voxel or edge under the weakest assumption that any of them needs, which is MAR."
    if found.last_outcome_z is not None:
        text += (
            f" Here the last value predicts dropout for {found.dependent:,} of {found.outcomes:,} outcomes, at a false "
            "discovery rate of 5%. Do not go back to complete cases for the others."
        )
    return f"{text} If people go missing because of one outcome, that is not MAR in a model of another."


def _assumptions(found: Description) -> list[str]:
    lines = []
    if found.has_order:
        lines.append(
            f"The planned visits are {listing(found.visits.planned, 12)}, in that order, for everyone. A dropout has "
            "no usable data at the last or later. Someone who was never invited back counts as one too; if the plan "
            "was different, use --visits or --where."
        )
    if found.outcomes > 1:
        lines.append("The average outcome is the mean of all, each first standardised. It can hide opposite effects.")
    if found.little is not None:
        lines.append("Little's test compares means across patterns, and takes the values as jointly normal.")
    lines.append("People are taken as independent. With relatives in the sample, p-values are somewhat too small.")
    return lines


def _methods(findings: Findings, found: Description) -> str:
    visits = found.visits
    unit = "planned visits" if found.has_order else "tasks"
    rule = f"were {visits.completeness_text()}" if found.has_order else "had every scan"
    text = (
        f"Missing data were described following @matta, with nimiss {findings.provenance['versions']['nimiss']}. Of "
        f"{counted(len(visits.people), 'participant')}, {int(visits.complete.sum()):,} {rule} "
        f"({len(visits.planned)} {unit})."
    )
    if excluded := int((visits.observed & visits.excluded).sum()):
        text += f" Quality control excluded {counted(excluded, 'observation')}."
    if not findings.table("dropout_model").empty:
        terms = [
            *found.covariates["covariate"],
            *([f"the last observed {found.outcome}"] if found.last_outcome else []),
        ]
        model = "Dropout was modelled by discrete-time" if found.has_order else "Lacking a scan was modelled by"
        text += f" {model} logistic regression" + (f" on {prose(terms, most=_MOST_ROWS)}." if terms else ".")
    if found.last_outcome:
        ratio, p = found.last_outcome
        text += f" The odds ratio for each SD of the outcome was {ratio:.2f} ({p_text(p)})."
    if found.little is not None:
        text += f" The test of missingness completely at random (@little) on {found.outcome} gave {found.little_text}."
    return text
