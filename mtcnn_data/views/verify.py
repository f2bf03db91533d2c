"""Checks every byte of a dataset, and what its rows claim."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtcnn_data.core import geometry
from mtcnn_data.core.console import progress
from mtcnn_data.core.errors import DamagedShard
from mtcnn_data.io import storage
from mtcnn_data.records.crops import layout as records
from mtcnn_data.sources.columns import hashes
from mtcnn_data.sources.photo import SPLITS
from mtcnn_data.store import manifest
from mtcnn_data.store.dataset import Shard, StoredDataset
from mtcnn_data.store.manifest import numbers
from mtcnn_data.store.reader import EXTENT_BYTES

_LARGEST_OFFSET = 5  # no window of IoU 0.2 lies further from its face


@dataclass
class Verdict:
    rows: int = 0
    damaged: dict[str, str] = field(default_factory=dict)  # the fault, by file
    problems: list[str] = field(default_factory=list)


def _check_bytes(dataset: StoredDataset, shard: Shard, part: pa.Table) -> None:
    """Reads an extent at a time, which stays in the processor's cache."""
    url, layout = dataset.paths.tar(shard.name), records.CropLayout(dataset.description.size)
    crops, end = dataset.description.content == "crops", shard.bytes - len(records.END)
    edges = [*numbers(part["offset"])[:: records.BLOCK_ROWS if crops else 1].tolist(), end]
    step, stored = max(1, EXTENT_BYTES // edges[1]), []
    try:
        for extent in (edges[at : at + step + 1] for at in range(0, len(edges) - 1, step)):
            data = memoryview(storage.read(url, first := extent[0], extent[-1]))
            for start, stop in pairwise(extent):
                if not records.is_intact(data[start - first : stop - first], int(shard.seal, 16), start):
                    raise DamagedShard(url, f"fails its checksum at byte {start:,}")
            if crops:
                stored.append(np.frombuffer(data, np.uint8).reshape(-1, layout.length)[:, layout.targets].tobytes())
        if storage.read(url, end, shard.bytes + 1) != records.END:
            raise DamagedShard(url, "has a damaged end")
    except FileNotFoundError:
        raise DamagedShard(url, "is missing") from None
    if crops and b"".join(stored) != records.pack_targets(numbers(part["label"]), _targets(part)).tobytes():
        raise DamagedShard(url, "disagrees with its manifest")


def _targets(part: pa.Table) -> np.ndarray:
    return np.column_stack([numbers(part[name]) for name in manifest.TARGET_COLUMNS])


def _out_of_range(part: pa.Table, recipe: dict[str, float]) -> int:
    label, iou, values = numbers(part["label"]), numbers(part["iou"]), _targets(part)
    points, boxed = values[:, 4:].reshape(-1, 5, 2), (np.abs(values[:, :4]) <= _LARGEST_OFFSET).all(axis=1)
    sound = [
        (iou < recipe["negative_iou"]) & np.isnan(values).all(axis=1),
        (iou > recipe["positive_iou"]) & boxed,
        (iou >= recipe["part_iou"]) & (iou <= recipe["positive_iou"]) & boxed,
        geometry.inside(points),
    ]
    return int((~np.choose(label, sound) | ~(geometry.inside(points) | np.isnan(points).all(axis=(1, 2)))).sum())


def _names(part: pa.Table, column: str) -> list[str]:
    joined = pc.binary_join_element_wise(part[column], part["source"], manifest.array([" of "], pa.string())[0])
    return joined.unique().drop_null().to_pylist()


def _leaks(dataset: StoredDataset, column: str, seen: dict[Shard, np.ndarray]) -> list[str]:
    """Only hashes are held; the shards are read again to name an example."""
    by_split = [
        np.unique(np.concatenate([np.empty(0, np.uint64), *(h for s, h in seen.items() if s.split == split)]))
        for split in SPLITS
    ]
    values, counts = np.unique(np.concatenate(by_split), return_counts=True)
    if not len(shared := values[counts > 1]):
        return []
    shard = next(shard for shard in dataset.shards if shared[0] in seen.get(shard, ()))
    example = _names(dataset.part(shard), column)[int((seen[shard] == shared[0]).argmax())]
    return [f"{len(shared):,} {'photos' if column == 'image' else 'people'} are in two splits, such as {example}."]


def verify(location: storage.Location) -> Verdict:
    dataset, verdict = StoredDataset.open(location), Verdict()
    paths, faults = dataset.paths, dataset.wrong_sizes()
    seen: dict[str, dict[Shard, np.ndarray]] = {"image": {}, "identity": {}}

    def check(shard: Shard) -> int:
        """How many of its rows are out of range."""
        try:
            _check_bytes(dataset, shard, part := dataset.part(shard))
        except DamagedShard as error:
            faults[shard.name] = error
            return 0
        for column, held in seen.items():
            held[shard] = hashes(_names(part, column))
        bar.update()
        return _out_of_range(part, dataset.description.recipe) if "label" in part.column_names else 0

    shards = [shard for shard in dataset.shards if shard.name not in faults]
    with progress(len(shards), "shards") as bar:
        for shard, wrong in zip(shards, storage.each(check, shards), strict=True):
            if wrong:
                verdict.problems.append(f"{shard.path} has {wrong:,} rows whose IoU or targets are out of range.")
    verdict.rows = sum(shard.rows for shard in seen["image"])
    verdict.damaged = {fault.url: fault.fault for _, fault in sorted(faults.items())}
    verdict.problems += [problem for column, held in seen.items() for problem in _leaks(dataset, column, held)]
    if dataset.is_listable:
        ours = {f"{shard.name}.parquet" for shard in dataset.shards}
        strays = [name for name in storage.listing(paths.manifest).keys() - ours if name[0] not in "._"]
        verdict.problems += [
            f"{paths.manifest}/{name} is not part of the dataset, but pandas reads it." for name in strays
        ]
    for url in (paths.skipped, *[paths.pairs] * bool(dataset.description.pairs)):
        try:
            manifest.decode(storage.read(url))
        except (FileNotFoundError, pa.ArrowException):
            verdict.problems.append(f"{url} is missing or damaged. Build again with --overwrite.")
    if faults and dataset.is_listable:
        with suppress(OSError):  # a read-only copy can be checked, though not mended
            storage.write(paths.damage_list, json.dumps(sorted(faults)).encode())
    return verdict
