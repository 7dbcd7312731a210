"""Colours on slices and surfaces."""

import numpy as np
from matplotlib.figure import Figure

from nimiss.data.space import Cifti, Grid, Mesh
from nimiss.report.brain.views import BACKGROUND, View, views_of
from nimiss.report.style import PAGE_WIDTH

_GAP, _TITLE = 8, 0.02  # pixels between views; the height of their titles, as a share of the width
_TALLEST = 5.5  # inches
KEY_HEIGHT = 0.55  # inches left free at the foot, for a colour bar or a legend


def mosaic(space: Grid | Mesh | Cifti, colours: np.ndarray, marked: np.ndarray | None, outline: bool) -> Figure:
    """`colours` is outcomes × RGB, from 0 to 1."""
    outcome, shade, titles = _assembled(views_of(space, marked))
    palette = np.concatenate([colours, [[1, 1, 1], [0.9, 0.9, 0.9]]]).astype(np.float32)
    depth = 0.4 + 0.6 * palette.min(axis=1)  # full shading would change what a strong colour means
    picture = (palette[outcome] * (255 * (1 - depth[outcome] * (1 - shade)))[..., None]).astype(np.uint8)
    picture |= 3  # no eye sees these bits, and they would make the report a fifth larger
    if outline and marked is not None:
        inside = np.append(marked, [False, False])[outcome]
        beside = np.any([np.roll(inside, step, axis) for step in (-1, 1) for axis in (0, 1)], axis=0)
        picture[beside & ~inside] = 0
    height = min(PAGE_WIDTH * outcome.shape[0] / outcome.shape[1], _TALLEST)
    figure = Figure(figsize=(PAGE_WIDTH, height + KEY_HEIGHT))
    axes = figure.add_axes((0, KEY_HEIGHT / (height + KEY_HEIGHT), 1, height / (height + KEY_HEIGHT)))
    axes.imshow(picture, interpolation="none")
    axes.set_axis_off()
    for x, y, title in titles:
        axes.text(x, y, title, ha="center", va="top", fontsize=7)
    return figure


def _assembled(rows: list[list[View]]) -> tuple[np.ndarray, np.ndarray, list[tuple[float, float, str]]]:
    widths = [sum(view.outcome.shape[1] + _GAP for view in row) + _GAP for row in rows]
    heights = [max(view.outcome.shape[0] for view in row) for row in rows]
    width = max(widths)
    title_height = int(_TITLE * max(width, sum(heights) * PAGE_WIDTH / _TALLEST)) + _GAP
    outcome = np.full((sum(heights) + len(rows) * title_height + _GAP, width), BACKGROUND, np.int32)
    shade, titles, top = np.ones(outcome.shape, np.float32), [], _GAP
    for row, used, height in zip(rows, widths, heights, strict=True):
        spare = (width - used) // len(row)
        left = _GAP + spare // 2
        for view in row:
            tall, wide = view.outcome.shape
            place = np.s_[top + (height - tall) // 2 :, left:]
            outcome[place][:tall, :wide], shade[place][:tall, :wide] = view.outcome, view.shade
            titles.append((left + wide / 2, top + height + 3.0, view.title))
            left += wide + _GAP + spare
        top += height + title_height
    return outcome, shade, titles
