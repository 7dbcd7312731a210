"""XCP-D's output folder: a matrix of Pearson's r for each run and atlas, and each run's motion."""

import csv
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from math import nan
from pathlib import Path

from nimiss.errors import InputError, listing, suggestion
from nimiss.io.connectomes.scans import ScanFile

_MATRIX = re.compile(r"sub-.*_(?:stat|measure)-pearsoncorrelation_(?:relmat|conmat|boldmap)\.(?:tsv|pconn\.nii)")
_QUALITY = ("_desc-linc_qc.tsv", "_desc-linc_qc.csv")
_NOT_OF_THE_RUN = {"space", "cohort", "den", "res", "seg", "atlas", "stat", "measure", "desc"}
_JOINED = {"run", "dir"}  # XCP-D concatenates across these
_SKIPPED = {"anat", "figures", "log", "logs", "atlases", "sourcedata"}

Entities = dict[str, str]
Run = frozenset[tuple[str, str]]


def list_xcpd(folder: Path, atlas: str | None) -> list[ScanFile]:
    matrices, quality = [], {}
    for path in _files(folder):
        if _MATRIX.fullmatch(path.name):
            matrices.append((path, _entities(path)))
        else:
            quality[_run(_entities(path))] = path
    by_run: dict[Run, list[Path]] = defaultdict(list)
    for path, entities in _of_atlas(matrices, atlas, folder):
        by_run[_run(entities)].append(path)
    concatenated = {whole for run in by_run for whole in _concatenations(run)}
    scans = []
    for run, paths in by_run.items():
        if run not in concatenated:
            path, named = _one_file(paths), dict(run)
            subject, task, session = named.pop("sub"), named.pop("task", None), named.pop("ses", None)
            label = named.pop("run", "") + "".join(f"_{key}-{value}" for key, value in sorted(named.items()))
            motion_file = quality.get(run)
            motion = _mean_fd(motion_file) if motion_file else nan
            scans.append(ScanFile(path, f"sub-{subject}", task, session, label or None, motion, motion_file))
    return scans


def _files(folder: Path) -> Iterator[Path]:
    for parent, children, names in os.walk(folder, followlinks=True):
        too_deep = parent.count(os.sep) - str(folder).count(os.sep) >= 5  # also ends a loop of links
        children[:] = [] if too_deep else sorted(name for name in children if name not in _SKIPPED and name[0] != ".")
        here = Path(parent)
        for name in sorted(names):
            if name.startswith("sub-") and (name.endswith(_QUALITY) or _MATRIX.fullmatch(name)):
                yield here / name


def _entities(path: Path) -> Entities:
    return {key: value for key, _, value in (part.partition("-") for part in path.name.split("_")) if value}


def _run(entities: Entities) -> Run:
    return frozenset(item for item in entities.items() if item[0] not in _NOT_OF_THE_RUN)


def _concatenations(run: Run) -> set[Run]:
    return {frozenset(item for item in run if item[0] not in keys) for keys in ({"run"}, {"dir"}, _JOINED)} - {run}


def _of_atlas(matrices: list[tuple[Path, Entities]], atlas: str | None, folder: Path) -> list[tuple[Path, Entities]]:
    names = [entities.get("seg") or entities.get("atlas", "") for _, entities in matrices]
    atlases = sorted(set(names))
    if atlas is None and len(atlases) > 1:
        raise InputError(f"{folder} has several atlases: {listing(atlases, 30)}. Choose one with --atlas.")
    chosen = [item for item, name in zip(matrices, names, strict=True) if name.casefold() == (atlas or name).casefold()]
    if matrices and not chosen:
        raise InputError(f"{folder} has no atlas '{atlas}'. {suggestion(str(atlas), atlases)}")
    return chosen


def _one_file(paths: list[Path]) -> Path:
    """A surface run is saved both as text and as CIFTI."""
    text = [path for path in paths if path.suffix == ".tsv"] or paths
    if len(text) > 1:
        raise InputError(
            f"{text[0]} and {text[1]} are the same run. Give the folder of one pipeline, or choose by a pattern such "
            'as "xcp_d/sub-{subject}/func/*_task-{task}_space-fsLR_seg-Gordon_stat-pearsoncorrelation_relmat.tsv".'
        )
    return text[0]


def _mean_fd(path: Path) -> float:
    """Older releases write commas and `meanFD`. Motion that cannot be read is unknown."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            row = next(csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","), {})
        return float(row.get("mean_fd") or row.get("meanFD") or nan)
    except (OSError, ValueError, csv.Error):
        return nan
