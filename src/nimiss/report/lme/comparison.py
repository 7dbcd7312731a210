"""Available data against complete cases, as in Tables 6 and 7 and Figures 3, 4 and 6 of Matta et al."""

from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nimiss.data.findings import Findings
from nimiss.data.space import Space
from nimiss.errors import counted
from nimiss.lme.summary import Analysis, FamilyWise, Summary, TTest
from nimiss.report.brain.networks import short
from nimiss.report.brain.plots import is_drawn_as_brain, regions_plot
from nimiss.report.lme.figures import coefficient_plot
from nimiss.report.lme.tables import coefficient_order, discoveries, is_single
from nimiss.report.page import Block, Plot, Table
from nimiss.report.style import ANALYSIS_NAMES, BLACK, BLUE, ORANGE, new_figure

_MOST_POINTS = 2500  # of each kind
_MOST_TERMS, _MOST_CLUSTERS, _PANELS_ACROSS = 8, 15, 3
_CORRECTIONS = {"none": "None", "fdr": "FDR", "bonferroni": "Bonferroni", "fwe": "Sign flips", "cluster": "Clusters"}
Kinds = list[tuple[str, str, np.ndarray]]  # legend text, colour, and which outcomes


def comparison_blocks(findings: Findings, space: Space) -> list[Block]:
    summary: Summary = findings.details
    if "complete" not in summary.analyses:
        return []
    available, complete = summary.analyses.values()
    blocks: list[Block] = [
        f"The available data are {counted(available.rows, 'observation')} of {available.people:,} people, and the "
        f"complete cases {complete.rows:,} of {complete.people:,}. The first analysis stays valid when missing a visit "
        "depends on a person's observed outcomes; the second does not. Where they differ, prefer the first."
    ]
    if is_single(space):
        main_figure_is_another = summary.trajectories(0) is not None
        return [*blocks, *[coefficient_plot(summary)] * main_figure_is_another, _side_by_side(summary)]
    alpha, term = findings.options.alpha, summary.leading[0]
    (ours, rule), (theirs, _) = discoveries(available, term, alpha), discoveries(complete, term, alpha)
    kinds = _kinds(ours, theirs)
    blocks.append(_counts_table(findings, space))
    if term in available.family_wise and available.family_wise[term].clusters is not None and (ours | theirs).any():
        blocks.append(_shared_clusters(available.family_wise[term], complete.family_wise[term], term, space, alpha))
    if is_drawn_as_brain(space) and (ours | theirs).any():
        blocks.append(regions_plot(space, kinds, "overlap", f"Where each analysis finds {term} significant ({rule})."))
    if term in available.t_tests:
        blocks += _estimate_blocks(available.t_tests[term], complete.t_tests[term], term, kinds, rule, space)
    if len(available.steps) > 1:
        blocks.append(_aic_plot(available, complete, alpha, space))
    return blocks


def _kinds(available: np.ndarray, complete: np.ndarray) -> Kinds:
    return [
        ("Both analyses", BLACK, available & complete),
        ("Available data only", BLUE, available & ~complete),
        ("Complete cases only", ORANGE, complete & ~available),
    ]


def _side_by_side(summary: Summary) -> Table:
    rows = []
    for name in coefficient_order(summary):
        ours, theirs = (analysis.t_tests[name] for analysis in summary.analyses.values())
        cells = [f"{test.estimate[0]:.3g} ({test.se[0]:.2g})".replace("nan", "n/a") for test in (ours, theirs)]
        shift, ratio = (theirs.estimate - ours.estimate) / ours.se, theirs.se / ours.se
        rows.append((name, *cells, round(shift[0], 2), round(ratio[0], 2)))
    columns = ["Term", *ANALYSIS_NAMES.values(), "Shift, in SEs", "Ratio of SEs"]
    return Table("Estimates (SE), and how far the complete cases move them.", pd.DataFrame(rows, columns=columns))


def _counts_table(findings: Findings, space: Space) -> Table:
    summary: Summary = findings.details
    terms = [*summary.leading[:_MOST_TERMS], *(step.formula for step in summary.analyses["available"].steps[1:])]
    counts = findings.table("comparison").set_index("term").loc[terms].reset_index()
    counts = counts[counts.correction != "none"].assign(correction=counts.correction.map(_CORRECTIONS))
    complete = summary.analyses["complete"]
    unestimated = [term for term in summary.leading if np.isnan(complete.test(term).p).all()]
    counts[["complete", "both"]] = (
        counts[["complete", "both"]].astype(float).mask(counts.term.isin(unestimated), axis=0)
    )
    counts.columns = ["Term or model", "Correction", *ANALYSIS_NAMES.values(), "Both"]
    return Table(f"Counts of {space.noun[1]} significant at {findings.options.alpha:g} (comparison.tsv).", counts)


