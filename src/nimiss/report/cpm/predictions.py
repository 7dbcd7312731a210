"""Predictions against what was observed: a scatter for a number, ROC curves and a confusion matrix for classes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nimiss.report.brain.networks import short
from nimiss.report.style import BLUE, GREY, ORANGE, new_figure

_FALSE_POSITIVES = np.linspace(0, 1, 401)
_MOST_WRITTEN = 12  # classes whose counts fit in their cells


def draw_predictions(by_method: Mapping[str, pd.DataFrame], classes: Sequence[str], label: str) -> Figure:
    """`by_method` has the method that leads, and perhaps one to compare it with."""
    lead = next(iter(by_method.values()))
    if not classes:
        figure = new_figure(3.3, 3.5 * len(by_method))
        panels = figure.subplots(1, len(by_method), sharex=True, sharey=True, squeeze=False)[0]
        for axes, (name, rows), colour in zip(panels, by_method.items(), (BLUE, ORANGE), strict=False):
            _scatter(axes, _first_repeat(rows), colour)
            axes.set(title=short(name, 40), xlabel=f"Observed {label}", ylabel=f"Predicted {label}")
        return figure
    has_curve = len(classes) == 2 and lead["observed"].nunique() == 2
    figure = new_figure(3.2, 7.0 if has_curve else 4.2)
    panels = figure.subplots(1, 1 + has_curve, squeeze=False)[0]
    if has_curve:
        for (name, rows), colour, style in zip(by_method.items(), (BLUE, ORANGE), ("-", "--"), strict=False):
            panels[0].plot(_FALSE_POSITIVES, mean_roc(rows, classes[1]), style, color=colour, label=short(name, 28))
        panels[0].plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
        panels[0].set(xlabel="False positive rate", ylabel=f"True positive rate ({short(classes[1], 28)})", aspect=1)
        panels[0].legend(loc="lower right")
    _confusion(panels[-1], _first_repeat(lead), classes)
    panels[-1].set(xlabel=f"Predicted {label}", ylabel=f"Observed {label}", title=short(next(iter(by_method)), 40))
    return figure


def mean_roc(rows: pd.DataFrame, positive: str) -> np.ndarray:
    """The curve of each repeat's held-out scores, averaged."""
    hits, scores = (rows["observed"].astype(str) == positive).to_numpy(), rows["score"].to_numpy(float)
    parts = rows.groupby("repeat").indices.values() if "repeat" in rows else [slice(None)]
    return np.mean([_roc(hits[part], scores[part]) for part in parts], axis=0)


def _roc(hits: np.ndarray, scores: np.ndarray) -> np.ndarray:
    ranks = np.unique(-scores, return_inverse=True)[1]
    false, true = (np.append(0, np.bincount(ranks, side).cumsum()) / side.sum() for side in (~hits, hits))
    return np.append(0, np.interp(_FALSE_POSITIVES[1:], false, true))


def _first_repeat(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["repeat"] == 1] if "repeat" in rows else rows


def _scatter(axes: Axes, rows: pd.DataFrame, colour: str) -> None:
    observed, predicted = rows["observed"].to_numpy(float), rows["predicted"].to_numpy(float)
    size = float(np.clip(2500 / len(rows), 2, 16))
    axes.scatter(observed, predicted, size, colour, alpha=0.6, linewidths=0, rasterized=len(rows) > 2000)
    span = [observed.min(), observed.max()]
    axes.plot(span, span, ":", color=GREY, linewidth=1)


def _confusion(axes: Axes, rows: pd.DataFrame, classes: Sequence[str]) -> None:
    counts = pd.crosstab(rows["observed"].astype(str), rows["predicted"].astype(str))
    counts = counts.reindex(index=classes, columns=classes, fill_value=0).to_numpy()
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts) if len(classes) <= _MOST_WRITTEN else ():
        text = f"{count:,}\n{shares[row, column]:.0%}" if len(classes) < 6 else f"{count:,}"
        axes.text(column, row, text, ha="center", va="center", color="white" if shares[row, column] > 0.6 else "black")
    names = [short(name, 14) for name in classes]
    axes.set_xticks(range(len(names)), names, rotation=0 if len(names) < 4 else 90)
    axes.set_yticks(range(len(names)), names)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
