"""How well each method predicts: Figures 2, 4, 6, S2 and S3 of Liang et al., with the gains' intervals beside them."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nimiss.cpm.inputs import COMPLETE_CASE, MISSINGNESS_ONLY, Method
from nimiss.cpm.scores import CHANCE
from nimiss.report.brain.networks import short
from nimiss.report.cpm.view import (
    GAIN,
    METHOD_COLUMNS,
    METRIC_NAMES,
    TESTED_ON,
    TargetView,
    is_method,
    method_colour,
    method_name,
    methods_of,
    rule_name,
)
from nimiss.report.page import Block, Plot, Table
from nimiss.report.style import BLACK, BLUE, GREEN, GREY, ORANGE, PINK, SKY, VERMILION, new_figure

_MOST_TARGETS = 60
_SERIES = [(colour, marker) for marker in "os^Dv" for colour in (BLUE, SKY, PINK, VERMILION, BLACK)]


def score_blocks(view: TargetView) -> list[Block]:
    summary = view.leading("summary")
    summary = summary[(summary["select"] == view.target.lead.select) | (summary["imputer"] == MISSINGNESS_ONLY)]
    if summary.empty:
        return [f"No method could be scored for {view.target.name}: too few people were tested."]
    caption = (
        f"{view.metric} for {view.target.name} in held-out people, with edges chosen by "
        f"“{rule_name(view.target.lead.select)}”; n is the size of the training set. "
    )
    if view.target.repeats > 1:
        caption += f"The boxes show the {view.target.repeats} repeats, which differ only in their folds, so they "
        caption += "understate the uncertainty. "
    caption += "The dotted line is chance."
    if summary["gain_low"].notna().any():
        caption += " Gains have 95% intervals; a filled dot is a gain above zero by a method above chance."
    plot = Plot(f"scores{view.suffix}", caption, partial(_draw_scores, view, summary))
    return [plot, *(_score_table(view, summary, who) for who in view.tested_on if (summary["tested_on"] == who).any())]


def threshold_blocks(view: TargetView) -> list[Block]:
    summary = view.leading("summary")
    summary = summary[summary["tested_on"].isin(view.tested_on[:1]) & (summary["imputer"] != MISSINGNESS_ONLY)]
    if summary["select"].nunique() < 2:
        return []
    caption = (
        f"{view.metric} for {view.target.name} under each rule for selecting edges, tested on "
        f"{TESTED_ON[view.tested_on[0]]}; bars are the SD over repeats. To report the best rule's score would "
        "overstate it: --select auto chooses inside the folds."
    )
    return [Plot(f"thresholds{view.suffix}", caption, partial(_draw_thresholds, view, summary))]


def permutation_blocks(view: TargetView) -> list[Block]:
    target = view.target
    null = target.null[np.isfinite(target.null)]
    if not len(null) or not np.isfinite(target.statistic):
        return []
    caption = (
        f"{view.metric} of {method_name(target.lead)} for {target.name} in {len(null):,} permutations of the "
        f"phenotypes. {int((null >= target.statistic).sum()):,} of them reach the score of the data's first repeat."
    )
    return [Plot(f"permutations{view.suffix}", caption, partial(_draw_null, view, null))]


def overview_blocks(views: list[TargetView]) -> list[Block]:
    """Every target's lead method beside complete cases."""
    scored = [(view, row) for view in views if not (row := view.lead_summary()).empty][:_MOST_TARGETS]
    if not scored:
        return []
    rows = pd.concat([row for _, row in scored], ignore_index=True)
    rows["baseline"] = [_baseline_score(view) for view, _ in scored]
    rows["reading"] = [view.readings(row)[0] for view, row in scored]
    name = method_name(scored[0][0].target.lead)
    who = " or ".join(TESTED_ON[who] for who in dict.fromkeys(rows["tested_on"]))
    caption = f"Each target under {name}, tested on {who}. No interval is corrected for the number of targets."
    table = {
        "Target": rows["target"],
        "Tested": rows["n_test"].map("{:,.0f}".format),
        "Score": [f"{METRIC_NAMES[row.metric]} {row.mean:.3f}" for row in rows.itertuples()],
        "Complete cases": rows["baseline"].map(_decimals),
        **_inference(rows),
        "Reading": rows["reading"],
    }
    return [
        Plot("targets", caption, partial(_draw_overview, rows, name)),
        Table("The same in numbers.", _filled(table)),
    ]


