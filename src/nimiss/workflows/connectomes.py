"""Connectomes for a run: read, chosen, checked for gaps, and joined to a table."""

from dataclasses import replace
from typing import Any

from nimiss.data.connectomes import Connectomes, node_count
from nimiss.data.space import Edges
from nimiss.errors import InputError, counted, suggestion
from nimiss.io.connectomes.gaps import find_gaps, mark_gaps
from nimiss.io.connectomes.read import is_connectome_source, read_stack
from nimiss.io.connectomes.stack import Stack, as_edges
from nimiss.options.connectomes import ConnectomeOptions
from nimiss.workflows.joining import join_people
from nimiss.workflows.run import Run

__all__ = ["is_connectome_source", "join_people", "load_connectomes", "load_nodes", "load_sessions"]


def load_connectomes(source: Any, options: ConnectomeOptions, run: Run, *, people: int | None = None) -> Connectomes:
    """`people`, the length of the table, settles axes that have no labels."""
    run.record(source)
    stack = as_edges(read_stack(source, options.variable), options.triangle, people, run.jobs)
    tasks = stack.tasks or tuple(str(number + 1) for number in range(stack.values.shape[1]))
    for task in options.tasks:
        if task not in tasks:
            raise InputError(f"The connectomes have no task '{task}'. {suggestion(task, tasks)}")
    if options.tasks and options.tasks != tasks:
        stack = replace(stack, values=stack.values.take([tasks.index(t) for t in options.tasks], axis=1), owned=True)
    return _checked(replace(stack, tasks=options.tasks or tasks), run)


def load_sessions(source: Any, options: ConnectomeOptions, run: Run, *, people: int | None = None) -> Connectomes:
    """Connectomes whose `tasks` are the visits."""
    return load_connectomes(source, options, run, people=people)


def _checked(stack: Stack, run: Run) -> Connectomes:
    gaps = find_gaps(stack.values, run.jobs)
    if gaps.unmarked.any():
        stack = stack if stack.owned else replace(stack, values=stack.values.copy(), owned=True)
        mark_gaps(stack.values, gaps.unmarked)
    people, tasks, edges = stack.values.shape
    run.say(f"Read {counted(int(gaps.present.sum()), 'scan')} of {people:,} people in {tasks} tasks, {edges:,} edges.")
    return Connectomes(stack.values, gaps.present, stack.subjects, stack.tasks or (), stack.nodes, owned=stack.owned)


def load_nodes(options: ConnectomeOptions, connectomes: Connectomes, run: Run) -> Edges | None:
    """None where the number of edges fits no atlas."""
    count = node_count(connectomes.edges.shape[2])
    return Edges(connectomes.nodes or tuple(str(node + 1) for node in range(count))) if count else None
