"""Cuts a build into tasks. They depend on the data and the settings alone, never on the workers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from math import ceil
from typing import Any

import msgspec
import numpy as np

from mtcnn_data.building.skipped import SkippedRows
from mtcnn_data.building.versions import versions
from mtcnn_data.core import limits
from mtcnn_data.core.arrays import hashes
from mtcnn_data.core.errors import UserError
from mtcnn_data.records.kind import Quotas, RecordKind, Task
from mtcnn_data.sources.columns import AnnotatedPhotos
from mtcnn_data.sources.photo import SPLITS
from mtcnn_data.sources.settle.photos import printable
from mtcnn_data.sources.settled import Source, attribute_types, bounded_batches, gather
from mtcnn_data.store.dataset import Count, Description

_MANIFEST_ROW_BYTES = 80


@dataclass
class Plan:
    """The photos of a build in the order of building, and their quotas.

    The parent process holds this for the whole dataset, so the types are narrow.

    Attributes:
        rows: (N,) each photo's row in the sources, counted end to end.
        split: (N,) each photo's split, rising.
        first_quota: (N + 1,) where each photo's entries start in `face` and `counts`; the last value is Q.
        face: (Q,) as in `Quotas`.
        counts: (Q, groups) likewise.
        totals: The planned records by split, group and source.
        skipped: What has been left out so far.
        columns: The manifest's columns beyond the kind's schema, with the names of their types.
    """

    kind: RecordKind
    sources: Sequence[Source]
    rows: np.ndarray
    split: np.ndarray
    first_quota: np.ndarray
    face: np.ndarray
    counts: np.ndarray
    totals: list[Count]
    skipped: SkippedRows
    columns: dict[str, str]

    def photos(self, places: np.ndarray) -> AnnotatedPhotos:
        """The photos at some places in the order of building."""
        return gather(self.sources, self.rows[places])

    @cached_property
    def _source_summaries(self) -> list[dict[str, Any]]:
        return [source.summary() for source in self.sources]

    def description(self, size: int) -> Description:
        """The dataset of one size as it is planned, so far without shards."""
        kind = self.kind
        rows = sum(count.rows for count in self.totals)
        recipe = asdict(kind.settings) | kind.further_recipe(size) | {"size": size}
        return Description(
            content=kind.name,
            size=size,
            recipe=msgspec.json.decode(msgspec.json.encode(recipe)),  # as it will be read back
            versions=versions(),
            sources=self._source_summaries,
            columns=self.columns,
            rows=rows,
            bytes=rows * (kind.record_bytes(size) + _MANIFEST_ROW_BYTES),
            counts=self.totals,
            skipped=self.skipped.reasons,
        )

    def budget(self, size: int) -> int:
        """The most that a task of this size may cost. Sizes with the same budget share their tasks."""
        return min(self.kind.task_cost, max(1, limits.SHARD_BYTES // self.kind.record_bytes(size)))

    def partition(self, budget: int) -> dict[str, slice]:
        """Cuts each split's quota entries into tasks of even cost, up to about `budget`. Returns them by name."""
        tasks = {}
        edges = self.first_quota[self.split.searchsorted(np.arange(len(SPLITS) + 1))].tolist()
        for split, (first, stop) in zip(SPLITS, pairwise(edges), strict=True):
            if first < stop:
                starts = (first + _cut_points(self._cumulative_cost(first, stop), budget)).tolist()
                for number, (start, end) in enumerate(pairwise([*starts, stop])):
                    tasks[f"{split}-{number:06d}"] = slice(start, end)
        return tasks

    def _cumulative_cost(self, first: int, stop: int) -> np.ndarray:
        """Prefix sums of the costs of the quota entries `first:stop`, from 0 to the total."""
        photo_starts = self.first_quota[(self.first_quota >= first) & (self.first_quota <= stop)] - first
        cost = np.zeros(stop - first + 1, np.int64)
        self.counts[first:stop].sum(axis=1, out=cost[1:])
        cost[photo_starts[:-1] + 1] += self.kind.photo_cost
        cost.cumsum(out=cost)
        if self.kind.keeps_photos_whole:  # a photo's entries share one value, so no cut can part them
            cost[:-1] = np.repeat(cost[photo_starts[:-1]], np.diff(photo_starts))
        return cost

    def tasks(self, spans: Mapping[str, slice]) -> Iterator[Task]:
        """The tasks of some spans from `partition`. Each one's labels are read only when it is asked for."""
        for name, span in spans.items():
            photo = self.first_quota.searchsorted(np.arange(span.start, span.stop), side="right") - 1
            quotas = Quotas(photo - photo[0], self.face[span].astype(np.int64), self.counts[span].astype(np.int64))
            yield Task(name, self.photos(np.arange(photo[0], photo[-1] + 1)), quotas)


