"""The report of `nimiss cpm`."""

from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nimiss.cpm.details import CpmDetails
from nimiss.data.file_names import file_labels
from nimiss.data.findings import Findings
from nimiss.errors import prose
from nimiss.report.brain.networks import short
from nimiss.report.cpm import text as cpm_text
from nimiss.report.cpm.edges import edge_blocks
from nimiss.report.cpm.predictions import draw_predictions
from nimiss.report.cpm.scores import overview_blocks, permutation_blocks, score_blocks, threshold_blocks
from nimiss.report.cpm.view import TargetView, method_name
from nimiss.report.missing import flow_plot, scan_blocks
from nimiss.report.page import Block, Page, Plot
from nimiss.report.style import BLUE, new_figure

_MOST_IN_FULL = 3  # targets with all their figures; each takes seconds to draw and a megabyte of the report
_FLOW = "The flow of participants. Complete cases are the last box; imputation adds incomplete people to them."


def compose(findings: Findings) -> Page:
    details: CpmDetails = findings.details
    names = [target.name for target in details.targets]
    labels = file_labels(names)
    views = [TargetView(findings, target, f"-{labels[target.name]}" * (len(names) > 1)) for target in details.targets]
    sections: dict[str, list[Block]] = {}
    if len(views) == 1:
        finding = score_blocks(views[0])
        sections["The predictions"] = _prediction_blocks(views[0])
        sections["Which edges predict"] = edge_blocks(views[0])
    else:
        finding = overview_blocks(views)
        if len(views) > _MOST_IN_FULL:
            finding.append(
                f"The first {_MOST_IN_FULL} targets are shown in full below. The result tables have them all."
            )
        for view in views[:_MOST_IN_FULL]:
            sections[f"Predicting {view.target.name}"] = [*score_blocks(view), *_prediction_blocks(view)]
            sections[f"Which edges predict {view.target.name}"] = edge_blocks(view)
    flow = replace(flow_plot(cpm_text.flow(details)), caption=_FLOW)
    sections["Checklist"] = [cpm_text.tripod_table(findings)]
    return Page(
        title=f"Predicting {prose(names, most=3)} from connectomes",
        finding=finding,
        people=[flow, *scan_blocks(details.present, details.tasks), *_missing_scans(details)],
        sections=sections,
        assumptions=cpm_text.assumptions(findings),
        methods=cpm_text.methods(findings),
    )


def _prediction_blocks(view: TargetView) -> list[Block]:
    target = view.target
    blocks = [*threshold_blocks(view), *permutation_blocks(view)]
    if empty := target.empty_folds.get(target.lead):
        blocks.append(
            f"In {empty:,} of {target.folds * target.repeats:,} folds no edge was selected for "
            f"{method_name(target.lead)}, so the prediction there used no connectome."
        )
    if view.lead_summary().empty:
        return blocks
    if not target.classes:
        caption = "Each dot is one person's held-out prediction in the first repeat. The dotted line is a perfect one."
    else:
        caption = "ROC curves, averaged over repeats, and h" if len(target.classes) == 2 else "H"
        caption += "ow held-out people were classed in the first repeat; shares are of each observed class."
    return [Plot(f"predictions{view.suffix}", caption, partial(_draw_predictions, view)), *blocks]


def _draw_predictions(view: TargetView) -> Figure:
    target = view.target
    lead, baseline = (
        view.rows("predictions", method).dropna(subset="predicted") for method in (target.lead, view.baseline)
    )
    by_method = {method_name(target.lead): lead}
    if len(baseline) and len(target.classes) <= 2:  # on the same people, so that the two compare
        by_method = {method_name(target.lead): lead[lead["subject"].isin(baseline["subject"])]}
        by_method[method_name(view.baseline)] = baseline
    adjusted = view.findings.details.covariates and not target.classes
    return draw_predictions(by_method, target.classes, short(target.name, 28) + ", adjusted" * bool(adjusted))


def _missing_scans(details: CpmDetails) -> list[Plot]:
    """Figure S1 of Liang et al."""
    if len(details.tasks) == 1 or details.present.all():
        return []
    caption = "How many people lack each task's scan, and how many scans people lack."
    return [Plot("missing-scans", caption, partial(_draw_missing_scans, details))]


def _draw_missing_scans(details: CpmDetails) -> Figure:
    missing, tasks = ~details.present, [short(task, 14) for task in details.tasks]
    figure = new_figure(2.1)
    by_task, by_count = figure.subplots(1, 2)
    for axes, counts in ((by_task, missing.sum(axis=0)), (by_count, np.bincount(missing.sum(axis=1)))):
        bars = axes.bar(range(len(counts)), counts, 0.7, color=BLUE)
        if len(counts) <= 12:
            axes.bar_label(bars, fontsize=7)
        axes.margins(y=0.12)
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    by_task.set_xticks(range(len(tasks)), tasks, rotation=0 if len(tasks) * max(map(len, tasks)) < 45 else 90)
    by_task.set(xlabel="Task", ylabel="People without the scan")
    by_count.xaxis.set_major_locator(MaxNLocator(integer=True))
    by_count.set(xlabel="Missing scans", ylabel="People")
    return figure
