"""A stock `webdataset` pipeline over our shards."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import webdataset as wds

from mtcnn_data.io import storage
from mtcnn_data.store.reader import Manifests, Shards
from mtcnn_data.store.selection import select


def _open(shards: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """In place of webdataset's opener, which knows no S3 and misreads `#` and `?` in paths."""
    for shard in shards:
        url = shard["url"]
        with io.BytesIO(storage.read(url)) if storage.is_remote(url) else open(url, "rb") as stream:
            yield {"url": url, "stream": stream}


def as_webdataset(manifest: Manifests, split: str | None = "train", shardshuffle: int = 0, **options: Any) -> Any:
    """A `webdataset.WebDataset` of the split's records, ready for `.decode("rgb8")`, `.shuffle()` and the rest.

    It checks the shards' lengths but not their checksums, and deals whole shards to ranks, which may then take
    different numbers of steps. `options` go to `WebDataset`.
    """
    shards = Shards.open(manifest, None, None)
    used = select(shards, manifest, split, None).shards
    shards.check_sizes(used)
    options = {"nodesplitter": wds.split_by_node, "empty_check": False} | options
    dataset = wds.WebDataset([shards.urls[index] for index in used], shardshuffle=shardshuffle, **options)
    dataset.pipeline = [_open if isinstance(stage, wds.cache.StreamingOpen) else stage for stage in dataset.pipeline]
    return dataset
