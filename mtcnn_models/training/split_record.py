"""Which photos a net was trained on and which were held out. The record is stored with the net's weights."""

import base64
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pyarrow as pa

from mtcnn_data.core.arrays import hashes
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.sources.source import Source
from mtcnn_data.store.dataset import StoredDataset
from mtcnn_models.core.weights import Model

KeyKind = Literal["content", "name"]
_METADATA_KEY = "photos"
# Training photos are many, so only 24 bits of their keys are kept: under three bytes each, packed. A chance match
# can only keep an innocent photo out of a score.
_DROPPED_BITS = np.uint64(40)


@dataclass(frozen=True)
class SplitRecord:
    """The photos behind a net's manifests, each known by a 64-bit key.

    Attributes:
        keys: "content" if a key is the digest of the photo's file. It is "name", a hash of the source's name and the
            photo's path, if a manifest has no digests.
        val: Sorted keys of the photos that are in a val split and in no train split.
        train: Sorted upper bits of the keys of the photos in a train split.
    """

    keys: KeyKind
    val: np.ndarray
    train: np.ndarray

    @classmethod
    def of_datasets(cls, datasets: Sequence[StoredDataset]) -> Self:
        """The record of a net that is trained on these datasets."""
        by_content = all(_has_digests(dataset) for dataset in datasets)
        kind: KeyKind = "content" if by_content else "name"
        train = _keys_in(datasets, "train", kind)
        listed_val = _keys_in(datasets, "val", kind)
        val = np.setdiff1d(listed_val, train)
        if len(val) < len(listed_val):
            log.warning(
                "%d photos are val in one of these datasets, and train in another. `evaluate` leaves them out, but "
                "the val metrics of training count them. Build their sources in one command to give each one split.",
                len(listed_val) - len(val),
            )
        return cls(kind, val, np.unique(train >> _DROPPED_BITS))

    @classmethod
    def stored_in(cls, net: Model) -> Self | None:
        """The record in a net's metadata. Published weights and those of earlier releases have none."""
        stored = net.metadata.get(_METADATA_KEY)
        if stored is None:
            return None
        try:
            return cls(stored["keys"], _unpack(stored["val"]), _unpack(stored["train"]))
        except (KeyError, TypeError, ValueError, zlib.error):
            raise UserError(f"The list of photos in {net.name}'s weights is damaged. Get the weights again.") from None

    def store_in(self, net: Model) -> None:
        """Puts the record in a net's metadata."""
        net.metadata[_METADATA_KEY] = {"keys": self.keys, "val": _pack(self.val), "train": _pack(self.train)}

    def held_out(self, keys: np.ndarray) -> np.ndarray:
        """For each key from `photo_keys`, whether the net's manifests held that photo out."""
        return np.isin(keys, self.val)

    def trained_on(self, keys: np.ndarray) -> np.ndarray:
        """For each key from `photo_keys`, whether the net may have trained on it. It never errs towards False."""
        return np.isin(keys >> _DROPPED_BITS, self.train) & ~self.held_out(keys)


def photo_keys(source: Source, rows: np.ndarray, kind: KeyKind) -> np.ndarray:
    """A uint64 key for some photos of a source. Keys by content read those photos' files."""
    if kind == "content":
        return source.digests(rows)
    return _name_keys((source.name, image) for image in source.column("image"))[rows]


def _name_keys(photos: Iterable[tuple[str, str]]) -> np.ndarray:
    return hashes(f"{source}/{image}" for source, image in photos)


def _has_digests(dataset: StoredDataset) -> bool:
    part = dataset.part(dataset.shards[0])
    return "image_digest" in part.column_names and part["image_digest"].null_count == 0


def _keys_in(datasets: Sequence[StoredDataset], split: str, kind: KeyKind) -> np.ndarray:
    """The sorted keys of a split's photos. One shard's rows are in memory at a time."""
    columns = ["image_digest"] if kind == "content" else ["source", "image"]
    found = [np.empty(0, np.uint64)]
    for dataset in datasets:
        found += [_part_keys(dataset.part(shard, columns), kind) for shard in dataset.shards if shard.split == split]
    return np.unique(np.concatenate(found))


def _part_keys(part: pa.Table, kind: KeyKind) -> np.ndarray:
    if kind == "content":
        return np.array([int(digest, 16) for digest in part["image_digest"].unique().to_pylist()], np.uint64)
    photos = part.group_by(["source", "image"], use_threads=False).aggregate([])
    return _name_keys(zip(photos["source"].to_pylist(), photos["image"].to_pylist(), strict=True))


def _pack(keys: np.ndarray) -> str:
    """Sorted keys as text: their differences, as little-endian uint64, through zlib and base64."""
    gaps = np.diff(keys, prepend=np.uint64(0)).astype("<u8")
    return base64.b64encode(zlib.compress(gaps.tobytes())).decode()


def _unpack(text: str) -> np.ndarray:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<u8").cumsum(dtype=np.uint64)
