"""Reading wide and long tables, and describing what is missing."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import nimiss
from benchmarks.timing import Row, median_time
from nimiss.options.base import TableOptions
from nimiss.workflows.inputs.table import load_table
from nimiss.workflows.run import Run


def study(rows, outcomes, seed=0):
    """Three waves, with a fifth of the later visits missed, and outcomes of which 2% are absent."""
    rng = np.random.default_rng(seed)
    person, wave = np.divmod(np.arange(2 * rows), 3)
    kept = np.flatnonzero((wave == 0) | (rng.random(len(wave)) < 0.8))[:rows]
    person, wave = person[kept], wave[kept]
    table = pd.DataFrame(
        {
            "participant_id": [f"sub-{number:06}" for number in person],
            "wave": wave + 1,
            "group": np.where(person % 2, "patient", "control"),
            "age": (10 + 2 * wave + rng.random(rows)).round(2),
        }
    )
    values = rng.normal(size=(person.max() + 1, outcomes))[person] + rng.normal(size=(rows, outcomes))
    values[rng.random(values.shape) < 0.02] = np.nan
    return table, values


def reading(name, rows, columns, **dialect):
    """Against pandas' own reader, told the dialect, which checks nothing."""
    table, values = study(rows, columns - 4)
    options = TableOptions()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        table.join(pd.DataFrame(values.round(4)).add_prefix("y")).to_csv(path, index=False, na_rep="n/a", **dialect)
        seconds, ours = median_time(lambda: load_table(path, options, Run(options), named=["age", "group", "y*"]))
        peer_seconds, theirs = median_time(lambda: pd.read_csv(path, low_memory=False, **dialect))
    same = np.array_equal(ours.iloc[:, 3:], theirs.iloc[:, 3:], equal_nan=True)
    work = f"read a table of {rows:,} × {columns:,}" + (", with decimal commas" if dialect else "")
    return Row(name, work, "pandas.read_csv", seconds, peer_seconds, "the same values" if same else "VALUES DIFFER")


def describing(name, rows, outcomes):
    table, values = study(rows, outcomes)
    seconds, _ = median_time(lambda: nimiss.describe_missing(table, data=values, covariates="group,age"))
    work = f"describe {rows:,} rows: the dropout model and Little's test for each of {outcomes:,} outcomes"
    return Row(name, work, "", seconds, None)


CASES = {
    "table-wide": lambda: reading("table-wide", 600, 20_000),
    "table-long": lambda: reading("table-long", 200_000, 50),
    "table-commas": lambda: reading("table-commas", 200_000, 50, sep=";", decimal=","),
    "describe-wide": lambda: describing("describe-wide", 600, 20_000),
    "describe-long": lambda: describing("describe-long", 200_000, 50),
}
