"""An lme4 formula, split into its outcome, its fixed terms and its random terms."""

from dataclasses import dataclass
from functools import reduce

from nimiss.errors import InputError
from nimiss.formula.evaluate import check_functions
from nimiss.formula.syntax import Call, Constant, Name, Node, Reader, columns_of, deparse, shortened, walk
from nimiss.formula.terms import Terms, expand_terms

MAX_RANDOM_TERMS = 30


@dataclass(frozen=True)
class Bar:
    """One `(terms | group)`, after `||` and `/` have been written out."""

    terms: Terms
    group: str  # lme4's name for it, such as `id:family`
    group_columns: tuple[str, ...]


@dataclass(frozen=True)
class Formula:
    text: str
    left: Node | None
    right: Node
    fixed: Terms
    random: tuple[Bar, ...]

    @property
    def outcome(self) -> str | None:
        if self.left is None:
            return None
        return self.left.text if isinstance(self.left, Name) else deparse(self.left)

    @property
    def outcome_columns(self) -> tuple[str, ...]:
        return () if self.left is None else columns_of(self.left)

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column of the right side, groups included."""
        return columns_of(self.right)

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for bar in self.random for name in bar.group_columns))


def parse_formula(text: str) -> Formula:
    reader = Reader(text, "formula")
    left = None
    if not reader.accept("~"):
        left = reader.expression()
        if not reader.accept("~"):
            raise reader.error('it needs a ~ before its terms, as in "~ age + (1 | id)"')
        check_functions(left)
        if not columns_of(left):
            raise reader.error("its left side names no column")
    right = reader.expression()
    reader.finish()
    check_functions(right)
    if any(isinstance(part, Call) and part.function in ("is.na", "notna") for part in walk(right)):
        raise reader.error("rows that lack a covariate are left out, so a term cannot ask for them. Make it a column")

    bars: list[Bar] = []
    fixed = expand_terms(_without_bars(right, bars) or Constant("1", 1.0))
    if not fixed.terms and not fixed.intercept:
        raise reader.error("it has no fixed effect. Keep the intercept, or add a term")
    _refuse_repeats(bars)
    return Formula(text, left, right, fixed, tuple(bars))


def _without_bars(node: Node, bars: list[Bar]) -> Node | None:
    """What is left of a sum once its random terms have moved to `bars`."""
    match node:
        case Call("(", (Call("|" | "||" as bar, (effects, groups)),)):
            terms = expand_terms(effects)
            if not terms.terms and not terms.intercept:
                raise InputError(f"{shortened(deparse(node))} has no random effect. Write 1 for an intercept.")
            parts = _uncorrelated(terms) if bar == "||" else [terms]
            bars.extend(Bar(part, name, columns) for part in parts for name, columns in _groupings(groups))
            return None
        case Call("+", (left, right)):
            rest = [part for part in (_without_bars(left, bars), _without_bars(right, bars)) if part is not None]
            return reduce(lambda first, second: Call("+", (first, second)), rest) if rest else None
        case Call("-", (left, right)):
            return Call("-", (_without_bars(left, bars) or Constant("1", 1.0), right))
    return node


def _uncorrelated(terms: Terms) -> list[Terms]:
    slopes = [Terms(False, (term,), {name: terms.variables[name] for name in term}) for term in terms.terms]
    return [Terms(True, (), {}), *slopes] if terms.intercept else slopes


def _groupings(node: Node) -> list[tuple[str, tuple[str, ...]]]:
    """The name and columns of each grouping, innermost first: `a/b` is `b:a` and `a`."""
    match node:
        case Name(text):
            return [(text, (text,))]
        case Call("(" | "factor" | "as.factor", (bracketed,)):
            return _groupings(bracketed)
        case Call(":" | "/" as operator, (left, right)):
            outer, inner = _groupings(left), _groupings(right)
            if len(inner) == 1 and operator == "/":
                return [(f"{inner[0][0]}:{outer[0][0]}", inner[0][1] + outer[0][1]), *outer]
            if len(inner) == len(outer) == 1:
                return [(f"{outer[0][0]}:{inner[0][0]}", outer[0][1] + inner[0][1])]
    raise InputError(
        f"'{shortened(deparse(node))}' cannot group a random term. After the | put a column, family/id or id:visit; "
        "crossed factors each get a term of their own."
    )


def _refuse_repeats(bars: list[Bar]) -> None:
    if len(bars) > MAX_RANDOM_TERMS:
        raise InputError(f"The formula has {len(bars)} random terms, and the limit is {MAX_RANDOM_TERMS}.")
    seen = set()
    for bar in bars:
        effects = (frozenset(bar.group_columns), bar.terms.intercept, frozenset(map(frozenset, bar.terms.terms)))
        if effects in seen:
            raise InputError(f"The formula has the same random term for {bar.group} twice. Remove one.")
        seen.add(effects)
