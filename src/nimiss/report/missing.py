"""Figures of what is missing, which every report shares: patterns, retention, visits by age, and the flow."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from nimiss.data.visits import Visits, pattern_counts
from nimiss.errors import counted
from nimiss.report.brain.networks import short
from nimiss.report.page import Block, Plot
from nimiss.report.style import BLACK, BLUE, GREY, ORANGE, PALETTE, SKY, VERMILION, new_figure

_MOST_PATTERNS = 14
_MOST_LINES = 600  # people drawn by age; more would be a solid block
_ABSENT = "#E6E6E6"
_MARKERS = "osD^vP"


def visit_blocks(visits: Visits, age: pd.Series | np.ndarray | None = None) -> list[Block]:
    """`age` has a value for each row of the table. Default: the table's own column of age or time."""
    blocks: list[Block] = [visit_summary(visits), pattern_plot(visits.seen, visits.usable, visits.planned, "visit")]
    if len(visits.planned) > 1:
        blocks.append(retention_plot(visits))
    return [*blocks, *age_plots(visits, age)]


def scan_blocks(present: np.ndarray, tasks: Sequence[str], before: np.ndarray | None = None) -> list[Block]:
    """`present` is people × tasks, and `before` the same before scans were excluded for motion."""
    complete = int(present.all(axis=1).sum())
    text = (
        f"Of {counted(len(present), 'person', 'people')}, {complete:,} ({complete / len(present):.0%}) have every scan."
        f" {int((~present).sum()):,} of {counted(present.size, 'scan')} ({(~present).mean():.0%}) are missing."
    )
    if len(tasks) == 1:
        return [text]
    return [text, pattern_plot(present if before is None else before, present, tasks, "task")]


def visit_summary(visits: Visits) -> str:
    people = len(visits.people)
    never = visits.last_seen < 0
    whole = int(visits.usable.all(axis=1).sum())
    text = (
        f"Of {counted(people, 'person', 'people')}, {whole:,} ({whole / people:.0%}) have usable data at every planned "
        f"visit. {int((visits.dropped_out & ~never).sum()):,} dropped out before the last, and "
        f"{int((visits.has_gap & ~visits.dropped_out).sum()):,} missed a visit but stayed to the end."
    )
    return f"{text} {int(never.sum()):,} had no usable data at any planned visit." if never.any() else text


def pattern_plot(before: np.ndarray, after: np.ndarray, labels: Sequence[str], noun: str) -> Plot:
    patterns = pattern_counts(before, after)
    caption = f"Patterns of missing data. Each row is a pattern, with a filled cell where that {noun} has data."
    if len(patterns) > _MOST_PATTERNS:
        caption += f" These are the {_MOST_PATTERNS} commonest of {len(patterns):,}."
        patterns = patterns.loc[patterns[["n", "n_after_exclusion"]].max(axis=1).nlargest(_MOST_PATTERNS).index]
    return Plot("missing-patterns", caption, partial(_draw_patterns, patterns.sort_index(), labels, noun))


def retention_plot(visits: Visits, groups: Mapping[str, Mapping[str, np.ndarray]] | None = None) -> Plot:
    """`groups` gives, for each covariate, a mask over people for each of its levels."""
    caption = "The share of people with usable data at each planned visit" + (
        ", overall and by group." if groups else "."
    )
    return Plot("retention", caption, partial(_draw_retention, visits, groups or {}))


def age_plots(visits: Visits, age: pd.Series | np.ndarray | None = None) -> list[Plot]:
    """Each person's visits by age (Figure 5 of Matta et al.), if there are ages to draw."""
    ages = visits.age if age is None else age
    if ages is None or not (visits.observed & np.isfinite(np.asarray(ages, dtype=float))).any():
        return []
    name = str(getattr(ages, "name", None) or "age")
    caption = f"Each line is one person's visits, in order of {name} at the first."
    if len(visits.people) > _MOST_LINES:
        caption += f" At most {_MOST_LINES} people are drawn, evenly spread over that order."
    return [Plot("visits-by-age", caption, partial(_draw_ages, visits, np.asarray(ages, dtype=float), name))]


def flow_plot(steps: Sequence[tuple[str, int]]) -> Plot:
    """Each step is the text of its box, and how many are left."""
    return Plot("flow", "How many were left after each step.", partial(_draw_flow, steps))


