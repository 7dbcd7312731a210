"""The kinds of option, and the options that every command has.

A value arrives as text from the command line or as an object from Python. Both pass through the same `Coerce`.
"""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Annotated, Any, Literal, TypeVar, dataclass_transform, get_args, get_origin

from cyclopts import Group, Parameter

from nimiss.errors import InputError, suggestion


@dataclass(frozen=True)
class Coerce:
    """Marks a type with the function that turns what the user gave into it, or raises ValueError."""

    function: Callable[[Any], Any]


def split_list(text: str) -> list[str]:
    """Split at commas, except inside brackets, so that `poly(age,2)` stays whole."""
    return [item.strip() for item in re.split(r",(?![^()\[\]]*[)\]])", text) if item.strip()]


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _texts(value: Any) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        return tuple(f"{key}={','.join(map(str, _items(item)))}" for key, item in value.items())
    return tuple(map(str, _items(value)))


def _names(value: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(split_list(value) if isinstance(value, str) else _texts(value)))


def _numbers(value: Any) -> tuple[float, ...]:
    try:
        numbers = tuple(float(name) for name in _names(value))
    except ValueError:
        raise ValueError(f"takes numbers separated by commas, not '{value}'.") from None
    if not all(map(math.isfinite, numbers)):
        raise ValueError(f"takes finite numbers, not '{value}'.")
    return numbers


def _joined(_: Any, tokens: Sequence[Any]) -> str:
    return ",".join(token.value for token in tokens)


def _each(_: Any, tokens: Sequence[Any]) -> tuple[str, ...]:
    return tuple(token.value for token in tokens)


def choices(*allowed: str, none: bool = False) -> Coerce:
    """A list from `allowed`, or `all`; with `none`, that word gives the empty list."""

    def check(value: Any) -> tuple[str, ...]:
        names = _names(value)
        if names == ("all",):
            return allowed
        if none and names in ((), ("none",)):
            return ()
        for name in names:
            if name not in allowed:
                raise ValueError(f"has no '{name}'. {suggestion(name, allowed)}")
        return names

    return Coerce(check)


def whole(least: int, most: int) -> Coerce:
    def check(value: Any) -> int:
        if not isinstance(value, Integral) or not least <= int(value) <= most:
            raise ValueError(f"takes a whole number from {least:,} to {most:,}, not {value!r}.")
        return int(value)

    return Coerce(check)


def between(low: float, high: float = math.inf) -> Coerce:
    def check(value: Any) -> float:
        if not isinstance(value, Real) or not low < float(value) < high:
            below = f" and below {high:g}" if high < math.inf else ""
            raise ValueError(f"takes a number above {low:g}{below}, not {value!r}.")
        return float(value)

    return Coerce(check)


_COMMA_LIST = Parameter(converter=_joined, allow_leading_hyphen=True, metavar="LIST")
Names = Annotated[tuple[str, ...], Coerce(_names), _COMMA_LIST]
Numbers = Annotated[tuple[float, ...], Coerce(_numbers), _COMMA_LIST]
_ANY_TEXT = Parameter(allow_leading_hyphen=True, metavar="TEXT")
Repeatable = Annotated[tuple[str, ...], Coerce(_texts), _ANY_TEXT, Parameter(converter=_each)]
Text = Annotated[str | None, Coerce(str), _ANY_TEXT]
Probability = Annotated[float, between(0, 1)]
AS_TYPED = Parameter(converter=lambda _, tokens: tokens[-1].value, n_tokens=1)
# A path on the command line; in Python also a DataFrame, an array or an image.
Source = Annotated[Any, AS_TYPED, Parameter(metavar="FILE")]
Sources = Annotated[
    tuple[Any, ...],
    Coerce(lambda value: tuple(value) if isinstance(value, list | tuple) else (value,)),
    Parameter(converter=_each, consume_multiple=True, metavar="FILE..."),
]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


_Kind = TypeVar("_Kind", bound=type)
_HEADINGS = (
    *("Model", "Sensitivity", "Description", "Outcomes and visits", "Inference", "Prediction", "People"),
    *("Experiment", "Imputation", "Dropout", "Table", "Connectomes", "Output", "Running"),
)
SECTIONS = {heading: Group(heading, sort_key=order) for order, heading in enumerate(_HEADINGS)}


@dataclass_transform(kw_only_default=True, frozen_default=True)
def section(heading: str) -> Callable[[_Kind], _Kind]:
    """Make a frozen dataclass of options, whose own fields --help lists under this heading."""

    def decorate(kind: _Kind) -> _Kind:
        kind.__annotations__ = {
            name: Annotated[hint, Parameter(group=SECTIONS[heading], show_default=_as_typed(getattr(kind, name)))]
            for name, hint in inspect.get_annotations(kind).items()
        }
        return dataclass(frozen=True, kw_only=True)(kind)  # type: ignore[return-value]

    return decorate


def _as_typed(default: Any) -> str | bool:
    return False if default is None or default is False or default == () else ",".join(_texts(default))


@section("Running")
class Options:
    jobs: Annotated[int | None, whole(1, 4096)] = None
    """Cores to use. Default: every core of the job's allocation."""
    seed: Annotated[int, whole(0, 2**63 - 1)] = 0
    """Seed of all randomness."""
    scheduler: Text = None
    """Address of a Dask scheduler, to run on many machines."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            try:
                value = field.default if value is None else _coerced(value, field.type)
            except ValueError as error:
                raise InputError(f"{flag(field.name)} {error}") from None
            object.__setattr__(self, field.name, value)
        self.check()

    def check(self) -> None:
        """Refuse options that do not go together."""

    def require(self, name: str, why: str) -> None:
        value = getattr(self, name)
        if value is None or (isinstance(value, tuple | str) and not value):
            raise InputError(f"{flag(name)} is needed: {why}.")


def _coerced(value: Any, kind: Any) -> Any:
    kind, *marks = get_args(kind)
    for mark in marks:
        if isinstance(mark, Coerce):
            value = mark.function(value)
    for member in (kind, *get_args(kind)):
        if get_origin(member) is Literal and value not in get_args(member):
            raise ValueError(f"has no '{value}'. {suggestion(str(value), get_args(member))}")
    return value


@section("Table")
class TableOptions(Options):
    where: Text = None
    """Keep only these rows of the table, such as "age < 18 & site != 'B'"."""
    factors: Names = ()
    """Columns of numbers that are categories."""
    na_values: Repeatable = ()
    """COLUMNS=VALUES: codes that mean "missing" in these columns, such as "bdi*=777,999". Repeatable."""
