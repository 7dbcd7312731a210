"""How kernels are compiled.

numba's cache notices a change only in a kernel's own file. A kernel that calls routines of other files is
therefore defined in a closure over `stamp(...)` of those files, which numba makes part of its key.
"""

import hashlib
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be vectorised and fused; NaN and infinity stay honest.
_SETTINGS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc"}}
# numba compiles a routine anew for each literal that it is given. Passed through this, a literal is any integer.
integer: Any = numba.int64


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, to run without the GIL, and keep the machine code on disk."""
    try:
        return numba.njit(cache=True, **_SETTINGS)(function)
    except RuntimeError:  # a read-only install and a read-only home leave nowhere to cache
        return numba.njit(**_SETTINGS)(function)


def routine(function: Function, forceinline: bool = False) -> Function:
    """Compile a function that only kernels call. It cannot allocate, and so pays for no reference counts."""
    bare: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(forceinline=forceinline, **bare, **_SETTINGS)(function)


def inlined(function: Function) -> Function:
    """A routine whose code goes into its caller: for one that is called often, with many arrays or with constants."""
    return routine(function, forceinline=True)


def stamp(*modules: ModuleType) -> int:
    sources = "".join(inspect.getsource(module) for module in modules)
    return int.from_bytes(hashlib.sha256(sources.encode()).digest()[:7])
