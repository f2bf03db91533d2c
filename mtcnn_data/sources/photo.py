"""What every reader gives: annotated photos, and pairs of them."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from mtcnn_data.sources.folder import File, Folder

SPLITS = ("train", "val", "test")
_SPLIT_WORDS = {"training": "train", "valid": "val", "validation": "val", "dev": "val", "testing": "test"}
Need = Literal["boxes", "people", "pairs"]
MISSING, UNREADABLE = "missing photo", "unreadable photo"
# Why a face gives no crops. Negatives still keep clear of it.
FLAWS = ("", "marked invalid", "marked as a crowd", "box out of range")
SOUND, INVALID, CROWD, OUT_OF_RANGE = range(len(FLAWS))


class Face(NamedTuple):
    box: Sequence[float]  # x1, y1, x2, y2
    landmarks: Sequence[float] | None = None  # x, y of the eyes, the nose and the mouth corners
    flaw: int = SOUND


class Photo(NamedTuple):
    image: str  # as the annotations name it
    file: File | None  # None if it is missing
    faces: Sequence[Face] = ()
    split: str = "train"
    identity: str = ""


class Pair(NamedTuple):
    a: Photo
    b: Photo
    same: bool | None
    fold: int = 0


class Skip(NamedTuple):
    source: str
    image: str
    face: int  # -1 for a whole photo or row
    reason: str
    detail: str = ""


@dataclass
class Reading:
    """One dataset being read. A reader may change the role and note the rows that it leaves out."""

    name: str
    folder: Folder
    files: list[File]
    role: str
    need: Need
    boxes: str = "auto"
    skipped: list[Skip] = field(default_factory=list)

    def finder(self, *prefixes: str) -> Callable[[str], File | None]:
        """Looks a name up under each prefix in turn."""
        folders = [folder for prefix in prefixes if (folder := self.folder.folder(prefix))]

        def find(name: str) -> File | None:
            name = name.replace("\\", "/")
            for folder in folders:
                if file := folder.file(name):
                    return file
            return None

        return find

    def beside(self, file: File) -> str:
        """The prefix of an annotation file's own folder."""
        return self.folder.relative(file.url).rpartition("/")[0]

    def split_of(self, file: File) -> str:
        """The split that a word in a file's path names, or else the whole name of the dataset's folder."""
        words = [self.folder.name.lower(), *re.findall("[a-z]+", self.folder.relative(file.url).lower())]
        return next((split for word in reversed(words) if (split := split_named(word))), "train")


@dataclass(frozen=True)
class Format:
    name: str  # empty for users' own labels, which are named after their file or folder
    claims: Callable[[File], bool]
    read: Callable[[Reading], Iterator[Photo | Pair]]
    gives: tuple[Need, ...] = ("boxes",)
    role: str = "partial"
    folders: tuple[str, ...] = ()  # where in the dataset its annotation files may also lie
    upright: bool = False  # whether coordinates refer to the photo as EXIF turns it


def split_named(word: str) -> str | None:
    return word if word in SPLITS else _SPLIT_WORDS.get(word)


def corners(x: float, y: float, width: float, height: float) -> tuple[float, float, float, float]:
    return x, y, x + width, y + height


def box_around(landmarks: Sequence[float]) -> tuple[float, float, float, float]:
    """A square of a face's usual extent, for sources that have landmarks alone."""
    xs, ys = landmarks[0::2], landmarks[1::2]
    side = 2.2 * max(max(xs) - min(xs), max(ys) - min(ys))
    return corners((max(xs) + min(xs) - side) / 2, (max(ys) + min(ys) - 1.1 * side) / 2, side, side)
