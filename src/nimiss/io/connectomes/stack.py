"""One array that holds many scans: which axis is which, and its edges."""

from dataclasses import dataclass, replace
from math import isqrt

import numpy as np

from nimiss.errors import InputError
from nimiss.io.connectomes.limits import allocate, check_size
from nimiss.io.connectomes.triangles import share_symmetric, upper_triangles, vector_order
from nimiss.parallel import thread_map

_BLOCK_VALUES = 2_000_000
_SAMPLE_SCANS = 64
_SAMPLE_NODES = 24
_FEW_TASKS = 9  # 3 people × 3 tasks × edges is not a stack of 3 × 3 matrices


@dataclass(frozen=True)
class Stack:
    """What a reader found, with its axes as they were saved."""

    values: np.ndarray
    name: str
    subjects: tuple[str, ...] | None = None
    tasks: tuple[str, ...] | None = None
    nodes: tuple[str, ...] | None = None
    owned: bool = True  # False for the user's own array, which is never written to
    motion: np.ndarray | None = None  # subjects × tasks


def as_edges(stack: Stack, triangle: str, people: int | None, jobs: int) -> Stack:
    """The same scans as subjects × tasks × edges in float32, with no copy if they are that already."""
    values = stack.values
    if values.dtype.kind not in "fiub" or not 2 <= values.ndim <= 4 or not values.size:
        raise InputError(
            f"{stack.name} holds {_shape(values)} of type {values.dtype}. Connectomes are real numbers, "
            "as subjects × tasks × edges or nodes × nodes × subjects × tasks."
        )
    view = _oriented(stack, len(stack.subjects) if stack.subjects else people)
    for labels, count, noun in ((stack.subjects, view.shape[0], "subject"), (stack.tasks, view.shape[1], "task")):
        if labels is not None and len(labels) != count:
            raise InputError(
                f"{stack.name} has {len(labels):,} {noun} labels for {count:,} {noun}s in an array of "
                f"{_shape(values)}. Give one label for each."
            )
    order = None
    if view.ndim == 4:
        length = view.shape[2] * (view.shape[2] - 1) // 2
    else:
        check_size(view.shape[0], view.shape[1], view.shape[2], stack.name)
        order = vector_order(view, triangle, stack.name)
        if order is None and view.dtype == np.float32 and view.flags.c_contiguous:
            return replace(stack, values=view)
        length = view.shape[2] if order is None else len(order)
    check_size(view.shape[0], view.shape[1], length, stack.name)
    edges = allocate((*view.shape[:2], length), stack.name)
    step = max(1, _BLOCK_VALUES // view[0].size)

    def fill(start: int) -> None:
        block = view[start : start + step]
        if block.ndim == 4:
            block = upper_triangles(block.astype(np.float32, copy=False), lambda at: _scan(stack, start + at[0], at[1]))
        with np.errstate(over="ignore"):
            edges[start : start + step] = block if order is None else block[..., order]

    thread_map(fill, range(0, len(view), step), jobs)
    return replace(stack, values=edges, owned=True)


def _oriented(stack: Stack, people: int | None) -> np.ndarray:
    """A view as subjects × tasks × edges, or subjects × tasks × nodes × nodes."""
    values = stack.values
    vectors, matrices = _vector_readings(values), _matrix_readings(values, people)
    # Symmetry is the best evidence. Without it equal axes still mean matrices, so that asymmetry is an error.
    symmetric = [view for view in matrices if share_symmetric(_sample(view)) > 0.9]
    square = [view for view in matrices if view.shape[2] > _FEW_TASKS or not vectors]
    if symmetric:
        readings = _holding(symmetric, people) or symmetric
    else:
        readings = _holding(square, people)[:1] or _holding(vectors, people) or [*square, *vectors][:1]
    if len(readings) == 1:
        return readings[0]
    if not readings:
        raise InputError(
            f"{stack.name} is an array of {_shape(values)}, in which no two axes are nodes × nodes. "
            "Save nodes × nodes × subjects × tasks, or subjects × tasks × edges."
        )
    raise InputError(
        f"The axes of {stack.name}, {_shape(values)}, could be read in two ways. Save it as an .npz file with "
        "'edges' (subjects × tasks × edges), 'subject' and 'task'."
    )


def _holding(views: list[np.ndarray], people: int | None) -> list[np.ndarray]:
    return [view for view in views if len(view) == people]


def _vector_readings(values: np.ndarray) -> list[np.ndarray]:
    if values.ndim == 2:
        return [values[:, None], values.T[:, None]]
    return [values] if values.ndim == 3 else []


def _matrix_readings(values: np.ndarray, people: int | None) -> list[np.ndarray]:
    shape = values.shape
    if values.ndim == 2:
        views = [values[None, None]]
    elif values.ndim == 3:
        views = [np.moveaxis(values, 2, 0)[:, None], values[:, None]]
    else:
        last = values.transpose(2, 3, 0, 1)
        views = [view.swapaxes(0, 1) if view.shape[0] != people == view.shape[1] else view for view in (last, values)]
    if values.ndim < 4 and (side := isqrt(shape[-1])) ** 2 == shape[-1]:  # each matrix as one row, as HCP's netmats
        rows = values.reshape(shape[0], -1, side, side)
        if side > 2 and share_symmetric(_sample(rows)) > 0.9:
            views.append(rows)
    return [view for view in views if view.shape[2] == view.shape[3] > 2]


def _sample(matrices: np.ndarray) -> np.ndarray:
    people, nodes = max(1, len(matrices) // _SAMPLE_SCANS), max(1, matrices.shape[2] // _SAMPLE_NODES)
    return matrices[::people, :_SAMPLE_SCANS, ::nodes, ::nodes]


def _scan(stack: Stack, person: int, task: int) -> str:
    if stack.values.ndim == 2 and len(stack.values) == stack.values.shape[1]:
        return stack.name
    subject = stack.subjects[person] if stack.subjects else person + 1
    return f"In {stack.name}, the matrix of subject {subject}, task {stack.tasks[task] if stack.tasks else task + 1},"


def _shape(values: np.ndarray) -> str:
    return " × ".join(f"{length:,}" for length in values.shape) or "one value"