def _cut_points(cumulative_cost: np.ndarray, budget: int) -> np.ndarray:
    """The entries at which tasks start: the first to reach each even share of the total."""
    total = int(cumulative_cost[-1])
    tasks = ceil(total / budget)
    shares = [ceil(Fraction(number * total, tasks)) for number in range(tasks)]
    starts = np.unique(cumulative_cost.searchsorted(shares))
    return starts[starts < len(cumulative_cost) - 1]


def make_plan(kind: RecordKind, sources: Sequence[Source]) -> Plan:
    """Orders the photos, and asks the kind what each is to give. Raises UserError if that is nothing."""
    _rename_clashing_attributes(kind, sources)
    columns = {**kind.further_columns, **{name: str(type_) for name, type_ in attribute_types(sources).items()}}
    skipped = SkippedRows(skip for source in sources for skip in source.skipped)
    totals = np.zeros((len(SPLITS), len(sources), len(kind.groups)), np.int64)
    order, split = _order_of_building(kind, sources)
    quota_rows = np.zeros(len(order), np.int32)
    faces, counts = [], []
    face_counts = np.concatenate([source.count for source in sources])[order]
    for span in bounded_batches(np.arange(len(order), dtype=np.int32), face_counts):
        photos = gather(sources, order[span])
        quotas, left_out = kind.quotas(photos)
        skipped.add(left_out)
        np.add.at(totals, (photos.split[quotas.photo], photos.source[quotas.photo]), quotas.counts)
        quota_rows[span] = np.bincount(quotas.photo, minlength=len(photos))
        assert quotas.counts.max(initial=0) <= np.iinfo(np.int16).max
        faces.append(quotas.face.astype(np.int16))
        counts.append(quotas.counts.astype(np.int16))
    if not totals.any():
        why = ", ".join(f"{count:,} {reason}" for reason, count in skipped.reasons.items())
        raise UserError(f"Nothing to build. Check the counts and each source's role{why and f'; left out: {why}'}.")
    planned = [
        Count(SPLITS[at], kind.groups[group], sources[source].name, int(totals[at, source, group]))
        for at, source, group in np.argwhere(totals)
    ]
    is_used = quota_rows > 0
    first_quota = np.concatenate([[0], np.cumsum(quota_rows[is_used])])
    face, counted = np.concatenate(faces), np.concatenate(counts)
    return Plan(kind, sources, order[is_used], split[is_used], first_quota, face, counted, planned, skipped, columns)


def _order_of_building(kind: RecordKind, sources: Sequence[Source]) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the wanted photos and their splits: by split, and within it by a hash, so that shards are mixed."""
    starts = np.cumsum([0, *map(len, sources)])
    rows = np.concatenate([start + s.sample(kind.settings.limit) for s, start in zip(sources, starts, strict=False)])
    split = np.concatenate([source.split for source in sources])[rows]
    if kind.keeps_people_whole:
        mixed = np.concatenate([source.group_hashes(seed=1) for source in sources])
    else:
        mixed = np.concatenate([hashes(source.files.image, seed=1) for source in sources])
    order = np.lexsort((mixed[rows], split))
    return rows[order].astype(np.int32), split[order]


def _rename_clashing_attributes(kind: RecordKind, sources: Sequence[Source]) -> None:
    """Puts `own_` before the name of each of the users' own columns that the manifest already has."""
    taken = {name.lower() for name in (*kind.schema.names, *kind.further_columns)}  # DuckDB ignores case
    new_names = {}
    for name in attribute_types(sources):
        new_name = printable(name)
        while new_name.lower() in taken:
            new_name = f"own_{new_name}"
        taken.add(new_name.lower())
        new_names[name] = new_name
    for source in sources:
        source.faces.attributes = {new_names[name]: values for name, values in source.faces.attributes.items()}


def tally(counts: Iterable[Count]) -> list[Count]:
    """Adds up the counts of each split, group and source."""
    rows = Counter[tuple[str, str, str]]()
    for count in counts:
        rows[count.split, count.kind, count.source] += count.rows
    return [Count(*key, total) for key, total in sorted(rows.items()) if total]
