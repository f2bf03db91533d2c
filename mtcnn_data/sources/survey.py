"""What only a photo's bytes can tell: the digest of its content, its size and its EXIF orientation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from mtcnn_data.core.errors import BadPhoto
from mtcnn_data.images.header import read_header
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import archives, storage

# `size` is the stored width and height. Zeros stand for a photo that has not been read, or cannot be.
FACTS = np.dtype([("digest", "<u8"), ("size", "<i4", 2), ("orientation", "i1")])


@dataclass
class PhotoFiles:
    """A source's photo files, as columns.

    Attributes:
        root: The dataset's folder.
        image: Each photo's path from there, as the manifest has it.
        elsewhere: The photo's location where that is not `root/image`, as in a zip file; otherwise None.
        length: In bytes.
        stamp: As in `storage.Entry`.
        packing: If the photos lie in one `Pack`, how they are stored. `elsewhere` is then that file.
        offset: Where each photo begins in that file.
        facts: FACTS, which a survey fills in.
    """

    root: str
    image: np.ndarray
    elsewhere: np.ndarray
    length: np.ndarray
    stamp: np.ndarray
    packing: str = ""
    offset: np.ndarray | None = None
    facts: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.facts = np.zeros(len(self.image), FACTS)

    def locations(self, rows: np.ndarray) -> list[str]:
        """Where to read some of the photos."""
        if self.offset is not None:
            urls, offsets, lengths = (column[rows].tolist() for column in (self.elsewhere, self.offset, self.length))
            return list(map(archives.packed_location, urls, repeat(self.packing), offsets, lengths))
        pairs = zip(self.image[rows].tolist(), self.elsewhere[rows].tolist(), strict=True)
        return [elsewhere or f"{self.root}/{image}" for image, elsewhere in pairs]


class Request(NamedTuple):
    """The photos of one source whose facts are wanted."""

    files: PhotoFiles
    rows: np.ndarray


Survey = Callable[[Sequence[Request]], None]  # fills in the facts


def with_possible_copies(requests: Sequence[Request]) -> list[Request]:
    """Adds to each request the photos that are as long as any requested one. A copy's split decides its twin's."""
    lengths = np.concatenate([np.empty(0, np.int64), *(files.length[rows] for files, rows in requests)])
    return [Request(files, np.flatnonzero(np.isin(files.length, lengths))) for files, _ in requests]


def read_facts(locations: Sequence[str]) -> np.ndarray:
    """FACTS for each photo. No pixel is decoded."""
    facts = []
    for fetch in storage.read_ahead(locations, LazyImage.fetch):
        try:
            data = fetch()
            width, height, orientation = read_header(data)
            facts.append((xxh3_64_intdigest(data), (width, height), orientation))
        except BadPhoto:  # it is named when its turn comes to be decoded
            facts.append((0, (0, 0), 0))
    return np.array(facts, FACTS)


def survey_here(requests: Sequence[Request]) -> None:
    """A `Survey` in this process."""
    for files, rows in requests:
        unknown = rows[files.facts["digest"][rows] == 0]
        files.facts[unknown] = read_facts(files.locations(unknown))
