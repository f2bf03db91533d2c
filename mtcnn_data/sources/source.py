"""A dataset once read. Its photos wait in a scratch database, and come out a batch at a time."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any, Literal

import numpy as np
from xxhash import xxh3_64

from mtcnn_data import limits
from mtcnn_data.console import short
from mtcnn_data.errors import UserError
from mtcnn_data.sources.columns import BOX, FACE_WIDTH, FLAW, LANDMARKS, Origin, Photos, hashes
from mtcnn_data.sources.discover import Found, Sources, discover
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.photo import MISSING, OUT_OF_RANGE, SPLITS, Need, Pair, Photo, Reading, Skip
from mtcnn_data.sources.scratch import Scratch, restored, stored

_BATCH = 4096
_NO_LANDMARKS = [float("nan")] * 10
_TABLES = (
    "photos (number INTEGER PRIMARY KEY, image UNIQUE, location, identity, split, bytes)",
    "faces (photo, listed, numbers, PRIMARY KEY (photo, listed)) WITHOUT ROWID",
)
# Rows that name the same photo merge. A scoring photo is never trained on.
_ADD_PHOTO = """INSERT INTO photos VALUES (NULL, ?, ?, ?, ?, ?) ON CONFLICT (image) DO UPDATE
    SET split = max(split, excluded.split), identity = CASE identity WHEN excluded.identity THEN identity ELSE '' END"""
_ADD_FACES = "INSERT INTO faces SELECT number, ?, ? FROM photos WHERE image = ?"


class Source:
    """Memory holds only each photo's `split` and `count` of faces. A build may change the splits and the `role`."""

    def __init__(self, found: Found, name: str, need: Need, boxes: str) -> None:
        format, self._folder = found.format, found.folder
        self.name, self.url, self.upright = name, found.folder.url, format.upright
        self._db, self._bad, self._pairs = Scratch(*_TABLES), dict[str, str](), list[tuple[Any, ...]]()
        self.pair_names: list[tuple[str, str]] = []
        wanted = need if need in format.gives else format.gives[0]
        reading = Reading(name, found.folder, found.files, format.role, wanted, boxes)
        self._collect(self._without_pairs(format.read(reading)))
        self.role, self.bad_photos = reading.role, len(self._bad)
        self.skipped = reading.skipped + [Skip(name, image, -1, reason) for image, reason in self._bad.items()]
        self.split = np.fromiter(self.column("split"), np.int8)
        self.count = self._count_faces()

    def __len__(self) -> int:
        return len(self.split)

    def _image(self, file: File | None) -> str | None:
        return _printable(self._folder.relative(file.url)) if file and file.size <= limits.PHOTO_BYTES else None

    def _without_pairs(self, items: Iterable[Photo | Pair]) -> Iterator[Photo]:
        for item in items:
            if isinstance(item, Pair):
                self._pairs.append((self._image(item.a.file), self._image(item.b.file), item.same, item.fold))
                self.pair_names.append((item.a.image, item.b.image))
            yield from item[:2] if isinstance(item, Pair) else (item,)

    def _collect(self, photos: Iterator[Photo]) -> None:
        numbered = enumerate(photos)
        while batch := list(islice(numbered, 256)):
            rows, faces = [], []
            for listed, photo in batch:
                if not (photo.file and (image := self._image(photo.file))):
                    self._bad[photo.image] = "photo file too large" if photo.file else MISSING
                    continue
                identity, split = _printable(photo.identity), SPLITS.index(photo.split)
                rows.append((image, stored(photo.file.location), identity, split, photo.file.size))
                numbers = array("d")
                for face in photo.faces:
                    numbers.extend((*face.box, *(face.landmarks or _NO_LANDMARKS), face.flaw))
                faces += [(listed, numbers.tobytes(), image)] if numbers else []
            self._db.executemany(_ADD_PHOTO, rows)
            self._db.executemany(_ADD_FACES, faces)

    def _count_faces(self) -> np.ndarray:
        count = np.zeros(len(self), np.int32)
        sums = self._db.execute(f"SELECT photo - 1, sum(length(numbers)) / {8 * FACE_WIDTH} FROM faces GROUP BY photo")
        rows, faces = np.fromiter(chain.from_iterable(sums), np.int32).reshape(-1, 2).T
        count[rows] = faces
        if count.max(initial=0) > limits.FACES_PER_PHOTO:
            image = next(islice(self.column("image"), int(count.argmax()), None))
            raise UserError(
                f"{self.url}: {image} has {count.max():,} faces; the limit is {limits.FACES_PER_PHOTO:,}. "
                "Check the annotations, or cut the photo up."
            )
        return count

    def column(self, name: Literal["image", "identity", "split", "bytes"]) -> Iterator[Any]:
        return chain.from_iterable(self._db.execute(f"SELECT {name} FROM photos ORDER BY number"))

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
        faces = chain.from_iterable(self._db.execute("SELECT numbers FROM faces ORDER BY photo, listed"))
        for part in chain((column.tobytes() for column in (self.split, self.count, self.pairs)), faces):
            labels.update(part)
        sizes = {"photos": len(self), "faces": int(self.count.sum())}
        digests = {"annotations": labels.hexdigest(), "photos": photos.hexdigest()}
        return {"name": self.name, "role": self.role, **sizes, "digests": digests}

    def _records(self, rows: np.ndarray) -> Iterator[list[Any]]:
        """Each row's name, location, identity, split and packed faces."""
        numbers = ",".join(map(str, (rows + 1).tolist()))
        query = f"SELECT number - 1, image, location, identity FROM photos WHERE number IN ({numbers})"
        texts, faces = {row: values for row, *values in self._db.execute(query)}, defaultdict[int, bytearray](bytearray)
        query = f"SELECT photo - 1, numbers FROM faces WHERE photo IN ({numbers}) ORDER BY photo, listed"
        for row, packed in self._db.execute(query):
            faces[row] += packed
        return ([*texts[row], split, faces[row]] for row, split in zip(rows.tolist(), self.split[rows], strict=True))

    def photos(self, rows: np.ndarray | None = None) -> Photos:
        """Some rows, or all of them at once."""
        return gather([self], np.arange(len(self)) if rows is None else rows)

    def batches(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Photos]]:
        return ((batch, self.photos(batch)) for batch in np.split(rows, range(_BATCH, len(rows), _BATCH)))

    def sample(self, limit: int, rows: np.ndarray | None = None) -> np.ndarray:
        """At most `limit` of the rows, always the same ones, taken person by person. 0 is no limit."""
        rows = np.arange(len(self), dtype=np.int32) if rows is None else rows
        return np.sort(rows[hashes(self.groups(), seed=2)[rows].argsort(kind="stable")[:limit]]) if limit else rows

    def __str__(self) -> str:
        return f"{self.name}: {len(self):,} photos in {short(self.url)}"


