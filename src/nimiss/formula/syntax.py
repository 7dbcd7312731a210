"""Text to a tree and back. The grammar is R's, with Python's spellings of the same operators. Nothing is executed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from nimiss.errors import InputError

MAX_LENGTH = 10_000
MAX_CHAIN = 200
MAX_NESTING = 40


@dataclass(frozen=True)
class Name:
    text: str


@dataclass(frozen=True)
class Constant:
    """A number or a quoted label. A number keeps its text, since `007` may be a label."""

    text: str
    number: float | None = None


@dataclass(frozen=True)
class Call:
    """A function or an operator; brackets are the function `(`."""

    function: str
    arguments: tuple["Node", ...]
    keywords: tuple[str, ...] = ()  # one for each argument of a function, empty where it has none
    depth: int = field(default=1, compare=False)


Node = Name | Constant | Call

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_BINDING = {
    "|": 1,
    "||": 1,
    "&": 2,
    "&&": 2,
    **dict.fromkeys((*COMPARISONS, "=", "in", "not in"), 4),
    "+": 5,
    "-": 5,
    "*": 6,
    "/": 6,
    "%in%": 7,
    "%%": 7,
    ":": 8,
    "^": 10,
}
_PREFIX_BINDING = {"!": 3, "~": 9, "+": 9, "-": 9}
_SPELLINGS = {"and": "&", "or": "|", "not": "!", "**": "^", "%": "%%", "~=": "!=", "<>": "!=", "−": "-"}
_CANONICAL = {"=": "==", "in": "%in%", "~": "!"}
_TRUTHS = {"TRUE": 1.0, "True": 1.0, "FALSE": 0.0, "False": 0.0}
_PLAIN_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_TOKEN = re.compile(
    rf"""\s*(?:
      (?P<number>(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?![\w.])
    | (?P<operator>(?:not\s+in|and|or|not|in)(?![\w.])|%in%|%%|\|\||&&|\*\*|<>|[=!<>~]=|[-−+*/^:%~|&!<>=(),\[\]])
    | (?P<name>(?:splines::)?{_PLAIN_NAME}|`[^`]+`)
    | (?P<label>"[^"]*"|'[^']*'|“[^”]*”|‘[^’]*’)
    | (?P<other>[\w.]+|\S)
    )""",
    re.VERBOSE,
)


def shortened(text: str) -> str:
    return text if len(text) <= 120 else text[:117] + "..."


def check_length(text: str, what: str) -> None:
    if len(text) > MAX_LENGTH:
        raise InputError(f"The {what} has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. Shorten it.")


class Reader:
    """Precedence climbing over the tokens of one text. `what` names it in messages, such as 'formula'."""

    def __init__(self, text: str, what: str) -> None:
        check_length(text, what)
        self._text, self._what = text, what
        self._nesting = 0
        self._tokens = [self._token(match) for match in _TOKEN.finditer(text.rstrip())][::-1]

    def _token(self, match: re.Match[str]) -> tuple[str, str]:
        kind = str(match.lastgroup)
        text = match[kind]
        if kind == "other":
            if text in "\"'`":
                raise self.error(f"a {text} is never closed")
            raise self.error(f"'{text}' has no meaning here. Put labels in quotes, and odd column names in `backticks`")
        return kind, _SPELLINGS.get(text, " ".join(text.split())) if kind == "operator" else text

    def error(self, problem: str) -> InputError:
        return InputError(f'Cannot read the {self._what} "{shortened(self._text)}": {problem}.')

    def accept(self, operator: str) -> bool:
        found = self._next_operator() == operator
        if found:
            self._tokens.pop()
        return found

    def finish(self) -> None:
        if self._tokens:
            raise self._unexpected("an operator or the end")

    def expression(self, binding: int = 0) -> Node:
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            raise self.error(f"it is nested more than {MAX_NESTING} deep")
        left, compared = self._operand(), None
        while _BINDING.get(operator := self._next_operator(), 0) > binding:
            self._tokens.pop()
            right = self.expression(_BINDING[operator] - (operator == "^"))
            if operator == "not in":
                left = self._call("!", self._call("%in%", left, right))
            elif compared is not None and operator in COMPARISONS:  # 8 < age < 12
                left = self._call("&", left, self._call(operator, compared, right))
            else:
                left = self._call(_CANONICAL.get(operator, operator), left, right)
            compared = right if operator in COMPARISONS else None
        self._nesting -= 1
        return left

    def _next_operator(self) -> str:
        return self._tokens[-1][1] if self._tokens and self._tokens[-1][0] == "operator" else ""

    def _unexpected(self, wanted: str) -> InputError:
        return self.error(f"expected {wanted}, but " + (f"found {self._tokens[-1][1]}" if self._tokens else "it ends"))

    def _operand(self) -> Node:
        operator = self._next_operator()
        if not self._tokens or operator not in ("", "(", "[", *_PREFIX_BINDING):
            raise self._unexpected("a column, a number or a label")
        kind, text = self._tokens.pop()
        if kind == "number":
            return Constant(text, float(text))
        if kind == "label":
            return Constant(text[1:-1])
        if kind == "name":
            if self.accept("("):
                return self._arguments(text, ")")
            return Constant(text.upper(), _TRUTHS[text]) if text in _TRUTHS else Name(text.strip("`"))
        if text == "[":
            return self._arguments("c", "]")
        if text == "(":
            items = [self.expression()]
            while self.accept(",") and self._next_operator() != ")":
                items.append(self.expression())
            self._close(")")
            return self._call("(", *items) if len(items) == 1 else self._call("c", *items, keywords=("",) * len(items))
        return self._call(_CANONICAL.get(text, text), self.expression(_PREFIX_BINDING[text]))

    def _arguments(self, function: str, closing: str) -> Call:
        arguments, keywords = [], []
        while self._next_operator() != closing:
            named = len(self._tokens) > 1 and self._tokens[-1][0] == "name" and self._tokens[-2] == ("operator", "=")
            keywords.append(self._tokens.pop()[1] if named else "")
            if named:
                self._tokens.pop()
            arguments.append(self.expression())
            if not self.accept(","):
                break
        self._close(closing)
        return self._call(function, *arguments, keywords=tuple(keywords))

    def _close(self, closing: str) -> None:
        if not self.accept(closing):
            raise self._unexpected(f"an operator or {closing}")

    def _call(self, function: str, *arguments: Node, keywords: tuple[str, ...] = ()) -> Call:
        depth = 1 + max((argument.depth for argument in arguments if isinstance(argument, Call)), default=0)
        if depth > MAX_CHAIN:
            raise self.error(f"it chains more than {MAX_CHAIN} operators")
        return Call(function, arguments, keywords, depth)


def parse_expression(text: str, what: str) -> Node:
    reader = Reader(text, what)
    node = reader.expression()
    reader.finish()
    return node


def walk(node: Node) -> Iterator[Node]:
    """Every node, in reading order."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        yield node
        if isinstance(node, Call):
            waiting.extend(reversed(node.arguments))


def columns_of(*nodes: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(part.text for node in nodes for part in walk(node) if isinstance(part, Name)))


def number_text(number: float) -> str:
    """A number as R prints it: 15 digits, in whichever notation is shorter."""
    fixed = np.format_float_positional(number + 0.0, precision=15, fractional=False, trim="-")
    scientific = np.format_float_scientific(float(f"{number:.15g}"), trim="-")
    return scientific if len(scientific) < len(fixed) else fixed


def deparse(node: Node) -> str:
    """The text that R gives an expression, from which coefficients take their names."""
    if isinstance(node, Name):
        return node.text if re.fullmatch(_PLAIN_NAME, node.text) else f"`{node.text}`"
    if isinstance(node, Constant):
        if node.number is None:
            return f"'{node.text}'" if '"' in node.text else f'"{node.text}"'
        return node.text if node.text in _TRUTHS or re.match(r"0\d", node.text) else number_text(node.number)
    parts = [deparse(argument) for argument in node.arguments]
    if node.function == "(":
        return f"({parts[0]})"
    if node.keywords or not parts:
        named = [f"{keyword} = {part}" if keyword else part for keyword, part in zip(node.keywords, parts, strict=True)]
        return f"{node.function}({', '.join(named)})"
    if len(parts) == 1:
        return node.function + parts[0]
    return (node.function if node.function in ("^", "/", ":", "%%") else f" {node.function} ").join(parts)
