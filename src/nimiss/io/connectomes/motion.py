"""A table of each scan's mean framewise displacement."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from nimiss.data.labels import label_key, visit_key
from nimiss.errors import InputError, listing
from nimiss.io.connectomes.columns import check_motion, read_columns, scan_columns


@lru_cache(maxsize=4096)
def task_key(label: object) -> str:
    """Equal for labels of one task or run: `task-Rest` is `rest`, and `run-01` is 1."""
    typed = unicodedata.normalize("NFKC", visit_key(label)).rstrip(".")
    return visit_key(typed.removeprefix("task-").removeprefix("run-"))


_KEYS: dict[str, Callable[[object], str]] = {
    "subject": label_key,
    "task": task_key,
    "session": visit_key,
    "run": task_key,
}


def look_up_motion(source: Any, scans: Mapping[str, Sequence[str | None]], id_column: str | None) -> np.ndarray:
    """The mean_fd of each scan, NaN where it is unknown. `scans` has a subject, task, session and run for each.

    A row holds for every scan that its columns fit, and the rows for several runs of one scan are averaged.
    """
    table, name = read_columns(source, scan_columns(id_column), needed=("subject", "mean_fd"), numbers=("mean_fd",))
    check_motion(table, name)
    wanted = {role: labels for role, labels in scans.items() if any(labels)}
    if "task" not in table and "session" not in wanted and len(set(wanted.get("task", ()))) > 1:
        table = table.rename(columns={"session": "task"})  # the tasks are visits
    table = table[table["subject"].notna()]
    if table.empty:
        raise InputError(f"{name} names no subject. Fill in that column.")
    given = pd.DataFrame({role: table[role].fillna("").map(key) for role, key in _KEYS.items() if role in table})
    shared = [role for role in given if role in wanted and (role != "task" or set(wanted[role]) != {"1"})]
    if (again := given.duplicated([role for role in given if role in shared or role == "run"])).any():
        raise InputError(
            f"{name}, row {again.idxmax()}, gives a second mean_fd for a scan of {table['subject'][again.idxmax()]}. "
            "Give one row for each scan, with its task, and only the sessions that are used."
        )
    keys = zip(*(given[role] for role in shared), strict=True)
    means = table["mean_fd"].groupby(pd.Series(list(keys), index=table.index)).mean().to_dict()
    asked = list(zip(*([_KEYS[role](label or "") for label in wanted[role]] for role in shared), strict=True))
    if not any(key in means for key in asked):
        raise InputError(
            f"No row of {name} fits a scan by its {listing(shared)}: the table has {' '.join(next(iter(means), ()))} "
            f"where the connectomes have {' '.join(asked[0])}. Spell them alike."
        )
    return np.array([means.get(key, np.nan) for key in asked], dtype=float)
