"""Many files as one array of subjects × tasks × edges."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from nimiss.data.connectomes import natural_order, node_count
from nimiss.data.labels import label_key, level_key
from nimiss.errors import InputError
from nimiss.io.connectomes.gaps import missing_edges
from nimiss.io.connectomes.limits import allocate, check_size
from nimiss.io.connectomes.read import read_stack
from nimiss.io.connectomes.scans import ScanFile
from nimiss.io.connectomes.stack import Stack, as_edges
from nimiss.io.connectomes.triangles import fisher_z, upper_triangles
from nimiss.options.connectomes import ConnectomeOptions
from nimiss.parallel import thread_map

Progress = Callable[[int, int], None]
_BATCH = 200  # scans between two reports of progress


def gather_scans(
    files: Sequence[ScanFile], tasks: tuple[str, ...], options: ConnectomeOptions, jobs: int, progress: Progress
) -> Stack:
    """One file a run. Runs within --max-fd are averaged, as z where they are correlations; the others are not read."""
    subjects = _everyone(str(file.subject) for file in files)
    runs: dict[tuple[int, int], list[ScanFile]] = defaultdict(list)
    row = {label_key(subject): at for at, subject in enumerate(subjects)}
    for file in sorted(files, key=lambda file: natural_order(file.run or "")):
        runs[row[label_key(file.subject)], tasks.index(str(file.task))].append(file)
    limit = options.max_fd or np.inf
    kept = {at: [file for file in group if not file.motion > limit] for at, group in runs.items()}
    reference = _read_scan(next((group[0] for group in kept.values() if group), files[0]), options)
    check_size(len(subjects), len(tasks), reference.values.size, "The study")
    edges = allocate((len(subjects), len(tasks), reference.values.size), "The study")
    motion = np.full(edges.shape[:2], np.nan)
    for at, group in runs.items():
        known = [file.motion for file in kept[at] or group if not np.isnan(file.motion)]
        motion[at] = sum(known) / len(known) if known else np.nan

    def fill(at: tuple[int, int]) -> None:
        scans = [_like(_read_scan(file, options), reference).values for file in kept.get(at, ())]
        edges[at] = _mean(scans) if len(scans) > 1 else scans[0] if scans else np.nan

    places = [(person, task) for person in range(len(subjects)) for task in range(len(tasks))]
    for start in range(0, len(places), _BATCH):
        progress(start, len(places))
        thread_map(fill, places[start : start + _BATCH], jobs)
    progress(len(places), len(places))
    return Stack(edges, "The study", subjects, tasks, reference.nodes, motion=motion)


def gather_tasks(files: Sequence[ScanFile], options: ConnectomeOptions, people: int | None, jobs: int) -> Stack:
    """One file a task, each with everyone."""
    parts = [as_edges(read_stack(file.path, options.variable), options.triangle, people, jobs) for file in files]
    first = parts[0]
    for part in parts:
        _like(part, first)
        if part.values.shape[1] > 1:
            raise InputError(f"{part.name} holds several tasks. Give it alone, or one file for each task.")
        if bool(part.subjects) != bool(first.subjects) or (not part.subjects and len(part.values) != len(first.values)):
            raise InputError(
                f"{part.name} holds {len(part.values):,} people and {first.name} {len(first.values):,}, with no labels "
                "to match them by. Give every file a row for each person, with NaN for a missing scan."
            )
        check_distinct(part)
    subjects = _everyone(subject for part in parts for subject in part.subjects or ())
    row = {label_key(subject): at for at, subject in enumerate(subjects)}
    edges = allocate((len(subjects) or len(first.values), len(parts), first.values.shape[2]), "The study")
    edges.fill(np.nan)
    for task, part in enumerate(parts):
        rows = [row[label_key(subject)] for subject in part.subjects] if part.subjects else slice(None)
        edges[rows, task] = part.values[:, 0]
    return Stack(edges, "The study", subjects or None, tuple(str(file.task) for file in files), first.nodes)


def check_distinct(stack: Stack) -> None:
    for labels, noun, key in ((stack.subjects, "subject", label_key), (stack.tasks, "task", str.casefold)):
        seen: set[str] = set()
        for label in labels or ():
            if key(label) in seen or not label:
                raise InputError(f"{stack.name} has a blank or repeated {noun}, '{label}'. Give each its own label.")
            seen.add(key(label))


def _everyone(subjects: Iterable[str]) -> tuple[str, ...]:
    spellings = {label_key(subject): subject for subject in sorted(set(subjects))}
    return tuple(spellings[key] for key in sorted(spellings, key=natural_order))


def _read_scan(file: ScanFile, options: ConnectomeOptions) -> Stack:
    stack = read_stack(file.path, options.variable)
    values = np.squeeze(stack.values)
    if values.ndim == 2 and len(values) == values.shape[1] and values.dtype.kind in "fiub":
        check_size(1, 1, len(values) * (len(values) - 1) // 2, stack.name)
        edges = upper_triangles(values.astype(np.float32, copy=False), lambda _: stack.name)
    elif values.ndim == 1:
        edges = as_edges(Stack(values[None, None], stack.name), options.triangle, 1, 1).values[0, 0]
    else:
        shape = " × ".join(map(str, values.shape)) or "one value"
        raise InputError(f"{stack.name} holds {shape}, not one square matrix. Check that it was saved whole.")
    if file.is_raw or options.fisher_z:
        fisher_z(edges, stack.name)
    return replace(stack, values=edges)


def _like(stack: Stack, reference: Stack) -> Stack:
    sizes = [item.values.shape[-1] for item in (stack, reference)]
    if sizes[0] != sizes[1]:
        one, other = (f"{nodes:,} nodes" if (nodes := node_count(size)) else f"{size:,} edges" for size in sizes)
        raise InputError(f"{stack.name} has {one}, but {reference.name} has {other}. Use one atlas for all.")
    if stack.nodes and reference.nodes and stack.nodes != reference.nodes:
        for one, other in zip(stack.nodes, reference.nodes, strict=False):
            if level_key(one) != level_key(other):
                raise InputError(
                    f"{stack.name} has the node '{one}' where {reference.name} has '{other}'. "
                    "Use one atlas, with its nodes in one order."
                )
    return stack


def _mean(runs: list[np.ndarray]) -> np.ndarray:
    """Each edge over the runs that have it."""
    seen = ~np.array([missing_edges(run) for run in runs])
    with np.errstate(invalid="ignore"):
        return np.where(seen, runs, 0).sum(axis=0, dtype=float) / seen.sum(axis=0)
