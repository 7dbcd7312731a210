"""One look for every figure, in colours that colour-blind readers can tell apart (Okabe and Ito)."""

from typing import Any

from cycler import cycler
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, PINK, SKY, VERMILION, YELLOW, BLACK = PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#F0E442",
    "#000000",
)
GREY = "#8C8C8C"
ANALYSIS_COLOURS = {"available": BLUE, "complete": ORANGE}
ANALYSIS_NAMES = {"available": "Available data", "complete": "Complete cases"}
DIVERGING = "RdBu_r"
PAGE_WIDTH = 7.0  # inches: two journal columns

STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "font.size": 8,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals want text that can be edited
    "text.parse_math": False,  # a $ in a column name is text
}


def new_figure(height: float, width: float = PAGE_WIDTH) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")
