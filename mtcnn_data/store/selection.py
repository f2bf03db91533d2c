"""Which rows of some shards are wanted."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.sources.photo import SPLITS
from mtcnn_data.store.manifest import numbers
from mtcnn_data.store.reader import Shards, is_frame


class Selection(NamedTuple):
    shards: np.ndarray  # indices
    positions: np.ndarray | None  # None for every row of those shards
    rows: np.ndarray | None  # each position's row in a DataFrame
    labels: np.ndarray | None

    def listed(self, shards: Shards) -> np.ndarray:
        if self.positions is not None:
            return self.positions
        return np.concatenate([np.arange(*shards.starts[index : index + 2]) for index in self.shards])


def _matching(part: pa.Table, where: Any) -> np.ndarray:
    numbered = part.append_column("__row", pa.array(np.arange(len(part))))
    try:
        return numbered.filter(pq.filters_to_expression(where))["__row"].to_numpy()
    except (pa.ArrowException, ValueError, TypeError, IndexError) as error:
        raise UserError(
            f"The filter {where} cannot be applied: {str(error).splitlines()[0]}. "
            "Write it like [('kind', '==', 'positive'), ('iou', '>', 0.7)]."
        ) from None


def _no_rows(shards: Shards, source: Any, split: str | None, where: Any) -> UserError:
    held = {shard.split for _, shard in shards.listed}
    if is_frame(source):
        held = {shards.listed[index][1].split for index in np.unique(shards.shard_of(shards.positions(source)))}
    if split and split not in held:
        return UserError(f"There are no rows in split={split!r}. Choose one of: {', '.join(sorted(held))}.")
    kinds = sorted({count.kind for dataset in shards.datasets for count in dataset.description.counts})
    hint = f" The kinds are: {', '.join(kinds)}." if "kind" in str(where) else ""
    return UserError(f"There are no rows{f' in split={split!r}' if split else ''} that pass the filter {where}.{hint}")


def select(shards: Shards, source: Any, split: str | None, where: Any, labels: bool = False) -> Selection:
    """The rows of a split (None for all) that pass `where`, in the order of the manifests or the DataFrame."""
    if split is not None and split not in SPLITS:
        raise UserError(f"split must be 'train', 'val', 'test' or None, not {split!r}.")
    where = None if isinstance(where, list) and not where else where
    used = np.flatnonzero([split in (None, shard.split) for _, shard in shards.listed])
    selection = Selection(used, None, None, None)
    if len(used) and (where is not None or labels):
        named = [name for name in shards.datasets[0].schema.names if name in f"{where} {labels and 'label'}"]
        narrow = np.uint32 if shards.starts[-1] < 2**32 else np.int64

        def passing(index: int) -> tuple[np.ndarray, np.ndarray]:
            part = shards.listed[index][0].part(shards.listed[index][1], named or ["offset"])
            rows = np.arange(len(part)) if where is None else _matching(part, where)
            return (shards.starts[index] + rows).astype(narrow), numbers(part["label"])[rows] if labels else rows[:0]

        positions, kinds = map(np.concatenate, zip(*storage.each(passing, used), strict=True))
        selection = Selection(used, positions, None, kinds if labels else None)
    if is_frame(source) and len(used):
        positions = shards.positions(source)
        stored = selection.positions
        kept = np.isin(shards.shard_of(positions), used) if stored is None else np.isin(positions, stored)
        rows, positions = np.flatnonzero(kept), positions[kept]
        theirs = None if selection.labels is None or stored is None else kinds[stored.searchsorted(positions)]
        selection = Selection(np.unique(shards.shard_of(positions)), positions, rows, theirs)
    if not len(selection.shards if selection.positions is None else selection.positions):
        raise _no_rows(shards, source, split, where)
    return selection
