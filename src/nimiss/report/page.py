"""What a report is made of. Each command's module has `compose(findings) -> Page`."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure


@dataclass(frozen=True)
class Plot:
    name: str  # of the file under figures/: letters, digits and hyphens
    caption: str
    draw: Callable[[], Figure]


@dataclass(frozen=True)
class Table:
    caption: str
    rows: pd.DataFrame  # a few dozen at most: the folder has the rest


@dataclass(frozen=True)
class Bullets:
    items: list[str]


Block = str | Plot | Table | Bullets  # text is a paragraph, and is always escaped


@dataclass(frozen=True)
class Page:
    """Every report reads in this order. The headline, cautions and notes come from the findings."""

    title: str
    finding: list[Block]  # its first Plot is the main figure
    people: list[Block]  # who was used and what was missing
    sections: dict[str, list[Block]] = field(default_factory=dict)  # further results, by heading
    assumptions: list[str] = field(default_factory=list)  # and what would change the conclusion
    methods: str = ""  # a paragraph for a manuscript; a key of references.toml, as @key, cites it
