"""Progress bars, and sizes, paths and tables as text."""

import logging
import os
import sys
from collections.abc import Sequence
from typing import Any

from mtcnn_data.core.errors import log, redact


def progress(total: int, unit: str, initial: int = 0) -> Any:
    """A bar, where logging is at INFO, as on the command line. In a log file it is redrawn seldom."""
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # its thread would keep a build from forking
    interval = 0.1 if sys.stderr.isatty() else 30
    hidden = not log.isEnabledFor(logging.INFO) or total == initial
    return tqdm(total=total, initial=initial, unit=f" {unit}", disable=hidden, mininterval=interval, miniters=1)


def readable(length: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if length < 1000:
            return f"{length:.{0 if unit == 'bytes' else 1}f} {unit}"
        length /= 1000
    return f"{length:,.1f} TB"


def short(url: str) -> str:
    """A path as it can be typed from here."""
    return redact(url).removeprefix(os.getcwd().rstrip("/") + "/")


def spreadsheet_text(path: str) -> str:
    """The same path, spelled so that no spreadsheet takes it for a formula."""
    return f"./{path}" if path.lstrip().startswith(("=", "+", "-", "@")) else path


def columns(rows: Sequence[Sequence[Any]]) -> str:
    """Aligned text: words to the left, and columns that end in a number to the right."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = ["<" if isinstance(cell, str) else ">" for cell in rows[-1]]
    lines = ("  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, aligns, widths, strict=True)) for row in cells)
    return "\n".join(f"  {line}".rstrip() for line in lines)
