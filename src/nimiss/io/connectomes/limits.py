"""How large connectomes may be. Readers ask here before they allocate."""

from math import isqrt, prod

import numpy as np

from nimiss.errors import InputError

MOST_PEOPLE = 1_000_000
MOST_TASKS = 1_000
MOST_NODES = 5_000
MOST_EDGES = MOST_NODES * (MOST_NODES - 1) // 2
MOST_VALUES = 250_000_000_000
MOST_TEXT_BYTES = 2 * 2**30


def check_values(shape: tuple[int, ...], name: str) -> None:
    if prod(shape) > MOST_VALUES:
        raise InputError(f"{name} holds {prod(shape):,} values, and the limit is {MOST_VALUES:,}. Use fewer scans.")


def check_shape(shape: tuple[int, ...], name: str) -> None:
    """For an array whose axes are not known yet: only the longest can be edges, or matrices as rows."""
    check_values(shape, name)
    *others, longest = sorted((1, *shape))
    most_edges = MOST_NODES**2 if isqrt(longest) ** 2 == longest else MOST_EDGES
    square = max((length for length in shape if shape.count(length) > 1), default=0)
    if longest > most_edges or square > MOST_NODES or max(others, default=1) > MOST_PEOPLE:
        raise InputError(
            f"{name} is an array of {' × '.join(map(str, shape))}, and the limit is {MOST_PEOPLE:,} "
            f"people and {MOST_NODES:,} nodes. Use a smaller atlas or fewer people."
        )


def check_size(people: int, tasks: int, edges: int, name: str) -> None:
    counts = ((people, MOST_PEOPLE, "people"), (tasks, MOST_TASKS, "tasks"), (edges, MOST_EDGES, "edges a scan"))
    for count, most, noun in counts:
        if count > most:
            raise InputError(f"{name} has {count:,} {noun}, and the limit is {most:,}. Check the order of its axes.")
    check_values((people, tasks, edges), name)


def allocate(shape: tuple[int, ...], name: str) -> np.ndarray:
    check_values(shape, name)
    try:
        return np.empty(shape, np.float32)
    except MemoryError:
        raise InputError(
            f"{name} needs {4 * prod(shape) / 2**30:,.0f} GiB of memory, more than this machine has. "
            "Use a larger machine, a smaller atlas or fewer tasks."
        ) from None
