"""Keeps freed memory in the process."""

import ctypes
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's parameter numbers


@cache
def keep_freed_memory() -> None:
    """glibc hands large blocks back at once, and faulting them in again costs a third of a CPU step."""
    if platform.libc_ver()[0] == "glibc":
        for parameter in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 1 << 30)
