"""A study's scans: opened, checked against one another, masked and staged."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from nimiss.data.space import ImageSpace
from nimiss.errors import InputError
from nimiss.io.images.image import Image, Volume, reading
from nimiss.io.images.sources import Source, require_files
from nimiss.io.images.spaces import common_space
from nimiss.io.images.staging import StagedStore
from nimiss.parallel import thread_map
from nimiss.spatial.coverage import Background, stored_places

MOST_OUTCOMES = 20_000_000
_MOST_THREADS = 8  # each holds a block of scans, and a disk feeds no more
_PROBLEMS_SHOWN = 20
Numbered = Iterator[tuple[int, Volume]]


@dataclass(frozen=True)
class Rules:
    """Which values count as missing, besides NaN and infinity."""

    zeros: str | None  # None: as "missing", but look whether they may be real
    bounds: tuple[float, ...]

    def refused(self, values: np.ndarray) -> np.ndarray:
        if not self.bounds:
            return np.isinf(values)
        # In the image's own precision, so that a stored 0.1 is not above a bound of 0.1.
        limits: Any = np.finfo(values.dtype.name if values.dtype.kind == "f" else "float64")
        low, high = np.clip(self.bounds, float(limits.min), float(limits.max)).astype(limits.dtype)
        return (values < low) | (values > high)


@dataclass(frozen=True)
class Tally:
    """Counts of values in the mask, for each scan."""

    observed: np.ndarray
    zeros: np.ndarray  # that count as missing
    stray_zeros: np.ndarray  # of those, the ones away from the scan's background
    refused: np.ndarray  # infinite, or out of bounds


@dataclass(frozen=True)
class _File:
    name: str
    image: Image
    numbers: dict[int, int]  # the scan's number for each volume that is used


class Scans:
    """Scans are numbered from 0. A volume that is named twice is one scan."""

    def __init__(self, sources: Sequence[Source], jobs: int) -> None:
        require_files(list(sources))
        self._jobs = min(jobs, _MOST_THREADS)
        distinct = {source.key: source for source in sources}
        self._images = dict(zip(distinct, _all_or_problems(Source.open, list(distinct.values())), strict=True))
        names = [source.name for source in distinct.values()]
        self.space = common_space([image.space for image in self._images.values()], names)
        self._files: dict[object, _File] = {}
        self.count = 0

    def volumes(self, source: Source, one: bool) -> list[int]:
        image = self._images[source.key]
        return [source.volume(image)] if one else source.volumes(image)

    def use(self, source: Source, volume: int) -> int:
        """Have this volume read, and return its scan's number."""
        numbers = self._files.setdefault(source.key, _File(source.name, self._images[source.key], {})).numbers
        if volume not in numbers:
            numbers[volume] = self.count
            self.count += 1
        return numbers[volume]

    def usual_mask(self, rules: Rules) -> np.ndarray:
        """What at least half of the scans observe. What is 0 in every scan is never in it."""
        blank = np.zeros(self.count, bool)  # a volume that only holds the place of a missed visit is no scan

        def count(scans: Numbered) -> np.ndarray:
            counts = np.zeros((2, self.space.mask.size), np.uint32)
            for number, volume in scans:
                values = volume.values()
                usable = ~(np.isnan(values) | rules.refused(values))
                non_zero = usable & (values != 0)
                counts[0] += non_zero
                if rules.zeros == "values":
                    counts[1] += usable
                blank[number] = not (usable if rules.zeros == "values" else non_zero).any()
            return counts

        batch = -(-self.count // self._jobs)  # one task a thread, since each answer is the size of the grid
        non_zero, usable = reduce(np.add, self._each(count, batch))
        observed = usable if rules.zeros == "values" else non_zero
        mask = (observed >= np.sum(~blank) / 2) & (non_zero > 0)
        return np.ascontiguousarray(mask.reshape(self.space.mask.shape, order="F"))

    def new_store(self, space: ImageSpace) -> StagedStore:
        if space.size > MOST_OUTCOMES:
            raise InputError(f"{space.size:,} {space.noun[1]} is over the limit of {MOST_OUTCOMES:,}. Give a --mask.")
        return StagedStore(self.count, space.size, self._dtype)

    def stage(self, store: StagedStore, space: ImageSpace, rules: Rules) -> tuple[Tally, int]:
        """Fill the store. Also returns the number of outcomes that no scan observes."""
        places, background = stored_places(space), Background(space)
        tally = Tally(*np.zeros((4, self.count), np.int64))
        never, dtype = np.ones(space.size, bool), self._dtype

        def cleaned(scans: Numbered) -> Iterator[tuple[int, np.ndarray]]:
            unseen = np.ones(space.size, bool)
            for number, volume in scans:
                values = volume.values(places)
                values = values if values.dtype.kind == "f" else values.astype(dtype)
                zero = values == 0 if rules.zeros != "values" else np.zeros(len(values), bool)
                tally.zeros[number] = np.count_nonzero(zero)
                if tally.zeros[number] and rules.zeros is None:
                    tally.stray_zeros[number] = background.stray_zeros(values, volume.values)
                refused = rules.refused(values) & ~zero
                tally.refused[number] = np.count_nonzero(refused)
                if tally.zeros[number] or tally.refused[number]:
                    values[zero | refused] = np.nan
                missing = np.isnan(values)
                tally.observed[number] = len(values) - np.count_nonzero(missing)
                unseen &= missing
                yield number, values
            never[~unseen] = False

        self._each(lambda scans: store.write(cleaned(scans)), store.scans_a_block)
        return tally, int(never.sum())

    @property
    def _dtype(self) -> type[np.floating]:
        return np.float32 if all(file.image.single_precision for file in self._files.values()) else np.float64

    def _each(self, consume: Callable[[Numbered], Any], batch: int) -> list[Any]:
        """Give batches of scans to `consume`, on threads. One thread reads all of a file, from start to end."""
        tasks: list[list[_File]] = []
        filled = batch
        for file in self._files.values():
            if filled + len(file.numbers) > batch:
                tasks.append([])
                filled = 0
            tasks[-1].append(file)
            filled += len(file.numbers)
        problems: list[str] = []

        def numbered(files: list[_File]) -> Numbered:
            for file in files:
                volumes = sorted(file.numbers)
                try:
                    with reading(file.name):
                        for volume, scan in zip(volumes, file.image.read(volumes), strict=True):
                            yield file.numbers[volume], scan
                except InputError as error:
                    problems.append(str(error))

        answers = thread_map(lambda files: consume(numbered(files)), tasks, self._jobs)
        _raise_together(sorted(problems))
        return answers


def _all_or_problems(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    answers, problems = [], []
    for item in items:
        try:
            answers.append(function(item))
        except InputError as error:
            problems.append(str(error))
    _raise_together(problems)
    return answers


def _raise_together(problems: list[str]) -> None:
    """So that a study with three bad files takes one run to mend, not three."""
    if problems:
        more = [f"And {len(problems) - _PROBLEMS_SHOWN:,} more files."] if problems[_PROBLEMS_SHOWN:] else []
        raise InputError("\n".join([*problems[:_PROBLEMS_SHOWN], *more]))
