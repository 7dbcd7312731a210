"""The connectomes and phenotypes of a prediction, read, matched and checked."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nimiss.cpm.inputs import NO_IMPUTER, Columns, Settings, Target
from nimiss.data.connectomes import Connectomes
from nimiss.data.labels import label_text
from nimiss.data.space import Edges
from nimiss.errors import InputError, counted, listing
from nimiss.options.cpm import PeopleOptions, PredictionOptions
from nimiss.workflows.inputs.connectomes import load_connectomes, load_nodes, locate_people
from nimiss.workflows.inputs.table import id_column, load_table, one_column, select_columns
from nimiss.workflows.run import Run

MOST_CLASSES = 20
MOST_LEVELS = 200  # of a covariate or an auxiliary
MOST_PEOPLE = 200_000
COMPONENT = "pc1"


@dataclass(frozen=True)
class People:
    """Everyone who has a row in the table and connectomes, in the order of their labels."""

    located: Connectomes  # as they were read: putting a user's array in order would copy it
    rows: np.ndarray  # each person's place in `located`
    table: pd.DataFrame  # without the ID column

    @property
    def subjects(self) -> list[str]:
        labels = self.located.subjects or ()
        return [labels[row] for row in self.rows]

    @property
    def present(self) -> np.ndarray:
        return self.located.present[self.rows]

    def names(self, chosen: np.ndarray) -> list[str]:
        return [subject for subject, is_chosen in zip(self.subjects, chosen, strict=True) if is_chosen]


@dataclass(frozen=True)
class PredictionInputs:
    people: People
    targets: list[Target]
    covariates: Columns | None
    groups: np.ndarray | None
    nodes: Edges | None
    settings: Settings
    flow: list[tuple[str, int]]

    @cached_property
    def connectomes(self) -> Connectomes:
        """A copy in the people's order."""
        located, rows = self.people.located, self.people.rows
        edges = located.edges[rows]
        edges[~self.people.present] = np.nan
        motion = None if located.motion is None else located.motion[rows]
        return replace(
            located, edges=edges, present=self.people.present, subjects=tuple(self.people.subjects), motion=motion
        )


def match_people(source: Any, table: pd.DataFrame, options: PeopleOptions, run: Run) -> People:
    ids = id_column(table, options.id)
    connectomes = load_connectomes(source, options, run, people=table.attrs["rows"])
    located, table, rows = locate_people(connectomes, table, ids, run)
    return People(located, rows, table.drop(columns=ids or []))


def load_prediction(source: Any, options: PredictionOptions, run: Run) -> PredictionInputs:
    named = [*options.target, *options.auxiliary, *options.covariates]
    table = load_table(
        options.table, options, run, named=named, labels=list(filter(None, [options.id, options.groups]))
    )
    if len(table) > MOST_PEOPLE:
        raise InputError(
            f"The table has {len(table):,} rows, and the limit is {MOST_PEOPLE:,}. Choose some with --where."
        )
    roles = _Roles.of(table, options)
    matched = match_people(source, table, options, run)
    people = _with_a_scan(matched, run)
    flow = [("have connectomes", len(matched.located.present)), ("are in the table", len(matched.rows))]
    flow.append(("have a usable scan", len(people.rows)))
    nodes = load_nodes(options, people.located, run)
    covariates = _helpers(people.table, roles.covariates, "--covariates")
    if lacking := people.names(people.table[roles.covariates].isna().any(axis=1).to_numpy()):
        text = f"{counted(len(lacking), 'person lacks', 'people lack')} a covariate"
        run.say(f"{text}, which takes the training mean or mode.", lacking)
    groups = None if roles.groups is None else _groups(people, roles.groups, run)
    return PredictionInputs(
        people, _targets(people.table, roles, options), covariates, groups, nodes, _settings(options), flow
    )


