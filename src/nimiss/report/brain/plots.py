"""One value for each outcome, drawn as suits its space: slices, surfaces, a matrix, a forest or a profile."""

import re
import textwrap
from typing import Any, TypeGuard

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from nimiss.data.space import Cifti, Edges, Grid, Mesh, Space
from nimiss.report.brain.networks import matrix_plot, short
from nimiss.report.page import Plot
from nimiss.report.style import BLUE, DIVERGING, GREY, new_figure

MOST_ROWS = 80  # of a forest plot
_MOST_RUNS = 6  # of numbered outcomes, such as the points along each tract
_MOST_POINTS = 2000  # that a profile draws one by one
_NO_FIT, _FADE = "#8C8C8C", 0.5
_ROW_NAME: dict[str, Any] = {"ha": "right", "va": "center", "fontsize": 6.5}
Interval = tuple[np.ndarray, np.ndarray]


def is_drawn_as_brain(space: Space) -> TypeGuard[Grid | Mesh | Cifti]:
    if isinstance(space, Cifti):
        return bool(space.surfaces) or not space.axis.nvertices
    return isinstance(space, Grid) or (isinstance(space, Mesh) and bool(space.surfaces))


def map_plot(
    space: Space,
    values: np.ndarray,
    name: str,
    caption: str,
    label: str,
    *,
    highlight: np.ndarray | None = None,
    signed: bool = True,
    interval: Interval | None = None,
) -> Plot:
    """What `highlight` leaves out is faded. Without `signed` the scale does not centre on 0. NaN is no fit."""
    values = np.where(np.isfinite(values), values, np.nan)
    if isinstance(space, Edges):
        return matrix_plot(space, values, name, caption, label)
    if is_drawn_as_brain(space):
        caption += brain_note(space) + (" Dark grey has no value." if np.isnan(values).any() else "")
        return Plot(name, caption, lambda: _brain(space, values, label, highlight, signed))
    if runs := _runs(space):
        if isinstance(space, Mesh | Cifti):
            caption += " With --surface, this is drawn on the cortex."
        return Plot(name, caption, lambda: _profile(runs, values, label, highlight, signed, interval, space.noun[0]))
    rows = np.arange(space.size)
    if space.size > MOST_ROWS:
        with np.errstate(divide="ignore", invalid="ignore"):
            strength = np.abs(values) / (1 if interval is None else interval[1] - interval[0])
        rows = np.sort(np.argsort(-strength, kind="stable")[:MOST_ROWS])
        caption += f" The {MOST_ROWS} furthest from zero of {space.size:,} are drawn."
    return Plot(name, caption, lambda: _forest(space.names(rows), rows, values, label, highlight, signed, interval))


def regions_plot(
    space: Grid | Mesh | Cifti, regions: list[tuple[str, str, np.ndarray]], name: str, caption: str
) -> Plot:
    """Each (legend text, colour, bool for each outcome), on the brain."""

    def draw() -> Figure:
        from nimiss.report.brain.mosaic import mosaic

        colours = np.full((space.size, 3), 0.96)
        for _, colour, members in regions:
            colours[members] = to_rgb(colour)
        figure = mosaic(space, colours, np.any([members for _, _, members in regions], axis=0), outline=False)
        keys = [Patch(color=colour, label=text) for text, colour, _ in regions]
        figure.legend(handles=keys, loc="lower center", ncols=len(keys))
        return figure

    return Plot(name, caption + brain_note(space), draw)


def brain_note(space: Space) -> str:
    if not isinstance(space, Grid):
        return ""
    from nimiss.report.brain.views import lies_on_template

    return " Coordinates are in mm, and left is on the left." + " The anatomy is MNI152's." * lies_on_template(space)


