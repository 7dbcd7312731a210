"""A Page as one offline HTML file, and its figures as files for a journal."""

import base64
import io
import re
import tomllib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from nimiss.data.findings import Findings
from nimiss.report.page import Page, Plot
from nimiss.report.style import PAGE_WIDTH, STYLE

_PRINT_DPI = 300
_SCREEN_DPI = 130


class _Image(NamedTuple):
    png: bytes
    share: float  # of the page's width, so that text has one size in all figures

    @property
    def encoded(self) -> str:
        return base64.b64encode(self.png).decode()


def plots(findings: Findings) -> list[Plot]:
    return _plots(_compose(findings))


def draw(plot: Plot) -> Figure:
    with _styled():
        return plot.draw()


def write_report(findings: Findings, folder: Path) -> None:
    page = _compose(findings)
    images = {}
    for plot in _plots(page):
        stem = folder / "figures" / plot.name
        stem.parent.mkdir(exist_ok=True)
        figure = draw(plot)
        images[plot.name] = _png(figure, _PRINT_DPI)
        stem.with_suffix(".png").write_bytes(images[plot.name].png)
        figure.set_layout_engine("none")  # laid out once is enough
        with _styled():
            figure.savefig(stem.with_suffix(".pdf"), dpi=_PRINT_DPI, metadata={"CreationDate": None})
    (folder / "report.html").write_text(_render("report.html", findings, page, images), encoding="utf-8")


def notebook_html(findings: Findings) -> str:
    page = _compose(findings)
    images = {plot.name: _png(draw(plot), _SCREEN_DPI) for plot in page.finding if isinstance(plot, Plot)}
    return _render("finding.html", findings, page, images)


def _compose(findings: Findings) -> Page:
    return import_module(f"nimiss.report.{findings.report}").compose(findings)


def _plots(page: Page) -> list[Plot]:
    parts = (page.finding, page.people, *page.sections.values())
    return [block for part in parts for block in part if isinstance(block, Plot)]


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def _png(figure: Figure, dpi: int) -> _Image:
    buffer = io.BytesIO()
    with _styled():
        figure.savefig(buffer, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
    return _Image(buffer.getvalue(), min(1.0, figure.get_figwidth() / PAGE_WIDTH))


def _render(template: str, findings: Findings, page: Page, images: dict[str, _Image]) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("nimiss.report"), autoescape=True)
    environment.filters["cell"] = _cell
    methods, references = _cited(page.methods)
    return environment.get_template(template).render(
        findings=findings, page=page, images=images, methods=methods, references=references
    )


def _cited(text: str) -> tuple[str, list[str]]:
    """The text with each @key as its short citation, and the references that it cites."""
    known = tomllib.loads((files("nimiss.report") / "references.toml").read_text(encoding="utf-8"))
    pattern = re.compile("@(" + "|".join(known) + r")\b")
    references = sorted({known[key][1] for key in pattern.findall(text)})
    return pattern.sub(lambda match: known[match[1]][0], text), references


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "n/a"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) and not isinstance(value, bool) else str(value)
