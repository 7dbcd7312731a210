"""`nimiss impute`: a table or connectomes with their gaps filled."""

from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from nimiss.data.findings import Findings
from nimiss.errors import InputError, counted, listing
from nimiss.impute.accuracy import Imputation, fill_and_check
from nimiss.impute.details import ConnectomeDetails, FilledColumn, TableDetails
from nimiss.impute.phenotypes import IMPUTERS, component_count
from nimiss.io.tables import is_table
from nimiss.options.base import flag
from nimiss.options.cpm import CONNECTOME_IMPUTERS
from nimiss.options.impute import ImputeOptions
from nimiss.workflows.inputs.connectomes import is_connectome_source, load_connectomes
from nimiss.workflows.inputs.gappy_table import GappyTable, load_gappy_table
from nimiss.workflows.run import Run, workflow

SAMPLED_EDGES = 200  # for the report's figure
_TABLE_ONLY = ("columns", "auxiliary", "components", "id", "where", "factors", "na_values")
_LEAK = "Imputing before cross-validation leaks. For prediction use nimiss cpm, which imputes inside each fold."


def holds_connectomes(source: Any, options: ImputeOptions) -> bool:
    return not options.columns and (not is_table(source) or is_connectome_source(source))


@workflow("impute", ImputeOptions)
def impute_table(table: Any, *, options: ImputeOptions, run: Run) -> Findings:
    """Fill the gaps of a table with one row a person. The result has `imputed`, `imputed_mask` and `accuracy`."""
    method = options.method_among(IMPUTERS, "a table")
    gappy = load_gappy_table(table, options, run)
    values, categorical = gappy.columns.values, np.array([bool(levels) for levels in gappy.columns.levels])
    runner = run.start()
    components = component_count(values, categorical, options.components) if method == "pca" else None
    filled, errors = fill_and_check(Imputation(method, values, categorical, components, options.seed), runner)

    columns = [
        FilledColumn(name, levels, filled[~gaps, at], filled[gaps, at])
        for at, (name, levels, gaps) in enumerate(zip(gappy.filled, gappy.columns.levels, gappy.gaps.T, strict=False))
        if gaps.any()
    ]
    count = len(gappy.filled)
    accuracy = pd.DataFrame(
        {
            "column": gappy.filled,
            "n_imputed": gappy.gaps.sum(axis=0),
            "nrmse": np.where(categorical, np.nan, errors)[:count],
            "share_wrong": np.where(categorical, errors, np.nan)[:count],
        }
    )
    if columns:
        if method != "mean" and (components == 0 or values.shape[1] == 1):
            run.caution(f"Every gap holds its column's mean, since {method} had no other column or component to go by.")
        run.caution(_LEAK)
    return Findings(
        "impute",
        _table_headline(gappy, method, components, accuracy),
        {"imputed": gappy.with_values(filled), "imputed_mask": gappy.mask(), "accuracy": accuracy},
        TableDetails(method, components, columns, values.shape[1]),
        verbatim={"imputed": gappy.with_texts(filled)} if gappy.from_file else {},
    )


def _table_headline(gappy: GappyTable, method: str, components: int | None, accuracy: pd.DataFrame) -> list[str]:
    gaps = gappy.gaps
    if not gaps.any():
        return [f"Nothing was missing in {listing(gappy.filled)}."]
    how = method if components is None else f"pca with {counted(components, 'component')}"
    lines = [
        f"Filled {counted(int(gaps.sum()), 'value')} ({gaps.mean():.1%} of {counted(gaps.shape[1], 'column')}) "
        f"for {counted(int(gaps.any(axis=1).sum()), 'person', 'people')}, by {how}."
    ]
    filled = accuracy[accuracy["n_imputed"] > 0]
    if filled["nrmse"].notna().any():
        lines.append(
            f"Observed numbers that were hidden as a check came back {filled['nrmse'].median():.2f} SD off in the "
            "median column. A column's mean is about 1 SD off."
        )
    if filled["share_wrong"].notna().any():
        lines.append(f"Hidden classes came back wrong {filled['share_wrong'].mean():.0%} of the time.")
    return lines


@workflow("impute", ImputeOptions)
def impute_connectomes(connectomes: Any, *, options: ImputeOptions, run: Run) -> Findings:
    """Fill missing scans and nodes. The result has `edges`, people × tasks × edges, and the table `scans`."""
    from nimiss.cpm.imputers import fill_connectomes

    method = options.method_among(CONNECTOME_IMPUTERS, "connectomes")
    for option in fields(options):
        if option.name in _TABLE_ONLY and getattr(options, option.name) != option.default:
            raise InputError(f"{flag(option.name)} is for a table, but the input is connectomes. Leave it out.")
    given = load_connectomes(connectomes, options, run)
    subjects = given.subjects or tuple(str(person + 1) for person in range(len(given.edges)))
    if unscanned := [subjects[person] for person in np.flatnonzero(~given.present.any(axis=1))]:
        run.say(
            f"{counted(len(unscanned), 'person', 'people')} with no scan at all got only others' values.", unscanned
        )
    run.start()
    edges = fill_connectomes(method, given.edges, given.present)
    empty = np.array([np.isnan(person).sum(axis=1) for person in edges])
    gaps = np.where(given.present, [np.isnan(person).sum(axis=1) for person in given.edges], edges.shape[2]) - empty
    if empty.any():
        run.caution(f"{counted(int(empty.sum()), 'value')} stay missing, in edges that nobody has.")
    if gaps.any():
        run.caution(_LEAK)

    labels = {"subject": given.subjects, "task": given.tasks, "node": given.nodes}
    archive = {"edges": edges} | {name: np.array(texts, dtype=str) for name, texts in labels.items() if texts}
    scans = pd.DataFrame(
        {
            "subject": np.repeat(subjects, len(given.tasks)),
            "task": np.tile(given.tasks, len(subjects)),
            "observed": given.present.ravel().astype(int),
            "imputed_edges": gaps.ravel(),
        }
    )
    step = -(-edges.shape[2] // SAMPLED_EDGES)
    sample, seen = edges[:, :, ::step], ~np.isnan(given.edges[:, :, ::step]) & given.present[:, :, None]
    made = ~seen & ~np.isnan(sample)
    samples = [
        FilledColumn(f"Task {task}", (), sample[:, at][seen[:, at]], sample[:, at][made[:, at]])
        for at, task in enumerate(given.tasks)
        if made[:, at].any()
    ]
    partial = int((gaps[given.present] > 0).sum())
    headline = f"Filled {int((~given.present).sum()):,} of {counted(given.present.size, 'scan')} by {method}"
    headline += f", and the gaps of {counted(partial, 'other')}." if partial else "."
    return Findings(
        "impute",
        [headline if gaps.any() else "There was nothing to fill."],
        {"scans": scans},
        ConnectomeDetails(method, given.tasks, given.present, samples),
        archives={"imputed.npz": archive},
    )
