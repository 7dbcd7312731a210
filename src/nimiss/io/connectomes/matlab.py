"""MATLAB's .mat files, up to v7.3 (which is HDF5)."""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from nimiss.errors import InputError
from nimiss.io.connectomes.limits import allocate, check_shape
from nimiss.io.connectomes.stack import Stack
from nimiss.io.connectomes.variables import choose_variable, label_variables, texts

_NUMERIC = {"double", "single", "logical"} | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


class MatFile:
    def __init__(self, path: Path) -> None:
        from scipy.io.matlab import matfile_version, whosmat

        self.path = path
        with self._reading():
            self._is_hdf5 = matfile_version(str(path))[0] == 2
            listed = self._list_hdf5() if self._is_hdf5 else whosmat(str(path))
        self.variables = {name: shape for name, shape, _ in listed}
        self.arrays = {name: shape for name, shape, kind in listed if kind in _NUMERIC}

    def array(self, name: str) -> np.ndarray:
        """With every axis that MATLAB shows: pymatreader would drop those of length one."""
        check_shape(self.arrays[name], str(self.path))
        with self._reading():
            if not self._is_hdf5:
                from scipy.io import loadmat

                return loadmat(str(self.path), variable_names=[name])[name]
            import h5py

            with h5py.File(self.path, "r") as file:
                values = allocate(file[name].shape, str(self.path))
                file[name].read_direct(values)
            return values.T

    def labels(self, name: str) -> tuple[str, ...]:
        from pymatreader import read_mat

        with self._reading():
            return texts(read_mat(self.path, variable_names=[name])[name])

    def _list_hdf5(self) -> list[tuple[str, tuple[int, ...], str]]:
        import h5py

        def kind(item: Any) -> str:
            return texts(item.attrs.get("MATLAB_class", "double" if item.dtype.kind in "fiu" else ""))[0]

        with h5py.File(self.path, "r") as file:
            datasets = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
            return [(name, item.shape[::-1], kind(item)) for name, item in datasets.items()]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        from scipy.io.matlab import MatReadError

        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="pymatreader")
                yield
        except InputError:
            raise
        except (MatReadError, OSError, ValueError, TypeError, LookupError, zlib.error) as error:
            raise InputError(f"{self.path} is not a whole .mat file ({error}). Copy it or save it again.") from None


def read_mat_stack(file: MatFile, variable: str | None) -> Stack:
    values = file.array(choose_variable(file.arrays, variable, file.path))
    labels: dict[str, Any] = {field: file.labels(name) for field, name in label_variables(file.variables).items()}
    return Stack(values, str(file.path), **labels)
