"""Users' own columns, on their way from a label file to the manifest."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from mtcnn_data.core import arrow
from mtcnn_data.sources.sheet import ABSENT, is_number

_WHOLE = re.compile(r"[-+]?(0|[1-9]\d{0,17})")
_CODE = re.compile(r"[-+]?(0\d+|\d{19,})")  # digits that a number would not keep, such as 007
_FLAGS = {"true": True, "false": False}


class AttributeColumns:
    """Columns that grow a batch at a time. A batch may lack some of them."""

    def __init__(self) -> None:
        self._batches: list[tuple[int, dict[str, pa.Array]]] = []

    def append(self, rows: int, columns: Mapping[str, Sequence[Any] | np.ndarray]) -> None:
        """Adds `rows` rows. An array, masked or not, keeps its type. Other values are text until all are known."""
        self._batches.append((rows, {str(name): _as_arrow(values) for name, values in columns.items()}))

    def extend(self, other: "AttributeColumns") -> None:
        """Adds another's rows."""
        self._batches += other._batches

    def columns(self) -> dict[str, pa.Array]:
        """Each column that holds a value, whole, as flags, whole numbers, numbers or else text."""
        whole = {}
        for name in dict.fromkeys(name for _, batch in self._batches for name in batch):
            kind = arrow.common_type(batch[name].type for _, batch in self._batches if name in batch)
            parts = [batch[name].cast(kind) if name in batch else pa.nulls(n, kind) for n, batch in self._batches]
            column = pa.chunked_array(parts)
            if column.null_count < len(column):
                whole[name] = _typed(column) if kind == pa.string() else column.combine_chunks()
        return whole


def _as_arrow(values: Sequence[Any] | np.ndarray) -> pa.Array:
    if isinstance(values, np.ndarray):
        return arrow.array(np.ma.getdata(values), pa.from_numpy_dtype(values.dtype), ~np.ma.getmaskarray(values))
    return arrow.array([as_text(value) for value in values], pa.string())


def as_text(value: Any) -> str:
    """A value from JSON or Parquet as a cell of a CSV would hold it."""
    if isinstance(value, str):
        return value
    if value is None or value != value:  # NaN
        return ""
    return json.dumps(value, default=str) if isinstance(value, list | dict) else str(value)


def _typed(texts: pa.ChunkedArray) -> pa.Array:
    """Only the distinct texts are looked at."""
    coded = texts.dictionary_encode().combine_chunks()
    distinct = [text.strip().lower() for text in coded.dictionary.to_pylist()]
    present = np.array([text not in ABSENT for text in distinct])
    stated = [text for text in distinct if text not in ABSENT]
    if stated and all(text in _FLAGS for text in stated):
        values = arrow.array([_FLAGS.get(text, False) for text in distinct], pa.bool_(), present)
    elif stated and all(map(_WHOLE.fullmatch, stated)):
        values = arrow.array([0 if text in ABSENT else int(text) for text in distinct], pa.int64(), present)
    elif stated and all(is_number(text) and not _CODE.fullmatch(text) for text in stated):
        numbers = [0 if text in ABSENT else float(text.replace(",", ".")) for text in distinct]
        values = arrow.array(numbers, pa.float64(), present)
    else:
        return texts.combine_chunks()
    return values.take(coded.indices)
