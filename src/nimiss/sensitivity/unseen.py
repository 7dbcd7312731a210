"""Design rows for the planned visits at which a person was not seen."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nimiss.errors import counted, listing

_MOST_LEVELS = 12  # a factor with more is a label, not a group


@dataclass(frozen=True)
class PlannedRows:
    table: pd.DataFrame  # the seen rows, then the unseen
    position: np.ndarray
    between: list[str]  # the columns that are constant within a person
    strata: list[str]  # those of them that are factors
    conditions: list[str]  # the factors that vary within a visit
    account: str  # what was built, in words


@dataclass(frozen=True)
class _Rows:
    """Where rows lie: for each, a person and a position among the planned visits."""

    person: np.ndarray
    position: np.ndarray

    @property
    def planned(self) -> np.ndarray:
        return self.position == np.floor(self.position)

    def take(self, rows: np.ndarray) -> "_Rows":
        return _Rows(self.person[rows], self.position[rows])


def plan_rows(
    table: pd.DataFrame,
    seen: np.ndarray,
    person: np.ndarray,
    position: np.ndarray,
    visits: int,
    modelled: Sequence[str],
    factors: Collection[str],
    groups: Collection[str],
) -> PlannedRows:
    """Complete the `seen` rows of `table`, so that everyone who was seen at all has rows at every planned visit.

    A visit takes the table's own rows where it has them. Otherwise it copies those of the person's fullest and nearest
    visit, so it has a row for each condition. `modelled` columns end with no gaps. `factors` and the `groups` of
    random effects are labels, and never advanced.
    """
    all_rows, seen_at = _Rows(person, position), np.flatnonzero(seen)
    counts = np.zeros((person.max() + 1, visits), dtype=int)
    at_visit = all_rows.take(np.flatnonzero(seen & all_rows.planned))
    np.add.at(counts, (at_visit.person, at_visit.position.astype(int)), 1)
    unseen = (counts == 0) & np.isin(np.arange(len(counts)), person[seen])[:, None]
    own = _own_rows(table[list(modelled)], all_rows, unseen, repeats=counts.max() > 1)
    source, own_row, added = _templates(all_rows, seen_at, unseen, own)

    numbers = {name: _as_numbers(table[name], seen if name in modelled else None) for name in table}
    between = [name for name, values in numbers.items() if _constant_within(values, person) is not None]
    strata = [name for name in between if name in factors]
    occasion = np.where(seen, np.unique(person * (visits + 2.0) + position, return_inverse=True)[1], -1)
    conditions = [name for name in numbers if name in factors and _constant_within(numbers[name], occasion) is None]
    columns, rules = {}, dict[str, list[str]]()
    for name, values in numbers.items():
        label = name in groups or name in factors or table[name].dtype.kind != "f"
        rule, filled = _fill(values, all_rows, source, added, visits, label, [numbers[other] for other in strata])
        if name in groups and name not in between and _names_one_visit(values, all_rows):
            rule = "given new labels"
            filled = np.nanmax(values) + 1 + np.unique(added.person * visits + added.position, return_inverse=True)[1]
        given = np.where(own_row >= 0, values[own_row], np.nan)
        if np.isnan(given).any() and name in modelled and not (name in groups and name in between):
            rules.setdefault(rule, []).append(name)
        columns[name] = _like(table[name], np.r_[values[seen], np.where(np.isnan(given), filled, given)])
    account = _account(int(unseen.sum()), len(own), len(source) - len(own), rules)
    return PlannedRows(
        pd.DataFrame(columns), np.r_[position[seen], added.position], between, strata, conditions, account
    )


def _own_rows(modelled: pd.DataFrame, rows: _Rows, unseen: np.ndarray, repeats: bool) -> np.ndarray:
    planned = np.flatnonzero(rows.planned & (rows.person >= 0))
    own = planned[unseen[rows.person[planned], rows.position[planned].astype(int)]]
    if repeats:  # a placeholder that names no condition does not stand for the visit's several rows
        return own[modelled.iloc[own].notna().all(axis=1).to_numpy()]
    return own[np.unique(rows.person[own] * unseen.shape[1] + rows.position[own], return_index=True)[1]]


def _templates(
    rows: _Rows, seen_at: np.ndarray, unseen: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray, _Rows]:
    """For each row to add: the seen row that it is modelled on, its own row of the table or -1, and where it lies."""
    seen = rows.take(seen_at)
    _, first, occasion, size = np.unique(
        seen.person * (unseen.shape[1] + 2.0) + seen.position, True, return_inverse=True, return_counts=True
    )
    occasions, source, own_row, position = seen.take(first), [], [], []
    for visit in range(unseen.shape[1]):
        ahead = occasions.position - visit
        order = np.lexsort((np.abs(ahead), ahead > 0, -size, ~occasions.planned, occasions.person))
        people, best = np.unique(occasions.person[order], return_index=True)
        chosen = np.full(len(unseen), -1)
        chosen[people] = order[best]
        here = own[rows.position[own] == visit]
        copied = seen_at[
            (chosen[seen.person] == occasion) & unseen[seen.person, visit] & ~np.isin(seen.person, rows.person[here])
        ]
        source += [seen_at[first[chosen[rows.person[here]]]], copied]
        own_row += [here, np.full(len(copied), -1)]
        position.append(np.full(len(here) + len(copied), float(visit)))
    sources = np.concatenate(source)
    return sources, np.concatenate(own_row), _Rows(rows.person[sources], np.concatenate(position))


def _fill(
    values: np.ndarray,
    rows: _Rows,
    source: np.ndarray,
    added: _Rows,
    visits: int,
    label: bool,
    strata: list[np.ndarray],
) -> tuple[str, np.ndarray]:
    """The first rule that a column obeys, and the values that it gives the added rows."""
    if (of_person := _constant_within(values, rows.person)) is not None:
        return "carried within each person", of_person[added.person]
    visit, target = np.where(rows.planned, rows.position, -1).astype(int), added.position.astype(int)
    if (of_visit := _constant_within(values, visit)) is not None and len(of_visit) == visits:
        return "taken from the visit", np.where(np.isnan(of_visit[target]), values[source], of_visit[target])
    for factor in strata:  # such as a column that holds group × time
        level = pd.factorize(factor)[0]
        of_cell = _constant_within(values, np.where((visit < 0) | (level < 0), -1, level * visits + visit))
        if level.max() < _MOST_LEVELS and of_cell is not None:
            filled = np.pad(of_cell, (0, (level.max() + 1) * visits), constant_values=np.nan)
            if not np.isnan(filled := filled[level[source] * visits + target]).any():
                return "taken from the visit and group", filled
    if label:
        return "carried from the person's nearest visit", values[source]
    origin = np.clip(np.round(rows.position[source]), 0, visits - 1).astype(int)
    steps = _median_steps(values, rows.person, visit, visits, set(zip(origin, target, strict=True)))
    return "advanced by the median step between visits", values[source] + steps[origin, target]


def _median_steps(
    values: np.ndarray, person: np.ndarray, visit: np.ndarray, visits: int, pairs: set[tuple[int, int]]
) -> np.ndarray:
    known = ~np.isnan(values) & (visit >= 0) & (person >= 0)
    cell, size = person[known] * visits + visit[known], (person.max() + 1) * visits
    count = np.bincount(cell, minlength=size)
    means = (np.bincount(cell, values[known], size) / np.where(count, count, np.nan)).reshape(-1, visits)
    steps = np.zeros((visits, visits))
    for origin, target in pairs:
        step = means[:, target] - means[:, origin]
        if np.isnan(step).all():  # nobody was seen at both
            steps[origin, target] = _median(means[:, target]) - _median(means[:, origin])
        else:
            steps[origin, target] = _median(step)
    return np.nan_to_num(steps)


def _median(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan


def _constant_within(values: np.ndarray, group: np.ndarray) -> np.ndarray | None:
    """Each group's value, if no group has two. Group -1 is no group."""
    known = ~np.isnan(values) & (group >= 0)
    of_group = np.full(group.max() + 1, np.nan)
    of_group[group[known]] = values[known]
    return of_group if np.array_equal(of_group[group[known]], values[known]) else None


