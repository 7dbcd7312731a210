"""Figures of one outcome: its course over time, and its coefficients."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from nimiss.lme.summary import Summary, Trajectories
from nimiss.report.brain.networks import short
from nimiss.report.lme.tables import coefficient_order
from nimiss.report.page import Plot
from nimiss.report.style import ANALYSIS_COLOURS, ANALYSIS_NAMES, GREY, new_figure

_MOST_PEOPLE = 150  # lines in a panel
_PANELS_ACROSS = 4


def trajectory_plot(trajectories: Trajectories, note: str = "") -> Plot:
    caption = (
        f"{trajectories.outcome} by {trajectories.time}. Grey lines are people (at most {_MOST_PEOPLE} a panel). Bold "
        "lines are the fitted means, with 95% intervals, averaged over the model's other variables."
    )
    return Plot("trajectories", caption + note, partial(_draw_trajectories, trajectories))


def coefficient_plot(summary: Summary) -> Plot:
    caption = (
        "Each estimate with its 95% interval. So that terms in different units share an axis, each row is divided by "
        "its standard error from the available data."
    )
    return Plot("coefficients", caption, partial(_draw_coefficients, summary))


def _draw_trajectories(trajectories: Trajectories) -> Figure:
    groups = trajectories.curves.groupby("group", sort=False)
    across = min(len(groups), _PANELS_ACROSS)
    down = -(-len(groups) // across)
    figure = new_figure(0.9 + 2.3 * down, 7.0 if across > 1 else 4.8)
    panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False)
    for axes, (level, curves) in zip(panels.flat, groups, strict=False):
        points = trajectories.points[trajectories.points.group == level]
        _people_lines(axes, points)
        for analysis, curve in curves.groupby("analysis", sort=False):
            _fitted_mean(axes, curve, points.time, analysis)
        if trajectories.group:
            axes.set_title(f"{short(trajectories.group)} {short(str(level))} (n = {points.person.nunique():,})")
        if ticks := trajectories.ticks:
            slanted = sum(map(len, ticks.values())) * across > 70
            axes.set_xticks(list(ticks), [short(text) for text in ticks.values()], rotation=90 * slanted)
        axes.set_xlabel(short(trajectories.time, 40))
    for axes in panels.flat[len(groups) :]:
        axes.set_axis_off()
    for axes in panels[:, 0]:
        axes.set_ylabel(short(trajectories.outcome, 36))
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


def _fitted_mean(axes: Axes, curve: pd.DataFrame, seen: pd.Series, analysis: str) -> None:
    """Only over the times at which this group was seen."""
    if seen.empty:
        return
    times = np.unique(curve.time.clip(seen.min(), seen.max()))
    mean, low, high = (np.interp(times, curve.time, curve[name]) for name in ("mean", "low", "high"))
    colour, style = ANALYSIS_COLOURS[analysis], "-" if analysis == "available" else "--"
    axes.fill_between(times, low, high, color=colour, alpha=0.25, linewidth=0, zorder=2)
    axes.plot(times, mean, style, color=colour, linewidth=1.8, label=ANALYSIS_NAMES[analysis])
    if len(times) == 1:
        axes.errorbar(times, mean, [mean - low, high - mean], fmt="o", color=colour, markersize=4)


def _people_lines(axes: Axes, points: pd.DataFrame) -> None:
    people = points.person.unique()
    shown = points[points.person.isin(people[:: max(1, -(-len(people) // _MOST_PEOPLE))])]
    means = shown.groupby(["person", "time"], as_index=False).value.mean()  # over the conditions of a visit
    lines = np.split(means[["time", "value"]].to_numpy(), np.flatnonzero(np.diff(means.person)) + 1)
    axes.add_collection(LineCollection(lines, colors=GREY, linewidths=0.4, alpha=0.5, zorder=1))
    axes.plot(means.time, means.value, ".", color=GREY, markersize=3.5, alpha=0.7, markeredgewidth=0, zorder=1)


def _draw_coefficients(summary: Summary) -> Figure:
    names = coefficient_order(summary)
    names = [name for name in names if "(Intercept)" not in name and f"avg({name})" not in names] or names
    units = np.array([summary.analyses["available"].t_tests[name].se[0] for name in names])
    figure = new_figure(1.0 + 0.17 * len(names) * len(summary.analyses), 5.5)
    axes = figure.subplots()
    for place, (key, analysis) in enumerate(summary.analyses.items()):
        tests = [analysis.t_tests[name] for name in names]
        estimate, low, high = np.array([[test.estimate, *test.interval()] for test in tests])[..., 0].T / units
        y = np.arange(len(names)) + 0.3 * place - 0.15 * (len(summary.analyses) - 1)
        axes.hlines(y, low, high, color=ANALYSIS_COLOURS[key])
        axes.plot(estimate, y, "os"[place], color=ANALYSIS_COLOURS[key], markersize=4, label=ANALYSIS_NAMES[key])
    axes.axvline(0, color="black", linewidth=0.5)
    axes.set_yticks(range(len(names)), [short(name, 40) for name in names])
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel="Estimate, in standard errors")
    figure.legend(loc="outside upper right", ncols=2)
    return figure
