"""The report of `nimiss impute`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nimiss.data.findings import Findings
from nimiss.errors import counted
from nimiss.impute.details import ConnectomeDetails, FilledColumn, TableDetails
from nimiss.report.brain.networks import short
from nimiss.report.missing import scan_blocks
from nimiss.report.page import Block, Page, Plot, Table
from nimiss.report.style import BLUE, ORANGE, new_figure

MOST_PANELS, PANELS_ACROSS, MOST_ROWS = 16, 4, 40
_PHENOTYPE_METHODS = {
    "pca": "regularised iterative principal component analysis (@josse)",
    "pmm": "predictive mean matching in chained equations (@vanbuuren), as the mean or the commonest class of 10 "
    "chains with 5 passes and 5 donors",
    "forest": "iterated random forests of 100 trees (@stekhoven)",
    "mean": "each column's mean or commonest class",
}
_CONNECTOME_METHODS = {
    "task-average": "the person's mean of that edge over their observed tasks",
    "mean": "the mean of that edge in that task",
    "constant": "the mean of all observed values",
    "rmc": "robust matrix completion (λ = 0.25)",
    "knn": "the mean of the five nearest people who had it",
}
_ONE_VALUE = (
    "Each gap holds one best guess. Guesses vary less than real values and agree too well with the values that they "
    "came from, so standard errors computed from the filled data are too small and correlations can be distorted."
)


def compose(findings: Findings) -> Page:
    details = findings.details
    return _table_page(findings, details) if isinstance(details, TableDetails) else _connectome_page(findings, details)


def _table_page(findings: Findings, details: TableDetails) -> Page:
    accuracy = findings.table("accuracy").sort_values("n_imputed", ascending=False, kind="stable")
    names = {"column": "Column", "n_imputed": "Values filled", "nrmse": "Error (SD)", "share_wrong": "Share wrong"}
    caption = (
        "Error is the root mean squared error, or the share of wrong classes, on observed values that were hidden a "
        "tenth at a time and filled again. accuracy.tsv has every column."
    )
    components = "" if details.components is None else f", with {counted(details.components, 'component')}"
    return Page(
        "Imputed phenotypes",
        finding=_distributions(details.columns, "columns"),
        people=[Table(caption, accuracy.head(MOST_ROWS).dropna(axis=1, how="all").rename(columns=names))],
        assumptions=[
            "Values are missing at random, given the columns that the imputer saw. If people lack a score because it "
            "would have been low, the filled values are too high, and the check on hidden values cannot show it.",
            _ONE_VALUE,
        ],
        methods=f"Missing values ({accuracy['n_imputed'].sum():,} in {counted(len(details.columns), 'variable')}) were "
        f"imputed once from {counted(details.predictors, 'variable')} by {_PHENOTYPE_METHODS[details.method]}"
        f"{components}, in nimiss {findings.provenance['versions']['nimiss']}. Observed values were not changed.",
    )


def _connectome_page(findings: Findings, details: ConnectomeDetails) -> Page:
    return Page(
        "Imputed connectomes",
        finding=_distributions(details.samples, "tasks"),
        people=scan_blocks(details.present, details.tasks),
        assumptions=[
            "A missing scan is like the observed ones. Scans lost to motion or illness may not be.",
            _ONE_VALUE,
        ],
        methods=f"Of {counted(details.present.size, 'connectome')}, {(~details.present).sum():,} were missing. Each "
        f"missing edge was replaced by {_CONNECTOME_METHODS[details.method]} (@liang), in nimiss "
        f"{findings.provenance['versions']['nimiss']}. Observed values were not changed.",
    )


def _distributions(columns: list[FilledColumn], noun: str) -> list[Block]:
    shown = sorted(columns, key=lambda column: -len(column.imputed))[:MOST_PANELS]
    caption = (
        "Observed and imputed values, each as shares of their own total. Imputed values are expected to vary less."
    )
    if len(shown) < len(columns):
        caption += f" The {MOST_PANELS} {noun} with the most gaps are drawn."

    def draw() -> Figure:
        across = min(len(shown), PANELS_ACROSS)
        down = -(-len(shown) // across)
        figure = new_figure(0.5 + 1.5 * down, max(1.75 * across, 3.5) if across < 3 else 7.0)
        for at, column in enumerate(shown):
            axes = figure.add_subplot(down, across, at + 1)
            _histograms(axes, column)
            axes.set_ylabel("" if at % across else "Share")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
        return figure

    return [Plot("imputed-values", caption, draw)] if shown else []


def _histograms(axes: Axes, column: FilledColumn) -> None:
    both = np.concatenate([column.observed, column.imputed])
    if column.levels:
        bins = np.arange(len(column.levels) + 1) - 0.5
        if len(column.levels) <= 8:
            axes.set_xticks(bins[:-1] + 0.5, [short(level, 10) for level in column.levels])
            axes.tick_params(axis="x", labelrotation=45 * (len(column.levels) > 2))
    elif (column.observed % 1 == 0).all() and np.ptp(both) < 1000:  # whole numbers need bins of whole widths
        width = np.ceil((np.ptp(both) + 1) / 20)
        bins = np.arange(np.floor(both.min()) - 0.5, both.max() + width, width)
    else:
        bins = np.histogram_bin_edges(both, 20 if len(column.imputed) < 1000 else 60)
    observed, imputed = (np.histogram(part, bins)[0] / max(len(part), 1) for part in (column.observed, column.imputed))
    axes.stairs(observed, bins, fill=True, color=BLUE, alpha=0.45, label="Observed")
    axes.stairs(imputed, bins, color=ORANGE, linewidth=1.4, label="Imputed")
    axes.set_title(short(column.name))
