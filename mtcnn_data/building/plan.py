"""Cuts a build into tasks. They depend on the data and the settings alone, never on the workers."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from mtcnn_data.building.splits import assign_splits
from mtcnn_data.sources.columns import AnnotatedPhotos, hashes, ranges
from mtcnn_data.sources.photo import SPLITS, Skip
from mtcnn_data.sources.settle.photos import printable
from mtcnn_data.sources.settled import Source, attribute_types, gather
from mtcnn_data.store.dataset import Count

TRAIN, VAL, TEST = range(3)
SHARD_BYTES = 120 << 20  # at most: a worker holds a shard's pixels in memory


@dataclass
class Work:
    """Photos in the order of building, and their units: rows of numbers that a task never splits.

    This is all that the parent holds of each photo, so the types are narrow.
    """

    sources: Sequence[Source]
    rows: np.ndarray  # of the sources, end to end
    split: np.ndarray  # each photo's
    owner: np.ndarray  # each unit's photo, rising
    units: np.ndarray
    cost: np.ndarray  # each unit's, in rows' worth of effort

    def photos(self, places: np.ndarray) -> AnnotatedPhotos:
        return gather(self.sources, self.rows[places])


class Task(NamedTuple):
    name: str  # SPLIT-NNNNNN, which its shards take
    photos: AnnotatedPhotos
    bounds: np.ndarray  # photo i has the units bounds[i]:bounds[i + 1]
    units: np.ndarray

    @property
    def split(self) -> str:
        return self.name.partition("-")[0]

    def seeds(self, seed: int) -> list[int]:
        """One for each photo, or for the part of it that this task has."""
        parts = self.units[self.bounds[:-1], 0].astype(np.uint64) * np.uint64(0x9E3779B1)
        return ((hashes(self.photos.image, seed) + parts) & np.uint64(2**32 - 1)).tolist()


class Made(NamedTuple):
    """What a task made for one size."""

    tar: Iterator[Any]
    length: int
    seal: int
    columns: dict[str, Any]  # the manifest's, but for those that the shard's name gives
    counts: list[Count]
    skipped: list[Skip]
    shortfall: dict[str, int]


class Maker(Protocol):
    """Turns a task's photos into one shard of each size. It is sent to the workers."""

    def __call__(self, task: Task, prefixes: dict[int, str]) -> Iterator[Made]: ...


@dataclass
class Job:
    """One command's part of a build; `run` does the rest."""

    content: Any
    settings: Any
    work: Work
    make: Maker
    counts: list[Count]  # as planned
    record_bytes: dict[int, int]
    skipped: list[Skip]
    task_cost: int
    columns: dict[str, str]
    recipe: dict[int, dict[str, Any]] = field(default_factory=dict)  # what else each size depends on


def hold_out(source: Source, share: float) -> None:
    """Gives a source without `val` one, by a hash of the identity or photo, whatever the seed."""
    assign_splits([source], share)


def further_columns(sources: Sequence[Source], declared: Sequence[str]) -> dict[str, str]:
    """Renames users' columns whose names the manifest already has, and returns them all with their types."""
    taken = {name.lower(): "" for name in declared}
    names = {}
    for name in attribute_types(sources):
        names[name] = printable(name)
        while names[name].lower() in taken:  # DuckDB ignores case
            names[name] = f"own_{names[name]}"
        taken[names[name].lower()] = name
    for source in sources:
        source.faces.attributes = {names[name]: values for name, values in source.faces.attributes.items()}
    return {"image_digest": "string"} | {name: str(kind) for name, kind in attribute_types(sources).items()}


def arrange(sources: Sequence[Source], count: np.ndarray, units: np.ndarray, by: np.ndarray) -> Work:
    """Orders the photos by split, and within it by a hash, so that shards are mixed. Each has `count` units."""
    split = np.concatenate([source.split for source in sources])
    order = np.lexsort((by, split))
    order = order[count[order] > 0].astype(np.int32)
    units = units[ranges((np.cumsum(count) - count)[order], count[order])]
    owner = np.repeat(np.arange(len(order), dtype=np.int32), count[order])
    return Work(sources, order, split[order], owner, units, np.ones_like(owner))


def partition(work: Work, budget: int) -> dict[str, slice]:
    """Each task's units. The tasks of a split cost about the same, and about `budget` at most."""
    tasks = {}
    edges = np.searchsorted(work.split[work.owner], range(len(SPLITS) + 1))
    for split, first, last in zip(SPLITS, edges, edges[1:], strict=False):
        if last > first:
            spent = np.cumsum(work.cost[first:last])
            task = (spent - work.cost[first:last]) * -(-spent[-1] // budget) // spent[-1]
            starts = first + np.flatnonzero(np.diff(task, prepend=-1))
            for number, (start, stop) in enumerate(zip(starts, [*starts[1:], last], strict=True)):
                tasks[f"{split}-{number:06d}"] = slice(start, stop)
    return tasks


def tasks(work: Work, units: dict[str, slice]) -> Iterator[Task]:
    for name, span in units.items():
        places, starts = np.unique(work.owner[span], return_index=True)
        bounds = np.append(starts, span.stop - span.start)
        yield Task(name, work.photos(places), bounds, work.units[span].astype(np.int64))


def shuffler(seed: int, task: Task) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(task.name.encode())])
