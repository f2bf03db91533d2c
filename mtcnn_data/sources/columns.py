"""A batch of photos as columns, which are quick to work on and to send."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import xxhash

from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.sources.photo import Skip

BOX, LANDMARKS, FLAW = slice(0, 4), slice(4, 14), 14  # the columns of a face's row
FACE_WIDTH = FLAW + 1


class Origin(NamedTuple):
    """What a worker needs to know of a source."""

    name: str
    role: str
    upright: bool  # whether EXIF turns its photos


@dataclass
class AnnotatedPhotos:
    """Columns with a row for each photo, and `faces` with `count` rows for each, photo after photo."""

    origins: Sequence[Origin]
    source: np.ndarray  # indices into `origins`
    image: np.ndarray
    location: np.ndarray
    identity: np.ndarray
    split: np.ndarray
    count: np.ndarray
    faces: np.ndarray

    def __len__(self) -> int:
        return len(self.image)

    @property
    def first(self) -> np.ndarray:
        return np.cumsum(self.count) - self.count

    def each_faces(self) -> list[np.ndarray]:
        return [self.faces[at : at + n] for at, n in zip(self.first.tolist(), self.count.tolist(), strict=True)]

    def origin(self, row: int) -> Origin:
        return self.origins[self.source[row]]

    def pictures(self) -> Iterator[Callable[[], LazyImage]]:
        """For each photo, a call that gives its picture or raises BadPhoto."""

        def picture(fetch: Callable[[], bytes], row: int) -> LazyImage:
            return LazyImage(fetch(), self.origin(row).upright)

        files = storage.read_ahead(self.location.tolist(), LazyImage.fetch)
        return (partial(picture, fetch, row) for row, fetch in enumerate(files))

    def skip(self, row: int, reason: str, detail: object = "", face: int = -1) -> Skip:
        return Skip(self.origin(row).name, self.image[row], int(face), reason, str(detail))


def ranges(first: np.ndarray, count: np.ndarray) -> np.ndarray:
    """`count[i]` numbers from each `first[i]`, end to end."""
    return np.repeat(first - (np.cumsum(count) - count), count) + np.arange(count.sum())


def hashes(texts: Iterable[str], seed: int = 0) -> np.ndarray:
    digest = xxhash.xxh3_64_intdigest
    return np.fromiter((digest(text.encode(), seed) for text in texts), np.uint64)
