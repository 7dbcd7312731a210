"""The CONN toolbox's first-level results: `Z` is sources × targets × subjects, in one file for each condition."""

import re
from pathlib import Path

from nimiss.errors import InputError, listing
from nimiss.io.connectomes.matlab import MatFile
from nimiss.io.connectomes.scans import ScanFile
from nimiss.io.connectomes.stack import Stack
from nimiss.io.tables.text import read_text


def is_conn(file: MatFile) -> bool:
    return "Z" in file.arrays and "names" in file.variables


def read_conn(file: MatFile) -> Stack:
    """Targets that are not sources, such as grey matter, are left out."""
    values, sources = file.array("Z"), file.labels("names")
    targets = file.labels("names2") if "names2" in file.variables else sources
    if values.ndim > 3 or len(sources) != len(values) or len(targets) > values.shape[1]:
        raise InputError(f"In {file.path}, 'names' does not fit the size of 'Z'. Use the file as CONN wrote it.")
    if absent := sorted(set(sources) - set(targets)):
        raise InputError(f"In {file.path}, {listing(absent, 3)} are sources but not targets. Run them as both in CONN.")
    in_order = targets[: len(sources)] == sources
    square = values[:, slice(len(sources)) if in_order else [targets.index(name) for name in sources]]
    return Stack(square.reshape(len(sources), len(sources), -1).transpose(2, 0, 1), str(file.path), nodes=sources)


def list_conditions(folder: Path) -> list[ScanFile]:
    """Each condition is a task, under the name that CONN lists for it."""
    names = {}
    if (listed := folder / "_list_conditions.txt").is_file():
        names = dict(re.findall(r"(Condition\d+) *= *(.*\S)", read_text(listed)))
    paths = {path.stem.removeprefix("resultsROI_"): path for path in folder.glob("resultsROI_Condition*.mat")}
    return [ScanFile(path, None, names.get(condition, condition)) for condition, path in paths.items()]
