"""AFNI's gltCode and glfCode, such as `cond : 1*pos -1*neg age : 13`."""

import re
from itertools import product
from math import prod

import numpy as np
import pandas as pd

from nimiss.errors import suggestion
from nimiss.formula.marginal import Margins, Weighted
from nimiss.formula.rank import independent_columns
from nimiss.formula.syntax import Constant
from nimiss.formula.values import Levels, Misuse, as_number

MAX_ROWS = 100
_VARIABLE = r"`[^`]+`|[^\s:*&`]+"
_HEADING = re.compile(rf"(?<!\S)({_VARIABLE})\s?:")
_NEW_ROW = re.compile(rf"&\s?(?=(?:{_VARIABLE})\s?:)")
_WEIGHT = re.compile(r"(?:^|\s?([-+])\s?|\s)([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:/([1-9][0-9]*))?\s?\*")


def glt_rows(code: str, margins: Margins) -> np.ndarray:
    """`&` before a variable starts a whole new row; among one variable's weights, it is crossed with the others."""
    rows: list[np.ndarray] = []
    for part in _NEW_ROW.split(" ".join(code.replace("−", "-").split())):
        choices = _settings(part, margins)
        if len(rows) + prod(map(len, choices.values())) > MAX_ROWS:
            raise Misuse(f"there are more than {MAX_ROWS} rows")
        rows += [margins.row_at(dict(zip(choices, chosen, strict=True))) for chosen in product(*choices.values())]
    matrix = np.array(rows)
    kept = independent_columns((matrix / np.maximum(np.abs(matrix).max(axis=0), 1e-300)).T)
    if not kept:
        raise Misuse("the weights cancel, so the model fixes it at 0. The formula may lack that interaction")
    return matrix[kept]


def _settings(part: str, margins: Margins) -> dict[str, list[Weighted]]:
    before, *pieces = _HEADING.split(part)
    if before.strip() or not pieces:
        raise Misuse("each variable needs a colon after it, as in 'cond : 1*pos -1*neg age : 13'")
    settings = {}
    for heading, text in zip(pieces[::2], pieces[1::2], strict=True):
        name = heading.strip("`")
        if name not in margins.columns:
            known = suggestion(name, margins.columns).removesuffix(".")
            raise Misuse(f"'{name}' is not among the formula's fixed effects. {known}")
        if name in settings:
            raise Misuse(f"{name} appears twice. Join the rows of an F test with &")
        settings[name] = [_weighted(name, row.strip(), margins) for row in text.split("&")]
    return settings


def _weighted(name: str, text: str, margins: Margins) -> Weighted:
    if not text:
        return margins.slope(name)
    before, *pieces = _WEIGHT.split(text)
    if not pieces:
        return [(1.0, _value(name, text, margins))]
    if before:
        raise Misuse(f"each level of {name} needs a weight, as in 1*A -1*B")
    return [
        (_weight(sign, number, divisor), _value(name, label, margins))
        for sign, number, divisor, label in zip(*(pieces[start::4] for start in range(4)), strict=True)
    ]


def _weight(sign: str | None, number: str, divisor: str | None) -> float:
    weight = float(number) / float(divisor or 1)
    if not weight < 1e12:
        raise Misuse("a weight is too large")
    return -weight if sign == "-" else weight


def _value(name: str, label: str, margins: Margins) -> float | str:
    values, label = margins.columns[name], label.strip().strip("'\"")
    if isinstance(values, pd.Categorical):
        return Levels(values).find(label)
    return as_number(Constant(label))
