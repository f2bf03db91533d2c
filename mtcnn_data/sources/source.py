"""A dataset once read: its photos as columns, which stay small and are quick to slice and send."""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np
import xxhash

from mtcnn_data import limits
from mtcnn_data.errors import UserError
from mtcnn_data.sources.discover import Found, Sources, discover
from mtcnn_data.sources.photo import MISSING, SPLITS, Need, Pair, Photo, Reading, Skip

BOX, LANDMARKS = slice(0, 4), slice(4, 14)
_NO_LANDMARKS = [float("nan")] * 10


@dataclass
class Photos:
    """Columns with a row for each photo, and `faces` with `count` rows for each, photo after photo."""

    image: np.ndarray
    location: np.ndarray
    identity: np.ndarray
    split: np.ndarray
    bytes: np.ndarray
    source: np.ndarray
    count: np.ndarray
    faces: np.ndarray

    def __len__(self) -> int:
        return len(self.image)

    @property
    def first(self) -> np.ndarray:
        return np.cumsum(self.count) - self.count

    @classmethod
    def join(cls, parts: Sequence["Photos"]) -> "Photos":
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))

    def take(self, rows: np.ndarray, face_rows: np.ndarray) -> "Photos":
        columns = {column.name: getattr(self, column.name)[rows] for column in fields(self)[:-1]}
        return Photos(**columns, faces=self.faces[face_rows])


def ranges(first: np.ndarray, count: np.ndarray) -> np.ndarray:
    """`count[i]` numbers from each `first[i]`, end to end."""
    return np.repeat(first - (np.cumsum(count) - count), count) + np.arange(count.sum())


def hashes(texts: Sequence[str] | np.ndarray, seed: int = 0) -> np.ndarray:
    digest = xxhash.xxh3_64_intdigest
    return np.fromiter((digest(text.encode(), seed) for text in texts), np.uint64, len(texts))


@dataclass
class Source:
    name: str
    url: str
    role: str
    upright: bool
    photos: Photos
    flaws: dict[int, str]  # by row of `photos.faces`
    pairs: np.ndarray  # rows of a, b (-1 for a photo left out), same (-1 if unknown), fold
    pair_names: list[tuple[str, str]]
    skipped: list[Skip] = field(default_factory=list)
    bad_photos: int = 0

    def digests(self) -> dict[str, str]:
        """What a build depends on, wherever the files lie."""
        photos = self.photos
        labels = (hashes(photos.identity), photos.split, photos.count, photos.faces, self.pairs)
        return {
            "annotations": _digest(*labels, np.array(sorted(self.flaws))),
            "photos": _digest(hashes(photos.image), photos.bytes),
        }


def _digest(*columns: np.ndarray) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(column.tobytes() for column in columns))


class _Collector:
    """Gathers a reader's photos, merging the rows that name the same one."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.rows: dict[str, int] = {}
        self.bad: dict[str, str] = {}
        self.locations: list[str] = []
        self.identities: list[str] = []
        self.splits, self.sizes, self.owners, self.faces = array("b"), array("q"), array("q"), array("d")
        self.flaws: dict[int, str] = {}

    def add(self, photo: Photo) -> int:
        if photo.file is None or photo.file.size > limits.PHOTO_BYTES:
            self.bad[photo.image] = "photo file too large" if photo.file else MISSING
            return -1
        image = self.reading.folder.relative(photo.file.url)
        if not image.isascii():  # a name whose bytes are not UTF-8 cannot go into a manifest as it is
            image = image.encode(errors="backslashreplace").decode()
        row, split = self.rows.setdefault(image, len(self.rows)), SPLITS.index(photo.split)
        if row == len(self.locations):
            self.locations.append(photo.file.location)
            self.identities.append(photo.identity)
            self.splits.append(split)
            self.sizes.append(photo.file.size)
        else:
            self.splits[row] = max(self.splits[row], split)  # a scoring photo is never trained on
            if self.identities[row] != photo.identity:
                self.identities[row] = ""
        for face in photo.faces:
            if face.flaw:
                self.flaws[len(self.owners)] = face.flaw
            self.owners.append(row)
            self.faces.extend((*face.box, *(face.landmarks or _NO_LANDMARKS)))
        return row

    def photos(self, source: int) -> tuple[Photos, dict[int, str]]:
        owners = np.array(self.owners, np.int64)
        order = np.argsort(owners, kind="stable")
        count = np.bincount(owners, minlength=len(self.rows))
        if count.max(initial=0) > limits.FACES_PER_PHOTO:
            raise UserError(
                f"{self.reading.folder.url}: {list(self.rows)[count.argmax()]} has {count.max():,} faces; "
                f"the limit is {limits.FACES_PER_PHOTO:,}. Check the annotations, or cut the photo up."
            )
        texts = (np.array(column, object) for column in (list(self.rows), self.locations, self.identities))
        numbers = np.array(self.splits), np.array(self.sizes), np.full(len(count), source), count
        moved = np.argsort(order)
        photos = Photos(*texts, *numbers, np.array(self.faces).reshape(-1, 14)[order])  # type: ignore[call-arg]
        return photos, {int(moved[face]): flaw for face, flaw in self.flaws.items()}


def _read(found: Found, name: str, number: int, need: Need, boxes: str) -> Source:
    wanted = need if need in found.format.gives else found.format.gives[0]
    reading = Reading(name, found.folder, found.files, found.format.role, wanted, boxes)
    collector, pairs, names = _Collector(reading), [], []
    for item in found.format.read(reading):
        if isinstance(item, Pair):
            pairs.append(
                (collector.add(item.a), collector.add(item.b), -1 if item.same is None else item.same, item.fold)
            )
            names.append((item.a.image, item.b.image))
        else:
            collector.add(item)
    photos, flaws = collector.photos(number)
    skipped = reading.skipped + [Skip(name, image, -1, reason) for image, reason in collector.bad.items()]
    listed = np.array(pairs, np.int64).reshape(-1, 4)
    return Source(
        name,
        found.folder.url,
        reading.role,
        found.format.upright,
        photos,
        flaws,
        listed,
        names,
        skipped,
        len(collector.bad),
    )


def read_sources(sources: Sources, need: Need, boxes: str = "auto", loose: bool = False) -> list[Source]:
    read, seen = [], Counter[str]()
    for number, found in enumerate(discover(sources, need, loose)):
        seen[found.name] += 1
        name = found.name if seen[found.name] == 1 else f"{found.name}-{seen[found.name]}"
        read.append(_read(found, name, number, need, boxes))
        check_bad_photos(read[-1], [])
    return read


def check_bad_photos(source: Source, unreadable: Sequence[Skip]) -> None:
    bad, listed = source.bad_photos + len(unreadable), len(source.photos) + source.bad_photos
    if not listed:
        raise UserError(f"{source.url}: the annotations of {source.name} list no photo.")
    if bad > limits.BAD_PHOTO_SHARE * listed:
        example = unreadable[0] if unreadable else source.skipped[-source.bad_photos]
        raise UserError(
            f"{source.url}: {bad:,} of {listed:,} photos are missing or unreadable, more than "
            f"{limits.BAD_PHOTO_SHARE:.0%}; for one, {example.image} ({example.detail or example.reason}). "
            "Unpack the photos again, or cut the lists down to those you have."
        )
