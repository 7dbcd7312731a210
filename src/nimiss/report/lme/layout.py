"""The report of `nimiss lme`."""

import numpy as np
import pandas as pd

from nimiss.data.file_names import file_labels
from nimiss.data.findings import Findings
from nimiss.data.space import Edges, Space
from nimiss.errors import counted, listing
from nimiss.lme.summary import Analysis, FTest, Summary, TTest
from nimiss.report.brain.networks import connectome_plot
from nimiss.report.brain.plots import is_drawn_as_brain, map_plot
from nimiss.report.lme.comparison import comparison_blocks
from nimiss.report.lme.figures import coefficient_plot, trajectory_plot
from nimiss.report.lme.methods import assumptions, inference_table, methods
from nimiss.report.lme.tables import (
    cluster_table,
    coefficient_table,
    discoveries,
    is_single,
    ladder_table,
    overview_table,
    strongest_table,
    term_table,
    variance_table,
)
from nimiss.report.missing import flow_plot, visit_blocks
from nimiss.report.page import Block, Page

_NOTABLE_GAPS = 0.95
_MOST_TERMS_DRAWN = 3  # a brain is about a megabyte, and the report must fit in an e-mail


def compose(findings: Findings) -> Page:
    summary: Summary = findings.details
    space, available = findings.space, summary.analyses["available"]
    assert space is not None
    sections: dict[str, list[Block]] = {}
    if is_single(space):
        title, finding = f"Mixed model of {space.names()[0]}", _one_outcome(summary)
    else:
        title = f"Mixed models at {counted(space.size, *space.noun)}"
        names = file_labels(summary.leading[:_MOST_TERMS_DRAWN])
        first, *others = (_term_blocks(findings, space, term, name) for term, name in names.items())
        finding = first + _strongest_trajectory(summary, space)
        finding.append(overview_table(summary, space, findings.options.alpha))
        sections["Other terms"] = [block for blocks in others for block in blocks]
    sections["Available data against complete cases"] = comparison_blocks(findings, space)
    sections["The model"] = [
        f"The formula is {summary.formula}.",
        *term_table(available, space),
        *ladder_table(available, space, findings.options.alpha),
        variance_table(available, space),
    ]
    if not is_single(space):
        sections["Inference, item by item"] = [inference_table(findings, space)]
    return Page(
        title,
        [*finding, *_about_averages(summary)],
        _people(summary, space),
        sections,
        assumptions(findings, space),
        methods(findings, space),
    )


def _one_outcome(summary: Summary) -> list[Block]:
    trajectories = summary.trajectories(0)
    figure = trajectory_plot(trajectories) if trajectories else coefficient_plot(summary)
    return [figure, coefficient_table(summary)]


def _term_blocks(findings: Findings, space: Space, term: str, name: str) -> list[Block]:
    analysis: Analysis = findings.details.analyses["available"]
    test = analysis.test(term)
    found, rule = discoveries(analysis, term, findings.options.alpha)
    marking = "outlined, and the rest faded" if is_drawn_as_brain(space) else "blue"
    verdict = (
        f"Significant {space.noun[1]} ({rule}) are {marking}." if found.any() else f"None is significant ({rule})."
    )
    interval = None
    if isinstance(test, FTest):
        values, label, what = test.f, f"F for {term}", f"The F test of {term}"
    elif is_drawn_as_brain(space) or isinstance(space, Edges):
        values, label, what = test.t, f"t for {term}", f"The t statistic of {term}"
    else:
        values, label, what = test.estimate, term, f"The estimate of {term}, with its 95% interval,"
        interval = test.interval()
    caption = f"{what} at each {space.noun[0]}, from all available data."
    signed = isinstance(test, TTest)
    blocks: list[Block]
    if isinstance(space, Edges):
        which = f"The significant edges ({rule})." if found.any() else f"The strongest edges. {verdict}"
        shown = np.where(found, values, 0) if found.any() else values
        blocks = [
            map_plot(space, values, f"effect-{name}", caption, label),
            connectome_plot(space, shown, f"connectome-{name}", which, label),
        ]
    else:
        caption += f" {verdict}"
        blocks = [
            map_plot(space, values, f"effect-{name}", caption, label, highlight=found, signed=signed, interval=interval)
        ]
    if term in analysis.family_wise and analysis.family_wise[term].clusters is not None:
        return [*blocks, cluster_table(findings, space, term)]
    return [*blocks, strongest_table(analysis, space, term)]


def _strongest_trajectory(summary: Summary, space: Space) -> list[Block]:
    """Not for images, whose values are gone once the run has ended."""
    term = summary.leading[0]
    p = pd.Series(summary.analyses["available"].test(term).p).dropna()
    if space.is_image or p.empty or not (trajectories := summary.trajectories(int(p.idxmin()))):
        return []
    note = f" This {space.noun[0]} has the smallest p for {term}, so it overstates the typical effect."
    return [trajectory_plot(trajectories, note)]


def _about_averages(summary: Summary) -> list[Block]:
    tests = summary.analyses["available"].t_tests
    if not any(name.startswith("avg(") for name in tests):
        return []
    text = (
        "A coefficient that is part of an interaction holds only where the other variables are 0 or at their reference "
        "level. A row named avg(…) is that effect with the other factors averaged and the other numbers at their mean."
    )
    if plain := [name for name in summary.leading if f"avg({name})" in tests and f"avg({name})" not in summary.leading]:
        text += f' --test named the plain coefficient of {listing(plain)}; --test "avg({plain[0]})" tests its average.'
    return [text]


def _people(summary: Summary, space: Space) -> list[Block]:
    blocks: list[Block] = [flow_plot(summary.flow)] if len(summary.flow) > 1 else []
    blocks += visit_blocks(summary.visits) if summary.visits else []
    available = summary.analyses["available"]
    fewest, most = available.n_obs.min(), available.n_obs.max()
    if fewest < most:
        text = (
            f"Each {space.noun[0]} has from {fewest:,.0f} to {most:,.0f} observations: a row that lacks one "
            f"{space.noun[0]} still counts at the others."
        )
        plot = map_plot(space, available.n_obs, "observations", text, "Observations", signed=False)
        blocks.append(plot if fewest < _NOTABLE_GAPS * most else text)
    if summary.coverage:
        results = "; ".join(f"{term}, p = {p:.2g}" for term, p in summary.coverage.items())
        blocks.append(
            "Coverage that varies with a tested term can pass for an effect, so the same model was fitted to the share "
            f"of {space.noun[1]} that each scan covers: {results}."
        )
    return blocks