def _brain(
    space: Grid | Mesh | Cifti, values: np.ndarray, label: str, highlight: np.ndarray | None, signed: bool
) -> Figure:
    from nimiss.report.brain.mosaic import KEY_HEIGHT, mosaic

    highlight = highlight if highlight is not None and highlight.any() else None  # else all would be faded
    known = values[~np.isnan(values)]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    top = max(-low, high) or 1.0
    scale = Normalize(-top, top) if signed else Normalize(low if low < high else min(0, low), high or 1.0)
    key = ScalarMappable(scale, colormaps[DIVERGING if signed else "viridis"].with_extremes(bad=_NO_FIT))
    colours = key.to_rgba(values)[:, :3]
    if highlight is not None:
        faded = ~highlight & ~np.isnan(values)
        colours[faded] = _FADE + (1 - _FADE) * colours[faded]
    peak = np.abs(values) >= 0.9 * top if signed else None
    figure = mosaic(space, colours, peak if highlight is None else highlight, outline=highlight is not None)
    unit = KEY_HEIGHT / figure.get_figheight()
    figure.colorbar(key, figure.add_axes((0.3, 0.72 * unit, 0.4, 0.16 * unit)), orientation="horizontal")
    figure.text(0.5, 0.08 * unit, label, ha="center")
    return figure


def _runs(space: Space) -> list[tuple[str, int]]:
    """The name and start of each run, where outcomes are numbered positions rather than separate things."""
    if isinstance(space, Mesh | Cifti):
        return [("", 0)]
    if space.size < 25:
        return []
    names = [str(name) for name in space.names()]
    stems = [re.sub(r"[_. -]?\d+$", "", name) for name in names]
    runs = [(stem, at) for at, stem in enumerate(stems) if at == 0 or stem != stems[at - 1]]
    return runs if len(runs) <= _MOST_RUNS else []


def _profile(
    runs: list[tuple[str, int]],
    values: np.ndarray,
    label: str,
    highlight: np.ndarray | None,
    signed: bool,
    interval: Interval | None,
    noun: str,
) -> Figure:
    figure = new_figure(2.6)
    parts = np.split(np.arange(len(values)), [start for _, start in runs[1:]])
    panels = figure.subplots(1, len(runs), sharey=True, squeeze=False, width_ratios=[len(p) + 5 for p in parts])[0]
    many = len(values) > _MOST_POINTS
    for axes, (stem, _), part in zip(panels, runs, parts, strict=True):
        x = part - part[0] + 1
        if interval is not None and not many:
            axes.fill_between(x, interval[0][part], interval[1][part], color=BLUE, alpha=0.15, linewidth=0)
        colour = BLUE if highlight is None else GREY
        axes.plot(x, values[part], "," if many else "-", color=colour, linewidth=1, rasterized=many)
        if highlight is not None:
            shown = highlight[part]
            axes.plot(x[shown], values[part][shown], "o", color=BLUE, markersize=1 if many else 2.5, rasterized=many)
        if signed:
            axes.axhline(0, color="black", linewidth=0.5)
        axes.set(xlabel=f"{short(stem) or noun.capitalize()}, in order")
    panels[0].set(ylabel=short(label, 45))
    return figure


def _forest(
    names: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    label: str,
    highlight: np.ndarray | None,
    signed: bool,
    interval: Interval | None,
) -> Figure:
    columns = np.array_split(np.arange(len(rows)), 1 + (len(rows) > MOST_ROWS // 3))
    label = textwrap.fill(short(label, 60), 60 if len(columns) == 1 else 22)
    figure = new_figure(0.9 + 0.125 * len(columns[0]))
    for axes, part in zip(figure.subplots(1, len(columns), sharex=True, squeeze=False)[0], columns, strict=True):
        shown, y = rows[part], np.arange(len(part))
        colours = np.where(True if highlight is None else highlight[shown], BLUE, np.full(len(part), GREY))
        low, high = (
            (values[shown] * (not signed), values[shown]) if interval is None else (end[shown] for end in interval)
        )
        axes.hlines(y, low, high, colors=colours.tolist(), linewidth=1)
        axes.scatter(values[shown], y, c=colours.tolist(), s=11, linewidths=0, zorder=3)
        if signed:
            axes.axvline(0, color="black", linewidth=0.5)
        # Plain texts draw several times as fast as ticks.
        for row, text in zip(y, names[part], strict=True):
            axes.text(-0.02, row, short(str(text), 36), transform=axes.get_yaxis_transform(), **_ROW_NAME)
        axes.set(yticks=[], ylim=(len(columns[0]) - 0.4, -0.6), xlabel=label)
        axes.locator_params(axis="x", nbins=4)
        axes.spines["left"].set_visible(False)
    return figure
