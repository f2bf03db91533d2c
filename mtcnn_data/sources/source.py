"""A dataset once read. Its photos wait in a catalogue, and come out a batch at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from xxhash import xxh3_64

from mtcnn_data.core import limits
from mtcnn_data.core.console import short
from mtcnn_data.core.errors import UserError
from mtcnn_data.sources.catalogue import FACE_BYTES, Catalogue, printable, unpack
from mtcnn_data.sources.columns import AnnotatedPhotos, Origin, hashes
from mtcnn_data.sources.discover import Found, Sources, discover
from mtcnn_data.sources.folder import File, Folder
from mtcnn_data.sources.photo import MISSING, Need, Pair, Photo, Reading, Skip

_BATCH = 4096


class Source:
    """Memory holds only each photo's `split` and `count` of faces. A build may change the splits and the `role`."""

    def __init__(self, found: Found, name: str, need: Need, boxes: str) -> None:
        format, bad = found.format, dict[str, str]()
        self.name, self.url, self.upright = name, found.folder.url, format.upright
        self.pair_names: list[tuple[str, str]] = []
        self._pairs: list[tuple[Any, ...]] = []
        wanted = need if need in format.gives else format.gives[0]
        reading = Reading(name, found.folder, found.files, format.role, wanted, boxes)
        self.catalogue = Catalogue(self._usable(format.read(reading), found.folder, bad))
        self.column = self.catalogue.column
        self.role, self.bad_photos = reading.role, len(bad)
        self.skipped = reading.skipped + [Skip(name, image, -1, reason) for image, reason in bad.items()]
        self.split, self.count = np.fromiter(self.column("split"), np.int8), self.catalogue.counts()
        if self.count.max(initial=0) > limits.FACES_PER_PHOTO:
            (crowded,) = self.catalogue.records(np.array([self.count.argmax()]))
            raise UserError(
                f"{self.url}: {crowded.image} has {self.count.max():,} faces; the limit is "
                f"{limits.FACES_PER_PHOTO:,}. Check the annotations, or cut the photo up."
            )

    def __len__(self) -> int:
        return len(self.split)

    def _usable(
        self, items: Iterable[Photo | Pair], folder: Folder, bad: dict[str, str]
    ) -> Iterator[tuple[str, File, Photo]]:
        """The photos that have a file. Notes the pairs, and in `bad` the other photos."""
        for item in items:
            images: list[str | None] = []
            for photo in item[:2] if isinstance(item, Pair) else (item,):
                if photo.file and photo.file.size <= limits.PHOTO_BYTES:
                    images.append(image := printable(folder.relative(photo.file.url)))
                    yield image, photo.file, photo
                else:
                    images.append(None)
                    bad[photo.image] = "photo file too large" if photo.file else MISSING
            if isinstance(item, Pair):
                self._pairs.append((*images, item.same, item.fold))
                self.pair_names.append((item.a.image, item.b.image))

    def groups(self, others: Iterable[str] | None = None) -> Iterator[str]:
        """Each photo's person where that is known, else its name in `others`, or its own."""
        pairs = zip(self.column("identity"), self.column("image") if others is None else others, strict=True)
        return (identity or other for identity, other in pairs)

    @cached_property
    def pairs(self) -> np.ndarray:
        """Rows of a, b (-1 for a photo left out), same (-1 if unknown) and fold."""
        rows = {image: row for row, image in enumerate(self.column("image"))} if self._pairs else {}
        listed = [(rows.get(a, -1), rows.get(b, -1), -1 if same is None else same, f) for a, b, same, f in self._pairs]
        return np.array(listed, np.int64).reshape(-1, 4)

    def summary(self) -> dict[str, Any]:
        """What a build depends on, wherever the files lie."""
        photos = xxh3_64(hashes(self.column("image")).data)
        photos.update(np.fromiter(self.column("bytes"), np.int64).data)
        labels = xxh3_64(hashes(self.column("identity")).data)
        columns = (column.tobytes() for column in (self.split, self.count, self.pairs))
        for part in chain(columns, self.catalogue.packed_faces()):
            labels.update(part)
        sizes = {"photos": len(self), "faces": int(self.count.sum())}
        digests = {"annotations": labels.hexdigest(), "photos": photos.hexdigest()}
        return {"name": self.name, "role": self.role, **sizes, "digests": digests}

    def photos(self, rows: np.ndarray | None = None) -> AnnotatedPhotos:
        """Some rows, or all of them at once."""
        return gather([self], np.arange(len(self)) if rows is None else rows)

    def batches(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, AnnotatedPhotos]]:
        return ((batch, self.photos(batch)) for batch in np.split(rows, range(_BATCH, len(rows), _BATCH)))

    def sample(self, limit: int, rows: np.ndarray | None = None) -> np.ndarray:
        """At most `limit` of the rows, always the same ones, taken person by person. 0 is no limit."""
        rows = np.arange(len(self), dtype=np.int32) if rows is None else rows
        return np.sort(rows[hashes(self.groups(), seed=2)[rows].argsort(kind="stable")[:limit]]) if limit else rows

    def __str__(self) -> str:
        return f"{self.name}: {len(self):,} photos in {short(self.url)}"


def gather(sources: Sequence[Source], rows: np.ndarray) -> AnnotatedPhotos:
    """The photos at some rows of the sources, counted end to end."""
    starts = np.cumsum([0, *map(len, sources)])
    source = starts.searchsorted(rows, side="right") - 1
    split, records = np.empty(len(rows), np.int8), {}
    for at in set(source.tolist()):
        mine = rows[source == at] - starts[at]
        split[source == at], records[at] = sources[at].split[mine], iter(sources[at].catalogue.records(mine))
    *texts, packed = zip(*(next(records[at]) for at in source.tolist()), strict=True)
    image, location, identity = (np.array(column, object) for column in texts)
    count = np.array([len(faces) for faces in packed]) // FACE_BYTES
    origins = [Origin(each.name, each.role, each.upright) for each in sources]
    return AnnotatedPhotos(origins, source, image, location, identity, split, count, unpack(packed))


def read_sources(sources: Sources, need: Need, boxes: str = "auto", loose: bool = False) -> list[Source]:
    read, seen = [], Counter[str]()
    for found in discover(sources, need, loose):
        seen[found.name] += 1
        name = found.name if seen[found.name] == 1 else f"{found.name}-{seen[found.name]}"
        read.append(Source(found, name, need, boxes))
        check_bad_photos(read[-1], [])
    return read


def check_bad_photos(source: Source, unreadable: Sequence[Skip], limit: int = 0) -> None:
    missing, tried = (0, limit) if 0 < limit < len(source) else (source.bad_photos, len(source))
    bad, listed = missing + len(unreadable), missing + tried
    if not listed:
        raise UserError(f"{source.url}: the annotations of {source.name} list no photo.")
    if bad > limits.BAD_PHOTO_SHARE * listed:
        example = unreadable[0] if unreadable else source.skipped[-source.bad_photos]
        raise UserError(
            f"{source.url}: {bad:,} of {listed:,} photos are missing or unreadable, more than "
            f"{limits.BAD_PHOTO_SHARE:.0%}; for one, {example.image} ({example.detail or example.reason}). "
            "Check that the names lead to the photos from that folder, or cut the lists down to the photos you have."
        )
