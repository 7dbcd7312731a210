"""The value of an expression on a table."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from nimiss.errors import InputError, suggestion
from nimiss.formula.functions import FUNCTIONS, LEARNERS
from nimiss.formula.syntax import Call, Constant, Name, Node, deparse, shortened, walk
from nimiss.formula.values import Misuse, Value, as_numbers


@contextmanager
def blaming(what: Node | str) -> Iterator[None]:
    """Turn a `Misuse` into the error that the user sees."""
    try:
        yield
    except Misuse as problem:
        message = f"In {shortened(what if isinstance(what, str) else deparse(what))}, {problem}"
        raise InputError(message if message.endswith("?") else message + ".") from None


def check_functions(node: Node) -> None:
    for part in walk(node):
        if isinstance(part, Call) and part.function not in FUNCTIONS | LEARNERS:
            names = ", ".join(sorted((name for name in FUNCTIONS | LEARNERS if name[0].isalpha()), key=str.casefold))
            raise InputError(f"'{shortened(part.function)}' is not a function that nimiss knows. It has: {names}.")


def column(table: pd.DataFrame, name: str) -> np.ndarray | pd.Categorical:
    if name not in table.columns:
        longer = [str(other) for other in table.columns if str(other).startswith((f"{name}-", f"{name} ", f"{name}&"))]
        cure = f"Write `{longer[0]}` in backticks." if longer else suggestion(name, table.columns)
        raise InputError(f"The table has no column '{name}'. {cure}")
    cells = table[name]
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(dtype=float, na_value=np.nan)
    factor = pd.Categorical(cells)
    return factor.rename_categories(factor.categories.astype(str))


class Evaluator:
    """Remembers the centres and bases that it learns from the first table, and applies them to later ones."""

    def __init__(self) -> None:
        self._learnt: dict[str, Callable] = {}

    def __call__(self, node: Node, table: pd.DataFrame) -> Value:
        if isinstance(node, Name):
            return column(table, node.text)
        if isinstance(node, Constant):
            return node
        values = [self(argument, table) for argument in node.arguments]
        with blaming(node), np.errstate(all="ignore"):
            if node.function in LEARNERS:
                result = self._apply_learnt(node, values)
            else:
                result = _call(FUNCTIONS[node.function], node, values)
        return np.array(result, dtype=float) if np.isscalar(result) else result

    def _apply_learnt(self, node: Call, values: list[Value]) -> Value:
        if not values or not (numbers := as_numbers(values[0])).ndim:
            raise Misuse("the first argument must be a column")
        key = deparse(node)
        if key not in self._learnt:
            sample = numbers[np.isfinite(numbers)]
            if not sample.size:
                raise Misuse("there is no value to work on")
            self._learnt[key] = _call(LEARNERS[node.function], node, [sample, *values[1:]])
        return self._learnt[key](numbers)


def _call(function: Callable, node: Call, values: list[Value]) -> Any:
    keywords = node.keywords or ("",) * len(values)
    positional = [value for keyword, value in zip(keywords, values, strict=True) if not keyword]
    named = {keyword.replace(".", "_"): value for keyword, value in zip(keywords, values, strict=True) if keyword}
    try:
        signature(function).bind(*positional, **named)
    except TypeError:
        takes = ", ".join(signature(function).parameters).replace("_", ".")
        raise Misuse(f"the arguments do not fit {node.function}({takes})") from None
    return function(*positional, **named)
