"""A source's photos and faces in a scratch database. Rows count the photos in the order of their first listing."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, Literal, NamedTuple

import numpy as np

from mtcnn_data.core import limits
from mtcnn_data.sources.columns import BOX, FACE_WIDTH, FLAW, LANDMARKS
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.photo import OUT_OF_RANGE, SPLITS, Photo
from mtcnn_data.sources.scratch import Scratch, restored, stored

FACE_BYTES = 8 * FACE_WIDTH
_NO_LANDMARKS = [float("nan")] * 10
_TABLES = (
    "photos (number INTEGER PRIMARY KEY, image UNIQUE, location, identity, split, bytes)",
    "faces (photo INTEGER, listed, numbers, PRIMARY KEY (photo, listed)) WITHOUT ROWID",
)
# Rows that name the same photo merge. A scoring photo is never trained on.
_ADD_PHOTO = """INSERT INTO photos VALUES (NULL, ?, ?, ?, ?, ?) ON CONFLICT (image) DO UPDATE
    SET split = max(split, excluded.split), identity = CASE identity WHEN excluded.identity THEN identity ELSE '' END"""
_ADD_FACES = "INSERT INTO faces SELECT number, ?, ? FROM photos WHERE image = ?"


class Record(NamedTuple):
    image: str
    location: str
    identity: str
    faces: bytearray  # for `unpack`


class Catalogue:
    def __init__(self, listed: Iterable[tuple[str, File, Photo]]) -> None:
        """Takes each photo with its path in the dataset, and its file."""
        self._db, numbered = Scratch(*_TABLES), enumerate(listed)
        while batch := list(islice(numbered, 256)):
            rows = [
                (image, stored(file.location), printable(photo.identity), SPLITS.index(photo.split), file.size)
                for _, (image, file, photo) in batch
            ]
            self._db.executemany(_ADD_PHOTO, rows)
            faces = [(at, _pack(photo), image) for at, (image, _, photo) in batch if photo.faces]
            self._db.executemany(_ADD_FACES, faces)

    def column(self, name: Literal["image", "identity", "split", "bytes"]) -> Iterator[Any]:
        return chain.from_iterable(self._db.execute(f"SELECT {name} FROM photos ORDER BY number"))

    def counts(self) -> np.ndarray:
        """Each photo's number of faces."""
        lengths = "SELECT total(length(numbers)) FROM faces WHERE photo = number"
        query = f"SELECT ({lengths}) / {FACE_BYTES} FROM photos ORDER BY number"
        return np.fromiter(chain.from_iterable(self._db.execute(query)), np.int32)

    def packed_faces(self) -> Iterator[bytes]:
        return chain.from_iterable(self._db.execute("SELECT numbers FROM faces ORDER BY photo, listed"))

    def records(self, rows: np.ndarray) -> list[Record]:
        numbers, faces = (rows + 1).tolist(), defaultdict[int, bytearray](bytearray)
        among = f"IN ({','.join(map(str, numbers))})"
        listed = self._db.execute(f"SELECT photo, numbers FROM faces WHERE photo {among} ORDER BY photo, listed")
        for number, packed in listed:
            faces[number] += packed
        found = self._db.execute(f"SELECT number, image, location, identity FROM photos WHERE number {among}")
        records = {at: Record(image, restored(place), person, faces[at]) for at, image, place, person in found}
        return [records[number] for number in numbers]


def printable(name: str) -> str:
    """A name whose bytes are not UTF-8 cannot go into a manifest as it is."""
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()


def _pack(photo: Photo) -> bytes:
    numbers = array("d")
    for face in photo.faces:
        numbers.extend((*face.box, *(face.landmarks or _NO_LANDMARKS), face.flaw))
    return numbers.tobytes()


def unpack(packed: Iterable[bytearray]) -> np.ndarray:
    """Rows of faces, in which no number is too large to compute with."""
    faces = np.frombuffer(bytearray().join(packed)).reshape(-1, FACE_WIDTH)
    wild = ~(np.abs(faces) <= limits.COORDINATE)
    unplaced = wild[:, BOX].any(axis=1)
    faces[unplaced, BOX], faces[unplaced, FLAW] = 0, OUT_OF_RANGE
    faces[wild[:, LANDMARKS].any(axis=1), LANDMARKS] = np.nan
    return faces
