"""A table of an atlas's nodes: names, networks and coordinates, each optional."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nimiss.data.labels import level_key, match_labels
from nimiss.data.space import Edges
from nimiss.errors import InputError, counted
from nimiss.io.connectomes.columns import read_columns

_COLUMNS = {
    "name": ("name", "label", "node_name", "roi_name", "region", "node", "roi", "parcel"),
    "index": ("index", "number", "roi_label", "node", "roi"),
    "network": ("network", "network_label", "networks", "network_name", "community", "system"),
    **{axis: (axis, f"mni_{axis}", f"{axis}_mni", ras) for axis, ras in zip("xyz", "RAS", strict=True)},
}


def read_nodes(source: Any, count: int, known: tuple[str, ...] | None) -> Edges:
    """Rows go by the names that the connectomes have (`known`), else by their index, else in order."""
    table, name = read_columns(source, _COLUMNS, needed=(), numbers=("x", "y", "z"))
    if not {"name", "network", "x"} & set(table):
        raise InputError(f"{name} has none of the columns name, network, x, y and z. Give it a header with some.")
    if len(table) != count:
        raise InputError(
            f"{name} has {counted(len(table), 'row')}, but the connectomes have {count:,} nodes. Give one row for each."
        )
    table = _in_order(table, known, name)
    names = known or numbered(count)
    if "name" in table and not (known and all(str(label).isdigit() for label in table["name"])):
        names = tuple(old if pd.isna(new) else new for old, new in zip(names, table["name"], strict=True))
    networks = tuple(table["network"].fillna("none")) if "network" in table else None
    return Edges(distinct(names), networks, _coordinates(table, name))


def numbered(count: int) -> tuple[str, ...]:
    return tuple(str(number + 1) for number in range(count))


def distinct(names: Sequence[str]) -> tuple[str, ...]:
    """Atlases give several nodes one name; their numbers tell them apart."""
    counts = Counter(names)
    return tuple(f"{name} {at + 1}" if counts[name] > 1 else name for at, name in enumerate(names))


def _in_order(table: pd.DataFrame, known: tuple[str, ...] | None, name: str) -> pd.DataFrame:
    if "index" in table:
        index = pd.to_numeric(table["index"], errors="coerce")
        if index.notna().all() and index.is_unique:
            table = table.iloc[np.argsort(index.to_numpy())]
    if known and "name" in table:
        rows = match_labels(known, table["name"], level_key)
        if len(set(rows) - {-1}) == len(known):
            return table.iloc[rows]
        for node, row, here in zip(known, rows, table["name"], strict=True):
            if row >= 0 and level_key(here) != level_key(node):
                raise InputError(f"{name} has '{node}' in another place, and other names. Use the table of this atlas.")
    return table


def _coordinates(table: pd.DataFrame, name: str) -> np.ndarray | None:
    if not (axes := [axis for axis in "xyz" if axis in table]):
        return None
    if len(axes) < 3:
        raise InputError(f"{name} has only {' and '.join(axes)} of the coordinates x, y and z. Give all three.")
    if (blank := table[axes].isna().any(axis=1)).any():
        raise InputError(f"{name}, row {blank.idxmax()}, lacks a coordinate. Give x, y and z in mm for every node.")
    return table[axes].to_numpy(float)
