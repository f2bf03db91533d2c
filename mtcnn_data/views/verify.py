"""Checks every byte of a dataset, and what its rows claim."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

import pyarrow as pa

from mtcnn_data.core.arrow import numbers
from mtcnn_data.core.console import progress, short
from mtcnn_data.core.errors import DamagedShard
from mtcnn_data.io import storage
from mtcnn_data.store import manifest, tar
from mtcnn_data.store.dataset import Shard, StoredDataset
from mtcnn_data.store.reader import EXTENT_BYTES
from mtcnn_data.views.leaks import LeakFinder


@dataclass
class Verdict:
    """What `verify` has found.

    Attributes:
        rows: How many rows were whole.
        damaged: The fault of each damaged file, by its path or URL. The build command repairs these.
        problems: Anything else that is wrong, in sentences.
    """

    rows: int = 0
    damaged: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def verify(location: storage.Location) -> Verdict:
    """Checks the dataset whose manifest lies here. Damaged shards are noted under `OUT/.staging`, for the repair."""
    dataset, verdict = StoredDataset.open(location), Verdict()
    faults = dataset.wrong_sizes()
    leaks = LeakFinder(dataset)

    def count_unsound(shard: Shard) -> int:
        try:
            part = dataset.part(shard)
            _check_bytes(dataset, shard, part)
        except DamagedShard as error:
            faults[shard.name] = error
            return 0
        leaks.add(shard, part)
        bar.update()
        return dataset.kind.count_unsound(part, dataset.description.recipe)

    shards = [shard for shard in dataset.shards if shard.name not in faults]
    with progress(len(shards), "shards") as bar:
        for shard, count in zip(shards, storage.each(count_unsound, shards), strict=True):
            if count:
                verdict.problems.append(f"{shard.path} has {count:,} rows whose IoU or targets are out of range.")
    verdict.rows = sum(shard.rows for shard in shards if shard.name not in faults)
    verdict.damaged = {fault.url: fault.fault for _, fault in sorted(faults.items())}
    verdict.problems += [*leaks.problems(is_whole=not faults), *_problems_with_other_files(dataset)]
    if faults and dataset.is_listable:
        with suppress(OSError):  # a read-only copy can be checked, though not repaired
            storage.write(dataset.paths.damage_list, json.dumps(sorted(faults)).encode())
    return verdict


def _check_bytes(dataset: StoredDataset, shard: Shard, part: pa.Table) -> None:
    """Raises DamagedShard. It reads an extent at a time, which stays in the processor's cache."""
    url, kind = dataset.paths.tar(shard.name), dataset.kind
    block_edges = [*numbers(part["offset"])[:: kind.block_rows].tolist(), shard.bytes - len(tar.END)]
    step = max(1, EXTENT_BYTES // block_edges[1])
    digest = int(shard.digest, 16)
    try:
        with storage.open_file(url) as file:
            for first in range(0, len(block_edges) - 1, step):
                edges = block_edges[first : first + step + 1]
                data = memoryview(file.read(edges[-1] - edges[0]))
                for start, stop in pairwise(edges):
                    if not tar.is_intact(data[start - edges[0] : stop - edges[0]], digest, start):
                        raise DamagedShard(url, f"fails its checksum at byte {start:,}")
                rows = part.slice(first * kind.block_rows, step * kind.block_rows)
                if not kind.agrees_with_manifest(data, rows, dataset.description.size):
                    raise DamagedShard(url, "disagrees with its manifest")
            if file.read(len(tar.END) + 1) != tar.END:
                raise DamagedShard(url, "has a damaged end")
    except FileNotFoundError:
        raise DamagedShard(url, "is missing") from None


def _problems_with_other_files(dataset: StoredDataset) -> Iterator[str]:
    paths = dataset.paths
    ours = {f"{shard.name}.parquet" for shard in dataset.shards}
    for name in sorted(storage.listing(paths.manifest).keys() - ours) if dataset.is_listable else ():
        if not name.startswith((".", "_")):
            yield f"{short(paths.manifest)}/{name} is not part of the dataset, but pandas reads it."
    for url in (paths.skipped, paths.pairs) if dataset.description.pairs else (paths.skipped,):
        try:
            manifest.decode(storage.read(url))
        except (FileNotFoundError, pa.ArrowException):
            yield f"{short(url)} is missing or damaged. Build again with --overwrite."
