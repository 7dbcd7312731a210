"""Connectomes as outcomes: each row of a study's table gets the scan of its person and visit."""

import numpy as np
import pandas as pd

from nimiss.data.connectomes import Connectomes
from nimiss.data.labels import label_key, label_text, match_labels, visit_key
from nimiss.data.outcomes import ArrayStore, Outcomes
from nimiss.data.space import Labels
from nimiss.errors import InputError, counted, listing
from nimiss.options.study import StudyOptions
from nimiss.workflows.inputs.connectomes import load_nodes, load_sessions
from nimiss.workflows.inputs.table import id_column, one_column, row_numbers
from nimiss.workflows.run import Run


def load_edges(table: pd.DataFrame, options: StudyOptions, run: Run, subject: str | None) -> Outcomes:
    rows = table.attrs.get("rows", len(table))
    sets = [load_sessions(source, options, run, people=rows) for source in options.data]
    first, size = sets[0], sets[0].edges.shape[2]
    if any(other.edges.shape[2] != size or other.nodes != first.nodes for other in sets):
        raise InputError("The --data connectomes have different nodes. Give connectomes of one atlas.")
    if len(sets) == 1 and first.subjects is None and first.edges.shape[:2] == (rows, 1):
        if options.motion is not None:
            raise InputError("--motion needs connectomes with labels. Put mean_fd in the table, and use --exclude.")
        run.say("The connectomes have no IDs, so they were matched to the table's rows by order.")
        scans = table.index.to_numpy()
    else:
        scans = _joined(sets, table, options, run, subject or id_column(table, None))
    stacks = [connectomes.edges.reshape(-1, size) for connectomes in sets]
    space = load_nodes(options, first, run) or Labels(tuple(map(str, range(size))))
    return Outcomes(ArrayStore(stacks[0] if len(sets) == 1 else np.concatenate(stacks)), space, scans)


def _joined(
    sets: list[Connectomes], table: pd.DataFrame, options: StudyOptions, run: Run, subject: str | None
) -> np.ndarray:
    """Each row's place among all sets' people × visits, or -1."""
    if subject is None:
        raise InputError("Connectomes are matched to the table by person. Name the column of people with --subject.")
    people = table[subject]
    visits = table[one_column(table, options.visit, "--visit")] if options.visit else None
    scans, offset, unused = np.full(len(table), -1), 0, []
    for connectomes in sets:
        if connectomes.subjects is None:
            raise InputError(
                "The connectomes have no IDs, and are not one for each row of the table. Give one for each row, "
                "or save them as .npz with `subject` and `task` (the visits)."
            )
        person, visit = match_labels(people, connectomes.subjects), _visits(connectomes, visits, len(table))
        if (person < 0).all():
            raise InputError(
                f"No ID in the column '{subject}' ({listing(people.dropna().unique(), 3)}) matches the connectomes "
                f"({listing(connectomes.subjects, 3)}). Spell the IDs alike, or name another column with --subject."
            )
        found = (person >= 0) & (visit >= 0) & connectomes.present[person, visit]
        if (twice := found & (scans >= 0)).any():
            raise InputError(f"Two --data files hold a scan for row {row_numbers(table, twice)[0]}. Keep one of them.")
        scans[found] = offset + (person * len(connectomes.tasks) + visit)[found]
        offset += connectomes.present.size
        left = connectomes.present.copy()
        left[person[found], visit[found]] = False
        unused += [connectomes.subjects[number] for number in np.nonzero(left)[0]]
    if (repeats := pd.Series(scans).duplicated(keep=False).to_numpy() & (scans >= 0)).any():
        cure = "Give one row for each scan." if options.visit else "Name the column of visits with --visit."
        same = row_numbers(table, scans == scans[repeats][0])
        raise InputError(f"Rows {listing(same)} of the table would get the same connectome. {cure}")
    if without := int((scans < 0).sum()):
        run.say(f"No connectome for {counted(without, 'row')} of the table.", _distinct(people[scans < 0].dropna()))
    if unused:
        which = "no row that --where keeps" if options.where else "no row in the table"
        run.say(f"Left out {counted(len(unused), 'connectome')} with {which}.", _distinct(unused))
    return scans


def _visits(connectomes: Connectomes, visits: pd.Series | None, rows: int) -> np.ndarray:
    tasks = connectomes.tasks
    if visits is None:
        if len(tasks) > 1:
            raise InputError(f"The connectomes have visits {listing(tasks)}. Name their column with --visit.")
        return np.zeros(rows, int)
    found = match_labels(visits, tasks, visit_key)
    # Visits that were only counted from 1 must not be paired with a table's 0, 1, 2.
    merely_counted = tasks == tuple(str(number + 1) for number in range(len(tasks)))
    shifted = merely_counted and "0" in map(visit_key, visits.dropna()) and len(tasks) - 1 not in found
    if (found < 0).all() or shifted:
        raise InputError(
            f"The visits in '{visits.name}' ({listing(map(label_text, visits.dropna().unique()))}) are not those of "
            f"the connectomes ({listing(tasks)}). Spell them alike."
        )
    return found


def _distinct(labels: pd.Series | list[str]) -> list[str]:
    return list({label_key(label): label_text(label) for label in labels}.values())
