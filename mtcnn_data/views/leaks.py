"""Finds the photos and people that lie in two splits of a dataset."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtcnn_data.core import arrow
from mtcnn_data.core.arrays import hashes
from mtcnn_data.sources.photo import SPLITS
from mtcnn_data.store.dataset import Shard, StoredDataset

_NAMED = 10
_CURE = "Build it again with --overwrite, which keeps copies in one split."


def _names(part: pa.Table, column: str) -> pa.ChunkedArray:
    """Each row's photo or person, with its source. A digest stands alone, since it means the same in all of them."""
    if column == "image_digest":
        return part[column]
    return pc.binary_join_element_wise(part[column], part["source"], arrow.array([" of "], pa.string())[0])


class LeakFinder:
    """Is shown each shard's rows in turn. It keeps only hashes, and reads a part again to name what it finds."""

    def __init__(self, dataset: StoredDataset) -> None:
        self._dataset = dataset
        columns = [name for name in ("image", "identity", "image_digest") if name in dataset.schema.names]
        self._hashes: dict[str, dict[Shard, np.ndarray]] = {column: {} for column in columns}

    def add(self, shard: Shard, part: pa.Table) -> None:
        """Notes a shard's photos and people."""
        for column, by_shard in self._hashes.items():
            by_shard[shard] = hashes(_names(part, column).unique().drop_null().to_pylist())

    def problems(self, is_whole: bool) -> Iterator[str]:
        """A sentence for each kind of leak. Without digests, copies are sought only if all shards are whole."""
        for column, subject in (("image", "photos"), ("identity", "people")):
            if column in self._hashes and len(shared := self._in_two_splits(column)):
                example, *_ = self._name(column, shared[0], column)
                yield f"{len(shared):,} {subject} are in two splits, such as {example}. Mend the labels."
        if "image_digest" in self._hashes:
            shared = self._in_two_splits("image_digest")
            count, copies = len(shared), [self._name("image_digest", digest, "image") for digest in shared[:_NAMED]]
        else:
            has_splits = len({shard.split for shard in self._dataset.shards}) > 1
            pairs = self._dataset.kind.copies_across_splits(self._dataset) if is_whole and has_splits else []
            count, copies = len(pairs), [list(pair) for pair in pairs[:_NAMED]]
        if count:
            listed = "".join(f"\n  {' and '.join(names)}" for names in copies)
            yield f"{count:,} photos have a copy in another split. {_CURE}{listed}"

    def _in_two_splits(self, column: str) -> np.ndarray:
        by_split = []
        for split in SPLITS:
            held = [values for shard, values in self._hashes[column].items() if shard.split == split]
            by_split.append(np.unique(np.concatenate([np.empty(0, np.uint64), *held])))
        values, counts = np.unique(np.concatenate(by_split), return_counts=True)
        return values[counts > 1]

    def _name(self, column: str, value: np.uint64, named_by: str) -> list[str]:
        """For each split that has a value in one column, what one of its rows has in the column `named_by`."""
        shards = {shard.split: shard for shard in self._dataset.shards if value in self._hashes[column].get(shard, ())}
        names = []
        for part in map(self._dataset.part, shards.values()):
            row = int((hashes(text or "" for text in _names(part, column).to_pylist()) == value).argmax())
            names.append(_names(part, named_by)[row].as_py())
        return names
