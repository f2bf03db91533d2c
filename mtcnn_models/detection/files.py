"""The `detect` command's work: files and folders in; a table and annotated pictures out."""

import csv
import io
import json
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mtcnn_data.core.console import progress, short, spreadsheet_text
from mtcnn_data.core.errors import BadPhoto, UserError, log
from mtcnn_data.core.geometry import POINT_COLUMNS
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.sources.folder import Folder
from mtcnn_data.store import manifest
from mtcnn_data.views import drawing
from mtcnn_models.detection.detector import Detector
from mtcnn_models.detection.stages import Faces

COLUMNS = ("image", "x1", "y1", "x2", "y2", "score", *POINT_COLUMNS)
TABLE_SUFFIXES = (".jsonl", ".parquet", ".csv")
_ROWS_AT_ONCE = 1 << 15


class Input(NamedTuple):
    name: str  # as typed, or below a folder as typed
    location: str


def inputs(paths: Sequence[str]) -> list[Input]:
    found = []
    for path in paths:
        url = storage.normal(path)
        size = storage.size(url)
        if size is None:
            raise UserError(f"{path} does not exist.")
        if size != storage.FOLDER:
            found.append(Input(path, url))
        elif photos := list((folder := Folder(url)).photos()):
            found += [Input(f"{path.rstrip('/')}/{folder.relative(file.url)}", file.location) for file in photos]
        else:
            raise UserError(f"{path} holds no photos.")
    return list(dict.fromkeys(found))


class Detections:
    """A row for each face, as the photos are read. Unreadable photos are named and counted in `failed`."""

    def __init__(self, detector: Detector, photos: Sequence[Input], draw: str | None) -> None:
        self.detector, self.photos, self.failed, self.faces = detector, photos, 0, 0
        self.draw = draw and storage.normal(draw)
        if self.draw and storage.size(self.draw) is not None and storage.listing(self.draw):
            raise UserError(f"{draw} is not empty, and no photo is ever written over. Give --draw a new folder.")
        self._drawn: set[str] = set()

    def __iter__(self) -> Iterator[list[Any]]:
        waiting = deque[tuple[str, LazyImage]]()
        for faces in self.detector.stream(self._pictures(waiting)):
            name, picture = waiting.popleft()
            self.faces += len(faces.scores)
            if self.draw:
                self._draw(name, picture, faces)
            values = np.column_stack([faces.boxes, faces.scores, faces.landmarks.reshape(-1, 10)])
            yield from ([name, *row] for row in values.astype(np.float64).round(4).tolist())

    def _pictures(self, waiting: deque[tuple[str, LazyImage]]) -> Iterator[LazyImage]:
        files = storage.read_ahead([photo.location for photo in self.photos], LazyImage.fetch)
        with progress(len(self.photos) * (len(self.photos) > 1), "photos") as bar:
            for photo, fetch in zip(self.photos, files, strict=True):
                try:
                    waiting.append((short(photo.name), LazyImage(fetch()).decode_whole()))
                    yield waiting[-1][1]
                except BadPhoto as error:
                    self.failed += 1
                    log.warning("%s cannot be read: %s.", short(photo.name), error)
                bar.update()

    def _draw(self, name: str, picture: LazyImage, faces: Faces) -> None:
        canvas, stem = picture.pixels[..., :3].copy(), storage.basename(name).rpartition(".")[0] or "photo"
        for box, points in zip(faces.boxes, faces.landmarks, strict=True):
            drawing.mark(canvas, box, points)
        file, number = f"{stem}.jpg", 1
        while file.casefold() in self._drawn:
            number += 1
            file = f"{stem}-{number}.jpg"
        self._drawn.add(file.casefold())
        storage.write(f"{self.draw}/{file}", drawing.encode(canvas, "JPEG"))


def json_lines(rows: Iterable[list[Any]]) -> Iterator[str]:
    return (json.dumps(dict(zip(COLUMNS, row, strict=True))) + "\n" for row in rows)


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    cells = ([spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()


def _parquet(batches: Iterable[list[list[Any]]]) -> pa.Buffer:
    schema = pa.schema([(name, pa.string() if name == "image" else pa.float32()) for name in COLUMNS])
    with pq.ParquetWriter(sink := pa.BufferOutputStream(), schema) as writer:
        for batch in batches:
            writer.write_table(manifest.table(schema, dict(zip(COLUMNS, zip(*batch, strict=True), strict=True))))
    return sink.getvalue()


def write_table(rows: Iterable[list[Any]], path: str) -> None:
    left = iter(rows)
    batches = iter(lambda: list(islice(left, _ROWS_AT_ONCE)), [])
    if path.lower().endswith(".parquet"):
        data = _parquet(batches)
    else:
        as_csv = path.lower().endswith(".csv")
        texts = chain([csv_text([COLUMNS])], map(csv_text, batches)) if as_csv else json_lines(left)
        data = (text.encode(errors="backslashreplace") for text in texts)
    storage.write(storage.normal(path), data)
