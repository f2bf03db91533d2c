"""Line plots as PNG files. Matplotlib is slow to import, so only drawing imports it."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from mtcnn_data.io import storage
from mtcnn_data.views.drawing import check_png, write_png

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = 3


def check_plot(path: str | None) -> None:
    """Refuses a name that a plot cannot take. Call it before the work whose result is to be drawn."""
    if path:
        check_png(path)


def plot_curves(history: Sequence[Mapping[str, float]], path: storage.Location) -> None:
    """Draws each loss and validation score of a run against the step, from the rows of its metrics file."""
    from matplotlib.figure import Figure

    names = [name for name in history[-1] if name.endswith("_loss") or name.startswith("val_")]
    rows = math.ceil(len(names) / _COLUMNS)
    figure = Figure((12, 3.2 * rows))
    figure.subplots_adjust(left=0.06, bottom=0.16 / rows, right=0.98, top=1 - 0.1 / rows, wspace=0.25, hspace=0.4)
    for number, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, _COLUMNS, number, title=name.replace("_", " "), xlabel="step")
        known = [row for row in history if name in row]
        axes.plot([row["step"] for row in known], [row[name] for row in known], marker=".")
        axes.grid(alpha=0.3)
    _save(figure, path)


def plot_lines(lines: Mapping[str, tuple[ArrayLike, ArrayLike]], path: storage.Location, **axes_options: Any) -> None:
    """Draws (x, y) curves by label, with y in 0..1. `axes_options` are those of Matplotlib's `add_subplot`."""
    from matplotlib.figure import Figure

    figure = Figure((6.4, 5.2))
    axes = figure.add_subplot(ylim=(0, 1.01), **axes_options)
    for label, (x, y) in lines.items():
        axes.plot(x, y, label=label)
    axes.grid(alpha=0.3)
    axes.legend()
    _save(figure, path)


def _save(figure: "Figure", path: storage.Location) -> None:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    write_png(path, canvas.buffer_rgba())
