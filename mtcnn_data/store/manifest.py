"""The Parquet files: their shared columns, and how they are written and read."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mtcnn_data.core.arrow import Column, row_indices, table
from mtcnn_data.core.geometry import BOX_COLUMNS, POINT_COLUMNS

FORMAT_VERSION = 1
DIGESTS_ATTRIBUTE = "mtcnn_data.shard_digests"  # in `DataFrame.attrs`: by path, when the frame was read
TARGET_COLUMNS = (*BOX_COLUMNS, *POINT_COLUMNS)


# What every manifest starts with.
RECORD_COLUMNS = (("key shard", pa.string()), ("offset", pa.int64()), ("split", pa.string()))


def schema(*groups: tuple[str | Sequence[str], pa.DataType]) -> pa.Schema:
    """A schema with our format version, from groups of columns of one type. Names may be one text, parted by spaces."""
    fields = [(name, kind) for names, kind in groups for name in (names.split() if isinstance(names, str) else names)]
    return pa.schema(fields, {"mtcnn_data.format_version": str(FORMAT_VERSION)})


PAIRS = schema(("a b", pa.string()), ("same", pa.bool_()), ("fold", pa.int32()))
SKIPPED = schema(("source image", pa.string()), ("face", pa.int32()), ("reason detail", pa.string()))


def encode(schema: pa.Schema, columns: Mapping[str, Column]) -> bytes:
    """A Parquet file of the columns that a schema names."""
    repeated = [field.name for field in schema if field.type == pa.string() and field.name != "key"]
    sink = pa.BufferOutputStream()
    pq.write_table(table(schema, columns), sink, use_dictionary=repeated, write_statistics=["split", "label"])
    return sink.getvalue().to_pybytes()


def encode_rows(schema: pa.Schema, rows: Sequence[Sequence[Any]]) -> bytes:
    """A Parquet file of rows whose values are in the schema's order."""
    return encode(schema, {name: [row[at] for row in rows] for at, name in enumerate(schema.names)})


def decode(data: bytes, columns: Sequence[str] | None = None) -> pa.Table:
    """Some columns of a Parquet file, or all of them."""
    return pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)


def take(part: pa.Table, rows: np.ndarray) -> pa.Table:
    """Some rows of a table."""
    return part.take(row_indices(rows))


def with_columns(schema: pa.Schema, columns: Mapping[str, str]) -> pa.Schema:
    """A schema with further columns, whose types are given by name."""
    further = [pa.field(name, pa.type_for_alias(kind)) for name, kind in columns.items()]
    return pa.schema([*schema, *further], schema.metadata)


def stamped(schema: pa.Schema, shard_path: str, digest: str) -> pa.Schema:
    """The schema of one shard's part. pandas keeps its digest in `DataFrame.attrs`, which tells a stale frame."""
    return schema.with_metadata(
        {**schema.metadata, b"PANDAS_ATTRS": json.dumps({DIGESTS_ATTRIBUTE: {shard_path: digest}})}
    )
