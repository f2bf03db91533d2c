"""A stock `webdataset` pipeline over our shards."""

import io
import json
import os
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import webdataset as wds

from mtcnn_data.core.errors import redact
from mtcnn_data.io import storage
from mtcnn_data.loaders.processes import Ranks
from mtcnn_data.store.manifest import TARGET_COLUMNS
from mtcnn_data.store.reader import Shards
from mtcnn_data.store.selection import Filters, Rows, Selection, open_rows, select

if TYPE_CHECKING:
    from mtcnn_data.store.frames import FrameRows

Sample = dict[str, Any]  # webdataset's: a record's files by suffix, with `__key__` and `__url__`


def as_webdataset(
    manifest: Rows,
    split: str | None = "train",
    shardshuffle: int = 0,
    *,
    where: Filters = None,
    root: storage.Location | None = None,
    **options: Any,
) -> wds.WebDataset:
    """A `webdataset.WebDataset` of the chosen records, ready for `.decode("rgb8")`, `.shuffle()` and the rest.

    It checks the shards' lengths but not their checksums, and deals whole shards to ranks, which may then take
    different numbers of steps. Records come in the shards' order, even from a DataFrame.

    Args:
        manifest: A path or URL, a list of them, or a DataFrame, whose edits are written into each record's JSON.
        split: "train", "val", "test", or None for all rows.
        shardshuffle: The size of the buffer in which shards are shuffled. 0 keeps their order.
        where: pyarrow filters.
        root: For a DataFrame, the folder that holds `manifests` and `shards`.
        options: Go to `WebDataset`.
    """
    shards, frame = open_rows(manifest, None, root)
    selection = select(shards, frame, split, where)
    shards.check_sizes(selection.shards)
    defaults = {
        "nodesplitter": partial(_shards_of_rank, Ranks()),
        "empty_check": False,
        "seed": os.environ.get("WDS_SEED", 0),  # without one, webdataset draws from Python's global generator
    }
    urls = [shards.urls[index] for index in selection.shards]
    dataset = wds.WebDataset(urls, shardshuffle=shardshuffle, **defaults | options)
    dataset.pipeline = [_open if isinstance(stage, wds.cache.StreamingOpen) else stage for stage in dataset.pipeline]
    if selection.positions is not None:
        dataset.append(_ChosenRecords(shards, selection))
    return dataset


def _shards_of_rank(ranks: Ranks, shards: Iterable[Sample]) -> Iterator[Sample]:
    """`wds.split_by_node`, which alone would not know the rank in a spawned worker."""
    ranks.begin_pass()
    rank, world_size = ranks.place
    return islice(shards, rank, None, world_size) if world_size > 1 else wds.split_by_node(shards)


def _open(shards: Iterable[Sample]) -> Iterator[Sample]:
    """In place of webdataset's opener, which knows no S3 and misreads `#` and `?` in paths."""
    for shard in shards:
        url = shard["url"]
        with io.BytesIO(storage.read(url)) if storage.is_remote(url) else open(url, "rb") as stream:
            yield {"url": redact(url), "stream": stream}  # it goes into every sample, and into error messages


class _ChosenRecords:
    """A stage that gives each record as often as it is selected, with a DataFrame's edits in its JSON."""

    def __init__(self, shards: Shards, selection: Selection) -> None:
        positions = selection.listed(shards).astype(np.int64)
        order = positions.argsort(kind="stable")
        self._positions = positions[order]
        self._shard_starts = dict(zip(map(redact, shards.urls), shards.starts.tolist(), strict=False))
        self._edits = None  # a row for each of `_positions`
        if selection.frame is not None and selection.rows is not None:
            edits = _edited_fields(selection.frame) | shards.kind.edited_json(selection.frame)
            self._edits = pa.table(edits).take(selection.rows[order]) if edits else None

    def __call__(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        for sample in samples:
            row_in_shard = int(sample["__key__"].rpartition("_")[2])
            position = self._shard_starts[redact(sample["__url__"])] + row_in_shard
            for index in range(*self._positions.searchsorted([position, position + 1])):
                chosen = dict(sample)
                if self._edits is not None and "json" in sample:
                    stored = json.loads(sample["json"])
                    (edits,) = self._edits.slice(index, 1).to_pylist()
                    chosen["json"] = json.dumps({name: edits.get(name, stored[name]) for name in stored}).encode()
                yield chosen


def _edited_fields(frame: "FrameRows") -> dict[str, pa.Array]:
    """The fields of the records' JSON that a DataFrame has changed, each with a value for all its rows."""
    fields = {name: frame.column(name) for name in ("label", "kind", "source") if frame.has_edits([name])}
    if frame.has_edits(["identity"]):
        fields["identity"] = frame.column("identity").fill_null("")
    if frame.has_edits(TARGET_COLUMNS):
        targets = frame.targets().astype(np.float64).round(6)  # as the stored JSON is
        for name, values in (("box", targets[:, :4]), ("landmarks", targets[:, 4:])):
            fields[name] = pa.FixedSizeListArray.from_arrays(np.nan_to_num(values).ravel(), values.shape[1])
            fields[f"has_{name}"] = pa.array(~np.isnan(values[:, 0]))
    return fields
