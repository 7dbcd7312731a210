"""Conditions on rows, for --where, --exclude and --shift."""

import numpy as np
import pandas as pd

from nimiss.errors import InputError
from nimiss.formula.evaluate import Evaluator, blaming, check_functions
from nimiss.formula.syntax import Call, Name, Node, columns_of, parse_expression, shortened, walk
from nimiss.formula.values import as_truth

_PANDAS_METHODS = {"isna": "is.na", "isnull": "is.na", "notna": "notna", "notnull": "notna", "isin": "%in%"}
_NO_VALUE = ("NA", "NaN", "nan", "None")


def _in_r_spelling(node: Node) -> Node:
    """`age.isna()` and `pd.isna(age)` become `is.na(age)`."""
    if not isinstance(node, Call):
        return node
    arguments = tuple(map(_in_r_spelling, node.arguments))
    owner, _, method = node.function.rpartition(".")
    if method not in _PANDAS_METHODS:
        return Call(node.function, arguments, node.keywords)
    if owner not in ("", "pd"):
        arguments = (Name(owner), *arguments)
    return Call(_PANDAS_METHODS[method], arguments, ("",) * len(arguments))


def _parse(text: str) -> Node:
    node = _in_r_spelling(parse_expression(text, "condition"))
    check_functions(node)
    if any(name in _NO_VALUE for name in columns_of(node)):
        raise InputError(f'"{shortened(text)}" compares with a missing value, which is never true. Use is.na(COLUMN).')
    return node


def filter_columns(text: str) -> tuple[str, ...]:
    return columns_of(_parse(text))


def row_filter(text: str, table: pd.DataFrame) -> np.ndarray:
    """The rows where the condition is true. As in R, one that a missing value leaves unknown is not."""
    node = _parse(text)
    _refuse_bare_labels(node, table)
    with blaming(node):
        return np.broadcast_to(as_truth(Evaluator()(node, table)) == 1, len(table)).copy()


def _refuse_bare_labels(node: Node, table: pd.DataFrame) -> None:
    names = [part.text for part in walk(node) if isinstance(part, Name)]
    for word in (name for name in names if name not in table.columns):
        if any(name in table.columns and table[name].eq(word).any() for name in set(names)):
            raise InputError(f"The table has no column '{word}'. A label goes in quotes: '{word}'.")
