"""Files found by a pattern such as "mats/{subject}_{task}.txt"."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from nimiss.errors import InputError, suggestion
from nimiss.io.connectomes.scans import ScanFile

_FIELDS = ("subject", "task", "session", "run")
_TOKEN = re.compile(r"(\{[^{}]*\}|\*)")


def is_pattern(source: str) -> bool:
    return bool(_TOKEN.search(source)) and not os.path.exists(source)


def list_pattern(pattern: str, tasks: Sequence[str]) -> list[ScanFile]:
    """`tasks`, where the user named some, settle names that could be split in two ways."""
    parts = _TOKEN.split(Path(pattern).expanduser().as_posix())
    for token in parts[1::2]:
        if token != "*" and token[1:-1] not in _FIELDS:
            raise InputError(f"A pattern has no {token}. {suggestion(token, [f'{{{name}}}' for name in _FIELDS])}")
    if set(parts[1::2]) == {"*"}:
        raise InputError(f'{pattern} does not say whose each file is. Write it like "mats/{{subject}}_{{task}}.txt".')
    wildcards = "".join("*" if at % 2 else glob.escape(part) for at, part in enumerate(parts))
    paths = sorted(Path(path).as_posix() for path in glob.glob(wildcards) if os.path.isfile(path))
    shortest, longest = _expression(parts, "+?"), _expression(parts, "+")
    readings = [(match, longest.fullmatch(path)) for path in paths if (match := shortest.fullmatch(path))]
    matches = [match for match, _ in readings]
    if unsure := [(one, other) for one, other in readings if other and one.groupdict() != other.groupdict()]:
        known = _expression(parts, "+?", tasks)
        matches = [match for path in paths if (match := known.fullmatch(path))] if tasks else []
        if not matches:
            one, other = (", ".join(f"{k} '{v}'" for k, v in match.groupdict().items()) for match in unsure[0])
            raise InputError(
                f"{unsure[0][0].string} fits the pattern in two ways: {one}; or {other}. "
                "Name the tasks with --tasks, or spell out more of the name in the pattern."
            )
    if not matches:
        raise InputError(f"No file fits {pattern}. Check the folder and the ending, and put the pattern in quotes.")
    return [_scan(match) for match in matches]


def _expression(parts: list[str], repeat: str, tasks: Sequence[str] = ()) -> re.Pattern[str]:
    pieces: list[str] = []
    for at, part in enumerate(parts):
        name = part[1:-1]
        if at % 2 == 0:
            pieces.append(re.escape(part))
        elif part == "*":
            pieces.append(f"[^/]{repeat.replace('+', '*')}")
        elif part in parts[1:at:2]:
            pieces.append(f"(?P={name})")
        elif name == "task" and tasks:
            pieces.append(f"(?P<task>{'|'.join(map(re.escape, tasks))})")
        else:
            # A BIDS label ends at the next underscore, which settles "task-{task}_*".
            bids = parts[at - 1].endswith(("sub-", "ses-", "task-", "run-")) and "*" in parts[at:]
            pieces.append(f"(?P<{name}>{'[^/_]++' if bids else '[^/]' + repeat})")
    return re.compile("".join(pieces))


def _scan(match: re.Match[str]) -> ScanFile:
    found = match.groupdict()
    return ScanFile(Path(match.string), found.get("subject"), found.get("task"), found.get("session"), found.get("run"))
