"""The tables of --data, joined to the study's table by label."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nimiss.data.labels import label_key, visit_key
from nimiss.errors import InputError, counted, listing
from nimiss.io.tables import freesurfer
from nimiss.options.study import StudyOptions
from nimiss.workflows.inputs.table import find_columns, id_column, is_id, read_table, row_numbers
from nimiss.workflows.run import Run

VISIT_COLUMNS = ("session_id", "eventname", "visit", "session", "ses", "wave", "timepoint")
_BIDS_SCAN = re.compile(r"(sub-[^_]+)_(ses-[^_.]+).*", re.I)


@dataclass(frozen=True)
class Joined:
    table: pd.DataFrame
    added: list[str]  # the columns that came from --data
    # Columns whose one value went to several rows: right for a covariate, never for an outcome. With the reason.
    shared: dict[str, str]


def join_tables(
    table: pd.DataFrame, sources: Sequence[Any], subject: str, named: Sequence[str], options: StudyOptions, run: Run
) -> Joined:
    """Tables may hold other columns (lh and rh) or other rows (a file for each wave)."""
    own, attrs = set(table.columns), table.attrs
    shared: dict[str, str] = {}
    for source in sources:
        data = read_table(source, options, run, named=named, labels=[subject], loose=[*filter(None, [options.visit])])
        positions, keys = _positions(table, data, subject, options.visit, run)
        name = data.attrs["name"]
        data = data.drop(columns=[column for column in data if column in keys or is_id(column)])
        data = data.reindex(positions).set_axis(table.index)
        if len(set(positions[positions >= 0])) < (positions >= 0).sum():
            shared |= dict.fromkeys(data.columns, f"{name} has one row for each {' and '.join(keys)}")
        used = set(find_columns(named, list(data.columns)))
        for column in data.columns.intersection(table.columns):
            _refuse_conflict(table, data[column], name, column in used)
            if table[column].dtype.kind == data[column].dtype.kind == "f":
                table = table.assign(**{column: table[column].fillna(data[column])})
        table = pd.concat([table, data.drop(columns=table.columns, errors="ignore")], axis=1)
        table.attrs = attrs
    added = [column for column in table.columns if column not in own]
    return Joined(table, added, {column: reason for column, reason in shared.items() if column not in own})


def _positions(
    table: pd.DataFrame, data: pd.DataFrame, subject: str, visit: str | None, run: Run
) -> tuple[np.ndarray, list[str]]:
    """Each row's position in `data`, or -1, and the columns of `data` that were matched."""
    name = data.attrs["name"]
    pairs = _key_pairs(table, data, subject, visit)
    if not pairs:
        if len(data) != len(table):
            raise InputError(
                f"{name} has no column '{subject}' to match people by, and {counted(len(data), 'row')} for the "
                f"table's {len(table):,}. Give it that column."
            )
        run.say("A --data table has no IDs, so its rows were matched by their order.")
        return np.arange(len(table)), []
    ours, theirs, keys = max(pairs, key=lambda pair: pair[1].dropna().isin(pair[0]).sum())
    if (repeats := (theirs.duplicated(keep=False) & theirs.notna()).to_numpy()).any():
        first = row_numbers(data, (theirs == theirs[repeats].iloc[0]).to_numpy())
        raise InputError(
            f"{name} has rows with the same {' and '.join(keys)}: rows {listing(first, 4)}. Keep one for each, or "
            "give both tables a column of visits and name it with --visit."
        )
    positions = ours.map(pd.Series(np.arange(len(data)), theirs)[theirs.notna().to_numpy()]).fillna(-1).to_numpy(int)
    if (positions < 0).all():
        raise InputError(
            f"No row of {name} ({listing(theirs.dropna(), 3)}) matches the table ({listing(ours.dropna(), 3)}). "
            "Spell people and visits alike in both."
        )
    if (positions < 0).any():
        people = table[subject][positions < 0].dropna().unique()
        run.say(f"{counted(int((positions < 0).sum()), 'row')} of the table had no match in a --data table.", people)
    if len(unmatched := np.setdiff1d(np.arange(len(data)), positions)):
        people = data[keys[0]].iloc[unmatched].dropna().unique()
        run.say(f"Left out {counted(len(unmatched), 'row')} of a --data table with no match in the table.", people)
    return positions, keys


def _key_pairs(
    table: pd.DataFrame, data: pd.DataFrame, subject: str, visit: str | None
) -> list[tuple[pd.Series, pd.Series, list[str]]]:
    """The ways in which the two tables' rows may be named alike: our keys, theirs, and their columns."""
    their_id = "fsid" if "fsid" in data and "fsid" in table else subject if subject in data else id_column(data, None)
    if their_id is None:
        return []
    scans = data[their_id].astype("str").map(freesurfer.scan_name, na_action="ignore")
    our_visit = visit if visit in table else usual_visit(table)
    their_visit = our_visit if our_visit in data else usual_visit(data)
    pairs = []
    if our_visit and their_visit and their_id != "fsid":
        keys = [their_id, their_visit]
        return [(_keys(table[subject], table[our_visit]), _keys(scans, data[their_visit]), keys)]
    if our_visit and (entities := scans.str.extract(_BIDS_SCAN)).notna().any(axis=None):
        pairs.append((_keys(table[subject], table[our_visit]), _keys(entities[0], entities[1]), [their_id]))
    # FreeSurfer's IDs name scans, and the table may hold them under any heading.
    of_scans = their_id == "fsid" or freesurfer.is_id_heading(their_id)
    columns = sorted(table.select_dtypes("category"), key=lambda name: (name != "fsid", name != subject))
    return pairs + [(_keys(table[name]), _keys(scans), [their_id]) for name in (columns if of_scans else [subject])]


def usual_visit(table: pd.DataFrame) -> str | None:
    columns = {column.casefold(): column for column in table.columns}
    return next((columns[name] for name in VISIT_COLUMNS if name in columns), None)


def _keys(people: pd.Series, visits: pd.Series | None = None) -> pd.Series:
    keys = people.astype("str").map(lambda label: label_key(freesurfer.scan_name(label)), na_action="ignore")
    if visits is None:
        return keys
    return keys.astype("str") + " at " + visits.astype(object).map(visit_key, na_action="ignore").astype("str")


def _refuse_conflict(table: pd.DataFrame, theirs: pd.Series, name: str, is_used: bool) -> None:
    ours = table[theirs.name]
    if not is_used or ours.dtype.kind != "f" or theirs.dtype.kind != "f" or freesurfer.is_whole_brain(str(ours.name)):
        return
    differs = (ours.notna() & theirs.notna()).to_numpy() & ~np.isclose(ours, theirs, rtol=1e-5, atol=0)
    if differs.any():
        raise InputError(
            f"The column '{theirs.name}' is in {name} and in an earlier table, and they differ, first at row "
            f"{row_numbers(table, differs)[0]} of the table. Rename or remove one of them."
        )