def _names_one_visit(values: np.ndarray, rows: _Rows) -> bool:
    level = pd.factorize(values)[0]
    return all(_constant_within(place, level) is not None for place in (rows.person.astype(float), rows.position))


def _as_numbers(column: pd.Series, seen: np.ndarray | None) -> np.ndarray:
    """Numbers, or codes of levels. A level that occurs in none of the `seen` rows has no coefficient, so is a gap."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.to_numpy(float)
    codes = column.cat.codes.to_numpy()
    return np.where((codes >= 0) & (True if seen is None else np.isin(codes, codes[seen])), codes, np.nan)


def _like(column: pd.Series, values: np.ndarray) -> np.ndarray | pd.Categorical:
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return values
    codes, levels = np.nan_to_num(values, nan=-1).astype(int), list(column.cat.categories)
    levels += [f"(unseen visit {number})" for number in range(len(levels), codes.max() + 1)]
    return pd.Categorical.from_codes(codes, levels)


def _account(visits: int, own: int, built: int, rules: dict[str, list[str]]) -> str:
    if not visits:
        return "Everyone was seen at every planned visit."
    sources = [f"{counted(own, 'row')} of the table"] * bool(own) + [counted(built, "built row")] * bool(built)
    how = "; ".join(f"{listing(names)} {rule}" for rule, names in rules.items())
    return f"{counted(visits, 'unseen visit')} got {' and '.join(sources)}{': ' + how if how else ''}."
