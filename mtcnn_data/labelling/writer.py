"""What a writer of one label format is, and what it is given."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mtcnn_data.sources.photo import CROWD, INVALID

Value = bool | int | float | str
DIGITS = 6  # of a coordinate in pixels; further ones are the noise of arithmetic
# Where a format has no flag for a flaw, the box goes into a class that is not a face's.
FLAW_CLASSES = {CROWD: "crowd", INVALID: "ignore"}


class Face(NamedTuple):
    """One box, in the pixels of the photo as it is written."""

    box: list[float]  # x1, y1, x2, y2
    landmarks: list[float]  # x and y of the five points; empty if it has none
    label: str  # its class
    flaw: int  # as in `sources.photo.FLAWS`
    identity: str
    attributes: Mapping[str, Value]  # the user's own columns that have a value here

    @property
    def label_or_flaw(self) -> str:
        """Its class, for a format that cannot flag it."""
        return FLAW_CLASSES.get(self.flaw, self.label)

    @property
    def attributes_with_identity(self) -> dict[str, Value]:
        """Its attributes, for a format that has no field for the person."""
        return {**self.attributes, "identity": self.identity} if self.identity else dict(self.attributes)


class WrittenPhoto(NamedTuple):
    """A photo that has been copied. Its pixels are stored upright."""

    path: str  # from the dataset's folder
    width: int
    height: int
    split: str
    faces: list[Face]
    identity: str
    attributes: Mapping[str, Value]  # those of the row that names the photo without a box

    @property
    def name(self) -> str:
        """The file's name."""
        return self.path.rpartition("/")[2]

    @property
    def stem(self) -> str:
        """The name without its suffix. No other photo of the dataset has it."""
        return self.name.rpartition(".")[0]


class Contents(NamedTuple):
    """What a writer must know before the first photo."""

    face_classes: list[str]
    other_classes: list[str]
    has_landmarks: bool
    has_identities: bool
    attributes: list[str]

    @property
    def classes(self) -> list[str]:
        """All classes, faces first."""
        return self.face_classes + self.other_classes


@dataclass(frozen=True)
class Writer:
    """A format that `mtcnn-data labels` writes. It stands in `writers.WRITERS`.

    Attributes:
        write: Writes the label files into a folder, for photos that come split after split. Returns a sentence for
            each thing that the format could not hold.
        photo_folder: Where the photos go.
        allows_spaces: Whether the photos' names may hold spaces and punctuation.
        holds_photo_values: Whether it holds a photo's own identity and attributes, beside those of its boxes.
    """

    write: Callable[[Path, Contents, Iterator[WrittenPhoto]], list[str]]
    photo_folder: str = "images/{split}"
    allows_spaces: bool = True
    holds_photo_values: bool = False


def tidy(coordinates: Iterable[float]) -> list[int | float]:
    """Coordinates as they are written: whole ones without a decimal point, and others to `DIGITS` decimals."""
    return [int(value) if value % 1 == 0 else round(value, DIGITS) for value in coordinates]
