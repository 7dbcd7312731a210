"""The only functions and operators that an expression may use. Argument names are R's, with `_` for `.`."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from nimiss.formula import bases
from nimiss.formula.syntax import Constant
from nimiss.formula.values import (
    Basis,
    Levels,
    Misuse,
    Truth,
    Value,
    as_factor,
    as_label,
    as_list,
    as_number,
    as_numbers,
    as_truth,
    as_whole,
    by_level,
    with_first,
)

MAX_BASIS = 30
MAX_RANGE = 10_000
_YES, _NO = Constant("TRUE", 1.0), Constant("FALSE", 0.0)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def _unary(function: Callable) -> Callable:
    return lambda x: function(as_numbers(x))


def _binary(function: Callable) -> Callable:
    return lambda x, y: function(as_numbers(x), as_numbers(y))


def _signed(function: Callable) -> Callable:
    return lambda x, y=None: function(0.0, as_numbers(x)) if y is None else _binary(function)(x, y)


def _log(x: Value, base: Value | None = None) -> np.ndarray:
    return np.log(as_numbers(x)) / (1 if base is None else np.log(as_number(base)))


def _is_missing(x: Value) -> Truth:
    return Truth((x.codes < 0 if isinstance(x, pd.Categorical) else np.isnan(as_numbers(x))).astype(float))


def _not(x: Value) -> Truth:
    return Truth(1 - as_truth(x))


def _and(x: Value, y: Value) -> Truth:
    left, right = as_truth(x), as_truth(y)
    return Truth(np.where((left == 0) | (right == 0), 0.0, left * right))


def _or(x: Value, y: Value) -> Truth:
    return _not(_and(_not(x), _not(y)))


def _compare_numbers(relation: Callable, x: Value, y: Value) -> Truth:
    left, right = as_numbers(x), as_numbers(y)
    return Truth(np.where(np.isnan(left) | np.isnan(right), np.nan, relation(left, right)))


def _equal(x: Value, y: Value) -> Truth:
    if isinstance(y, pd.Categorical):
        x, y = y, x
    if isinstance(x, pd.Categorical) and isinstance(y, Constant):
        return Truth(by_level(x, Levels(x).among([y.text])))
    if isinstance(x, pd.Categorical) and isinstance(y, pd.Categorical):
        same = y.categories.get_indexer(x.categories)
        return _compare_numbers(np.equal, by_level(x, same), by_level(y, np.arange(len(y.categories))))
    return _compare_numbers(np.equal, x, y)


def _order(relation: Callable, x: Value, y: Value) -> Truth:
    return _compare_numbers(relation, _dates_as_days(x), _dates_as_days(y))


def _dates_as_days(value: Value) -> Value:
    if isinstance(value, Constant):
        texts = [value.text]
    elif isinstance(value, pd.Categorical):
        texts = list(value.categories)
    else:
        return value
    if not all(map(_ISO_DATE.match, texts)):
        return value
    try:
        days = np.array(texts, dtype="U10").astype("datetime64[D]").astype(float)
    except ValueError:
        raise Misuse("dates must be real ones, as YYYY-MM-DD") from None
    return by_level(value, days) if isinstance(value, pd.Categorical) else np.array(days[0])


def _is_in(x: Value, table: Value) -> Truth:
    items = as_list(table)
    if not all(isinstance(item, Constant) or (isinstance(item, np.ndarray) and not item.ndim) for item in items):
        raise Misuse("a list of values is needed, such as c('A', 'B'), with labels in quotes")
    if isinstance(x, pd.Categorical):
        return Truth(np.nan_to_num(by_level(x, Levels(x).among([as_label(item) for item in items]))))
    return Truth(np.isin(as_numbers(x), [as_number(item) for item in items]).astype(float))


def _range(start: Value, stop: Value) -> list:
    first, last = as_whole(start, -(10**9), 10**9), as_whole(stop, -(10**9), 10**9)
    if not 0 <= last - first < MAX_RANGE:
        raise Misuse(f"a range must rise, by less than {MAX_RANGE:,}")
    return [Constant(str(number), float(number)) for number in range(first, last + 1)]


def _combine(*items: Value) -> list:
    combined = [part for item in items for part in as_list(item)]
    if len(combined) > MAX_RANGE:
        raise Misuse(f"a list holds at most {MAX_RANGE:,} values")
    return combined


def _if_else(test: Value, yes: Value, no: Value) -> np.ndarray:
    condition = as_truth(test)
    return np.where(np.isnan(condition), np.nan, np.where(condition == 1, as_numbers(yes), as_numbers(no)))


def _factor(x: Value, levels: Value | None = None) -> pd.Categorical:
    factor = as_factor(x)
    if levels is None:
        return factor
    known = Levels(factor)
    return factor.set_categories(list(dict.fromkeys(known.find(as_label(level)) for level in as_list(levels))))


def _relevel(x: Value, ref: Value) -> pd.Categorical:
    return with_first(as_factor(x), as_label(ref))


FUNCTIONS: dict[str, Callable] = {
    "(": lambda x: x,
    "+": _signed(np.add),
    "-": _signed(np.subtract),
    "*": _binary(np.multiply),
    "/": _binary(np.divide),
    "^": _binary(np.power),
    "%%": _binary(np.mod),
    ":": _range,
    "==": _equal,
    "!=": lambda x, y: _not(_equal(x, y)),
    "<": partial(_order, np.less),
    "<=": partial(_order, np.less_equal),
    ">": partial(_order, np.greater),
    ">=": partial(_order, np.greater_equal),
    "%in%": _is_in,
    "!": _not,
    **dict.fromkeys(("&", "&&"), _and),
    **dict.fromkeys(("|", "||"), _or),
    "I": lambda x: x,
    "c": _combine,
    "log": _log,
    **{name: _unary(getattr(np, name)) for name in ("log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")},
    "atanh": _unary(np.arctanh),
    "floor": _unary(np.floor),
    "round": lambda x, digits=_NO: np.round(as_numbers(x), as_whole(digits, -15, 15)),
    "pmin": _binary(np.minimum),
    "pmax": _binary(np.maximum),
    "ifelse": _if_else,
    "as.numeric": lambda x: as_numbers(x),
    **dict.fromkeys(("factor", "as.factor"), _factor),
    "relevel": _relevel,
    "is.na": _is_missing,
    "notna": lambda x: _not(_is_missing(x)),
}


def _summary(statistic: Callable) -> Callable:
    def learn(x: np.ndarray, na_rm: Value = _YES) -> Callable:
        value = statistic(x)
        return lambda _: value

    return learn


def _spread(x: np.ndarray, centre: float) -> float:
    return float(np.sqrt(np.sum((x - centre) ** 2) / max(len(x) - 1, 1)))


def _is_yes(value: Value) -> bool:
    return isinstance(value, Constant) and value == _YES


def _scale(x: np.ndarray, center: Value = _YES, scale: Value = _YES) -> Callable:
    shift = x.mean() if _is_yes(center) else as_number(center)
    # As in R, the spread is taken about the centre that was asked for.
    spread = _spread(x, shift) if _is_yes(scale) else as_number(scale) or 1.0
    if spread == 0:
        raise Misuse("a constant cannot be scaled")
    return lambda new: (new - shift) / spread


def _basis(expand: bases.Expansion) -> Callable:
    return lambda new: Basis(expand(new))


def _poly(x: np.ndarray, degree: Value = _YES, *, raw: Value = _NO) -> Callable:
    highest = as_whole(degree, 1, MAX_BASIS)
    if as_whole(raw, 0, 1):
        return _basis(lambda new: new[:, None] ** np.arange(1, highest + 1))
    return _basis(bases.orthogonal_polynomial(x, highest))


def _knots(
    x: np.ndarray, df: Value | None, knots: Value | None, boundary: Value | None, fewest: int
) -> tuple[np.ndarray, np.ndarray]:
    """The inner and the boundary knots, where `fewest` is the df of a spline with no inner knot."""
    bounds = np.array([x.min(), x.max()] if boundary is None else sorted(map(as_number, as_list(boundary))))
    if len(bounds) != 2:
        raise Misuse("Boundary.knots takes two numbers")
    if knots is None:
        return bases.quantile_knots(x, 0 if df is None else as_whole(df, fewest, MAX_BASIS) - fewest, bounds), bounds
    if len(as_list(knots)) > MAX_BASIS:
        raise Misuse(f"a spline takes at most {MAX_BASIS} knots")
    return np.array([as_number(knot) for knot in as_list(knots)]), bounds


def _bs(
    x: np.ndarray,
    df: Value | None = None,
    knots: Value | None = None,
    degree: Value | None = None,
    intercept: Value = _NO,
    Boundary_knots: Value | None = None,
) -> Callable:
    power, full = 3 if degree is None else as_whole(degree, 1, 5), as_whole(intercept, 0, 1)
    return _basis(bases.b_spline(*_knots(x, df, knots, Boundary_knots, power + full), power, bool(full)))


def _ns(
    x: np.ndarray,
    df: Value | None = None,
    knots: Value | None = None,
    intercept: Value = _NO,
    Boundary_knots: Value | None = None,
) -> Callable:
    full = as_whole(intercept, 0, 1)
    return _basis(bases.natural_spline(*_knots(x, df, knots, Boundary_knots, 1 + full), bool(full)))


# These learn from the observed values of their first argument, and return the function to apply to any values.
LEARNERS: dict[str, Callable] = {
    **{name: _summary(getattr(np, name)) for name in ("mean", "median", "min", "max")},
    "sd": _summary(lambda x: _spread(x, x.mean())),
    "scale": _scale,
    "poly": _poly,
    **dict.fromkeys(("bs", "splines::bs"), _bs),
    **dict.fromkeys(("ns", "splines::ns"), _ns),
}