def _baseline_score(view: TargetView) -> float:
    rows = view.leading("summary")
    return rows["mean"][is_method(rows, view.baseline)].mean()


def _score_table(view: TargetView, summary: pd.DataFrame, who: str) -> Table:
    methods = methods_of(summary[summary["tested_on"] == who])
    rows = summary[summary["tested_on"] == who].set_index(METHOD_COLUMNS).loc[methods]
    others = view.rows("summary").query("tested_on == @who and metric != @view.target.metric")
    table = {
        "Method": [method_name(method) for method in methods],
        "Trained": rows["n_train"].map("{:,.0f}".format),
        view.metric: rows["mean"].map(_decimals),
        **{
            METRIC_NAMES[metric]: group.set_index(METHOD_COLUMNS)["mean"].reindex(rows.index).map(_decimals)
            for metric, group in others.groupby("metric", sort=False)
            if metric != "paper_r"
        },
        **_inference(rows),
        "Reading": view.readings(rows.reset_index()),
    }
    caption = f"{view.target.name}, tested on {TESTED_ON[who]} (n = {rows['n_test'].max():,.0f}); means over repeats."
    if rows["gain_low"].notna().any():
        caption += f" Gains are in {view.metric}, against complete cases. One that is not settled may still be real."
    return Table(caption, _filled(table))


def _inference(rows: pd.DataFrame) -> dict[str, list[str]]:
    gains = rows[["gain", "gain_low", "gain_high"]].itertuples(index=False)
    return {
        "Gain (95% interval)": [
            "" if np.isnan(low) else f"{gain:.3f} ({low:.3f}, {high:.3f})".replace(" ", "\u00a0")
            for gain, low, high in gains
        ],
        "p\u00a0(gain)": [_p_value(p) for p in rows["p_gain"]],
        "p\u00a0(chance)": [_p_value(p) for p in rows["p_permutation"]],
    }


def _filled(columns: dict) -> pd.DataFrame:
    return pd.DataFrame({name: list(cells) for name, cells in columns.items() if any(cells)})


def _decimals(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.3f}" if abs(value) < 100 else f"{value:,.0f}"


def _p_value(p: float) -> str:
    return "" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _draw_scores(view: TargetView, summary: pd.DataFrame) -> Figure:
    methods = methods_of(summary)
    gains = summary[summary["gain_low"].notna()]
    figure = new_figure(0.95 + 0.24 * len(methods))
    panels = figure.subplots(1, len(view.tested_on) + (not gains.empty), sharey=True, squeeze=False)[0]
    if len(view.tested_on) > 1:
        panels[1].sharex(panels[0])
    scores = view.leading("scores").groupby([*METHOD_COLUMNS, "tested_on"], observed=True)["value"]
    repeats = {key: values.to_numpy() for key, values in scores}
    for axes, who in zip(panels, view.tested_on, strict=False):
        for place, method in enumerate(methods):
            if (values := repeats.get((*method, who))) is not None:
                _box(axes, place, values, method_colour(method))
        axes.axvline(CHANCE[view.target.metric], color=GREY, linestyle=":", linewidth=1)
        axes.set(xlabel=view.metric, title=f"Tested on {TESTED_ON[who]}")
    if not gains.empty:
        places = [methods.index(Method(*row)) for row in gains[METHOD_COLUMNS].itertuples(index=False)]
        colours = [method_colour(methods[place]) for place in places]
        _intervals(panels[-1], places, gains, view.readings(gains), colours)
        panels[-1].set(xlabel=f"Gain in {view.metric}", title="Against complete cases")
    trained = summary.groupby(METHOD_COLUMNS, observed=True)["n_train"].max()
    labels = [f"{short(method_name(method), 28)} (n = {trained[method]:,.0f})" for method in methods]
    _rows(panels, labels)
    return figure


def _box(axes: Axes, place: int, values: np.ndarray, colour: str) -> None:
    low, first, median, third, high = np.percentile(values, [0, 25, 50, 75, 100])
    axes.hlines(place, low, high, color=colour, linewidth=1)
    axes.barh(place, third - first, 0.55, first, color=colour, edgecolor=colour).patches[0].sticky_edges.x.clear()
    axes.vlines(median, place - 0.33, place + 0.33, color=BLACK if len(values) > 1 else colour, linewidth=1.2)


