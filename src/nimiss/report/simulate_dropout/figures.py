"""Figures of the dropout simulation: Figures 1 and 2 of Matta et al., retention and power."""

from collections.abc import Iterator
from itertools import product
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from nimiss.options.simulate_dropout import DropoutOptions
from nimiss.report.style import ANALYSIS_COLOURS, ANALYSIS_NAMES, BLACK, GREEN, GREY, PINK, VERMILION, new_figure
from nimiss.simulate.dropout_summary import (
    MECHANISM_NAMES,
    TARGET_POWER,
    effect_of_interest,
    margin_of_error,
    smoothed,
)

SYMBOLS = {"beta1": "β₁", "beta2": "β₂", "beta3": "β₃", "psi11": "ψ₁₁", "psi22": "ψ₂₂", "rho21": "ρ₂₁"}
_MEANINGS = {
    "beta1": "intercept",
    "beta2": "slope",
    "beta3": "difference in slope",
    "psi11": "SD of intercepts",
    "psi22": "SD of slopes",
    "rho21": "correlation",
}
_SHORT_NAMES = {"covariate": "Group", "auxiliary": "Unrelated", "mar": "MAR", "mnar": "MNAR"}
_LINES = ("-", "--", ":", "-.")
_FEWEST_TO_SMOOTH, _MOST_INTERVALS = 50, 1000


def _legend(figure: Figure, columns: int = 4) -> Figure:
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=columns)
    return figure


def _by_parameter(figure: Figure, summary: pd.DataFrame) -> Iterator[tuple[Axes, str, pd.DataFrame]]:
    parameters = summary["parameter"].unique()
    for position, parameter in enumerate(parameters):
        axes = figure.add_subplot(1 + (len(parameters) > 3), min(len(parameters), 3), position + 1)
        axes.set_title(f"{SYMBOLS[parameter]}, {_MEANINGS[parameter]}")
        axes.set_ylabel("" if position % 3 else "Bias")
        axes.axhline(0, color=GREY, linewidth=0.6)
        yield axes, parameter, summary[summary["parameter"] == parameter]


