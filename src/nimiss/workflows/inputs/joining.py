"""Connectomes and a table, person for person."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from nimiss.data.connectomes import Connectomes, natural_order
from nimiss.data.labels import label_key, label_text, match_labels
from nimiss.errors import InputError, counted, listing
from nimiss.options.connectomes import ConnectomeOptions
from nimiss.workflows.inputs.motion import blanked, screen_scans
from nimiss.workflows.run import Run


def join_people(
    connectomes: Connectomes, table: pd.DataFrame, id_column: str | None, run: Run
) -> tuple[Connectomes, pd.DataFrame]:
    """Both, row for row, in the order of the labels, which are spelt as in the table.

    Use only what this returns: connectomes that were read from files are reordered in place, to save a copy.
    """
    located, table, people = locate_people(connectomes, table, id_column, run)
    edges = _rows(located.edges, people, located.owned)
    joined = replace(
        located,
        edges=edges,
        present=located.present[people],
        subjects=tuple((located.subjects or ())[person] for person in people),
        motion=None if located.motion is None else located.motion[people],
        owned=located.owned or not np.may_share_memory(edges, located.edges),
    )
    return blanked(joined, connectomes.present[people]), table


def locate_people(
    connectomes: Connectomes, table: pd.DataFrame, id_column: str | None, run: Run
) -> tuple[Connectomes, pd.DataFrame, np.ndarray]:
    """As `join_people`, but no edge is moved or changed: the array gives each row's person in the connectomes.

    A scan that --max-fd excludes may keep its values, so only `present` tells.
    """
    if id_column is not None:
        table = _with_distinct_ids(table, id_column, run)
    labels = [label_text(label) for label in table[id_column]] if id_column is not None else []
    if connectomes.subjects is not None and id_column is not None:
        people = _by_label(labels, connectomes.subjects, id_column, run)
    else:
        people = _by_position(connectomes, table, run)
    numbers = (f"{'row ' if labels else ''}{at + 1}" for at in range(len(connectomes.edges)))
    subjects = list(connectomes.subjects or numbers)
    for label, person in zip(labels, people, strict=False):
        if person >= 0:
            subjects[person] = label
    located = replace(connectomes, subjects=tuple(subjects))
    if connectomes.subjects is None and connectomes.motion is None and isinstance(run.options, ConnectomeOptions):
        screened = screen_scans(located if labels else connectomes, run.options, run)
        located = replace(screened, subjects=located.subjects)
    rows = sorted(np.flatnonzero(people >= 0), key=lambda row: natural_order(label_key(subjects[people[row]])))
    return located, table.iloc[rows], people[rows]


def _repeated(labels: Sequence[str]) -> list[str]:
    counts = Counter(map(label_key, labels))
    return list(dict.fromkeys(label for label in labels if counts[label_key(label)] > 1))


def _with_distinct_ids(table: pd.DataFrame, id_column: str, run: Run) -> pd.DataFrame:
    blank = table[id_column].isna()
    if blank.all():
        raise InputError(f"The column '{id_column}' holds no IDs. Name the column that does with --id.")
    if blank.any():
        run.say(f"Left out {counted(int(blank.sum()), 'row')} of the table with no ID.")
    if twice := _repeated([str(label) for label in table[id_column][~blank]]):
        raise InputError(
            f"The table has more than one row for {listing(twice, 5)} in '{id_column}'. "
            "Give one row a person, or choose among the rows with --where."
        )
    return table[~blank]


def _by_label(labels: list[str], subjects: tuple[str, ...], id_column: str, run: Run) -> np.ndarray:
    people = np.asarray(match_labels(labels, subjects))
    if (people < 0).all():
        raise InputError(
            f"No ID in the table's column '{id_column}' ({listing(labels, 3)}) matches the connectomes "
            f"({listing(subjects, 3)}). Spell the IDs alike, or name another column with --id."
        )
    if no_scans := [label for label, person in zip(labels, people, strict=True) if person < 0]:
        run.say(f"Left out {counted(len(no_scans), 'person', 'people')} of the table with no connectomes.", no_scans)
    if no_row := [subjects[person] for person in np.setdiff1d(np.arange(len(subjects)), people)]:
        which = "no row that --where keeps" if getattr(run.options, "where", None) else "no row in the table"
        run.say(f"Left out {counted(len(no_row), 'person', 'people')} with connectomes but {which}.", no_row)
    return people


def _by_position(connectomes: Connectomes, table: pd.DataFrame, run: Run) -> np.ndarray:
    subjects = connectomes.subjects or ()
    for name in table if subjects else ():
        if len(set(match_labels(table[name], subjects)) - {-1}) > 0.9 * min(len(table), len(subjects)):
            raise InputError(f"The table has no usual ID column, but '{name}' matches the connectomes. Add --id {name}")
    rows = table.attrs.get("rows", len(table))
    if rows != len(connectomes.edges):
        cure = "Name the table's ID column with --id" if connectomes.subjects else "Label them with --subject-ids"
        raise InputError(
            f"The connectomes hold {counted(len(connectomes.edges), 'person', 'people')} and the table has "
            f"{counted(rows, 'row')}, with no labels to match them by. {cure}, or give one row for each, in order."
        )
    side = "table has" if connectomes.subjects else "connectomes have"
    run.say(f"The {side} no IDs, so people were matched by their order.")
    return table.index.to_numpy()


def _rows(edges: np.ndarray, people: np.ndarray, in_place: bool) -> np.ndarray:
    if (np.diff(people) == 1).all():
        return edges[people[0] : people[-1] + 1]
    if not in_place:
        return edges[people]
    holder, place = np.arange(len(edges)), np.arange(len(edges))  # who is in each row, and each person's row
    for row, person in enumerate(people):
        if (source := place[person]) != row:
            edges[[row, source]] = edges[[source, row]]
            holder[source], place[holder[row]] = holder[row], source
    return edges[: len(people)]
