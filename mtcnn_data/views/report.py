"""One self-contained HTML page about a dataset."""

import base64
from collections import Counter
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader

from mtcnn_data.core import geometry
from mtcnn_data.core.console import readable
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.records.kind import Histogram
from mtcnn_data.store import manifest
from mtcnn_data.store.dataset import StoredDataset
from mtcnn_data.store.reader import Shards
from mtcnn_data.store.selection import Filters
from mtcnn_data.views import drawing
from mtcnn_data.views.preview import contact_sheet
from mtcnn_data.views.summary import count_rows

_GENERATOR = '<meta name="generator" content="mtcnn-data">'
_SERIES_COLOURS = ("#8a94a6", "#1f9d63", "#e8a13a", "#4c78e0")
_LISTED_SKIPS = 50  # for each reason
_SHEET_CELLS = 20
_BINS = 40


class _Bars(NamedTuple):
    """A histogram as the page draws it."""

    title: str
    layers: list[tuple[str, str, np.ndarray]]  # each series' name, colour, and the tops of its stacked bars as 0..100
    ticks: list[str]


def _bars(histogram: Histogram) -> _Bars | None:
    """None if there is nothing to show."""
    colours = dict(zip(histogram.series, cycle(_SERIES_COLOURS)))
    scale = np.log2 if histogram.is_logarithmic else np.asarray
    series = {name: scale(values).astype(float).round(4) for name, values in histogram.series.items() if len(values)}
    if not series:
        return None
    edges = np.histogram_bin_edges(np.concatenate(list(series.values())), _BINS)
    tops = np.cumsum([np.histogram(values, edges)[0] for values in series.values()], axis=0)
    layers = [(name, colours[name], (100 * top / tops.max()).round(1)) for name, top in zip(series, tops, strict=True)]
    ticks = [f"{2**edge:.0f}" if histogram.is_logarithmic else f"{edge:.2g}" for edge in edges[:: _BINS // 4]]
    return _Bars(histogram.title, layers, ticks)


def _sheet(shards: Shards, where: Filters) -> str:
    sheet = contact_sheet(shards, where, _SHEET_CELLS, seed=0, across=_SHEET_CELLS // 2)
    return base64.b64encode(drawing.encode(sheet)).decode()


def _first_skipped(dataset: StoredDataset) -> list[dict[str, Any]]:
    """The first rows that were left out for each reason."""
    rows, seen = [], Counter[str]()
    for batch in manifest.decode(storage.read(dataset.paths.skipped)).to_batches(4096):
        for row in batch.to_pylist():
            seen[row["reason"]] += 1
            if seen[row["reason"]] <= _LISTED_SKIPS:
                rows.append(row)
    return rows


def report(location: storage.Location, out: str | None) -> str:
    """Writes the page about the dataset whose manifest lies at `location`, and returns the page's path."""
    shards = Shards.open(location)
    dataset = shards.datasets[0]
    url = storage.normal(out or f"{dataset.paths.name}.report.html")
    storage.check_output(url, [".html", ".htm"], overwrite=True)
    if storage.size(url) is not None and _GENERATOR.encode() not in storage.read(url, 0, 512):
        raise UserError(f"{url} exists, and is not one of these reports. Choose another --out.")
    charts = dataset.kind.charts(dataset)
    points = (100 * charts.landmarks).round().astype(int).swapaxes(0, 1)
    page = Environment(loader=PackageLoader("mtcnn_data", "views"), autoescape=True).get_template("report.html")
    text = page.render(
        name=dataset.paths.name,
        d=dataset.description,
        size=readable(dataset.description.bytes),
        counts=count_rows(dataset.description),
        charts=list(filter(None, map(_bars, charts.histograms))),
        charted=charts.rows,
        scatter=list(zip(geometry.POINTS, drawing.POINT_COLOURS, points, strict=True)) if points.size else [],
        caption=charts.caption,
        sheets=[(heading, _sheet(shards, where)) for heading, where in charts.samples.items()],
        skipped=_first_skipped(dataset),
    )
    storage.write(url, text.encode())
    return url
