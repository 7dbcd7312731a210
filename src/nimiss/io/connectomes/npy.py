"""NumPy's .npy: one array without labels."""

from pathlib import Path

from numpy.lib.format import open_memmap

from nimiss.errors import InputError
from nimiss.io.connectomes.stack import Stack


def read_npy(path: Path) -> Stack:
    try:
        return Stack(open_memmap(path, mode="r"), str(path), owned=False)
    except (ValueError, EOFError, OverflowError) as error:
        raise InputError(
            f"{path} is not a whole .npy file of numbers ({error}). Save it again with np.save; pickles are not read."
        ) from None
