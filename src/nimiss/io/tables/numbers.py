"""Numbers and missing values as people write them, with a decimal point or a decimal comma."""

import re
from collections.abc import Iterable

import numpy as np

MISSING = ("", ".", "n/a", "N/A", "NA", "na", "NaN", "nan", "NAN", "-nan", "#N/A", "<NA>")
_MISSING_FOLDED = frozenset(text.casefold() for text in MISSING)
_SPACES = " \u00a0\u202f'’"  # these group thousands under either mark


def _number(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}{_SPACES}][0-9]{{3}})+)"
    return re.compile(rf"[-+−]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|[-+]?(?i:inf)")


_NUMBER = {".": _number(".", ","), ",": _number(",", ".")}
_PLAIN = {
    ".": str.maketrans("−", "-", "," + _SPACES),
    ",": str.maketrans("−,", "-.", "." + _SPACES),
}


def is_missing(text: str) -> bool:
    return text.casefold() in _MISSING_FOLDED


def parse_numbers(texts: Iterable[str], mark: str) -> np.ndarray:
    """Each text as a number with this decimal mark, or NaN where it is not one."""
    fits, plain = _NUMBER[mark].fullmatch, _PLAIN[mark]
    return np.array([float(text.translate(plain)) if fits(text) else np.nan for text in texts], dtype=float)


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark of most numbers that can be read only one way: 1,5 can, and 1,500 cannot."""
    votes = sum(bool(_NUMBER["."].fullmatch(text)) - bool(_NUMBER[","].fullmatch(text)) for text in texts)
    return None if votes == 0 else "." if votes > 0 else ","
