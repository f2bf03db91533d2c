"""Tunes glibc's allocator. That affects the whole process, so only commands and worker processes do it."""

import ctypes
import os
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # mallopt's parameter numbers
_KEPT_BYTES = 1 << 30
_DEFAULT_MMAP_THRESHOLD, _DEFAULT_MMAP_MAX = 128 << 10, 65536


@cache
def _libc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """Keeps large freed blocks for reuse. Faulting them in again costs a third of a training step on a CPU."""
    libc = _libc()
    if libc is None:
        return
    # Up to 2.34, glibc refuses a threshold above 32 MB, so there blocks are not mapped singly at all. Setting the trim
    # threshold alone would be worse than nothing: it stops glibc from raising the other threshold by itself.
    if libc.mallopt(_MMAP_THRESHOLD, _KEPT_BYTES) or libc.mallopt(_MMAP_MAX, 0):
        libc.mallopt(_TRIM_THRESHOLD, _KEPT_BYTES)


def suspend_trimming() -> None:
    """`keep_freed_memory` in a process that its environment has told to hand memory back, as Dask's workers are."""
    if _trim_setting() is not None:
        keep_freed_memory()


def resume_trimming() -> None:
    """Undoes `suspend_trimming`."""
    libc, threshold = _libc(), _trim_setting()
    if libc and threshold is not None:
        libc.mallopt(_MMAP_THRESHOLD, _setting("MALLOC_MMAP_THRESHOLD_") or _DEFAULT_MMAP_THRESHOLD)
        libc.mallopt(_MMAP_MAX, _DEFAULT_MMAP_MAX)
        libc.mallopt(_TRIM_THRESHOLD, threshold)
        libc.malloc_trim(0)


def _trim_setting() -> int | None:
    return _setting("MALLOC_TRIM_THRESHOLD_")


def _setting(name: str) -> int | None:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else None