@dataclass(frozen=True)
class _Roles:
    targets: list[str]
    auxiliary: list[str]
    covariates: list[str]
    groups: str | None  # None also where it is the ID column

    @classmethod
    def of(cls, table: pd.DataFrame, options: PredictionOptions) -> "_Roles":
        ids = id_column(table, options.id)

        def chosen(patterns: Sequence[str], option: str) -> list[str]:
            names = select_columns(table, patterns, option)
            if names == [ids]:
                raise InputError(f"{option} names '{ids}', the column of IDs. Name a phenotype.")
            return [name for name in names if name != ids]

        targets, covariates = chosen(options.target, "--target"), chosen(options.covariates, "--covariates")
        groups = None if options.groups is None else one_column(table, options.groups, "--groups")
        if groups in covariates:
            raise InputError(
                f"'{groups}' cannot be both --groups and one of --covariates: a test group is never seen in "
                "training, so its effect cannot be estimated. Choose one."
            )
        if both := [name for name in targets if name in (*covariates, groups)]:
            raise InputError(f"'{both[0]}' is a --target, so it cannot be in --covariates or --groups. Choose one.")
        return cls(targets, chosen(options.auxiliary, "--auxiliary"), covariates, None if groups == ids else groups)


def _with_a_scan(people: People, run: Run) -> People:
    has_scan = people.present.sum(axis=1) > 0
    if not has_scan.any():
        raise InputError("Nobody in the table has a usable scan. Check the IDs, --tasks and --max-fd.")
    if not has_scan.all():
        run.say(
            f"Left out {counted(int((~has_scan).sum()), 'person', 'people')} with no scan.", people.names(~has_scan)
        )
    return People(people.located, people.rows[has_scan], people.table[has_scan])


def _targets(table: pd.DataFrame, roles: _Roles, options: PredictionOptions) -> list[Target]:
    def auxiliary(own: list[str]) -> Columns | None:
        return _helpers(table, [name for name in roles.auxiliary if name not in own], "--auxiliary")

    if not options.pc1:
        return [Target(name, _single_target(table, name), auxiliary([name])) for name in roles.targets]
    columns = Columns.from_table(table, roles.targets)
    if len(roles.targets) < 2:
        raise InputError(f"--pc1 needs two or more --target columns, but there is only '{roles.targets[0]}'.")
    if text := [name for name, levels in zip(columns.names, columns.levels, strict=True) if levels]:
        raise InputError(f"--pc1 needs numbers, not the categories of {listing(text)}. Take them out of --target.")
    return [Target(COMPONENT, columns, auxiliary(roles.targets))]


def _single_target(table: pd.DataFrame, name: str) -> Columns:
    column = Columns.from_table(table, [name])
    if len(column.levels[0]) > MOST_CLASSES:
        raise InputError(
            f"'{name}' has {len(column.levels[0]):,} classes, such as {listing(column.levels[0], 3)}, and the limit "
            f"is {MOST_CLASSES}. Merge some, or choose another --target."
        )
    distinct = np.unique(column.values[~np.isnan(column.values)])
    if column.levels[0] or len(distinct) != 2:
        return column
    codes = np.where(np.isnan(column.values), np.nan, column.values == distinct[1])
    return Columns(column.names, codes, (tuple(map(label_text, distinct)),))


def _helpers(table: pd.DataFrame, names: list[str], option: str) -> Columns | None:
    columns = Columns.from_table(table, names)
    for name, values, levels in zip(names, columns.values.T, columns.levels, strict=True):
        if np.isnan(values).all():
            raise InputError(f"'{name}' has no value for anyone with a scan. Take it out of {option}.")
        if len(levels) > min(MOST_LEVELS, max(2, len(table) // 2)):
            raise InputError(
                f"'{name}' has {len(levels):,} different texts, too many to be categories. Take it out of {option}."
            )
    return columns if names else None


def _groups(people: People, name: str, run: Run) -> np.ndarray:
    codes = pd.factorize(people.table[name])[0]
    if (unknown := codes < 0).any():
        text = f"{counted(int(unknown.sum()), 'person has', 'people have')} no '{name}'"
        run.say(f"{text}. Each counts as a group of one.", people.names(unknown))
        codes[unknown] = codes.max() + 1 + np.arange(unknown.sum())
    return codes


def _settings(options: PredictionOptions) -> Settings:
    given: dict[str, Any] = {field.name: getattr(options, field.name, field.default) for field in fields(Settings)}
    default = ("pca",) if options.auxiliary or options.pc1 else (NO_IMPUTER,)
    return replace(Settings(**given), phenotype_imputers=options.phenotype_imputers or default)
