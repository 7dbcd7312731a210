"""The trials of a prediction experiment as means with their Monte Carlo error, and as sentences."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from nimiss.cpm.inputs import COMPLETE_CASE, Method

OK = "ok"
ERRORS = ("nrmse", "share_wrong")  # of the imputed values; every other metric scores the prediction
METRIC_NAMES = {"r2": "R²", "auc": "AUC", "nrmse": "NRMSE", "share_wrong": "share of wrong classes"}
MECHANISM_NAMES = {"mcar": "at random", "motion": "by motion"}
_CURVE = ["target", "mechanism", *Method._fields, "metric"]


@dataclass(frozen=True)
class Experiment:
    """What the report gets, besides the tables."""

    kind: str  # connectomes, phenotypes or inclusion
    metrics: dict[str, str]  # for each target, the score that leads
    tested: dict[str, int]  # for each target, the number of complete people
    replicates: int

    @property
    def level(self) -> str:
        return "added" if self.kind == "inclusion" else "rate"

    @property
    def replicate(self) -> str:
        return "repeat" if self.kind == "inclusion" else "pattern"

    def labels(self, rows: pd.DataFrame) -> pd.Series:
        """Each row's method, named by what tells it from the others."""
        imputer, phenotype = rows["imputer"], rows["phenotype_imputer"]
        baseline = (imputer == COMPLETE_CASE) | imputer.str.startswith("only-")
        if imputer[~baseline].nunique() > 1 and phenotype[~baseline].nunique() > 1:
            return imputer.where(baseline, imputer + " + " + phenotype)
        by_phenotype = self.kind == "phenotypes" or phenotype[~baseline].nunique() > 1
        return imputer.where(baseline, phenotype) if by_phenotype and imputer[~baseline].nunique() == 1 else imputer


def summarise(trials: pd.DataFrame, experiment: Experiment, highest: float = np.inf) -> pd.DataFrame:
    """A mean stands only where every replicate gave a score: the ones that could are not a fair sample.

    Levels above `highest` could not be produced at all.
    """
    level, count = experiment.level, experiment.replicates
    grid = trials[_CURVE].drop_duplicates().merge(trials[["target", level]].drop_duplicates(), on="target")
    grid = grid[(grid[level] > 0) | ~grid["metric"].isin(ERRORS)]
    found = trials.groupby([*_CURVE, level])["value"].agg(mean="mean", mc_error="sem", scored="count")
    rows = grid.merge(found.reset_index(), how="left", on=[*_CURVE, level])
    failed = count - rows["scored"].fillna(0).astype(int)
    rows.loc[failed > 0, ["mean", "mc_error"]] = np.nan
    margin = stdtrit(max(count - 1, 1), 0.975) * rows["mc_error"]
    cause = np.where(rows["metric"].isin(ERRORS), "too few values", "too few people")
    status = (cause + (" in " + failed.astype(str) + f" of {count} {experiment.replicate}s")).where(failed > 0, OK)
    rows = rows.assign(
        ci_low=rows["mean"] - margin,
        ci_high=rows["mean"] + margin,
        status=status.where(rows[level] <= highest, "impossible: everyone keeps one scan"),
    )
    first_seen = {name: pd.factorize(rows[name])[0] for name in ("mechanism", "target")}
    rows = rows.iloc[np.lexsort([rows[level], *first_seen.values()])].reset_index(drop=True)
    return rows[["target", "mechanism", level, *_CURVE[2:], "mean", "ci_low", "ci_high", "mc_error", "status"]]


def with_error(mean: float, mc_error: float) -> str:
    return f"{mean:.3f}" if np.isnan(mc_error) else f"{mean:.3f} ± {mc_error:.3f}"


