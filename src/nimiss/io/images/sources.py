"""From what a user wrote, such as `stats+tlrc[pos#0_Coef]`, to an open image and the volumes meant."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from nimiss.errors import InputError, suggestion
from nimiss.io.images.afni import dataset_files, open_brik
from nimiss.io.images.gifti import open_gifti
from nimiss.io.images.image import Image, reading
from nimiss.io.images.mgh import open_mgh
from nimiss.io.images.nifti import open_nifti
from nimiss.io.images.objects import open_object

_RANGE = re.compile(r"(\d{1,9}|\$)(?:(?:\.\.|-)(\d{1,9}|\$)(?:\(([1-9]\d{0,8})\))?)?")
_READERS = {
    ".nii": open_nifti,
    ".mgh": open_mgh,
    ".mgz": open_mgh,
    ".gii": open_gifti,
    ".hdr": lambda path: open_object(nib.load(path)),
    ".img": lambda path: open_object(nib.load(path)),
}


@dataclass(frozen=True, eq=False)
class Source:
    name: str  # for messages
    files: tuple[Path, ...]  # none for an image in memory
    selector: str | None = None
    given: Any = None  # that image

    @property
    def key(self) -> object:
        """Equal for the sources that open one image."""
        return self.files or id(self.given)

    def open(self) -> Image:
        with reading(self.name), np.errstate(all="ignore"):  # a damaged header may hold any number
            if not self.files:
                return open_object(self.given)
            if self.files[0].suffix == ".HEAD":
                return open_brik(*self.files)
            if reader := _READERS.get(_ending(self.files[0])):
                return reader(self.files[0])
            raise InputError("is not a NIfTI, BRIK, MGH, GIFTI or CIFTI file. Convert it to one of these.")

    def volumes(self, image: Image) -> list[int]:
        """The volumes that the selector names, or else all."""
        if self.selector is None:
            return list(range(image.count))
        with reading(self.name):
            return [volume for part in self.selector.split(",") for volume in _selected(part.strip(), image)]

    def volume(self, image: Image) -> int:
        volumes = self.volumes(image)
        if len(volumes) > 1:
            raise InputError(
                f"{self.name} has {len(volumes):,} volumes where one is needed. "
                "Add a selector to its path, such as [0] for the first, or a label in brackets."
            )
        return volumes[0]


def locate(given: Any, folder: Path, name: str) -> Source:
    """`name` is what to call an image that has no path."""
    if not isinstance(given, str | os.PathLike):
        return Source(name, (), given=given)
    text, selector = os.fspath(given).strip().strip("'\""), None
    if text.endswith("]") and (opening := _selector_start(text)):
        text, selector = text[:opening].rstrip("'\""), text[opening + 1 : -1]
    if "\\" in text and not os.path.exists(folder / text):  # a table made on Windows
        text = text.replace("\\", "/")
    path = folder / os.path.expanduser(text)
    files = dataset_files(path) or _pair_files(path) or (path,)
    return Source(str(path) + (f"[{selector}]" if selector else ""), files, selector)


def require_files(sources: list[Source]) -> None:
    absent = [str(file) for file in dict.fromkeys(f for s in sources for f in s.files) if not os.path.isfile(file)]
    if len(absent) == 1:
        raise InputError(f"{absent[0]} does not exist. Correct the path, or empty its cell if the visit was missed.")
    if absent:
        raise InputError(
            f"{len(absent):,} image files do not exist. Correct their paths, which start from the table's folder, "
            "or empty the cells of missed visits:\n" + "\n".join(f"  {name}" for name in absent)
        )


def _selector_start(text: str) -> int:
    """Where the last brackets open. A label may hold brackets of its own, as `motion[0]#0` does."""
    depth = 0
    for position in reversed(range(len(text))):
        depth += {"]": 1, "[": -1}.get(text[position], 0)
        if depth == 0:
            return position
    return 0


def _pair_files(path: Path) -> tuple[Path, Path] | None:
    return (path.with_suffix(".hdr"), path.with_suffix(".img")) if path.suffix in (".hdr", ".img") else None


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _selected(part: str, image: Image) -> range:
    if match := _RANGE.fullmatch(part):
        first, last = (image.count - 1 if end == "$" else int(end) for end in (match[1], match[2] or match[1]))
        if max(first, last) >= image.count:
            raise InputError(f"has no volume {max(first, last)}: they are numbered from 0 to {image.count - 1}.")
        direction = 1 if first <= last else -1
        return range(first, last + direction, direction * int(match[3] or 1))
    labels = list(image.labels())[: image.count]
    if labels.count(part) > 1:
        raise InputError(f"has several volumes labelled '{part}'. Select one by its number, from 0.")
    if part not in labels:
        cure = suggestion(part, labels) if any(labels) else "Select one by its number, from 0."
        raise InputError(f"has no volume labelled '{part}'. {cure}")
    return range(labels.index(part), labels.index(part) + 1)