def _label_columns(axes: Axes, labels: Sequence[str], room: int) -> None:
    """Labels along x, slanted if more than `room` characters would have to fit."""
    step = -(-len(labels) // 20)
    shown = [short(label) for label in labels[::step]]
    slanted = len(shown) * (max(map(len, shown)) + 1) > room
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    axes.set_xticks(range(0, len(labels), step), shown, **slant)


def _draw_patterns(patterns: pd.DataFrame, labels: Sequence[str], noun: str) -> Figure:
    excludes = (patterns["n"] != patterns["n_after_exclusion"]).any()
    figure = new_figure(max(1.8, 1.0 + (0.28 if excludes else 0.2) * len(patterns)))
    grid, bars = figure.subplots(1, 2, sharey=True, width_ratios=[min(0.12 + 0.07 * len(labels), 1.5), 1])
    cells = np.array([[int(digit) for digit in pattern] for pattern in patterns["pattern"]])
    corners = [np.arange(size + 1) - 0.5 for size in cells.shape[::-1]]
    colours = ListedColormap([_ABSENT, BLUE])
    grid.pcolormesh(*corners, cells, cmap=colours, vmin=0, vmax=1, edgecolors="white", linewidth=1.5)
    _label_columns(grid, labels, room=min(6 * len(labels), 60))
    grid.set(yticks=[], ylim=(len(patterns) - 0.5, -0.5), xlabel=noun.capitalize())
    grid.spines[:].set_visible(False)
    grid.tick_params(length=0)
    series = [("n", -0.2, SKY, "Before exclusion"), ("n_after_exclusion", 0.2, BLUE, "After exclusion")]
    for column, offset, colour, label in series if excludes else [("n", 0.0, BLUE, "")]:
        places = np.arange(len(patterns)) + offset
        drawn = bars.barh(places, patterns[column], 0.4 if excludes else 0.7, color=colour, label=label)
        bars.bar_label(drawn, [f"{count:,}" for count in patterns[column]], padding=2, fontsize=7)
    bars.set_xlabel("People")
    bars.margins(x=0.1)
    bars.xaxis.get_major_locator().set_params(integer=True)
    if excludes:
        figure.legend(loc="outside upper right", ncols=2)
    return figure


def _draw_retention(visits: Visits, groups: Mapping[str, Mapping[str, np.ndarray]]) -> Figure:
    figure = new_figure(2.7, width=7.0 if groups else 4.5)
    overall, *others = figure.subplots(1, 1 + len(groups), sharey=True, squeeze=False)[0]
    staying = visits.last_seen[:, None] >= np.arange(len(visits.planned))
    overall.plot(100 * visits.usable.mean(axis=0), "o-", color=BLUE, label="With usable data", zorder=3)
    if (visits.seen != visits.usable).any():
        overall.plot(100 * visits.seen.mean(axis=0), "s--", color=SKY, label="Seen, before exclusion")
    if visits.has_gap.any():
        overall.plot(100 * staying.mean(axis=0), "^:", color=GREY, label="Not yet dropped out")
    overall.set(ylabel="People (%)", ylim=(0, 104), title="Everyone" if groups else "")
    for axes, (name, levels) in zip(others, groups.items(), strict=True):
        for (level, people), colour, marker in zip(levels.items(), PALETTE, _MARKERS, strict=False):
            label = f"{short(level, 16)} (n = {people.sum():,})"
            axes.plot(100 * visits.usable[people].mean(axis=0), color=colour, marker=marker, markersize=4, label=label)
        axes.set_title(short(name))
    for axes in (overall, *others):
        _label_columns(axes, visits.planned, room=80 // (1 + len(groups)))
        axes.set_xlabel("Visit")
        axes.legend(fontsize=7)
    return figure


def _draw_ages(visits: Visits, ages: np.ndarray, name: str) -> Figure:
    rows = visits.observed & np.isfinite(ages)
    spans = pd.Series(ages[rows]).groupby(visits.person[rows]).agg(["min", "max"]).sort_values(["min", "max"])
    spans["place"] = np.arange(len(spans)) + 1
    drawn = spans.iloc[np.linspace(0, len(spans) - 1, min(len(spans), _MOST_LINES)).round().astype(int)]
    place = drawn["place"].reindex(visits.person).to_numpy()
    figure = new_figure(float(np.clip(1.5 + 0.03 * len(drawn), 2.2, 4.5)))
    axes = figure.subplots()
    size = float(np.clip(900 / len(drawn), 2, 14))
    lines = np.stack([drawn[["min", "place"]], drawn[["max", "place"]]], axis=1)
    axes.add_collection(LineCollection(list(lines), colors=GREY, linewidths=size / 20 + 0.1, zorder=1))
    complete = visits.complete[visits.person]
    for chosen, colour, marker, label in (
        (visits.kept & complete, ORANGE, "o", "Complete case"),
        (visits.kept & ~complete, BLUE, "o", "Other people"),
        (visits.excluded, BLACK, "x", "Excluded"),
    ):
        if (chosen := chosen & rows & np.isfinite(place)).any():
            width, area = (0.7, 2 * size) if marker == "x" else (0, size)
            axes.scatter(ages[chosen], place[chosen], area, color=colour, marker=marker, linewidths=width, label=label)
    axes.set(xlabel=name, ylabel="People")
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside upper right", ncols=3, markerscale=(14 / size) ** 0.5)
    return figure


def _draw_flow(steps: Sequence[tuple[str, int]]) -> Figure:
    figure = new_figure(0.55 * len(steps) + 0.1, width=4.5)
    axes = figure.subplots()
    axes.set(xlim=(0, 1), ylim=(len(steps) - 0.6, -0.4))
    axes.set_axis_off()
    box = {"boxstyle": "round,pad=0.5", "facecolor": "#EAF3F9", "edgecolor": BLUE}
    for place, (text, count) in enumerate(steps):
        axes.text(0.5, place, text, ha="center", va="center", bbox=box)
        if place:
            axes.annotate("", (0.5, place - 0.23), (0.5, place - 0.77), arrowprops={"arrowstyle": "->", "color": GREY})
            if (lost := steps[place - 1][1] - count) > 0:
                axes.text(0.53, place - 0.5, f"−{lost:,}", va="center", color=VERMILION)
    return figure