def headline(trials: pd.DataFrame, summary: pd.DataFrame, experiment: Experiment) -> list[str]:
    """For each target and mechanism, what happened between the lowest level and the highest, at the first --select."""
    lines = []
    summary = summary.assign(label=experiment.labels(summary))
    for (target, mechanism), rows in summary.groupby(["target", "mechanism"], sort=False):
        rows = rows[rows["select"] == rows["select"].iloc[0]]
        scores = rows[rows["metric"] == experiment.metrics[target]]
        imputed = scores[(scores["imputer"] != COMPLETE_CASE) & ~scores["imputer"].str.startswith("only-")].dropna(
            subset="mean"
        )
        if imputed.empty:
            lines.append(f"{target}: no rate left enough to fit. Give lower --rates.")
            continue
        last = imputed[experiment.level].max()
        ranked = imputed[imputed[experiment.level] == last].sort_values("mean", ascending=False, kind="stable")
        sentences = [
            _best(scores, ranked, experiment, mechanism),
            _lead(trials, ranked, experiment),
            _complete_cases(scores[scores["imputer"] == COMPLETE_CASE], last, experiment),
            _most_accurate(rows[rows["metric"].isin(ERRORS) & (rows[experiment.level] == last)], ranked.iloc[0]),
        ]
        lines.append(f"{target}: " + " ".join(filter(None, sentences)))
    if experiment.replicates > 1:
        lines.append(f"± is the Monte Carlo standard error over {experiment.replicates:,} {experiment.replicate}s.")
    return lines


def _best(scores: pd.DataFrame, ranked: pd.DataFrame, experiment: Experiment, mechanism: str) -> str:
    best = ranked.iloc[0]
    level = best[experiment.level]
    if experiment.kind == "inclusion":
        state = f"with {level:,} incomplete people added"
    else:
        what = "scans" if experiment.kind == "connectomes" else "values"
        state = f"with {100 * level:g}% of {what} deleted {MECHANISM_NAMES[mechanism]}"
    who = f"{best['label']} predicted best of the imputers, with" if len(ranked) > 1 else f"{best['label']} gave"
    text = f"{state}, {who} {METRIC_NAMES[best['metric']]} {_shown(best)}"
    start = scores[(scores["label"] == best["label"]) & (scores[experiment.level] == 0)].dropna(subset="mean")
    text += f" ({_shown(start.iloc[0])} with none)." if level and len(start) else "."
    if best["mean"] <= (0.5 if best["metric"] == "auc" else 0):
        text += " That is no better than chance."
    return text


def _lead(trials: pd.DataFrame, ranked: pd.DataFrame, experiment: Experiment) -> str:
    """Methods share their patterns and folds, so the error of a difference is that of the paired differences."""
    if len(ranked) < 2 or experiment.replicates < 2:
        return ""
    keys = [*_CURVE, experiment.level]
    first, second = (trials.merge(ranked.iloc[[place]][keys])["value"] for place in (0, 1))
    gain = first - second
    clear = gain.mean() > stdtrit(len(gain) - 1, 0.975) * gain.sem()
    lead = f"Its lead over {ranked['label'].iloc[1]} was {with_error(gain.mean(), gain.sem())}"
    return f"{lead}." if clear else f"{lead}, which may be Monte Carlo error."


def _complete_cases(rows: pd.DataFrame, last: float, experiment: Experiment) -> str:
    rows = rows[rows[experiment.level] <= last]
    if rows.empty or experiment.kind == "inclusion":
        return ""
    if (failed := rows["mean"].isna()).iloc[-1]:
        return f"Complete cases were too few to fit at {100 * rows['rate'][failed].min():g}%."
    return f"Complete cases gave {_shown(rows.iloc[-1])}."


def _most_accurate(errors: pd.DataFrame, best: pd.Series) -> str:
    if errors["mean"].count() < 2:
        return ""
    row = errors.loc[errors["mean"].idxmin()]
    also = "also " * (row["label"] == best["label"])
    return f"The most accurate imputer was {also}{row['label']} ({METRIC_NAMES[row['metric']]} {_shown(row)})."


def _shown(row: pd.Series) -> str:
    return with_error(row["mean"], row["mc_error"])
