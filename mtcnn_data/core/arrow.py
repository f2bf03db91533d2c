"""Arrow arrays to and from NumPy.

`pa.array` and `to_numpy` import pandas, which takes longer than most of our commands and would double a worker's
start-up. These functions go through buffers instead.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa


class Coded(NamedTuple):
    """A column given as `values[codes]`."""

    values: Sequence[Any] | np.ndarray
    codes: np.ndarray


Column: TypeAlias = pa.Array | Coded | Sequence[Any] | np.ndarray


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _texts(data: bytes, lengths: np.ndarray) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    buffers = [_bits(lengths > 0), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(lengths), buffers)


def array(column: Column, kind: pa.DataType, present: np.ndarray | None = None) -> pa.Array:
    """An Arrow array of flags, numbers or text.

    Args:
        column: The values. Text may also be an (N, length) array of bytes. An empty text becomes null.
        kind: The array's type.
        present: For flags and numbers, (N,) which of them are not null.
    """
    if isinstance(column, pa.Array):
        return column if column.type == kind else column.cast(kind, safe=False)
    if isinstance(column, Coded):
        return array(column.values, kind).take(array(column.codes, pa.int32()))
    if kind == pa.string() and isinstance(column, np.ndarray) and column.ndim == 2:
        return _texts(column.tobytes(), np.full(len(column), column.shape[1]))
    if kind == pa.string():
        encoded = [str(text).encode(errors="backslashreplace") for text in column]
        return _texts(b"".join(encoded), np.fromiter(map(len, encoded), np.int64, len(encoded)))
    validity = None if present is None else _bits(present)
    if kind == pa.bool_():
        return pa.Array.from_buffers(kind, len(column), [validity, _bits(np.asarray(column, bool))])
    values = np.ascontiguousarray(column, "float32" if kind == pa.float32() else str(kind))
    return pa.Array.from_buffers(kind, len(values), [validity, pa.py_buffer(values)])


def table(schema: pa.Schema, columns: Mapping[str, Column]) -> pa.Table:
    """A table of the columns that a schema names."""
    return pa.Table.from_arrays([array(columns[field.name], field.type) for field in schema], schema=schema)


def row_indices(rows: np.ndarray) -> pa.Array:
    """Indices for Arrow's `take`. A negative one gives null."""
    return array(rows, pa.int64(), rows >= 0)


def numbers(column: pa.ChunkedArray) -> np.ndarray:
    """A column of numbers without nulls, as a read-only array."""
    return np.from_dlpack(column.combine_chunks())


def common_type(kinds: Iterable[pa.DataType]) -> pa.DataType:
    """A type that can hold values of all these types."""
    distinct = set(kinds)
    if len(distinct) == 1:
        return distinct.pop()
    if pa.string() in distinct:
        return pa.string()
    return pa.float64() if any(map(pa.types.is_floating, distinct)) else pa.int64()