def _intervals(axes: Axes, places: list[int], rows: pd.DataFrame, readings: np.ndarray, colours: list[str]) -> None:
    axes.axvline(0, color=ORANGE, linewidth=1)
    axes.hlines(places, rows["gain_low"], rows["gain_high"], color=colours, linewidth=1.2)
    faces = [colour if text == GAIN else "white" for colour, text in zip(colours, readings, strict=True)]
    axes.scatter(rows["gain"], places, 22, faces, edgecolors=colours, zorder=3)


def _rows(panels: np.ndarray, labels: list[str]) -> None:
    panels[0].set_yticks(range(len(labels)), labels)
    panels[0].set_ylim(len(labels) - 0.4, -0.6)
    for axes in panels:
        axes.tick_params(axis="y", length=0)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.grid(axis="y", color="#EEEEEE")
        axes.set_axisbelow(True)


def _draw_overview(rows: pd.DataFrame, name: str) -> Figure:
    figure = new_figure(1.2 + 0.22 * len(rows))
    has_gain = bool(rows["gain_low"].notna().any())
    panels = figure.subplots(1, 1 + has_gain, sharey=True, squeeze=False)[0]
    places = np.arange(len(rows))
    panels[0].scatter(rows["mean"], places, 22, BLUE, label=name, zorder=3)
    if rows["baseline"].notna().any():
        panels[0].scatter(rows["baseline"], places, 18, ORANGE, marker="s", label=COMPLETE_CASE)
    chance = rows["metric"].map(CHANCE).to_numpy(float)
    panels[0].vlines(chance, places - 0.5, places + 0.5, color=GREY, linestyle=":", linewidth=1, label="chance")
    metrics = " or ".join(METRIC_NAMES[metric] for metric in dict.fromkeys(rows["metric"]))
    panels[0].set_xlabel(metrics)
    if has_gain:
        _intervals(panels[1], list(places), rows, rows["reading"].to_numpy(), [BLUE] * len(rows))
        panels[1].set_xlabel(f"Gain in {metrics} against complete cases")
    _rows(panels, [f"{short(row.target, 28)} ({METRIC_NAMES[row.metric]})" for row in rows.itertuples()])
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def _draw_thresholds(view: TargetView, summary: pd.DataFrame) -> Figure:
    rules = list(dict.fromkeys(summary["select"]))
    methods = methods_of(summary.assign(select=""))
    figure = new_figure(max(2.8, 0.17 * len(methods)))
    axes = figure.subplots()
    for at, method in enumerate(methods):
        rows = summary[is_method(summary.assign(select=""), method)].set_index("select").reindex(rules)
        colour, marker = _SERIES[at % len(_SERIES)]
        line: dict[str, Any] = {"color": colour, "marker": marker}
        if method_colour(method) != BLUE:
            line = {"color": method_colour(method), "marker": "os^Dv<>"[at % 7], "mfc": "white", "linestyle": "--"}
        places = np.arange(len(rules)) + 0.25 * (at / len(methods) - 0.5)
        width, label = 0.7 if line["color"] == GREEN else 1.2, short(method_name(method), 28)
        axes.errorbar(places, rows["mean"], rows["sd"].fillna(0), markersize=4, linewidth=width, label=label, **line)
    axes.axhline(CHANCE[view.target.metric], color=GREY, linestyle=":", linewidth=1)
    axes.set_xticks(range(len(rules)), [rule_name(rule) for rule in rules], rotation=0 if len(rules) < 8 else 45)
    axes.set(xlabel="Edges selected", ylabel=view.metric)
    figure.legend(loc="outside right upper")
    return figure


def _draw_null(view: TargetView, null: np.ndarray) -> Figure:
    figure = new_figure(2.0, 4.5)
    axes = figure.subplots()
    axes.hist(null, bins=min(40, 5 + len(null) // 10), color=GREY, label="Permuted")
    axes.axvline(view.target.statistic, color=BLUE, label="Data")
    axes.set(xlabel=view.metric, ylabel="Permutations")
    figure.legend(loc="outside upper right", ncols=2)
    return figure
