"""Names of people, visits and levels: when two are the same, and in what order they stand."""

import re
import unicodedata
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

ROW_NAMES = "rownames"  # the column that R and pandas write without a heading
# In order of preference: a qdec table's `fsid` is a scan, and its `fsid-base` the person.
ID_COLUMNS = (
    *("participant_id", "src_subject_id", "subjectkey", "subject_id", "subjectid", "subject", "subj", "subjid"),
    *("participant id", "subject id", "participant", "sub", "fsid-base", "fsid", "eid", "ptid", "id"),
)
_PERSON_PREFIX = re.compile(r"^sub-|(?<=^ndar)_|(?<=^sub-ndar)_")  # ABCD writes NDAR_INV… and sub-NDARINV…
_ZERO_DECIMALS = re.compile(r"^(-?\d+)[.,]0+$")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


def label_text(value: object) -> str:
    """A cell as a label. A whole number has no decimals, whichever program stored it as 7.0."""
    if isinstance(value, str):
        text = tidy_text(value)
        return _ZERO_DECIMALS.sub(r"\1", text) if "." in text or "," in text else text
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float | np.floating):
        return str(int(value)) if value.is_integer() else str(value)
    return str(value).strip()


def tidy_text(text: str) -> str:
    """Without padding, and with accents composed as every keyboard types them."""
    return unicodedata.normalize("NFC", text).strip().strip("\ufeff\u200b")


def level_key(value: object) -> str:
    """Equal for texts that differ only by letter case, padding, the width of letters or a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", label_text(value)).casefold().split()).removesuffix(".")


def label_key(value: object) -> str:
    """Equal for labels of one person: `sub-01` is `01`, but `007` is not `7`."""
    return _PERSON_PREFIX.sub("", level_key(value))


def visit_key(value: object) -> str:
    """Equal for labels of one visit: `ses-01`, `01` and 1.0 are the same."""
    key = level_key(value).removeprefix("ses-")
    return label_text(float(key)) if _NUMBER.fullmatch(key) else key


def match_labels(
    wanted: Iterable[object], available: Iterable[object], key: Callable[[object], str] = label_key
) -> np.ndarray:
    """For each wanted label, its first position among the available ones, or -1."""
    positions: dict[str, int] = {}
    for position, label in enumerate(available):
        if not pd.isna(label):
            positions.setdefault(key(label), position)
    return np.array([-1 if pd.isna(label) else positions.get(key(label), -1) for label in wanted], dtype=np.intp)


def level_order(levels: Iterable[str]) -> list[str]:
    """As R sorts a factor: numbers by value, and text by alphabet whatever its case and accents."""
    levels = list(levels)
    if all(_NUMBER.fullmatch(level) for level in levels):
        return sorted(levels, key=lambda level: (float(level), level))
    return sorted(levels, key=lambda level: (_collated(level), level.swapcase()))


def _collated(text: str) -> str:
    letters = unicodedata.normalize("NFD", text.casefold()).replace("_", "\x01")
    return letters if letters.isascii() else "".join(c for c in letters if not unicodedata.combining(c))
