"""Figures of a sensitivity analysis: tipping curves, survival of findings, and the methods side by side."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nimiss.report.brain.networks import short
from nimiss.report.style import BLUE, GREY, ORANGE, PAGE_WIDTH, PALETTE, VERMILION, new_figure
from nimiss.sensitivity.summary import MOST_SURVIVED, Summary

MOST_PANELS = 6
_SHIFT_AXIS = "Shift after dropout (SD)"


def shown_shifts(summary: Summary, test: int, outcome: int) -> list[int]:
    """All the shifts of a test, or those that tip it soonest."""
    shifts = np.array(summary.shifts_of(test))
    nearest = np.argsort(np.abs(summary.answers["tipping"]["delta"][outcome, test, shifts]), kind="stable")
    return sorted(shifts[nearest[:MOST_PANELS]])


def _panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    columns = min(count, 3)
    rows = -(-count // columns)
    figure = new_figure(height * rows, min(PAGE_WIDTH, 1.6 + 2.4 * columns))
    panels = list(figure.subplots(rows, columns, squeeze=False, sharex=True, sharey=True).ravel())
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def tipping_curves(summary: Summary, test: int, outcome: int) -> Figure:
    shifts, sd = shown_shifts(summary, test, outcome), summary.sd[outcome]
    points = summary.answers["tipping"]["delta"][outcome, test, shifts] / sd
    reach = float(np.clip(1.25 * np.abs(points[np.abs(points) < 4]).max(initial=2), 1, 5))
    grid = np.linspace(-reach, reach, 201)
    figure, panels = _panels(len(shifts), 2.5)
    for axes, shift, point in zip(panels, shifts, points, strict=True):
        found = summary.shifted(shift, grid * sd, np.full(len(grid), outcome))
        estimate, margin = found.estimate[:, test], summary.margin(found.se[:, test], found.df[:, test])
        axes.fill_between(grid, estimate - margin, estimate + margin, color=BLUE, alpha=0.18, linewidth=0)
        axes.plot(grid, estimate, color=BLUE)
        axes.plot(0, summary.mar.estimate[outcome, test], "o", color=BLUE, markersize=4)
        axes.axhline(0, color="black", linewidth=0.6)
        if abs(point) < reach:
            axes.axvline(point, color=VERMILION, linestyle="--", linewidth=1)
        verdict = "never tips" if np.isinf(point) else f"tips at {point:+.2f} SD"
        who = "Everyone" if summary.shifts[shift].label == "all" else short(summary.shifts[shift].label, 32)
        axes.set(title=f"{who}\n{verdict}", xlabel=_SHIFT_AXIS, xlim=(-reach, reach))
    panels[0].set(ylabel=short(summary.tests[test], 36))
    return figure


def survival_curves(summary: Summary, test: int) -> Figure:
    found, figure = summary.significant[:, test], new_figure(2.5)
    axes = figure.subplots()
    reach = float(np.clip(1.3 * np.quantile(summary.survives(test)[found], 0.95), 1, MOST_SURVIVED))
    grid = np.linspace(0, reach, 400)
    for shift, colour in zip(shown_shifts(summary, test, summary.strongest(test)), PALETTE, strict=False):
        sizes = np.sort(np.abs(summary.answers["tipping"]["delta"][found, test, shift]) / summary.sd[found])
        label = "Everyone" if summary.shifts[shift].label == "all" else short(summary.shifts[shift].label, 32)
        axes.step(grid, len(sizes) - np.searchsorted(sizes, grid), color=colour, label=f" {label}")
    axes.set(xlabel="Shift after dropout, in the worse direction (SD)", xlim=(0, reach), ylim=(0, None))
    axes.set(ylabel=f"{summary.space.noun[1].capitalize()} still significant")
    axes.locator_params(axis="y", integer=True)
    figure.legend(loc="outside right upper", title="Who moves", alignment="left")
    return figure


def methods_forest(summary: Summary, test: int, outcome: int) -> Figure:
    methods = [summary.mar, *summary.models]
    figure = new_figure(0.8 + min(0.28 * len(methods), 8))
    axes = figure.subplots()
    for row, found in enumerate(methods):
        estimate, se, df = (values[outcome, test] for values in (found.estimate, found.se, found.df))
        if np.isnan(estimate):
            reason = f"no estimate: {found.failure(outcome)}"
            axes.text(0.5, row, reason, transform=axes.get_yaxis_transform(), ha="center", va="center", color=GREY)
        else:
            axes.errorbar(estimate, row, xerr=summary.margin(se, df), fmt="o", color=ORANGE if row else BLUE, ms=4)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.axvline(summary.mar.estimate[outcome, test], color=BLUE, linewidth=0.6, linestyle=":")
    axes.set_yticks(range(len(methods)), [found.title for found in methods])
    axes.set(ylim=(len(methods) - 0.5, -0.5), xlabel=short(summary.tests[test], 60))
    return figure


def methods_scatter(summary: Summary, test: int) -> Figure:
    """Estimates are in each outcome's SD, so that outcomes of different units share an axis."""
    models, reference = summary.models[:MOST_PANELS], summary.mar.estimate[:, test] / summary.sd
    figure, panels = _panels(len(models), 2.5)
    dots = {"s": 12 if len(reference) < 300 else 2, "linewidths": 0, "rasterized": True}
    every = -(-len(reference) // 20_000)
    for axes, model in zip(panels, models, strict=True):
        kept, estimate = summary.kept(model, test), model.estimate[:, test] / summary.sd
        found = summary.significant[:, test]
        for members, colour in ((~found, GREY), (kept, BLUE), (found & ~kept, VERMILION)):
            axes.scatter(reference[members][::every], estimate[members][::every], color=colour, **dots)  # type: ignore[arg-type]
        axes.axline((0, 0), slope=1, color="black", linewidth=0.6)
        axes.set(title=model.title, xlabel="Under MAR (SD)")
        axes.locator_params(nbins=5)
    panels[0].set(ylabel="Under this model (SD)")
    return figure
