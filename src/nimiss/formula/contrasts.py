"""Sums of coefficients, such as `age + 2*age:groupB`, and the looser spellings that their names may have."""

import re
from collections.abc import Mapping

import numpy as np

from nimiss.errors import InputError, suggestion
from nimiss.formula.syntax import Call, Constant, Name, Node, deparse, parse_expression
from nimiss.formula.values import Misuse


def _bare(text: str) -> str:
    return re.sub(r"[\s`'\"]", "", text)


def name_key(name: str) -> tuple[str, ...]:
    """Equal for names that differ only in spaces, quotes or the order of a product."""
    text = _bare(name)
    if averaged := re.fullmatch(r"avg\((.*)\)", text):
        return ("", *sorted(averaged[1].split(":")))
    return tuple(sorted(text.split(":")))


def contrast_weights(text: str, named: Mapping[str, np.ndarray]) -> np.ndarray:
    """`named` gives the weights of each name that may be used."""
    # Names hold operators, as in I(age^2) or waveses-2, so they are found and quoted before the text is parsed.
    pieces = {piece for name in named if not name.startswith("avg(") for piece in _bare(name).split(":") if piece}
    piece = "|".join(map(re.escape, sorted(pieces, key=len, reverse=True)))
    product = rf"(?:{piece})(?![\w.])(?::(?:{piece})(?![\w.]))*"
    quoted = re.sub(rf"(?<![\w.])(?:avg\({product}\)|{product})", r"`\g<0>`", _bare(text))
    by_key = {name_key(name): weights for name, weights in named.items()}

    def value(node: Node) -> np.ndarray:
        """A vector of weights, or a plain number."""
        match node:
            case Constant(_, float(number)):
                return np.array(number)
            case Name(name) if name_key(name) in by_key:
                return by_key[name_key(name)]
            case Call("(" | "+" | "-" as sign, (inner,)):
                return -value(inner) if sign == "-" else value(inner)
            case Call("+" | "-" | "*" | "/" as operator, (left, right)):
                return _combined(operator, value(left), value(right))
        unknown = deparse(node).replace("`", "")
        raise Misuse(f"'{unknown}' is not a coefficient. {suggestion(unknown, named).removesuffix('.')}")

    try:
        tree = parse_expression(quoted, "contrast")
    except InputError:
        known = suggestion(text, named).removesuffix(".")
        raise Misuse(f"a sum of coefficients is needed, such as age + 2*age:groupB. {known}") from None
    with np.errstate(all="ignore"):
        weights = value(tree)
    if not weights.ndim or not np.isfinite(weights).all() or not weights.any():
        raise Misuse("some coefficient must have a finite weight other than 0")
    return weights + 0.0


def _combined(operator: str, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    if operator in "+-" and left.ndim != right.ndim:
        raise Misuse("a number cannot be added to a coefficient. A contrast is tested against 0")
    if (operator == "*" and left.ndim and right.ndim) or (operator == "/" and right.ndim):
        raise Misuse("a coefficient can only be multiplied or divided by a number. Write an interaction as a:b")
    return {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}[operator](left, right)