def _shared_clusters(available: FamilyWise, complete: FamilyWise, term: str, space: Space, alpha: float) -> Table:
    assert available.cluster_statistic is not None and complete.cluster_statistic is not None
    ours, theirs = available.significant_clusters(alpha), complete.significant_clusters(alpha)
    shared = (ours > 0) & (theirs > 0) & (available.cluster_statistic * complete.cluster_statistic > 0)
    their_sizes = np.bincount(theirs)
    rows = []
    for number in np.unique(ours[ours > 0])[:_MOST_CLUSTERS]:
        met = theirs[shared & (ours == number)]
        rows.append((str(number), np.sum(ours == number), their_sizes[np.unique(met)].sum(), len(met)))
    for number in np.setdiff1d(theirs[theirs > 0], theirs[shared])[:_MOST_CLUSTERS]:
        rows.append((f"{number} of the complete cases", 0, their_sizes[number], 0))
    caption = (
        f"The {space.noun[1]} in each significant cluster of {term}, in the complete cases' clusters that it meets, "
        "and in both."
    )
    return Table(caption, pd.DataFrame(rows, columns=["Cluster", *ANALYSIS_NAMES.values(), "Both"]))


def _estimate_blocks(ours: TTest, theirs: TTest, term: str, kinds: Kinds, rule: str, space: Space) -> list[Block]:
    both = (ours.se > 0) & (theirs.se > 0)
    if not both.any():
        return [f"The complete cases give no estimate of {term}."]
    ratio = np.median(theirs.se[both] / ours.se[both])
    shift = np.median(np.abs(theirs.estimate - ours.estimate)[both] / ours.se[both])

    def draw() -> Figure:
        figure = new_figure(3.5)
        left, right = figure.subplots(1, 2)
        _against(left, ours.estimate, theirs.estimate, kinds, f"Estimate of {short(term, 36)}")
        _against(right, ours.se, theirs.se, kinds, "Its standard error")
        return _with_legend(figure)

    caption = (
        f"Each point is one {space.noun[0]}, marked by which analysis finds it significant ({rule}). Above the line, "
        f"the complete cases give the larger value. At the median {space.noun[0]} they move the estimate by "
        f"{shift:.2f} standard errors, and multiply the standard error by {ratio:.2f}."
    )
    return [Plot("available-against-complete", caption + _thinned(space), draw)]


def _aic_plot(available: Analysis, complete: Analysis, alpha: float, space: Space) -> Plot:
    steps = list(enumerate(pairwise(zip(available.steps, complete.steps, strict=True)), 1))[-_PANELS_ACROSS:]

    def draw() -> Figure:
        figure = new_figure(3.5 if len(steps) < 3 else 2.8, min(7.0, 4.5 * len(steps)))
        panels = figure.subplots(1, len(steps), squeeze=False)[0]
        for axes, (number, (before, after)) in zip(panels, steps, strict=True):
            ours, theirs = (smaller.aic - larger.aic for smaller, larger in zip(before, after, strict=True))
            kinds = _kinds(*(step.p_bonferroni <= alpha for step in after))
            _against(axes, ours, theirs, kinds, f"AIC of M{number} − AIC of M{number + 1}")
        return _with_legend(figure)

    caption = (
        "How far each step of the ladder of models lowers the AIC. Below the line, the available data give stronger "
        f"evidence for the larger model. Marks show which likelihood-ratio tests pass Bonferroni's {alpha:g}."
    )
    return Plot("aic", caption + _thinned(space), draw)


def _against(axes: Axes, available: np.ndarray, complete: np.ndarray, kinds: Kinds, title: str) -> None:
    neither = ("Neither", "#C8C8C8", ~np.any([members for _, _, members in kinds], axis=0))
    for (text, colour, members), marker in zip([neither, *kinds], "oo^s", strict=True):
        shown = np.flatnonzero(members)[:: max(1, -(-members.sum() // _MOST_POINTS))]
        many = len(shown) > 200
        size = 2 if many else 4
        axes.plot(available[shown], complete[shown], marker, label=text, color=colour, ms=size, mew=0, rasterized=many)
    ends = (*axes.get_xlim(), *axes.get_ylim())
    limits = min(ends), max(ends)
    axes.plot(limits, limits, color="black", linewidth=0.5)
    axes.set(xlim=limits, ylim=limits, xlabel="Available data", ylabel="Complete cases", title=title)
    axes.locator_params(nbins=5)


def _with_legend(figure: Figure) -> Figure:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    legend = figure.legend(handles, labels, loc="outside upper center", ncols=4, columnspacing=1, handletextpad=0.1)
    for line in legend.get_lines():
        line.set_markersize(5)
    return figure


def _thinned(space: Space) -> str:
    return f" At most {_MOST_POINTS:,} of each kind are drawn." if space.size > _MOST_POINTS else ""
