"""Reading a saved prediction model."""

from pathlib import Path

import numpy as np

from nimiss.cpm.saved import FORMAT_VERSION, SavedModel, checksum
from nimiss.errors import InputError

_CURE = "Give a file from the models folder of `nimiss cpm`, or copy it again."


def read_model(path: Path) -> SavedModel:
    if not path.is_file():
        raise InputError(f"There is no model file {path}. {_CURE}")
    with path.open("rb") as file:
        try:
            with np.load(file, allow_pickle=False) as archive:
                arrays = dict(archive) if "format_version" in archive else {}
                version = int(arrays.get("format_version", 0))
        except Exception:  # damage to an archive or to an array's header comes out as any kind of error
            raise InputError(f"{path} is damaged, or is not a model. {_CURE}") from None
    if not version:
        raise InputError(f"{path} is not a model. {_CURE}")
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has model format {version}, from a later nimiss. Upgrade nimiss to use it.")
    if str(arrays.get("checksum")) != checksum(arrays):
        raise InputError(f"{path} is damaged: it has changed since it was saved. {_CURE}")
    return SavedModel.from_arrays(arrays)
