"""How kernels are compiled.

numba's cache notices a change only in the kernel's own file, so a kernel calls no kernel of another file.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function to run without the GIL. Sums may be vectorised; NaN and infinity stay honest."""
    settings: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc"}}
    try:
        return numba.njit(cache=True, **settings)(function)
    except RuntimeError:  # a read-only install and a read-only home leave nowhere to cache
        return numba.njit(**settings)(function)
