"""Users' own columns, on their way from a label file to the manifest."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from mtcnn_data.core import arrow
from mtcnn_data.sources.sheet import ABSENT, is_number

Values: TypeAlias = Sequence[Any] | np.ndarray | pa.Array  # one column of a batch

_WHOLE = re.compile(r"[-+]?(0|[1-9]\d{0,17})")
_CODE = re.compile(r"[-+]?(0\d+|\d{19,})")  # digits that a number would not keep, such as 007
_FLAGS = {"true": True, "false": False}
MOST_COLUMNS = 256
MOST_BYTES = 200 << 20  # they stay in memory for the whole build
_ABSENT_BYTES = 4


class AttributeColumns:
    """Columns that grow a batch at a time. A batch may lack some of them.

    Attributes:
        left_out: The name of a column that was dropped to stay within the limits, or "".
    """

    def __init__(self) -> None:
        self.left_out = ""
        self._batches: list[tuple[int, dict[str, pa.Array]]] = []
        self._rows = 0
        self._bytes = Counter[str]()  # of each column that is kept
        self._dropped: set[str] = set()

    def admit(self, names: Iterable[str]) -> list[str]:
        """Those of some columns that there is room for."""
        admitted = []
        for name in names:
            has_room = len(self._bytes) + len(self._dropped) < MOST_COLUMNS and name not in self._dropped
            if name not in self._bytes and has_room:
                self._bytes[name] = self._rows * _ABSENT_BYTES
            if name in self._bytes:
                admitted.append(name)
            else:
                self.left_out = name
        return admitted

    def append(self, rows: int, columns: Mapping[str, Values]) -> None:
        """Adds `rows` rows. An array, masked or not, keeps its type. Other values are text until all are known."""
        batch = {name: _as_arrow(columns[name]) for name in self.admit(columns)}
        self._batches.append((rows, batch))
        self._rows += rows
        for name in self._bytes:
            self._bytes[name] += batch[name].get_total_buffer_size() if name in batch else rows * _ABSENT_BYTES
        while self._bytes.total() > MOST_BYTES:
            self._drop(self._bytes.most_common(1)[0][0])

    def _drop(self, name: str) -> None:
        self.left_out = name
        self._dropped.add(name)
        del self._bytes[name]
        for _, batch in self._batches:
            batch.pop(name, None)

    def extend(self, other: "AttributeColumns") -> None:
        """Takes over another's rows."""
        self.left_out = other.left_out or self.left_out
        for rows, batch in other._batches:
            self.append(rows, batch)
        other._batches = []

    def distinct_texts(self, most: int) -> dict[str, set[str]]:
        """Each column's texts. Of a column with more than `most`, only enough are gathered to show that."""
        texts: dict[str, set[str]] = {}
        for _, batch in self._batches:
            for name, part in batch.items():
                if part.type == pa.string() and len(texts.setdefault(name, set())) <= most:
                    texts[name].update(part.unique().drop_null()[: most + 1].to_pylist())
        return texts

    def pop_texts(self, name: str) -> Iterator[str]:
        """Removes a column, and gives each row's value as text."""
        self._bytes.pop(name, None)
        parts = [(rows, batch.pop(name, None)) for rows, batch in self._batches]
        values = (repeat(None, rows) if part is None else part.to_pylist() for rows, part in parts)
        return map(as_text, chain.from_iterable(values))

    def take_columns(self) -> dict[str, pa.Array]:
        """Each column that holds a value, whole, as flags, whole numbers, numbers or else text. None stays here."""
        whole = {}
        for name in self._bytes:
            parts = [(rows, batch.pop(name, None)) for rows, batch in self._batches]
            kind = arrow.common_type(part.type for _, part in parts if part is not None)
            column = pa.chunked_array(
                [pa.nulls(rows, kind) if part is None else arrow.array(part, kind) for rows, part in parts], kind
            )
            if column.null_count < len(column):
                whole[name] = _typed(column) if kind == pa.string() else pa.concat_arrays(column.chunks)
        return whole


def _as_arrow(values: Values) -> pa.Array:
    if isinstance(values, pa.Array):
        return values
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


def _may_be_typed(text: str) -> bool:
    text = text.strip().lower()
    return text in ABSENT or text in _FLAGS or is_number(text)


def _typed(texts: pa.ChunkedArray) -> pa.Array:
    """Only the distinct texts are looked at."""
    coded = texts.dictionary_encode().combine_chunks()
    if not all(_may_be_typed(text) for text in coded.dictionary[:100].to_pylist()):  # spares a list of millions
        return texts.combine_chunks()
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
