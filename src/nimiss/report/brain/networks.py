"""Figures of one value for each edge: a matrix, and the strongest edges as lines between their nodes."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from nimiss.data.space import Edges
from nimiss.report.page import Plot
from nimiss.report.style import DIVERGING, GREY, PALETTE, new_figure

MOST_LINES = 150
_MOST_TICKS = 40
_MOST_PIXELS = 500  # a side: more nodes than this would fall between the pixels of the figure
_MARKERS = "os^DvP"


def matrix_plot(edges: Edges, values: np.ndarray, name: str, caption: str, label: str) -> Plot:
    """Nodes × nodes, sorted by network, beside the mean for each pair of networks. NaN is grey."""

    def draw() -> Figure:
        order, networks, starts = _by_network(edges)
        matrix = _as_matrix(edges, values)[np.ix_(order, order)]
        paired = 1 < len(networks) <= _MOST_TICKS
        figure = new_figure(4.0) if paired else new_figure(4.6, 4.6)
        figure.set_layout_engine("compressed")
        panels = figure.subplots(1, 1 + paired, squeeze=False)[0]
        _image(panels[0], _pooled(matrix), len(matrix), label)
        if paired:
            stops = np.append(starts[1:], len(order))
            _ticks(panels[0], (starts + stops + 1) / 2, networks)
            for line in (panels[0].axhline, panels[0].axvline):
                for start in starts[1:]:
                    line(start + 0.5, color="black", linewidth=0.3)
            _image(panels[1], _block_means(matrix, starts), len(networks), "Mean over the edges")
            _ticks(panels[1], np.arange(len(networks)) + 1, networks)
        elif len(order) <= _MOST_TICKS:
            _ticks(panels[0], np.arange(len(order)) + 1, [edges.node_names[node] for node in order])
        else:
            panels[0].set(xlabel="Node", ylabel="Node")
        return figure

    return Plot(name, caption, draw)


def connectome_plot(edges: Edges, values: np.ndarray, name: str, caption: str, label: str) -> Plot:
    """The edges furthest from zero: in a glass brain where nodes have coordinates, else across a ring of nodes."""
    strength = np.abs(np.nan_to_num(values, posinf=0, neginf=0))
    count = int(np.count_nonzero(strength))
    shown = np.argsort(strength, kind="stable")[len(strength) - min(count, MOST_LINES) :]
    if count > MOST_LINES:
        caption += f" The {MOST_LINES} strongest of {count:,} edges are drawn."

    def draw() -> Figure:
        colours = _colours(values[shown])
        first, second = (end[shown] for end in edges.ends())
        sizes = 3 + 45 * _degrees(first, second, len(edges.node_names))
        figure = new_figure(5.0 if edges.coordinates is None else 2.9)
        axes = figure.subplots()
        axes.set_axis_off()
        (_ring if edges.coordinates is None else _glass_brain)(axes, edges, shown, values, colours, sizes)
        figure.colorbar(colours, ax=axes, label=label, shrink=0.5, aspect=25)
        return figure

    return Plot(name, caption, draw)


def _as_matrix(edges: Edges, values: np.ndarray) -> np.ndarray:
    first, second = edges.ends()
    matrix = np.full((len(edges.node_names),) * 2, np.nan, np.float32)
    matrix[first, second] = matrix[second, first] = values
    return matrix


def short(text: str, most: int = 22) -> str:
    """A name that fits beside an axis. The end of a name often tells it from its neighbours."""
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


def _by_network(edges: Edges) -> tuple[np.ndarray, list[str], np.ndarray]:
    """The nodes in order, the networks as they first occur, and where each starts."""
    of_node = edges.networks or ("",) * len(edges.node_names)
    number = {network: at for at, network in enumerate(dict.fromkeys(of_node))}
    codes = np.array([number[network] for network in of_node])
    order = np.argsort(codes, kind="stable")
    return order, list(number), np.searchsorted(codes[order], np.arange(len(number)))


def _pooled(matrix: np.ndarray) -> np.ndarray:
    """Keep the value furthest from zero in each block, so that no single edge is lost."""
    starts = np.arange(0, len(matrix), -(-len(matrix) // _MOST_PIXELS))
    high, low = (pick.reduceat(pick.reduceat(matrix, starts), starts, axis=1) for pick in (np.fmax, np.fmin))
    return np.where(high >= -low, high, low)


def _block_means(matrix: np.ndarray, starts: np.ndarray) -> np.ndarray:
    known = np.isfinite(matrix)
    total, count = (
        np.add.reduceat(np.add.reduceat(part, starts, dtype=float), starts, axis=1)
        for part in (np.where(known, matrix, 0), known)
    )
    return np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0)


def _colours(values: np.ndarray) -> ScalarMappable:
    finite = values[np.isfinite(values)]
    top = float(np.abs(finite).max(initial=0)) or 1.0
    signed = finite.min(initial=0) < 0
    colours = colormaps[DIVERGING if signed else "Reds"].with_extremes(bad="#D9D9D9")
    return ScalarMappable(Normalize(-top if signed else 0, top), colours)


def _image(axes: Axes, matrix: np.ndarray, side: int, label: str) -> None:
    colours = _colours(matrix)
    extent = (0.5, side + 0.5, side + 0.5, 0.5)
    image = axes.imshow(matrix, cmap=colours.cmap, extent=extent, interpolation="nearest")
    image.set_norm(colours.norm)
    axes.spines[:].set(visible=True, linewidth=0.5)
    ticks = MaxNLocator(3, steps=[1, 2, 5, 10])
    axes.figure.colorbar(image, ax=axes, label=label, shrink=0.7, aspect=25, location="top", ticks=ticks)


def _ticks(axes: Axes, positions: np.ndarray, names: list[str]) -> None:
    labels, size = [short(name) for name in names], 7 if len(names) <= 20 else 5
    axes.set_xticks(positions, labels, rotation=90, fontsize=size)
    axes.set_yticks(positions, labels, fontsize=size)
    axes.tick_params(length=0)


def _degrees(first: np.ndarray, second: np.ndarray, nodes: int) -> np.ndarray:
    degrees = np.bincount(np.concatenate([first, second]), minlength=nodes)
    return degrees / max(1, degrees.max())


def _ring(
    axes: Axes, edges: Edges, shown: np.ndarray, values: np.ndarray, colours: ScalarMappable, sizes: np.ndarray
) -> None:
    order, networks, starts = _by_network(edges)
    angles = np.empty(len(order))
    angles[order] = np.pi / 2 - 2 * np.pi * (np.arange(len(order)) + 0.5) / len(order)
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    first, second = (points[end[shown]] for end in edges.ends())
    codes = [Path.MOVETO, Path.CURVE3, Path.CURVE3]
    arcs = [Path([one, (one + other) * 0.25, other], codes) for one, other in zip(first, second, strict=True)]
    axes.add_collection(PathCollection(arcs, facecolors="none", edgecolors=colours.to_rgba(values[shown]), lw=0.8))
    for at, members in enumerate(np.split(order, starts[1:])):
        colour = PALETTE[at % len(PALETTE)] if len(networks) > 1 else GREY
        axes.scatter(points[members, 0], points[members, 1], sizes[members], color=colour, linewidths=0, zorder=3)
    if 1 < len(networks) <= _MOST_TICKS:
        labels = [(angles[members].mean(), networks[at]) for at, members in enumerate(np.split(order, starts[1:]))]
    else:
        labels = [(angles[node], edges.node_names[node]) for node in _busiest_apart(sizes, order)]
    for angle, text in labels:
        left = np.cos(angle) < 0
        turn = {"rotation": np.degrees(angle) + 180 * left, "ha": "right" if left else "left", "va": "center"}
        axes.text(1.05 * np.cos(angle), 1.05 * np.sin(angle), short(text), turn, rotation_mode="anchor", fontsize=6.5)
    axes.set(xlim=(-1.1, 1.1), ylim=(-1.1, 1.1), aspect="equal")


def _busiest_apart(sizes: np.ndarray, order: np.ndarray) -> list[int]:
    """The nodes to name: the busiest, as far as their names do not overlap."""
    chosen: list[int] = []
    for place in np.argsort(-sizes[order], kind="stable"):
        if len(chosen) < _MOST_TICKS and all(abs(place - other) > len(order) / 100 for other in chosen):
            chosen.append(int(place))
    return [int(order[place]) for place in chosen]


def _glass_brain(
    axes: Axes, edges: Edges, shown: np.ndarray, values: np.ndarray, colours: ScalarMappable, sizes: np.ndarray
) -> None:
    from nilearn.plotting.glass_brain import plot_brain_schematics

    assert edges.coordinates is not None
    order, networks, starts = _by_network(edges)
    styles = [(PALETTE[at % len(PALETTE)], _MARKERS[at // len(PALETTE) % len(_MARKERS)]) for at in range(len(networks))]
    styles = styles if len(networks) > 1 else [(GREY, "o")]
    ends = np.column_stack([end[shown] for end in edges.ends()])
    for direction, plane, left, width in (("x", [1, 2], 0, 0.38), ("y", [0, 2], 0.38, 0.31), ("z", [0, 1], 0.69, 0.31)):
        view = axes.inset_axes((left, 0, width, 1), aspect="equal")
        view.set_axis_off()
        bounds = plot_brain_schematics(view, direction, alpha=0.25)
        points = edges.coordinates[:, plane]
        lines = [Path(pair) for pair in points[ends]]
        view.add_collection(PathCollection(lines, facecolors="none", edgecolors=colours.to_rgba(values[shown]), lw=0.7))
        for (colour, marker), members in zip(styles, np.split(order, starts[1:]), strict=True):
            across, up = points[members].T
            view.scatter(across, up, sizes[members] / 1.5, color=colour, marker=marker, lw=0, zorder=3)
        view.set(xlim=bounds[:2], ylim=bounds[2:])
        for side, x in (("L", 0.03), ("R", 0.93)) if direction != "x" else ():
            view.text(x, 0.95, side, transform=view.transAxes)
    if 1 < len(networks) <= _MOST_TICKS:
        keys = [Line2D([], [], color=colour, marker=marker, linestyle="", markersize=4) for colour, marker in styles]
        names = [short(network) for network in networks]
        axes.figure.legend(keys, names, loc="outside lower center", ncols=min(6, len(keys)), fontsize=7)