def gather(sources: Sequence[Source], rows: np.ndarray) -> Photos:
    """The photos at some rows of the sources, counted end to end."""
    starts = np.cumsum([0, *map(len, sources)])
    source = starts.searchsorted(rows, side="right") - 1
    records = {at: sources[at]._records(rows[source == at] - starts[at]) for at in set(source.tolist())}
    image, location, identity, split, packed = zip(*(next(records[at]) for at in source.tolist()), strict=True)
    images, locations, people = (np.array(texts, object) for texts in (image, [*map(restored, location)], identity))
    count = np.array([len(faces) for faces in packed]) // (8 * FACE_WIDTH)
    origins = [Origin(each.name, each.role, each.upright) for each in sources]
    return Photos(origins, source, images, locations, people, np.array(split), count, _faces(packed))


def _faces(packed: Iterable[bytearray]) -> np.ndarray:
    """Rows of faces, in which no number is too large to compute with."""
    faces = np.frombuffer(bytearray().join(packed)).reshape(-1, FACE_WIDTH)
    wild = ~(np.abs(faces) <= limits.COORDINATE)
    unplaced = wild[:, BOX].any(axis=1)
    faces[unplaced, BOX], faces[unplaced, FLAW] = 0, OUT_OF_RANGE
    faces[wild[:, LANDMARKS].any(axis=1), LANDMARKS] = np.nan
    return faces


def _printable(name: str) -> str:
    """A name whose bytes are not UTF-8 cannot go into a manifest as it is."""
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()


def read_sources(sources: Sources, need: Need, boxes: str = "auto", loose: bool = False) -> list[Source]:
    read, seen = [], Counter[str]()
    for found in discover(sources, need, loose):
        seen[found.name] += 1
        name = found.name if seen[found.name] == 1 else f"{found.name}-{seen[found.name]}"
        read.append(Source(found, name, need, boxes))
        check_bad_photos(read[-1], [])
    return read


def check_bad_photos(source: Source, unreadable: Sequence[Skip]) -> None:
    bad, listed = source.bad_photos + len(unreadable), len(source) + source.bad_photos
    if not listed:
        raise UserError(f"{source.url}: the annotations of {source.name} list no photo.")
    if bad > limits.BAD_PHOTO_SHARE * listed:
        example = unreadable[0] if unreadable else source.skipped[-source.bad_photos]
        raise UserError(
            f"{source.url}: {bad:,} of {listed:,} photos are missing or unreadable, more than "
            f"{limits.BAD_PHOTO_SHARE:.0%}; for one, {example.image} ({example.detail or example.reason}). "
            "Check that the names lead to the photos from that folder, or cut the lists down to the photos you have."
        )
