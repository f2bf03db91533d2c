"""Progress bars, and sizes, paths and tables as text."""

import logging
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from mtcnn_data.core.errors import log, redact

if TYPE_CHECKING:
    from tqdm import tqdm


def progress(total: int, unit: str, initial: int = 0) -> "tqdm[Any]":
    """A bar on stderr, shown where logging is at INFO, as on the command line. In a log file it is redrawn seldom."""
    interval = 0.1 if sys.stderr and sys.stderr.isatty() else 30
    hidden = not log.isEnabledFor(logging.INFO) or total == initial
    return _bar_type()(total=total, initial=initial, unit=f" {unit}", disable=hidden, mininterval=interval, miniters=1)


@cache
def _bar_type() -> "type[tqdm[Any]]":
    from tqdm import tqdm

    class Bar(tqdm):
        """A class of our own, so that the host's bars keep their settings."""

        monitor_interval = 0  # the monitor's thread would keep a build from forking

    Bar.set_lock(threading.RLock())  # making tqdm's own lock fixes the host's multiprocessing start method
    return Bar


def readable(length: float) -> str:
    """A number of bytes in decimal units, such as 1.5 MB."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if length < 1000:
            return f"{length:.{0 if unit == 'bytes' else 1}f} {unit}"
        length /= 1000
    return f"{length:,.1f} TB"


def duration(seconds: float) -> str:
    """A rough length of time, such as 40 s, 3.5 min or 2.1 h."""
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


@contextmanager
def quiet() -> Iterator[None]:
    """Hides our own progress and warnings, for work that is repeated or only a trial."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def short(url: str) -> str:
    """A path as it can be typed from here."""
    return redact(url).removeprefix(os.getcwd().rstrip("/") + "/")


def spreadsheet_text(path: str) -> str:
    """The same path, spelled so that no spreadsheet takes it for a formula."""
    return f"./{path}" if path.lstrip().startswith(("=", "+", "-", "@")) else path


def columns(rows: Sequence[Sequence[object]]) -> str:
    """Aligned text: words to the left, and columns that end in a number to the right."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = ["<" if isinstance(cell, str) else ">" for cell in rows[-1]]
    template = "".join(f"  {{:{align}{width}}}" for align, width in zip(aligns, widths, strict=True))
    return "\n".join(template.format(*row).rstrip() for row in cells)
