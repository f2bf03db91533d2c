"""One self-contained HTML page about a dataset."""

import base64
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from jinja2 import Environment, PackageLoader

from mtcnn_data.core import geometry
from mtcnn_data.core.console import readable
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.store import manifest
from mtcnn_data.store.dataset import StoredDataset
from mtcnn_data.store.manifest import numbers
from mtcnn_data.store.reader import Shards
from mtcnn_data.views import drawing
from mtcnn_data.views.preview import contact_sheet
from mtcnn_data.views.summary import count_rows

_GENERATOR = '<meta name="generator" content="mtcnn-data">'
_KIND_COLOURS = ("#8a94a6", "#1f9d63", "#e8a13a", "#4c78e0")
_CHARTED_ROWS, _SCATTERED_ROWS, _LISTED_SKIPS, _SHEET_CELLS, _BINS = 200_000, 300, 50, 20, 40


def _histogram(title: str, series: dict[str, tuple[np.ndarray, str]], log: bool = False) -> Iterator[dict[str, Any]]:
    """Stacked bars on a 100 x 100 plot, unless there is nothing to show."""
    series = {
        name: ((np.log2(v) if log else v).astype(float).round(4), colour)
        for name, (v, colour) in series.items()
        if len(v)
    }
    if not series:
        return
    edges = np.histogram_bin_edges(np.concatenate([values for values, _ in series.values()]), _BINS)
    tops = np.cumsum([np.histogram(values, edges)[0] for values, _ in series.values()], axis=0)
    layers = [
        (name, colour, (100 * top / tops.max()).round(1))
        for (name, (_, colour)), top in zip(series.items(), tops, strict=True)
    ]
    ticks = [f"{2**edge:.0f}" if log else f"{edge:.2g}" for edge in edges[:: _BINS // 4]]
    yield {"title": title, "layers": layers, "ticks": ticks}


def _crop_charts(dataset: StoredDataset) -> dict[str, Any]:
    step = -(-dataset.description.rows // _CHARTED_ROWS)
    names = ["label", "iou", "crop_x1", "crop_x2", *manifest.TARGET_COLUMNS]
    table = pa.concat_tables(manifest.take(part, np.arange(0, len(part), step)) for part in dataset.parts(names))
    label, iou, left, right, *values = (numbers(table[name]) for name in names)
    boxed, marked = np.isfinite(values[0]), np.isfinite(values[-1])

    def by_kind(column: np.ndarray, rows: Any = True) -> dict[str, tuple[np.ndarray, str]]:
        return {kind: (column[rows & (label == at)], _KIND_COLOURS[at]) for at, kind in enumerate(geometry.KINDS)}

    width = (right - left) * (1 + values[2] - values[0])
    charts = [
        *_histogram("IoU with the nearest face", by_kind(iou)),
        *_histogram("Face width, pixels", by_kind(width, boxed), log=True),
        *_histogram("Window side, pixels", by_kind(right - left), log=True),
    ]
    for name, column in zip(geometry.BOX_COLUMNS, values, strict=False):
        charts += _histogram(f"Box offset {name}", by_kind(column, boxed))
    points = np.column_stack(values[4:])[marked][:: max(1, marked.sum() // _SCATTERED_ROWS)].reshape(-1, 5, 2)
    scatter = zip(
        geometry.POINTS, drawing.POINT_COLOURS, (100 * points).round().astype(int).swapaxes(0, 1), strict=True
    )
    return {"charts": charts, "scatter": list(scatter) if len(points) else [], "charted": len(table)}


def _face_charts(dataset: StoredDataset) -> dict[str, Any]:
    people = (
        dataset.table(["source", "identity"])
        .drop_null()
        .group_by(["source", "identity"])
        .aggregate([([], "count_all")])
    )
    photos = {"people": (numbers(people["count_all"]), _KIND_COLOURS[-1])}
    return {"charts": list(_histogram("Photos of each person", photos)), "charted": dataset.description.rows}


def _sheets(shards: Shards) -> Iterator[tuple[str, str]]:
    present = {count.kind for count in shards.datasets[0].description.counts}
    for kind in (kind for kind in (*geometry.KINDS, "aligned", "unaligned") if kind in present):
        where = ("kind", "==", kind) if shards.crops else ("aligned", "==", kind == "aligned")
        sheet = contact_sheet(shards, [where], _SHEET_CELLS, 0, across=_SHEET_CELLS // 2)
        yield kind, base64.b64encode(drawing.encode(sheet)).decode()


def report(location: storage.Location, out: str | None) -> str:
    shards = Shards.open(location, None, None)
    dataset = shards.datasets[0]
    url = storage.normal(out or f"{dataset.paths.name}.report.html")
    storage.check_output(url, [".html", ".htm"], overwrite=True)
    if storage.size(url) is not None and _GENERATOR.encode() not in storage.read(url, 0, 512):
        raise UserError(f"{url} exists, and is not one of these reports. Choose another --out.")
    skipped, shown = [], Counter[str]()
    batches = manifest.decode(storage.read(dataset.paths.skipped)).to_batches(4096)
    for row in (row for batch in batches for row in batch.to_pylist()):
        shown[row["reason"]] += 1
        skipped += [row] * (shown[row["reason"]] <= _LISTED_SKIPS)
    page = Environment(loader=PackageLoader("mtcnn_data", "views"), autoescape=True).get_template("report.html")
    charts = (_crop_charts if shards.crops else _face_charts)(dataset)
    description = dataset.description
    text = page.render(
        name=dataset.paths.name,
        d=description,
        size=readable(description.bytes),
        counts=count_rows(description),
        sheets=_sheets(shards),
        skipped=skipped,
        **charts,
    )
    storage.write(url, text.encode())
    return url
