"""The report of `nimiss apply`."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nimiss.cpm.details import ApplyDetails
from nimiss.data.findings import Findings
from nimiss.errors import counted, listing, prose
from nimiss.report.brain.networks import short
from nimiss.report.cpm.predictions import draw_predictions
from nimiss.report.cpm.text import IMPUTERS, MODELS
from nimiss.report.cpm.view import METRIC_NAMES, TESTED_ON, method_name
from nimiss.report.missing import scan_blocks
from nimiss.report.page import Block, Page, Plot, Table
from nimiss.report.style import BLUE, new_figure


def compose(findings: Findings) -> Page:
    details: ApplyDetails = findings.details
    scored = "scores" in findings.tables
    assumptions = [
        "The new connectomes come from the same atlas, node order and preprocessing as those of training, and are on "
        "the same scale (r or Fisher's z). Only their size and labels could be checked.",
        "A prediction for someone with missing scans rests on less data than one for a complete person.",
        "The scores are an outside test only if none of these people, or their relatives, were in the training set."
        if scored
        else "These predictions were not checked. Give the target with --table to score them.",
    ]
    return Page(
        title=f"Predictions of {details.target} from a saved model",
        finding=_finding(findings),
        people=scan_blocks(details.present, details.tasks),
        assumptions=assumptions,
        methods=_methods(findings),
    )


def _finding(findings: Findings) -> list[Block]:
    details: ApplyDetails = findings.details
    predictions = findings.table("predictions").dropna(subset="predicted")
    known = predictions.dropna(subset="observed") if "observed" in predictions else predictions[:0]
    if known.empty:
        caption = f"The predictions for {counted(len(predictions), 'person', 'people')}."
        return [Plot("predictions", caption, partial(_draw_spread, predictions["predicted"], details))]
    label = short(details.target, 28) + ", adjusted" * bool(details.covariates and not details.classes)
    draw = partial(draw_predictions, {method_name(details.method): known}, details.classes, label)
    caption = f"Predicted against observed, for the {counted(len(known), 'person', 'people')} whose target is known."
    if "scores" not in findings.tables:
        return [Plot("predictions", caption, draw)]
    scores = findings.table("scores").query("metric != 'paper_r'")
    rows = {
        "Tested on": scores["tested_on"].map(TESTED_ON),
        "People": scores["n_test"],
        "Score": scores["metric"].map(METRIC_NAMES),
        "Value": scores["value"],
    }
    return [Plot("predictions", caption, draw), Table("Scores of the saved model.", pd.DataFrame(rows))]


def _draw_spread(predicted: pd.Series, details: ApplyDetails) -> Figure:
    figure = new_figure(2.4, 4.5)
    axes = figure.subplots()
    if details.classes:
        counts = predicted.astype(str).value_counts().reindex(details.classes, fill_value=0)
        axes.bar(range(len(counts)), counts, 0.7, color=BLUE, tick_label=[short(name, 14) for name in counts.index])
    else:
        axes.hist(predicted.to_numpy(float), bins=min(40, 5 + len(predicted) // 10), color=BLUE)
    axes.set(xlabel=f"Predicted {short(details.target, 28)}", ylabel="People")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _methods(findings: Findings) -> str:
    details: ApplyDetails = findings.details
    text = (
        f"A connectome-based predictive model (@shen) of {details.target}, trained on {details.n_train:,} people, was "
        f"applied without refitting to {counted(len(details.present), 'person', 'people')}, in nimiss "
        f"{findings.provenance['versions']['nimiss']}. It was {MODELS[details.model]} on "
        f"{counted(details.selected, 'edge')} from {counted(len(details.tasks), 'task')} ({listing(details.tasks)}). "
        f"Missing edges were replaced by {IMPUTERS.get(details.method.imputer, IMPUTERS['mean'])} (@liang)."
    )
    if details.covariates:
        text += f" The effects of {prose(details.covariates)} were removed with the coefficients from training."
    return text
