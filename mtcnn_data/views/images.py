"""From manifest rows to their pictures, by offset."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.store.manifest import numbers
from mtcnn_data.store.reader import Reader, Shards
from mtcnn_data.store.records import TARGETS


def read_images(rows: Any, root: storage.Location = ".") -> np.ndarray:
    """The uint8 (N, S, S, 3) pictures of a DataFrame of manifest rows, or of one row, in that order."""
    frame = rows.to_frame().T if getattr(rows, "ndim", 2) == 1 else rows
    if not len(frame):
        return np.empty((0, 0, 0, 3), np.uint8)
    shards = Shards.open(frame, None, root)
    return rows_at(shards, shards.positions(frame), ())[1]


def rows_at(shards: Shards, positions: np.ndarray, columns: Sequence[str] | None = None) -> tuple[Any, np.ndarray]:
    """The manifest rows (all columns, by default) and the pictures at some positions."""
    columns = columns if columns is None or shards.crops else [*columns, "offset", "length"]
    table = shards.rows(positions, columns) if columns is None or columns else pa.table({})
    with Reader(shards) as reader:
        if not shards.crops:
            return table, reader.faces(positions, numbers(table["offset"]), numbers(table["length"]))
        count = len(positions)
        pixels = np.empty((count, shards.size, shards.size, 3), np.uint8)
        reader.crops(
            positions, pixels.reshape(count, -1), np.empty((count, TARGETS.itemsize), np.uint8), np.arange(count)
        )
        return table, pixels


def filters(texts: Sequence[str], schema: pa.Schema) -> list[tuple[str, str, Any]]:
    """pyarrow filters from texts such as `kind=positive` and `iou>0.7`."""
    parsed = []
    for text in texts:
        found = re.fullmatch(r"\s*(\w+)\s*(==|!=|<=|>=|=|<|>)\s*(.*?)\s*", text)
        if not found or found[1].lower() not in schema.names:
            raise UserError(f"Write the filter {text!r} like kind=positive. The columns: {', '.join(schema.names)}.")
        name, value = found[1].lower(), found[3].strip("'\"")
        try:
            kind = schema.field(name).type
            parsed.append((name, found[2], pa.scalar(value).cast(kind).as_py()))
        except pa.ArrowInvalid:
            raise UserError(f"In the filter {text!r}, {name} needs a value of type {kind}.") from None
    return parsed
