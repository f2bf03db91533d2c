"""Further columns of the manifests, or of a DataFrame, for the rows of a batch."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from mtcnn_data.core.errors import UserError
from mtcnn_data.store.reader import Shards

if TYPE_CHECKING:
    from mtcnn_data.store.frames import FrameRows

ColumnNames = str | Iterable[str] | None


class Columns:
    """Whole columns, held in memory. A column's type is settled by all its rows, so every batch has the same."""

    def __init__(self, columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> None:
        self._columns = {name: _for_lookup(column) for name, column in columns.items()}

    def at(self, rows: np.ndarray) -> dict[str, Tensor | list[Any]]:
        """Each column's values in the shape of `rows`: a tensor of numbers or flags, or else a list."""
        return {name: _values_at(column, rows) for name, column in self._columns.items()}


def read_columns(shards: Shards, frame: "FrameRows | None", names: ColumnNames) -> Columns | None:
    """The columns that a loader's `columns` argument names, by what a batch calls its `rows`."""
    if names is None:
        return None
    wanted = list(dict.fromkeys(names)) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    known = list(shards.column_types) if frame is None else frame.names
    for name in wanted:
        if name not in known:
            raise UserError(f"There is no column {name!r} to put in the batches. The columns: {', '.join(known)}.")
    if frame is not None:
        return Columns({name: frame.column(name) for name in wanted})
    table = shards.table(wanted)
    return Columns({name: table[name] for name in wanted})


def _for_lookup(column: pa.Array | pa.ChunkedArray) -> np.ndarray | pa.Array:
    """Numbers and flags in NumPy, with NaN for a null. Anything else stays in Arrow."""
    kind = column.type
    if pa.types.is_string(kind):
        column = column.cast(pa.large_string())  # so that it may exceed 2 GB
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()  # `take` would do so for every batch
    is_whole = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
    if pa.types.is_floating(kind) or (is_whole and not column.null_count):
        return column.to_numpy(zero_copy_only=False)
    if is_whole:
        with suppress(pa.ArrowInvalid):  # numbers that a float would round stay exact, in a list
            return column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return column


def _values_at(column: np.ndarray | pa.Array, rows: np.ndarray) -> Tensor | list[Any]:
    if isinstance(column, np.ndarray):
        return torch.from_numpy(column[rows])
    values = np.fromiter(column.take(rows.ravel()).to_pylist(), object, rows.size)
    return values.reshape(rows.shape).tolist()
