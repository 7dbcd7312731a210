"""`nimiss simulate dropout`: bias, coverage and power of a longitudinal study under dropout."""

import pandas as pd

from nimiss.data.findings import Findings
from nimiss.errors import counted, listing
from nimiss.options.simulate_dropout import DropoutOptions
from nimiss.simulate.dropout import ANALYSES, formula_text, replicate
from nimiss.simulate.dropout_summary import (
    MECHANISM_NAMES,
    TARGET_POWER,
    effect_of_interest,
    plus_minus,
    retention,
    size_for_power,
    summarise,
)
from nimiss.workflows.run import Run, workflow

_SOURCES = {"available": "available data", "complete": "complete cases"}


@workflow("simulate dropout", DropoutOptions)
def simulate_dropout(*, options: DropoutOptions, run: Run) -> Findings:
    """Simulate two-group longitudinal studies with dropout, and analyse each with and without the people who left.

    The keywords are the options of `nimiss simulate dropout`. The tables are `summary`, `replications` and `retention`.
    """
    conditions = len(options.mechanism) * len(options.sample_sizes) * len(options.strength_ranges)
    run.say(
        f"Simulating {options.replications:,} studies a condition, for {counted(conditions, 'condition')}: "
        f"{listing(f'{size:,}' for size in options.sample_sizes)} people at {len(options.waves)} waves, "
        f"fitted with {formula_text(options)}."
    )
    replications, retained = replicate(options, run.start())
    summary = summarise(replications, options)
    effect = summary[summary["parameter"] == effect_of_interest(options)]
    for analysis, rows in effect.groupby("analysis"):
        if failed := (rows["replications"] - rows["fitted"]).sum():
            run.caution(
                f"In {failed:,} of {rows['replications'].sum():,} studies the {_SOURCES[str(analysis)]} gave no "
                "estimate. They count against power, and are left out of bias and coverage."
            )
    tables = {"summary": summary, "replications": replications, "retention": retention(retained, options)}
    return Findings("simulate_dropout", _headline(effect, options), tables)


def _headline(effect: pd.DataFrame, options: DropoutOptions) -> list[str]:
    strongest = effect[effect["strength"] == max(effect["strength"], key=abs)]
    name, strength = effect_of_interest(options), strongest["strength"].iloc[0]
    meaning = "The slope" if options.omit_covariate else "The difference between the groups' slopes"
    low, high = options.strength_ranges[0]
    lines = [
        f"{meaning} ({name}) is truly {getattr(options, name):g}. At strength {'about ' * (low < high)}{strength:g}, "
        f"with {options.sample_sizes[-1]:,} people (± is one Monte Carlo error):"
    ]
    for mechanism, rows in strongest.groupby("mechanism", sort=False):
        largest = rows[rows["subjects"] == options.sample_sizes[-1]].set_index("analysis")
        results = "; ".join(f"{_SOURCES[analysis]} {_result(largest.loc[analysis])}" for analysis in ANALYSES)
        lines.append(f"{MECHANISM_NAMES[str(mechanism)]}: {results}.")
        if len(options.sample_sizes) > 1:
            needs = [
                f"{_needed(rows[rows['analysis'] == analysis])} with {_SOURCES[analysis]}" for analysis in ANALYSES
            ]
            lines[-1] += f" Power of {TARGET_POWER:.0%} takes {', and '.join(needs)}."
    return lines


def _result(row: pd.Series) -> str:
    if row["fitted"] < 2:
        return "leave nothing to fit"
    power = plus_minus(100 * row["power"], 100 * row["power_mc_error"])
    return f"give {plus_minus(row['mean'], row['mc_error'])} (significant in {power}%)"


def _needed(rows: pd.DataFrame) -> str:
    sizes, power = rows["subjects"].to_numpy(), rows["power"].to_numpy()
    if power[0] >= TARGET_POWER:
        return f"{sizes[0]:,} people or fewer"
    if power.max() < TARGET_POWER:
        return f"more than {sizes[-1]:,} people"
    return f"about {size_for_power(sizes, power):,} people"
