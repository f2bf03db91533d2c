"""A batch of settled photos as columns, which are quick to work on and to send to a worker."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mtcnn_data.core.arrow import Coded, Column, row_indices
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.sources.photo import Skip

# The columns of a face's row. The sampling kernel takes faces as one array of floats.
BOX, LANDMARKS, FLAW = slice(0, 4), slice(4, 14), 14
FACE_WIDTH = FLAW + 1


class Origin(NamedTuple):
    """What a worker needs to know of a source."""

    name: str
    role: str
    upright: bool  # whether EXIF turns its photos


@dataclass
class AnnotatedPhotos:
    """N photos and their F labelled faces.

    Attributes:
        origins: The sources.
        source: (N,) indices into `origins`.
        image: (N,) paths from the dataset's folder.
        location: (N,) where to read each photo.
        digest: (N,) uint64 XXH3 of each photo's bytes; 0 where it has not been read.
        identity: (N,) the person, or "".
        split: (N,) indices into SPLITS.
        count: (N,) how many faces each photo has.
        faces: (F, FACE_WIDTH), photo after photo: BOX as corners and LANDMARKS (or NaN) in pixels, and FLAW.
        face_identity: (F,) each face's person, or "".
        attributes: Users' own columns, with a row for each face and then one for each photo.
    """

    origins: Sequence[Origin]
    source: np.ndarray
    image: np.ndarray
    location: np.ndarray
    digest: np.ndarray
    identity: np.ndarray
    split: np.ndarray
    count: np.ndarray
    faces: np.ndarray
    face_identity: np.ndarray
    attributes: dict[str, pa.Array]

    def __len__(self) -> int:
        return len(self.image)

    @property
    def first(self) -> np.ndarray:
        """(N,) the row in `faces` at which each photo's faces start."""
        return np.cumsum(self.count) - self.count

    def each_faces(self) -> list[np.ndarray]:
        """Each photo's rows of `faces`."""
        return [self.faces[at : at + n] for at, n in zip(self.first.tolist(), self.count.tolist(), strict=True)]

    def face_rows(self, photo: np.ndarray, face: np.ndarray) -> np.ndarray:
        """The rows in `faces` of some photos' faces, by their index in the photo. Face -1, which is none, gives -1."""
        return np.where(face >= 0, self.first[photo] + face, -1)

    def further_columns(self, photo: np.ndarray, face: np.ndarray) -> dict[str, Column]:
        """The manifest's `image_digest` and users' own columns, for rows that each show a photo's face, or -1 none."""
        rows = row_indices(np.where(face >= 0, self.face_rows(photo, face), len(self.faces) + photo))
        digests = [f"{digest:016x}" if digest else "" for digest in self.digest.tolist()]
        return {"image_digest": Coded(digests, photo)} | {name: own.take(rows) for name, own in self.attributes.items()}

    def identities(self, photo: np.ndarray, face: np.ndarray) -> Coded:
        """The person on such rows."""
        people = np.concatenate([self.face_identity, self.identity])
        return Coded(people, np.where(face >= 0, self.face_rows(photo, face), len(self.faces) + photo))

    def origin(self, row: int) -> Origin:
        """One photo's source."""
        return self.origins[self.source[row]]

    def pictures(self) -> Iterator[Callable[[], LazyImage]]:
        """For each photo, a call that opens it or raises BadPhoto. Remote photos are fetched ahead."""

        def picture(fetch: Callable[[], bytes], row: int) -> LazyImage:
            return LazyImage(fetch(), self.origin(row).upright)

        files = storage.read_ahead(self.location.tolist(), LazyImage.fetch)
        return (partial(picture, fetch, row) for row, fetch in enumerate(files))

    def skip(self, row: int, reason: str, detail: object = "", face: int = -1) -> Skip:
        """Says why a photo, or one of its faces, is left out."""
        return Skip(self.origin(row).name, self.image[row], int(face), reason, str(detail))
