"""One file of a study that is kept as many."""

from dataclasses import dataclass
from math import nan
from pathlib import Path


@dataclass(frozen=True)
class ScanFile:
    path: Path
    subject: str | None  # None for a file that holds everyone
    task: str | None = None
    session: str | None = None
    run: str | None = None
    motion: float = nan
    motion_file: Path | None = None

    @property
    def is_raw(self) -> bool:
        """XCP-D saves Pearson's r, and says so in the name, however the file was found."""
        return "-pearsoncorrelation_" in self.path.name
