"""The declared schemas of the Parquet files, and how they are written."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mtcnn_data.core.geometry import BOX_COLUMNS, POINT_COLUMNS

FORMAT_VERSION = 1
WINDOW_COLUMNS = ("crop_x1", "crop_y1", "crop_x2", "crop_y2", "angle")
TARGET_COLUMNS = (*BOX_COLUMNS, *POINT_COLUMNS)


def _schema(*groups: tuple[str | Sequence[str], pa.DataType]) -> pa.Schema:
    fields = [(name, kind) for names, kind in groups for name in (names.split() if isinstance(names, str) else names)]
    return pa.schema(fields, {"mtcnn_data.format_version": str(FORMAT_VERSION)})


_RECORD = ("key shard", pa.string()), ("offset", pa.int64()), ("split", pa.string())
CROPS = _schema(
    *_RECORD,
    ("kind", pa.string()),
    ("label", pa.int8()),
    ("source image", pa.string()),
    ("face", pa.int32()),
    ("identity", pa.string()),
    ("image_width image_height", pa.int32()),
    (WINDOW_COLUMNS, pa.float32()),
    ("flipped", pa.bool_()),
    (("iou", *TARGET_COLUMNS), pa.float32()),
)
FACES = _schema(*_RECORD, ("source image identity", pa.string()), ("length", pa.int32()), ("aligned", pa.bool_()))
PAIRS = _schema(("a b", pa.string()), ("same", pa.bool_()), ("fold", pa.int32()))
SKIPPED = _schema(("source image", pa.string()), ("face", pa.int32()), ("reason detail", pa.string()))


class Coded(NamedTuple):
    """A text column as `values[codes]`. An empty text is stored as null."""

    values: Any
    codes: np.ndarray


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _texts(data: Any, lengths: np.ndarray) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return pa.Array.from_buffers(pa.string(), len(lengths), [_bits(lengths > 0), *map(pa.py_buffer, (offsets, data))])


def array(column: Any, kind: pa.DataType) -> pa.Array:
    """Made from buffers, because `pa.array` imports pandas, which would double a worker's start-up."""
    if isinstance(column, Coded):
        return array(column.values, kind).take(array(column.codes, pa.int32()))
    if kind == pa.string() and getattr(column, "ndim", 1) == 2:  # rows of bytes
        return _texts(column.tobytes(), np.full(len(column), column.shape[1]))
    if kind == pa.string():
        encoded = [text.encode(errors="backslashreplace") for text in column]
        return _texts(b"".join(encoded), np.fromiter(map(len, encoded), np.int64, len(encoded)))
    if kind == pa.bool_():
        return pa.Array.from_buffers(kind, len(column), [None, _bits(np.asarray(column, bool))])
    values = np.ascontiguousarray(column, "float32" if kind == pa.float32() else str(kind))
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def table(schema: pa.Schema, columns: Mapping[str, Any]) -> pa.Table:
    return pa.Table.from_arrays([array(columns[field.name], field.type) for field in schema], schema=schema)


def encode(schema: pa.Schema, columns: Mapping[str, Any]) -> bytes:
    repeated = [field.name for field in schema if field.type == pa.string() and field.name != "key"]
    sink = pa.BufferOutputStream()
    pq.write_table(table(schema, columns), sink, use_dictionary=repeated, write_statistics=["split", "label"])
    return sink.getvalue().to_pybytes()


def encode_rows(schema: pa.Schema, rows: Sequence[Sequence[Any]]) -> bytes:
    return encode(schema, {name: [row[at] for row in rows] for at, name in enumerate(schema.names)})


def decode(data: bytes, columns: Sequence[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)


def numbers(column: pa.ChunkedArray) -> np.ndarray:
    """A column of numbers without nulls. `to_numpy` would import pandas, which takes longer than most commands."""
    return np.from_dlpack(column.combine_chunks())


def take(part: pa.Table, rows: np.ndarray) -> pa.Table:
    return part.take(array(rows, pa.int64()))
