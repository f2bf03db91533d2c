"""What `detect` writes: a table with a row for each face, and copies of the photos with the faces marked."""

import csv
import io
import json
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mtcnn_data.core import arrow
from mtcnn_data.core.console import spreadsheet_text
from mtcnn_data.core.errors import UserError
from mtcnn_data.core.geometry import POINT_COLUMNS
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.views import drawing
from mtcnn_models.detection.detector import Detector
from mtcnn_models.detection.faces import Faces
from mtcnn_models.detection.inputs import Inputs

COLUMNS = ("image", "x1", "y1", "x2", "y2", "score", *POINT_COLUMNS)
TABLE_SUFFIXES = (".jsonl", ".parquet", ".csv")
Row = list[str | float | None]  # a value for each of COLUMNS; None for an absent landmark
_ROWS_AT_ONCE = 1 << 15


class Detections:
    """A row for each face, made as the photos are read.

    Args:
        detector: Finds the faces.
        inputs: The photos.
        draw: A new or empty folder for the marked copies, or None.

    Attributes:
        faces: How many have been found so far.
    """

    def __init__(self, detector: Detector, inputs: Inputs, draw: str | None) -> None:
        self.faces = 0
        self._detector = detector
        self._inputs = inputs
        self._drawings = _Drawings(draw) if draw else None

    def __iter__(self) -> Iterator[Row]:
        waiting = deque[tuple[str, LazyImage]]()  # the detector reads a batch ahead

        def pictures() -> Iterator[LazyImage]:
            for name, picture in self._inputs.read(self._detector.check_size):
                waiting.append((name, picture))
                yield picture

        for faces in self._detector.stream(pictures()):
            name, picture = waiting.popleft()
            self.faces += len(faces)
            if self._drawings:
                self._drawings.add(name, picture, faces)
            yield from _rows(name, faces)


class _Drawings:
    """A folder of marked JPEG copies. It must start empty, so that no photo is ever written over."""

    def __init__(self, folder: str) -> None:
        self._url = storage.normal(folder)
        self._names: set[str] = set()  # case-folded, since some file systems ignore case
        size = storage.size(self._url)
        if size not in (None, storage.FOLDER):
            raise UserError(f"{folder} is a file. Give --draw a new folder.")
        if size == storage.FOLDER and storage.listing(self._url):
            raise UserError(f"{folder} is not empty, and no photo is ever written over. Give --draw a new folder.")

    def add(self, name: str, picture: LazyImage, faces: Faces) -> None:
        canvas = picture.pixels[..., :3].copy()
        for face in faces:
            drawing.mark(canvas, face.box, face.landmarks)
        storage.write(f"{self._url}/{self._free_name(name)}", drawing.encode(canvas, "JPEG"))

    def _free_name(self, photo: str) -> str:
        stem = storage.basename(photo).rpartition(".")[0] or "photo"
        name, number = f"{stem}.jpg", 1
        while name.casefold() in self._names:
            number += 1
            name = f"{stem}-{number}.jpg"
        self._names.add(name.casefold())
        return name


def _rows(name: str, faces: Faces) -> Iterator[Row]:
    values = np.column_stack([faces.boxes, faces.scores, faces.landmarks.reshape(-1, 10)])
    for row in values.astype(np.float64).round(4).tolist():
        yield [name, *(value if math.isfinite(value) else None for value in row)]


def json_lines(rows: Iterable[Row]) -> Iterator[str]:
    """A line of JSON for each row, with its newline."""
    return (json.dumps(dict(zip(COLUMNS, row, strict=True))) + "\n" for row in rows)


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """The rows as CSV. None is an empty cell, and no text can be taken for a spreadsheet's formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        writer.writerow(spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue()


def write_table(rows: Iterable[Row], path: str) -> None:
    """Writes the rows in the format of the path's suffix, one of `TABLE_SUFFIXES`."""
    url = storage.normal(path)
    if path.lower().endswith(".parquet"):
        storage.write(url, _parquet(rows))
        return
    as_csv = path.lower().endswith(".csv")
    lines = chain([csv_text([COLUMNS])], map(csv_text, _batches(rows))) if as_csv else json_lines(rows)
    storage.write(url, (text.encode(errors="backslashreplace") for text in lines))


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    left = iter(rows)
    while batch := list(islice(left, _ROWS_AT_ONCE)):
        yield batch


def _parquet(rows: Iterable[Row]) -> pa.Buffer:
    schema = pa.schema([(name, pa.string() if name == "image" else pa.float32()) for name in COLUMNS])
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, schema) as writer:
        for batch in _batches(rows):
            columns = zip(zip(*batch, strict=True), schema.types, strict=True)
            # `pa.array` imports pandas, which is slow, so it serves only where there are nulls.
            arrays = [(pa.array if None in values else arrow.array)(values, kind) for values, kind in columns]
            writer.write_batch(pa.record_batch(arrays, schema=schema))
    return sink.getvalue()
