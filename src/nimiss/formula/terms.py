"""R's algebra of model terms: `a*b` is `a + b + a:b`."""

from dataclasses import dataclass
from itertools import chain

from nimiss.errors import InputError
from nimiss.formula.syntax import Call, Constant, Name, Node, columns_of, deparse, shortened

MAX_TERMS = 500
_Terms = list[frozenset[str]]


@dataclass(frozen=True)
class Terms:
    intercept: bool
    terms: tuple[tuple[str, ...], ...]  # in R's order, each a product of variables
    variables: dict[str, Node]  # by R's text for each


def expand_terms(node: Node) -> Terms:
    algebra = _Algebra()
    products = sorted(algebra.expand(node, adding=True), key=len)
    terms = tuple(tuple(name for name in algebra.variables if name in product) for product in products)
    used = set(chain(*terms))
    return Terms(algebra.intercept, terms, {name: node for name, node in algebra.variables.items() if name in used})


class _Algebra:
    def __init__(self) -> None:
        self.intercept = True
        self.variables: dict[str, Node] = {}

    def expand(self, node: Node, adding: bool) -> _Terms:
        match node:
            case Constant(_, 0 | 1 as number):
                self.intercept = bool(number) == adding
                return []
            case Call("(" | "+", (inner,)):
                return self.expand(inner, adding)
            case Call("-", (inner,)):
                self.expand(inner, not adding)
                return []
            case Call("+", (left, right)):
                return _distinct(self.expand(left, adding) + self.expand(right, adding))
            case Call("-", (left, right)):
                kept, dropped = self.expand(left, adding), self.expand(right, not adding)
                _refuse_idle_minus(node, kept, dropped)
                return [term for term in kept if term not in dropped]
            case Call(":" | "*" | "/" | "%in%" as operator, (left, right)):
                first, second = self.expand(left, adding), self.expand(right, adding)
                if not first or not second:
                    raise _not_a_term(node)
                return _multiplied(operator, first, second)
            case Call("^", (left, Constant(_, float(power)))) if power.is_integer() and power >= 1:
                product = base = self.expand(left, adding)
                if len(base) < 2:  # R would read age^2 as age, in silence
                    raise _not_a_term(node)
                for _ in range(min(int(power), len(base)) - 1):
                    product = _multiplied(":", base, product)
                return product
            case Name(".") | Call("|" | "||"):
                raise InputError(
                    "Name each term of the formula, and add each random term in brackets of its own, "
                    'as in "~ age + (1 + age | id)".'
                )
            case Name() | Call(keywords=[_, *_]) if columns_of(node):
                self.variables.setdefault(deparse(node), node)
                return [frozenset([deparse(node)])]
        raise _not_a_term(node)


def _not_a_term(node: Node) -> InputError:
    text = shortened(deparse(node))
    cure = f"For arithmetic or a comparison, write I({text})" if columns_of(node) else "A term needs a column"
    return InputError(f"{text} is not a term of a formula. {cure}; quote a column's name with `backticks`.")


def _refuse_idle_minus(node: Node, kept: _Terms, dropped: _Terms) -> None:
    """R ignores it, but it is nearly always a difference, or a hyphen in a column's name."""
    if dropped and not set(dropped) & set(kept):
        raise InputError(
            f"In {shortened(deparse(node))}, the minus removes a term that is not there. "
            "Write a difference as I(a - b), and a column with a hyphen in `backticks`."
        )


def _multiplied(operator: str, first: _Terms, second: _Terms) -> _Terms:
    if operator == "/":
        return _distinct(first + [frozenset().union(*first, term) for term in second])
    if operator == "%in%":
        return _distinct([term.union(*second) for term in first])
    products = [left | right for left in first for right in second]
    return _distinct(products if operator == ":" else first + second + products)


def _distinct(terms: _Terms) -> _Terms:
    terms = list(dict.fromkeys(terms))
    if len(terms) > MAX_TERMS:
        raise InputError(f"The formula expands to more than {MAX_TERMS} terms, which is the limit. Use fewer products.")
    return terms
