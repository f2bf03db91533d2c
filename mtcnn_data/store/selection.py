"""Which rows of some manifests, or of a DataFrame, are wanted."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mtcnn_data.core.arrow import array, numbers
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.io.cache import DEFAULT_BYTES
from mtcnn_data.sources.photo import SPLITS
from mtcnn_data.store.reader import Manifests, Shards

if TYPE_CHECKING:  # pandas takes longer to import than most commands take to run
    import pandas as pd
    import pyarrow.compute as pc

    from mtcnn_data.store.frames import FrameRows

Rows: TypeAlias = "Manifests | pd.DataFrame"
Condition = tuple[str, str, Any]  # a column, an operator and a value
Filters: TypeAlias = "Sequence[Condition] | Sequence[Sequence[Condition]] | pc.Expression | None"
_EXAMPLE = "Write it like [('kind', '==', 'positive'), ('iou', '>', 0.7)]."


class Selection(NamedTuple):
    """The wanted rows, in the order of the manifests or of the DataFrame.

    Attributes:
        shards: The indices of the shards that are used.
        positions: (N,), or None for every row of those shards.
        labels: (N,), if they were asked for.
        frame: The DataFrame, if the rows are from one.
        rows: (N,), each position's row in that DataFrame.
    """

    shards: np.ndarray
    positions: np.ndarray | None = None
    labels: np.ndarray | None = None
    frame: "FrameRows | None" = None
    rows: np.ndarray | None = None

    def listed(self, shards: Shards) -> np.ndarray:
        """The position of every wanted row."""
        if self.positions is not None:
            return self.positions
        return np.concatenate([np.arange(*shards.starts[index : index + 2]) for index in self.shards])


def is_frame(value: object) -> "TypeGuard[pd.DataFrame]":
    """Whether this is a pandas DataFrame, found without importing pandas."""
    return hasattr(value, "columns") and hasattr(value, "iloc")


def open_rows(
    source: Rows,
    content: str | None,
    root: storage.Location | None,
    cache: storage.Location | None = None,
    cache_bytes: int = DEFAULT_BYTES,
) -> "tuple[Shards, FrameRows | None]":
    """The shards behind some manifests or a DataFrame, and the checked frame if it is one.

    `root` is the OUT folder of a DataFrame's datasets. The other arguments are those of `Shards.open`.
    """
    if not is_frame(source):
        return Shards.open(source, content, None, cache, cache_bytes), None
    from mtcnn_data.store import frames

    if root is None:
        raise UserError("A DataFrame needs root=OUT, the folder that holds `manifests` and `shards`.")
    frame = frames.tidy(source)
    shards = Shards.open(frames.dataset_names(frame), content, root, cache, cache_bytes)
    return shards, frames.FrameRows(shards, frame)


def select(
    shards: Shards, frame: "FrameRows | None", split: str | None, where: Filters, labels: bool = False
) -> Selection:
    """The rows of a split that pass some filters.

    Args:
        shards: The datasets.
        frame: The DataFrame to choose from, or None for all the datasets' rows.
        split: None takes every split.
        where: pyarrow filters. A comparison with a null is false.
        labels: Whether to read the rows' labels too.

    Raises:
        UserError: If no row is left.
    """
    if isinstance(where, list) and not where:
        where = None
    if frame is None:
        selection = _from_manifests(shards, split, where, labels)
    else:
        selection = _from_frame(shards, frame, split, where, labels)
    if selection.positions is not None and not len(selection.positions):
        kinds = sorted({count.kind for dataset in shards.datasets for count in dataset.description.counts})
        hint = f" The kinds are: {', '.join(kinds)}." if "kind" in str(where) else ""
        place = f" in split={split!r}" if split else ""
        raise UserError(f"There are no rows{place} that pass the filter {where}.{hint}")
    return selection


def _from_manifests(shards: Shards, split: str | None, where: Filters, labels: bool) -> Selection:
    if split is not None and split not in SPLITS:
        raise UserError(f"split must be 'train', 'val', 'test' or None, not {split!r}.")
    splits = [shard.split for _, shard in shards.listed]
    used = np.flatnonzero([split in (None, name) for name in splits])
    if not len(used):
        raise _no_such_split(split, splits)
    if where is None and not labels:
        return Selection(used)

    columns = _filtered_columns(where, list(shards.column_types))
    if labels and "label" not in columns:
        columns.append("label")
    position_type = np.uint32 if shards.starts[-1] < 2**32 else np.int64  # half the memory, on a huge dataset

    def passing(index: int) -> tuple[np.ndarray, np.ndarray]:
        part = shards.part(index, columns or ["offset"])
        rows = np.arange(len(part)) if where is None else _matching(part, where)
        positions = (shards.starts[index] + rows).astype(position_type)
        return positions, numbers(part["label"])[rows] if labels else np.empty(0)

    positions, their_labels = zip(*storage.each(passing, used), strict=True)
    return Selection(used, np.concatenate(positions), np.concatenate(their_labels) if labels else None)


def _from_frame(shards: Shards, frame: "FrameRows", split: str | None, where: Filters, labels: bool) -> Selection:
    rows = np.arange(len(frame))
    if split is not None:
        splits = frame.column("split")
        rows = _matching(pa.table({"split": splits}), [("split", "==", split)])
        if not len(rows):
            raise _no_such_split(split, splits.drop_null().unique().to_pylist())
    if where is not None:
        columns = _filtered_columns(where, frame.names) or ["offset"]
        passing = _matching(pa.table({name: frame.column(name) for name in columns}), where)
        rows = np.intersect1d(rows, passing, assume_unique=True)
    positions = frame.positions[rows]
    used = np.unique(shards.shard_of(positions))
    return Selection(used, positions, frame.labels[rows] if labels else None, frame, rows)


def _no_such_split(split: str | None, held: Iterable[str]) -> UserError:
    return UserError(f"There are no rows in split={split!r}. Choose one of: {', '.join(sorted(set(held))) or None}.")


def _filtered_columns(where: Filters, known: list[str]) -> list[str]:
    """The columns to read for a filter."""
    if where is None:
        return []
    if not isinstance(where, list | tuple):  # an Expression does not list its fields, but it prints them
        return [name for name in known if name in str(where)]
    try:
        conditions = where if isinstance(where[0][0], str) else [each for group in where for each in group]
        named = {name for name, _, _ in conditions}
    except (TypeError, ValueError, IndexError):
        raise UserError(f"The filter {where} cannot be applied. {_EXAMPLE}") from None
    if unknown := named - set(known):
        raise UserError(
            f"The filter {where} cannot be applied: there is no column {unknown.pop()!r}. "
            f"The columns: {', '.join(known)}."
        )
    return [name for name in known if name in named]


def _matching(table: pa.Table, where: Filters) -> np.ndarray:
    """The indices of the rows that pass."""
    index_name = "_".join(["index", *table.column_names])  # longer than any column's name, so none has it
    numbered = table.append_column(index_name, array(np.arange(len(table)), pa.int64()))
    try:
        return numbered.filter(pq.filters_to_expression(where))[index_name].to_numpy()
    except (pa.ArrowException, ValueError, TypeError, IndexError) as error:
        raise UserError(f"The filter {where} cannot be applied: {str(error).splitlines()[0]}. {_EXAMPLE}") from None