def _by_mechanism(figure: Figure, table: pd.DataFrame) -> Iterator[tuple[Axes, pd.DataFrame]]:
    groups = table.groupby("mechanism", sort=False)
    for axes, (mechanism, rows) in zip(
        figure.subplots(1, len(groups), sharey=True, squeeze=False)[0], groups, strict=True
    ):
        axes.set_title(fill(MECHANISM_NAMES[str(mechanism)], 72 // len(groups)))
        axes.set_ylim(0, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        yield axes, rows


def _style(analysis: str) -> dict:
    return {"color": ANALYSIS_COLOURS[analysis], "label": ANALYSIS_NAMES[analysis], "markersize": 4}


def bias_by_mechanism(summary: pd.DataFrame, options: DropoutOptions) -> Figure:
    figure, places = new_figure(4.2), np.arange(len(options.mechanism))
    for axes, _, rows in _by_parameter(figure, summary):
        for shift, marker, (analysis, own) in zip((-0.12, 0.12), "os", rows.groupby("analysis"), strict=True):
            axes.errorbar(places + shift, own["bias"], 2 * own["mc_error"], fmt=marker, **_style(str(analysis)))
        axes.set_xticks(places, [_SHORT_NAMES[mechanism] for mechanism in options.mechanism], fontsize=7)
        axes.set_xlim(-0.5, len(places) - 0.5)
    return _legend(figure)


def bias_by_strength(summary: pd.DataFrame, studies: pd.DataFrame, options: DropoutOptions) -> Figure:
    figure, (low, high) = new_figure(4.8), options.strength_ranges[0]
    for axes, parameter, rows in _by_parameter(figure, summary):
        for (mechanism, line), analysis in product(zip(options.mechanism, _LINES, strict=False), ANALYSIS_NAMES):
            own, draws = (t[(t["mechanism"] == mechanism) & (t["analysis"] == analysis)] for t in (rows, studies))
            strengths, bias, error = own[["strength", "bias", "mc_error"]].to_numpy().T
            draws = draws[["strength", parameter]].dropna()
            if low < high and len(draws) >= _FEWEST_TO_SMOOTH:
                strengths = np.linspace(draws["strength"].min(), draws["strength"].max(), 25)
                means, error = smoothed(draws["strength"].to_numpy(), draws[parameter].to_numpy(), strengths)
                bias = means - getattr(options, parameter)
            colour, label = ANALYSIS_COLOURS[analysis], f"{_SHORT_NAMES[mechanism]}, {analysis}"
            axes.plot(strengths, bias, line, color=colour, label=label)
            axes.fill_between(strengths, bias - 2 * error, bias + 2 * error, color=colour, alpha=0.2, linewidth=0)
        axes.set_xlabel("Strength (log odds)")
    return _legend(figure, len(options.mechanism))


def power(summary: pd.DataFrame, options: DropoutOptions) -> Figure:
    figure = new_figure(3.0)
    for axes, rows in _by_mechanism(figure, summary[summary["parameter"] == effect_of_interest(options)]):
        for line, (analysis, own) in zip(("o-", "s--"), rows.groupby("analysis"), strict=True):
            axes.errorbar(own["subjects"], own["power"], 2 * own["power_mc_error"], fmt=line, **_style(str(analysis)))
        axes.axhline(TARGET_POWER, color=GREY, linestyle=":")
        axes.set_xlabel("People recruited")
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    figure.axes[0].set_ylabel("Power")
    return _legend(figure)


def retention(table: pd.DataFrame, options: DropoutOptions) -> Figure:
    figure = new_figure(2.6)
    for axes, rows in _by_mechanism(figure, table):
        for colour, (level, own) in zip((GREEN, PINK), rows.groupby("level"), strict=True):
            is_group = own["by"].iloc[0] == "group"
            label, line = (f"Group {level}", "o-") if is_group else (f"Unrelated variable {level}", "s--")
            axes.errorbar(own["wave"], own["retained"], 2 * own["mc_error"], fmt=line, color=colour, label=label, ms=3)
        axes.set_xlabel("Time")
        if len(options.waves) <= 6:
            axes.set_xticks(options.waves)
    figure.axes[0].set_ylabel("Seen")
    return _legend(figure)


def intervals(studies: pd.DataFrame, options: DropoutOptions) -> Figure:
    figure, parameter = new_figure(4.0), effect_of_interest(options)
    symbol, truth = SYMBOLS[parameter], getattr(options, parameter)
    grid = figure.subplots(2, 2, sharex="row", sharey="row", height_ratios=(2, 3))
    studies = studies.dropna(subset=parameter)
    bins = np.histogram_bin_edges(studies[f"{parameter}_se"], 40).tolist()
    for (above, below), analysis in zip(grid.T, ANALYSIS_NAMES, strict=True):
        own = studies[studies["analysis"] == analysis].sort_values(parameter)
        estimates, margins = own[parameter].to_numpy(), margin_of_error(own, parameter, options.alpha).to_numpy()
        missed = np.abs(estimates - truth) > margins
        above.hist(own[f"{parameter}_se"], bins, color=ANALYSIS_COLOURS[analysis])
        above.set(title=ANALYSIS_NAMES[analysis], xlabel=f"Standard error of {symbol}")
        drawn = np.arange(0, len(own), 1 + (len(own) - 1) // _MOST_INTERVALS if len(own) else 1)
        for chosen, colour in ((drawn[~missed[drawn]], "0.78"), (drawn[missed[drawn]], VERMILION)):
            ends = estimates[chosen] + np.outer((-1, 1), margins[chosen])
            below.vlines(chosen + 1, *ends, color=colour, linewidth=0.5)
        below.plot(drawn + 1, estimates[drawn], color=ANALYSIS_COLOURS[analysis])
        below.axhline(truth, color=BLACK, linewidth=0.6)
        covered = f"{np.sum(~missed):,} of {len(own):,} cover the truth" if len(own) else "No study could be fitted"
        below.set(title=covered, xlabel="Study")
    grid[0, 0].set_ylabel("Studies")
    grid[1, 0].set_ylabel(symbol)
    return figure
