"""Users' text as parts of file names."""

import re
from collections.abc import Iterable


def file_labels(texts: Iterable[str], keep: str = "") -> dict[str, str]:
    """A safe label for each text: its letters and digits and the characters in `keep`.

    Labels stay distinct, also on file systems that ignore case.
    """
    labels: dict[str, str] = {}
    taken: set[str] = set()
    for text in dict.fromkeys(texts):
        stem = re.sub(f"[^A-Za-z0-9{re.escape(keep)}]", "", text)[:80].lstrip("-.") or "x"
        label, number = stem, 1
        while label.casefold() in taken:
            number += 1
            label = f"{stem}{number}"
        taken.add(label.casefold())
        labels[text] = label
    return labels
