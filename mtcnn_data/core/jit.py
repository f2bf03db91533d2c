"""How our Numba kernels are compiled. Importing this imports Numba, which is slow."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from numba import njit

from mtcnn_data.core.errors import log
from mtcnn_data.core.process import is_own_process

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def compiled(function: Function) -> Function:
    """Compiles a function at its first call, and keeps the machine code on disk where that is possible."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache folder can be written
        _warn_of_no_cache()
        return njit(**_OPTIONS)(function)


@cache
def _warn_of_no_cache() -> None:
    log.warning("Compiled code cannot be kept, so each start is slow. Set NUMBA_CACHE_DIR to a writable folder.")


def _skip_blas_probe() -> None:
    """Numba imports scipy.linalg to look for BLAS, which no kernel uses. That is 14% of a small build's CPU time."""
    if "scipy.linalg" not in sys.modules:
        sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
        with suppress(ImportError):
            import_module("numba.np.arraymath")
        del sys.modules["scipy.linalg"]


if is_own_process():
    _skip_blas_probe()
