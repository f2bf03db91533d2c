"""Line plots as PNG files."""

from collections.abc import Mapping, Sequence
from typing import Any

from mtcnn_data.io import storage
from mtcnn_data.views.drawing import check_png, write_png


def _save(figure: Any, path: storage.Location) -> None:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    (canvas := FigureCanvasAgg(figure)).draw()
    write_png(path, canvas.buffer_rgba())


def check_plot(path: str | None) -> None:
    """Before the work, not after it."""
    if path:
        check_png(path)


def plot_curves(history: Sequence[Mapping[str, float]], path: storage.Location) -> None:
    from matplotlib.figure import Figure

    names = [name for name in history[-1] if name.endswith("_loss") or name.startswith("val_")]
    rows = -(-len(names) // 3)
    figure = Figure((12, 3.2 * rows))
    figure.subplots_adjust(0.06, 0.16 / rows, 0.98, 1 - 0.1 / rows, 0.25, 0.4)
    for at, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, 3, at, title=name.replace("_", " "), xlabel="step")
        axes.plot(*zip(*((row["step"], row[name]) for row in history if name in row), strict=True), marker=".")
        axes.grid(alpha=0.3)
    _save(figure, path)


def plot_lines(lines: Mapping[str, tuple[Any, Any]], path: storage.Location, **axes_options: Any) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6.4, 5.2))
    axes = figure.add_subplot(ylim=(0, 1.01), **axes_options)
    for label, (x, y) in lines.items():
        axes.plot(x, y, label=label)
    axes.grid(alpha=0.3)
    axes.legend()
    _save(figure, path)
