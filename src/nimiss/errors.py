"""The one error that users are meant to see, and the phrases that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the file, row or column, and the cure."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """'a, b, c and 12 more'."""
    texts = [str(item) for item in items]
    shown = ", ".join(texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def prose(items: Iterable[object], word: str = "and", most: int = 12) -> str:
    """'a, b and c', each once, for a sentence that may go into a manuscript."""
    *others, last = list(dict.fromkeys(map(str, items))) or [""]
    return f"{', '.join(others)} {word} {last}" if 0 < len(others) < most else listing([*others, last], most)


def suggestion(name: str, candidates: Iterable[object]) -> str:
    """A sentence that offers the nearest candidate, or else lists them."""
    by_folded = {str(candidate).casefold(): str(candidate) for candidate in candidates}
    close = get_close_matches(name.casefold(), by_folded, n=1)
    return f"Did you mean '{by_folded[close[0]]}'?" if close else f"Choose from: {listing(by_folded.values())}."


def counted(number: int, one: str, many: str | None = None) -> str:
    """'1 scan', '1,200 scans'."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"
