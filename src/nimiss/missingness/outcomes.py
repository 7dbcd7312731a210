"""What the outcomes say about dropout, a chunk of them at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from nimiss.data.outcomes import Chunk, Outcomes
from nimiss.data.visits import Visits
from nimiss.missingness.covariates import Covariate
from nimiss.missingness.dropout import Risks, covariate_design
from nimiss.missingness.little import little_test
from nimiss.missingness.logistic import Logistic
from nimiss.parallel import Arrays, Runner

_VALUES_AT_ONCE = 1 << 18  # small enough for a step of the logistic fits to stay in the cache


@dataclass(frozen=True)
class OutcomeTests:
    average: np.ndarray  # people × visits: the one outcome, or the mean of all once each is standardised
    observed: np.ndarray  # outcomes; how many usable rows have each
    little: Arrays
    dropout: Logistic | None


def examine_outcomes(outcomes: Outcomes, visits: Visits, risks: Risks | None, runner: Runner) -> OutcomeTests:
    rows = np.flatnonzero(visits.kept & (visits.visit >= 0))
    cells = visits.person[rows] * len(visits.planned) + visits.visit[rows]
    order = np.argsort(cells, kind="stable")
    chunks = outcomes.take(rows[order]).chunks(max(4, _VALUES_AT_ONCE // max(len(rows), visits.seen.size)))
    total, count, parts = np.zeros(visits.seen.shape), np.zeros(visits.seen.shape), []
    for part in runner.map("Testing outcomes", _examine, (cells[order], visits.seen.shape, risks), chunks):
        total += part.pop("total")
        count += part.pop("count")
        parts.append(part)
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    average = total / np.where(count > 0, count, np.nan)
    if outcomes.space.size == 1:
        average = visits.means(outcomes.read(0, 1)[:, 0])
    little = {name: found[name] for name in ("chisq", "df", "p", "n", "patterns")}
    dropout = Logistic(*(found[name] for name in ("estimate", "se", "deviance", "rows", "events"))) if risks else None
    return OutcomeTests(average, found["observed"], little, dropout)


def _examine(shared: tuple[np.ndarray, tuple[int, int], Risks | None], chunk: Chunk) -> Arrays:
    cells, shape, risks = shared
    rows = chunk.load()
    values = _by_visit(rows, cells, shape)
    present = ~np.isnan(values)
    counts = np.maximum(present.sum(axis=(0, 1)), 1)
    centre = np.where(present, values, 0).sum(axis=(0, 1)) / counts
    centred = np.where(present, values - centre, 0)
    spread = np.sqrt((centred**2).sum(axis=(0, 1)) / counts)
    varies = spread > 1e-12 * np.abs(centre)
    return {
        "total": centred @ (1 / np.where(varies, spread, np.inf)),
        "count": (present & varies).sum(axis=2),
        "observed": (~np.isnan(rows)).sum(axis=0),
        **little_test(values),
        **(vars(risks.fit(risks.last_values(values))) if risks else {}),
    }


def _by_visit(rows: np.ndarray, cells: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """People × visits × outcomes, from rows sorted by cell. Several rows of one visit are averaged."""
    distinct, starts = np.unique(cells, return_index=True)
    if len(distinct) < len(cells):
        counts = np.add.reduceat(~np.isnan(rows), starts, dtype=float)
        rows = np.add.reduceat(np.nan_to_num(rows), starts) / np.where(counts > 0, counts, np.nan)
    values = np.full((shape[0] * shape[1], rows.shape[1]), np.nan)
    values[distinct] = rows
    return values.reshape(*shape, -1)


def outcome_associations(values: np.ndarray, covariates: Sequence[Covariate], has_order: bool) -> dict[str, float]:
    """For each covariate, given the others, the p that it goes with a person's first outcome or with their change.

    `values` is people × visits. The two F tests are on one number a person, and share the level by Bonferroni.
    """
    present = ~np.isnan(values)
    centred = values - np.where(present, values, 0).sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    first, last = present.argmax(axis=1), values.shape[1] - 1 - present[:, ::-1].argmax(axis=1)
    people = np.arange(len(values))
    level = centred[people, first]
    change = (centred[people, last] - level) / np.where(last > first, last - first, np.nan)
    tests = [_f_tests(summary, first, covariates) for summary in ([level, change] if has_order else [level])]
    found = {
        covariate.name: [test[covariate.name] for test in tests if covariate.name in test] for covariate in covariates
    }
    return {name: min(1.0, len(ps) * min(ps)) for name, ps in found.items() if ps}


def _f_tests(y: np.ndarray, visit: np.ndarray, covariates: Sequence[Covariate]) -> dict[str, float]:
    known = ~np.isnan(y)
    for covariate in covariates:
        known &= ~np.isnan(covariate.values[np.arange(len(y)), visit])
    person, y, ones = np.flatnonzero(known), y[known], np.ones((known.sum(), 1))
    if len(y) < 3 or np.ptp(y) == 0:
        return {}
    x, _, owners = covariate_design(covariates, person, visit[person], ones)
    x, y, df = (x - x.mean(axis=0)) / x.std(axis=0), y - y.mean(), len(y) - 1 - x.shape[1]

    def residual(columns: np.ndarray) -> float:
        return float(((y - columns @ np.linalg.lstsq(columns, y)[0]) ** 2).sum())

    full = max(residual(x), 1e-20 * float(y @ y))
    tests = {}
    for name in dict.fromkeys(owners) if df > 0 else ():
        own = np.array(owners) == name
        tests[name] = float(fdtrc(own.sum(), df, max(residual(x[:, ~own]) - full, 0) / own.sum() / (full / df)))
    return tests
