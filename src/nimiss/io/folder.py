"""The output folder: one writer at a time, resumable, and finished only once `run.json` stands."""

import json
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout

from nimiss.errors import InputError, listing
from nimiss.parallel import Arrays

FORMAT_VERSION = 1
RECORD = "run.json"
_UNFINISHED = ".unfinished"
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


class OutputFolder:
    def __init__(self, path: str | Path, overwrite: bool) -> None:
        self.path = Path(path)
        self.overwrite = overwrite
        self._work = self.path / _UNFINISHED
        self._lock: FileLock | None = None
        self._made: list[Path] = []

    def check(self) -> None:
        """Refuse a folder that cannot be used. Changes nothing on disk."""
        for folder in (self.path, *self.path.parents):
            if folder.is_file():
                raise InputError(f"--out needs a folder, but {folder} is a file. Choose another name.")
        present = self._present()
        if self.overwrite:
            self._refuse_foreign({RECORD, "report.html"})
        elif RECORD in present and self._ours():
            raise InputError(f"{self.path} holds a finished run. Choose another --out, or add --overwrite.")
        elif others := present - _listed(self._work / "publishing.json"):
            raise InputError(
                f"{self.path} already holds {listing(sorted(others), 3)}. Choose another --out, or add "
                "--overwrite, which replaces only files that nimiss wrote."
            )

    def claim(self, key: str, inputs: Iterable[Path] = ()) -> None:
        """Lock the folder for the run that `key` identifies. Chunks of any other run are never reused."""
        self.check()
        replaced = {(self.path / name).resolve() for name in self._ours()}
        if replaced and (clash := replaced & {path.resolve() for path in inputs}):
            raise InputError(f"--overwrite would replace the input {listing(clash)}. Choose another --out.")
        self._made = [folder for folder in (self._work, *self._work.parents) if not folder.exists()]
        self._work.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._work / "lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another run is writing {self.path}. Wait, or choose another --out.") from None
        self._lock = lock
        self.check()  # another run may have finished since the first look
        self._chunks = self._work / f"chunks-{key}"
        for stale in set(self._work.glob("chunks-*")) - {self._chunks}:
            if not self.overwrite:
                raise InputError(
                    f"{self.path} holds an interrupted run with other inputs or options. Repeat that command to "
                    "resume it, choose another --out, or add --overwrite to start again."
                )
            shutil.rmtree(stale)
        self._chunks.mkdir(exist_ok=True)

    def load(self, name: str) -> Arrays | None:
        try:
            with (self._chunks / f"{name}.npz").open("rb") as file, np.load(file) as archive:
                return dict(archive)
        except (OSError, ValueError, EOFError, BadZipFile):  # absent, or cut short by a crash
            return None

    def save(self, name: str, arrays: Arrays) -> None:
        np.savez(self._chunks / f"{name}.npz", **arrays)

    def publish(self, write: Callable[[Path], None], record: dict[str, Any]) -> None:
        """Have `write` fill a side folder, then move its files into place, `run.json` last."""
        staged = self._work / "staged"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        write(staged)
        new = sorted(_files(staged))
        self._refuse_foreign(set(new))
        old = self._ours()
        _write_json(staged / RECORD, {"format_version": FORMAT_VERSION, **record, "files": new})
        _write_json(self._work / "publishing.json", {"format_version": FORMAT_VERSION, "files": [*old, *new]})
        for name in sorted(old, key=lambda name: name != RECORD):
            (self.path / name).unlink()
            with suppress(OSError):
                (self.path / name).parent.rmdir()
        for name in (*new, RECORD):
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).replace(self.path / name)
        self._made = [self._work]
        self.release(keep_chunks=False)

    def release(self, keep_chunks: bool = True) -> None:
        """Unlock the folder. Without `keep_chunks`, also remove what `claim` made."""
        if self._lock is None:
            return
        self._lock.release()
        self._lock = None
        if not keep_chunks and self._made:
            shutil.rmtree(self._work, ignore_errors=True)
            for folder in self._made[1:]:
                with suppress(OSError):
                    folder.rmdir()

    def _present(self) -> set[str]:
        return {name for name in _files(self.path) if not name.startswith(_UNFINISHED + "/")}

    def _ours(self) -> set[str]:
        return self._present() & (_listed(self.path / RECORD) | _listed(self._work / "publishing.json"))

    def _refuse_foreign(self, names: set[str]) -> None:
        if foreign := (names & self._present()) - self._ours():
            raise InputError(
                f"nimiss did not write {listing(sorted(foreign))} in {self.path} and will not replace it. "
                "Move it, or choose another --out."
            )


def read_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / RECORD).read_text(encoding="utf-8"))
        version = int(record["format_version"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} holds no finished run: it has no readable {RECORD}.") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{folder} has format {version}, from a later nimiss. Upgrade nimiss to open it.")
    return record


def _files(folder: Path) -> set[str]:
    paths = (path for path in folder.rglob("*") if path.name not in _DESKTOP_LITTER and not path.is_dir())
    return {path.relative_to(folder).as_posix() for path in paths}


def _listed(path: Path) -> set[str]:
    """The files that a record of ours names; none if the file is absent or is someone else's."""
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
        return {*record["files"], RECORD} if "format_version" in record else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _write_json(path: Path, content: dict[str, Any]) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    partial.replace(path)
