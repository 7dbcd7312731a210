"""The report of the prediction simulations: Figures 3, 5, S2 and S4 of Liang et al."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nimiss.cpm.inputs import COMPLETE_CASE
from nimiss.data.file_names import file_labels
from nimiss.data.findings import Findings
from nimiss.errors import counted, listing
from nimiss.report.brain.networks import short
from nimiss.report.page import Block, Page, Plot, Table
from nimiss.report.style import BLACK, PALETTE, new_figure
from nimiss.simulate.prediction_summary import ERRORS, MECHANISM_NAMES, METRIC_NAMES, OK, Experiment, with_error

MOST_TARGETS = 6
_MARKERS = "os^DvPX"
_TITLES = {
    "connectomes": "Prediction as scans go missing",
    "phenotypes": "Prediction as phenotypes go missing",
    "inclusion": "Prediction as incomplete people are added",
}
_AXES = {"connectomes": "Scans deleted", "phenotypes": "Values deleted", "inclusion": "Incomplete people added"}
_TESTED = {
    "connectomes": "Imputers are tested on everyone, with the scans they have left. Baselines are tested on those who "
    "still have every scan, who are fewer and, when motion decides, stiller.",
    "phenotypes": "Every method is tested on everyone, against the true target. Complete cases are those whose target "
    "was not deleted.",
    "inclusion": "Every method is tested on the complete people, in the same folds at every step.",
}
_ASSUMED = {
    "connectomes": "Scans were deleted from complete people only. Those who really lack scans may differ in ways that "
    "no deletion imitates; nimiss simulate inclusion tests them.",
    "phenotypes": "Values were deleted completely at random. Where people lack a score because it would have been low, "
    "every imputer does worse.",
    "inclusion": "The scores hold for complete people. nimiss cpm --test-on all scores the others too.",
}


def compose(findings: Findings) -> Page:
    experiment: Experiment = findings.details
    summary = findings.table("summary")
    summary = summary.assign(label=experiment.labels(summary), mechanism=summary.get("mechanism", "mcar"))
    targets = list(experiment.metrics)[:MOST_TARGETS]
    finding: list[Block] = []
    tables: list[Block] = []
    thresholds: list[Block] = []
    for target, stem in file_labels(targets).items():
        rows = summary[(summary["target"] == target) & summary["metric"].isin([experiment.metrics[target], *ERRORS])]
        first = rows[rows["select"] == findings.options.select[0]]
        suffix = f"-{stem}" * (len(targets) > 1)
        finding.append(
            Plot(experiment.kind + suffix, _caption(target, first, experiment), partial(_curves, first, experiment))
        )
        tables += [_table(part, experiment) for _, part in first.groupby(["mechanism", "metric"], sort=False)]
        if len(findings.options.select) > 1:
            caption = f"Prediction of {target} against the rule that selects edges (Liang et al.'s Figure S2)."
            thresholds.append(Plot("selection" + suffix, caption, partial(_thresholds, rows, experiment)))
    if len(targets) < len(experiment.metrics):
        finding.append(f"The first {MOST_TARGETS} targets are drawn; summary.tsv has them all.")
    return Page(
        _TITLES[experiment.kind],
        finding,
        people=[_TESTED[experiment.kind]],
        sections={"How many edges to select": thresholds, "The figures' numbers": tables},
        assumptions=[
            _ASSUMED[experiment.kind],
            f"Intervals show Monte Carlo error, which more --{experiment.replicate}s would shrink. They do not show "
            "how another sample of people would differ, so a small lead may not carry over to one.",
            "The score of an imputer that was chosen for its score on these people is a little optimistic.",
        ],
        methods=_methods(findings, summary, experiment),
    )


def _caption(target: str, rows: pd.DataFrame, experiment: Experiment) -> str:
    number = {"connectomes": "3", "phenotypes": "5", "inclusion": "S4"}[experiment.kind]
    text = f"Prediction of {target}" + ", and the error of the imputed values" * bool(rows["metric"].isin(ERRORS).any())
    text += f" (Liang et al.'s Figure {number}). Bands are 95% Monte Carlo intervals over "
    text += f"{counted(experiment.replicates, experiment.replicate)}."
    return text + " A curve ends where there was too little to fit." * bool((rows["status"] != OK).any())


def _curves(rows: pd.DataFrame, experiment: Experiment) -> Figure:
    mechanisms, metrics = rows["mechanism"].unique(), sorted(rows["metric"].unique(), key=lambda name: name in ERRORS)
    figure = new_figure(0.6 + 2.5 * len(mechanisms))
    panels = figure.subplots(len(mechanisms), len(metrics), squeeze=False, sharey="col", sharex=True)
    for mechanism, line in zip(mechanisms, panels, strict=True):
        for metric, axes in zip(metrics, line, strict=True):
            part = rows[(rows["mechanism"] == mechanism) & (rows["metric"] == metric)]
            _lines(axes, part, experiment.level, _styles(rows))
            how = f" {MECHANISM_NAMES[mechanism]}" * (experiment.kind == "connectomes")
            axes.set(xlabel=_AXES[experiment.kind] + how, ylabel=_axis_name(metric))
            axes.tick_params(labelbottom=True)
            if experiment.level == "rate":
                axes.xaxis.set_major_formatter(lambda rate, _: _level(round(rate, 6), experiment))
            else:
                axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _with_legend(figure, panels[0, 0])


def _thresholds(rows: pd.DataFrame, experiment: Experiment) -> Figure:
    """At the lowest, a middle and the highest level that gave scores, of the first mechanism."""
    rows = rows[~rows["metric"].isin(ERRORS) & (rows["mechanism"] == rows["mechanism"].iloc[0])]
    levels = np.unique(rows.dropna(subset="mean")[experiment.level] if rows["mean"].count() else rows[experiment.level])
    levels = np.unique(levels[[0, len(levels) // 2, -1]])
    positions, rules = pd.factorize(rows["select"])
    rows = rows.assign(position=positions)
    figure = new_figure(3.0)
    panels = figure.subplots(1, len(levels), squeeze=False, sharey=True)[0]
    for level, axes in zip(levels, panels, strict=True):
        _lines(axes, rows[rows[experiment.level] == level], "position", _styles(rows))
        axes.set_xticks(range(len(rules)), rules)
        axes.set(title=f"{_AXES[experiment.kind]}: {_level(level, experiment)}", xlabel="Selection (p, or share)")
    panels[0].set_ylabel(_axis_name(rows["metric"].iloc[0]))
    return _with_legend(figure, panels[0])


def _styles(rows: pd.DataFrame) -> dict[str, dict[str, Any]]:
    labels = [label for label in rows["label"].unique() if label != COMPLETE_CASE]
    styles: dict[str, dict[str, Any]] = {
        label: {"color": PALETTE[at % 6], "marker": _MARKERS[at % len(_MARKERS)]} for at, label in enumerate(labels)
    }
    return styles | {COMPLETE_CASE: {"color": BLACK, "marker": "x", "linestyle": "--"}}


def _lines(axes: Axes, rows: pd.DataFrame, x: str, styles: dict[str, dict[str, Any]]) -> None:
    for label, line in rows.groupby("label", sort=False):
        axes.plot(line[x], line["mean"], label=short(label, 28), markersize=3, linewidth=1.2, **styles[label])
        axes.fill_between(line[x], line["ci_low"], line["ci_high"], color=styles[label]["color"], alpha=0.13, lw=0)


def _with_legend(figure: Figure, axes: Axes) -> Figure:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _axis_name(metric: str) -> str:
    name = METRIC_NAMES[metric]
    return f"{name[0].upper()}{name[1:]}" + (" (lower is better)" if metric in ERRORS else "")


def _level(level: float, experiment: Experiment) -> str:
    return f"{100 * level:g}%" if experiment.level == "rate" else f"{level:,}"


def _table(rows: pd.DataFrame, experiment: Experiment) -> Table:
    cells: dict[str, dict[str, str]] = {}
    for row in rows.to_dict("records"):
        text = with_error(row["mean"], row["mc_error"]) if row["status"] == OK else row["status"]
        cells.setdefault(_level(row[experiment.level], experiment), {})[row["label"]] = text
    first = rows.iloc[0]
    how = f", scans deleted {MECHANISM_NAMES[first['mechanism']]}" * (experiment.kind == "connectomes")
    caption = f"{first['target']}{how}: {METRIC_NAMES[first['metric']]} ± its Monte Carlo standard error."
    return Table(caption, pd.DataFrame.from_dict(cells, orient="index").reset_index(names=_AXES[experiment.kind]))


def _methods(findings: Findings, summary: pd.DataFrame, experiment: Experiment) -> str:
    options = findings.options
    people = " to ".join(dict.fromkeys(f"{pick(experiment.tested.values()):,}" for pick in (min, max)))
    levels = listing((_level(level, experiment) for level in np.unique(summary[experiment.level])), 20)
    replicates = counted(experiment.replicates, experiment.replicate)
    if experiment.kind == "connectomes":
        ways = {"mcar": "completely at random", "motion": "with probability proportional to head motion"}
        design = (
            f"From {people} complete participants we deleted {levels} of the scans "
            f"{' and '.join(ways[name] for name in options.mechanism)}, leaving everyone at least one ({replicates} "
            "a rate). Imputation error was the root mean squared error over the SD of the true values (NRMSE), on a "
            "sample of edges."
        )
    elif experiment.kind == "phenotypes":
        design = (
            f"From {people} complete participants we deleted {levels} of the target and auxiliary values completely "
            f"at random ({replicates} a rate), and scored predictions against the true target. Imputation error was "
            "measured on the deleted target values."
        )
    else:
        design = (
            f"To the training sets of {people} complete participants we added {levels} incomplete ones, the least "
            f"incomplete first ({replicates}), and tested on the complete."
        )
    folds = "leave-one-out" if isinstance(options.folds, str) else f"{options.folds}-fold"
    return (
        f"We followed the simulations of @liang in nimiss {findings.provenance['versions']['nimiss']}. {design} Each "
        f"method ({listing(summary['label'].unique(), 30)}) was scored by {folds} cross-validation of a "
        f"connectome-based predictive model (@shen), with edge selection ({listing(options.select)}) and imputation "
        "fitted on the training participants of each fold."
    )
