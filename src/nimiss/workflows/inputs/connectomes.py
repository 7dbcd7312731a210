"""Connectomes for a run: read, chosen, and checked for gaps."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nimiss.data.connectomes import Connectomes, natural_order, node_count
from nimiss.data.labels import label_key, visit_key
from nimiss.data.space import Edges
from nimiss.errors import InputError, counted, listing, suggestion
from nimiss.io.connectomes.gaps import find_gaps, mark_gaps
from nimiss.io.connectomes.gather import check_distinct, gather_scans, gather_tasks
from nimiss.io.connectomes.motion import task_key
from nimiss.io.connectomes.nodes import distinct, numbered, read_nodes
from nimiss.io.connectomes.read import is_connectome_source, list_files, read_ids, read_stack
from nimiss.io.connectomes.scans import ScanFile
from nimiss.io.connectomes.stack import Stack, as_edges
from nimiss.io.connectomes.triangles import fisher_z
from nimiss.options.connectomes import ConnectomeOptions
from nimiss.workflows.inputs.joining import join_people, locate_people
from nimiss.workflows.inputs.motion import blanked, screen_files, screen_scans
from nimiss.workflows.run import Run

__all__ = ["is_connectome_source", "join_people", "load_connectomes", "load_nodes", "load_sessions", "locate_people"]


def load_connectomes(source: Any, options: ConnectomeOptions, run: Run, *, people: int | None = None) -> Connectomes:
    """`people`, the length of the table, settles axes that have no labels.

    Motion in a table cannot be matched to people without labels, so for those `join_people` applies it.
    """
    return _load(source, options, run, people, by_session=False)


def load_sessions(source: Any, options: ConnectomeOptions, run: Run, *, people: int | None = None) -> Connectomes:
    """Connectomes whose `tasks` are the visits: the sessions of one task, or the tasks where there is no session."""
    return _load(source, options, run, people, by_session=True)


def load_nodes(options: ConnectomeOptions, connectomes: Connectomes, run: Run) -> Edges | None:
    """None where the number of edges fits no atlas."""
    count = node_count(connectomes.edges.shape[2])
    if options.nodes is None:
        return Edges(distinct(connectomes.nodes or numbered(count))) if count else None
    if count is None:
        raise InputError(f"No atlas has {connectomes.edges.shape[2]:,} edges, so --nodes cannot apply. Leave it out.")
    run.record(options.nodes)
    return read_nodes(options.nodes, count, connectomes.nodes)


def _load(source: Any, options: ConnectomeOptions, run: Run, people: int | None, by_session: bool) -> Connectomes:
    run.record(source, options.motion, options.subject_ids)
    ids = None if options.subject_ids is None else read_ids(options.subject_ids)
    files = list_files(source, options.atlas, options.tasks, getattr(options, "id", None))
    if files is not None:
        files, tasks = _choose_files(files, options, by_session)
        run.record(*(file.path for file in files), *(file.motion_file for file in files))
    if files is not None and files[0].subject is not None:
        if ids is not None:
            raise InputError("These files already say whose they are. Leave out --subject-ids.")
        return _from_scans(files, tasks, options, run, by_session)
    people = len(ids) if ids else people
    if files is None:
        stack = _one_array(source, options, run, people)
    else:
        by_task = sorted(_along(files, by_session), key=lambda file: tasks.index(str(file.task)))
        stack = gather_tasks(by_task, options, people, run.jobs)
    if ids is not None:
        stack = _labelled(stack, ids)
    check_distinct(stack)
    if options.fisher_z:
        stack = _owned(stack)
        for scans in stack.values:
            fisher_z(scans, stack.name)
    connectomes = _checked(stack, run, transformed=options.fisher_z)
    if connectomes.subjects is None and people is not None and options.motion is not None:
        return connectomes
    return blanked(screen_scans(connectomes, options, run), connectomes.present)


def _one_array(source: Any, options: ConnectomeOptions, run: Run, people: int | None) -> Stack:
    _choose([], options.session, "session", visit_key)
    stack = as_edges(read_stack(source, options.variable), options.triangle, people, run.jobs)
    tasks = stack.tasks or numbered(stack.values.shape[1])
    if stack.tasks is None and len(options.tasks) == len(tasks) and not set(options.tasks) & set(tasks):
        tasks = options.tasks  # they name an axis that has no labels
    chosen = tuple(_choose(tasks, task, "task", task_key) for task in options.tasks) or tasks
    if chosen != tasks:
        stack = replace(stack, values=stack.values.take([tasks.index(task) for task in chosen], axis=1), owned=True)
    return replace(stack, tasks=chosen)


def _choose(available: Sequence[str], wanted: str | None, noun: str, key: Callable[[object], str]) -> str:
    """The label as the connectomes spell it."""
    for label in available:
        if wanted is not None and key(label) == key(wanted):
            return label
    if wanted is None:
        return ""
    hint = suggestion(wanted, available) if available else f"They have no {noun}s: choose with --tasks."
    raise InputError(f"The connectomes have no {noun} '{wanted}'. {hint}")


def _choose_files(
    files: list[ScanFile], options: ConnectomeOptions, by_session: bool
) -> tuple[list[ScanFile], tuple[str, ...]]:
    """The files of the chosen session and tasks, and the labels of the second axis."""
    if options.session is not None:
        session = _choose(_labels(files, "session"), options.session, "session", visit_key)
        files = [file for file in files if visit_key(file.session) == visit_key(session)]
    tasks = _labels(files, "task")
    if options.tasks and (tasks or len(options.tasks) > 1):
        tasks = tuple(dict.fromkeys(_choose(tasks, task, "task", task_key) for task in options.tasks))
    spelling = {task_key(task): task for task in tasks}
    only = (options.tasks or numbered(1))[0]
    files = [
        replace(file, task=spelling[task_key(file.task)] if tasks else only)
        for file in files
        if not tasks or task_key(file.task) in spelling
    ]
    sessions = _labels(files, "session")
    if sessions and (unnamed := next((file for file in files if file.session is None), None)):
        raise InputError(f"{unnamed.path} has no session, but other files have. Give it one, or use --session.")
    if len(sessions) > 1 and not by_session:
        raise InputError(f"The connectomes have several sessions: {listing(sessions)}. Choose one with --session.")
    if by_session and sessions and len(tasks) > 1:
        raise InputError(f"The connectomes have several tasks: {listing(tasks)}. Choose one with --tasks.")
    _check_one_file_a_run(files)
    spelling = {visit_key(session): session for session in sessions}
    files = [replace(file, session=spelling[visit_key(file.session)]) for file in files] if sessions else files
    return files, sessions if by_session and sessions else tasks or (only,)


def _labels(files: list[ScanFile], role: str) -> tuple[str, ...]:
    spellings = {task_key(label): label for label in sorted({getattr(file, role) for file in files} - {None})}
    return tuple(spellings[key] for key in sorted(spellings, key=natural_order))


def _check_one_file_a_run(files: list[ScanFile]) -> None:
    seen: dict[tuple[str | None, ...], ScanFile] = {}
    for file in files:
        scan = (label_key(file.subject), file.task, visit_key(file.session), file.run if file.subject else None)
        if (other := seen.setdefault(scan, file)) is not file:
            raise InputError(
                f"{other.path} and {file.path} are the same scan. Keep one; or, to average them, "
                "tell them apart by {run} in the pattern or by a column 'run' in the manifest."
            )


def _along(files: list[ScanFile], by_session: bool) -> list[ScanFile]:
    """The files with their label on the second axis as `task`."""
    return [replace(file, task=file.session or file.task) for file in files] if by_session else files


def _from_scans(
    files: list[ScanFile], tasks: tuple[str, ...], options: ConnectomeOptions, run: Run, by_session: bool
) -> Connectomes:
    def progress(done: int, total: int) -> None:
        if run.progress:
            run.progress("Reading connectomes", done, total)

    files = _along(screen_files(files, options, run), by_session)
    stack = gather_scans(files, tasks, options, run.jobs, progress)
    if len(files) > len({(label_key(file.subject), file.task) for file in files}):
        run.say("Several runs of one scan were averaged.")
    return _checked(stack, run, transformed=options.fisher_z or any(file.is_raw for file in files))


def _labelled(stack: Stack, ids: tuple[str, ...]) -> Stack:
    if stack.subjects is not None:
        raise InputError(f"{stack.name} has its own subject labels. Leave out --subject-ids.")
    if len(ids) != len(stack.values):
        raise InputError(
            f"--subject-ids has {counted(len(ids), 'ID')}, but the connectomes hold {len(stack.values):,} people. "
            "Give one for each, in their order."
        )
    return replace(stack, subjects=ids)


def _owned(stack: Stack) -> Stack:
    return stack if stack.owned else replace(stack, values=stack.values.copy(), owned=True)


def _checked(stack: Stack, run: Run, transformed: bool) -> Connectomes:
    gaps = find_gaps(stack.values, run.jobs)
    if not gaps.present.any():
        raise InputError(f"{stack.name} holds no scan: every value is 0 or missing. Check how it was saved.")
    if gaps.unmarked.any():
        stack = _owned(stack)
        mark_gaps(stack.values, gaps.unmarked)
    people, _, edges = stack.values.shape
    tasks, nodes = stack.tasks or (), node_count(edges)
    size = f"{nodes:,} nodes ({counted(edges, 'edge')})" if nodes else counted(edges, "edge")
    each = listing(f"{task} ({count:,})" for task, count in zip(tasks, gaps.present.sum(axis=0), strict=True))
    run.say(
        f"Read {counted(int(gaps.present.sum()), 'scan')} of {counted(people, 'person', 'people')}, with {size}"
        + (f". By task or visit: {each}." if len(tasks) > 1 else ".")
    )
    if transformed:
        run.say("Correlations were turned into Fisher's z.")
    for scans, text in ((gaps.partial, "lack some nodes or edges"), (gaps.infinite, "have infinite edges")):
        if scans.any():
            names = [stack.subjects[at] for at in np.flatnonzero(scans.any(axis=1))] if stack.subjects else []
            run.say(f"Scans that {text}, which count as missing: {scans.sum():,}.", names)
    node_names = stack.nodes if stack.nodes and len(stack.nodes) == nodes else None
    motion = stack.motion if stack.motion is not None and not np.isnan(stack.motion).all() else None
    return Connectomes(stack.values, gaps.present, stack.subjects, tasks, node_names, motion, stack.owned, transformed)
