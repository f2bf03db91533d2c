"""Tuning for processes that are ours alone. Called as a library, we leave the host's process as it is."""

import gc

from mtcnn_data.core.memory import keep_freed_memory

_is_ours = False


def tune_own_process() -> None:
    """For a worker process, or a command."""
    global _is_ours
    _is_ours = True
    keep_freed_memory()
    # The collector would walk over Numba's objects again and again as it loads: 9% of a small build's CPU time.
    gc.set_threshold(100_000)


def is_own_process() -> bool:
    """Whether `tune_own_process` has been called here."""
    return _is_ours
