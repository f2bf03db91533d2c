"""What a worker does with a task."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from mtcnn_data.building.stage import Receipt, receipt_url
from mtcnn_data.core.arrow import Coded
from mtcnn_data.io import storage
from mtcnn_data.records.kind import RecordKind, ShardContents, Task
from mtcnn_data.store import manifest, tar
from mtcnn_data.store.dataset import Paths, Shard


class Destination(NamedTuple):
    """Where a task's shard of one size goes."""

    work: Paths  # in the staging folder
    schema: pa.Schema


def execute(kind: RecordKind, task: Task, destinations: Mapping[int, Destination]) -> dict[int, Receipt]:
    """Writes a shard, its part of the manifest and then a receipt, for each size. It may safely run twice."""
    prefixes = {size: tar.key_prefix(work.name, task.name) for size, (work, _) in destinations.items()}
    receipts = {}
    for (size, destination), contents in zip(destinations.items(), kind.write(task, prefixes), strict=True):
        shard = _write_shard(task, contents, destination, prefixes[size])
        receipts[size] = Receipt(task.name, shard, contents.counts, contents.skipped, contents.shortfall)
        work = destination.work
        storage.write(receipt_url(work, task.name), msgspec.json.encode(receipts[size]), f"{work.root}/tmp")
    return receipts


def _write_shard(task: Task, contents: ShardContents, destination: Destination, key_prefix: str) -> Shard | None:
    """None if the task has made no record."""
    work, schema = destination
    rows = sum(count.rows for count in contents.counts)
    if not rows:
        return None
    path, digest = f"shards/{work.name}/{task.name}.tar", f"{contents.digest:016x}"
    every_row = np.zeros(rows, np.int32)
    columns = contents.columns | {
        "key": tar.keys(key_prefix, rows),
        "shard": Coded([path], every_row),
        "split": Coded([task.split], every_row),
    }
    if "image_digest" in schema.names:  # the repair of a dataset without digests must give its original bytes
        schema = manifest.stamped(schema, path, digest)
    part = manifest.encode(schema, columns)
    storage.write(work.tar(task.name), contents.tar, f"{work.root}/tmp")
    storage.write(work.part(task.name), part, f"{work.root}/tmp")
    return Shard(path, rows, contents.length, digest, len(part), xxh3_64_hexdigest(part))
