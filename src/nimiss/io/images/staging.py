"""Scans arrive one at a time, but fits want all scans of a few outcomes: a temporary file turns the corner."""

import shutil
import tempfile
import threading
from collections.abc import Iterable
from itertools import islice

import numpy as np

from nimiss.errors import InputError

_TILE = 128  # outcomes
_BLOCK_BYTES = 1 << 25
_MOST_SCANS_A_BLOCK = 256


class StagedStore:
    """Blocks of scans, each stored as tiles × scans × _TILE, so that a run of outcomes is one read in each block."""

    def __init__(self, scans: int, size: int, dtype: type[np.floating]) -> None:
        self._dtype, self._tiles = np.dtype(dtype), -(-size // _TILE)
        self._scan_bytes = self._tiles * _TILE * self._dtype.itemsize
        folder = tempfile.gettempdir()
        if (needed := scans * self._scan_bytes) > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"The images need {needed / 2**30:.1f} GiB of temporary space, and {folder} has {free / 2**30:.1f}. "
                "Set TMPDIR to a larger disk, or give a smaller --mask."
            )
        self.scans_a_block = min(max(_BLOCK_BYTES // self._scan_bytes, 1), _MOST_SCANS_A_BLOCK, scans)
        self._file = tempfile.TemporaryFile(prefix="nimiss-")  # noqa: SIM115  (it lives until `close`)
        self._lock = threading.Lock()
        self._blocks: list[tuple[int, int]] = []  # each one's first slot and number of scans
        self._slots = np.full(scans + 1, scans)  # the last serves row -1
        self._filled = 0

    def write(self, scans: Iterable[tuple[int, np.ndarray]]) -> None:
        """Store each (number, values). Several threads may write at once."""
        scans = iter(scans)
        block = np.empty((self._tiles, self.scans_a_block, _TILE), self._dtype)
        while True:
            numbers: list[int] = []
            for number, values in islice(scans, self.scans_a_block):
                whole, rest = divmod(len(values), _TILE)
                block[:whole, len(numbers)] = values[: whole * _TILE].reshape(whole, _TILE)
                block[whole:, len(numbers)] = np.pad(values[whole * _TILE :], (0, _TILE - rest))
                numbers.append(number)
            if not numbers:
                return
            self._append(numbers, np.ascontiguousarray(block[:, : len(numbers)]))

    def read(self, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        first_tile = start // _TILE
        tiles = -(-stop // _TILE) - first_tile
        stored = np.empty((len(self._slots), tiles, _TILE), self._dtype)
        stored[-1] = np.nan
        for slot, scans in self._blocks:
            piece = np.empty((tiles, scans, _TILE), self._dtype)
            with self._lock:
                self._file.seek(slot * self._scan_bytes + first_tile * scans * _TILE * self._dtype.itemsize)
                self._file.readinto(piece.data)
            stored[slot : slot + scans] = piece.swapaxes(0, 1)
        columns = slice(start - first_tile * _TILE, stop - first_tile * _TILE)
        return stored.reshape(len(stored), -1)[self._slots[rows], columns].astype(float, copy=False)

    def close(self) -> None:
        self._file.close()

    def _append(self, numbers: list[int], block: np.ndarray) -> None:
        with self._lock:
            self._file.write(block.data)
            self._blocks.append((self._filled, len(numbers)))
            self._slots[numbers] = self._filled + np.arange(len(numbers))
            self._filled += len(numbers)
