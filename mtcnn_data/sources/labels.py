"""What a reader gives: the photos and boxes that one label file states, before anything is settled."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from mtcnn_data.core import limits
from mtcnn_data.core.errors import UserError
from mtcnn_data.sources.attributes import AttributeColumns, Values, as_text
from mtcnn_data.sources.folder import NOT_FOUND, File
from mtcnn_data.sources.keypoints import NO_LANDMARKS, Keypoints, five_landmarks
from mtcnn_data.sources.locate import PhotoLocator
from mtcnn_data.sources.packs import Pack
from mtcnn_data.sources.photo import SOUND
from mtcnn_data.sources.sheet import plain_ids
from mtcnn_data.sources.spill import SpilledArray

BATCH_ROWS = 1 << 14
_MOST_MISSING = 200_000  # names that are kept for the list of what was left out
# corners: x1 y1 x2 y2. xywh: the top left corner, width and height. centres: the centre, width and height.
Layout = Literal["corners", "xywh", "centres"]
Units = Literal["pixels", "fractions", "percent"]
NO_BOX = (np.nan,) * 4

PHOTO_ROW = np.dtype([("file", "i4"), ("size", "f4", 2), ("split", "i4"), ("identity", "i4")])
BOX_ROW = np.dtype(
    [("photo", "i4"), ("label", "i4"), ("box", "f8", 4), ("landmarks", "f8", 10), ("flaw", "i4"), ("identity", "i4")]
)


class Box(NamedTuple):
    """One labelled object, in the layout and units of its file."""

    box: Sequence[float] = NO_BOX
    label: str = ""  # its class
    keypoints: Keypoints | None = None
    flaw: int = SOUND  # or INVALID or CROWD
    attributes: Mapping[str, Any] | None = None  # further values for the manifest; `identity` is the person


class Photo(NamedTuple):
    """One photo as its label file states it. Without boxes, it is labelled as having no face."""

    name: str | File  # as the file spells it, or the photo itself for a reader that lists folders
    boxes: Sequence[Box] = ()
    size: tuple[float, float] = (0, 0)  # the stated width and height; 0 if there is none
    split: str = ""  # in the file's own words
    identity: str = ""
    other_name: str = ""  # tried if `name` leads to no photo


class Pair(NamedTuple):
    """Two photos that a list compares."""

    a: int  # as `Labels.add` numbers them
    b: int
    names: tuple[str, str]
    same: bool | None
    fold: int


def bounding_box(points: Iterable[Sequence[float]]) -> tuple[float, float, float, float]:
    """The corners of the box around a polygon's x, y points."""
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def is_true(flag: Any) -> bool:
    """A flag as tools write it: 1, "1", true, "True" or "yes"."""
    return bool(flag) and str(flag).strip().lower() in ("1", "1.0", "1,0", "true", "yes")


class Codes(dict[str, int]):
    """Numbers texts in the order in which they come. The empty text is 0."""

    def __init__(self) -> None:
        super().__init__({"": 0})

    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]

    def of(self, texts: Sequence[str]) -> np.ndarray:
        """Each text's number."""
        return np.fromiter(map(self.__getitem__, texts), np.int32, len(texts))

    def as_array(self) -> np.ndarray:
        """Each number's text."""
        return np.array(list(self), object)


class Labels:
    """The contents of one label file, or of a folder of files that label one photo each.

    A reader fills it photo by photo with `add`, or a column at a time with `add_photos` and `add_boxes`. One photo may
    be added several times. Boxes wait in a temporary file, so a reader that streams needs little memory.

    Attributes:
        path: The file or folder, from the dataset's folder. A split may be read from it.
        layout: What a box's four numbers mean, or None if the file does not say.
        units: Whether those are pixels or fractions of the photo's size, or None if the file does not say.
        may_be_centres: Set by a reader whose x y w h does not say where in the box x and y lie.
        split_column: Set by a reader of tables, to the name of the column that states the splits.
        photo_fields: Further text about each photo, from a reader that has any. One of them may be the split.
        role: Set by a reader whose file has no boxes to learn from.
        identity_of: Set by a reader whose photos' paths name the person.
        pack: The photos, if they lie in the label file itself and so in no folder.
        lost_keypoints: How many boxes had keypoints that are not our five landmarks, by reason.
    """

    def __init__(self, path: str, locator: PhotoLocator, layout: Layout | None, units: Units | None) -> None:
        self.path = path
        self.layout = layout
        self.units = units
        self.may_be_centres = False
        self.split_column = ""
        self.photo_fields = AttributeColumns()
        self.role = ""
        self.identity_of: Callable[[str], str] | None = None
        self.classes = Codes()
        self.splits = Codes()
        self.people = Codes()
        self.boxes = SpilledArray(BOX_ROW)
        self.attributes = AttributeColumns()  # a row for each of `boxes`
        self.pairs: list[Pair] = []
        self.missing: dict[int, str] = {}  # the names that lead to no photo, by their number
        self.lost_keypoints = Counter[str]()
        self.pack: Pack | None = None
        self.locator = locator
        self._photo_batches: list[np.ndarray] = []
        self._photo_count = 0
        self._waiting_photos: list[Photo] = []
        self._waiting_boxes: list[tuple[int, Box]] = []

    @property
    def names(self) -> list[str]:
        """The parts of `path`, without a file's suffix."""
        return re.sub(r"\.[A-Za-z]+$", "", self.path).split("/")

    @property
    def has_boxes(self) -> bool:
        """Whether any row has been added to `boxes`."""
        return bool(len(self.boxes) or self._waiting_boxes)

    def add(self, photo: Photo) -> int:
        """Adds a photo with its boxes, and returns its number."""
        number = self._photo_count + len(self._waiting_photos)
        self._waiting_photos.append(photo._replace(boxes=()) if photo.boxes else photo)
        for box in photo.boxes:
            self.add_box(number, box)
        if len(self._waiting_photos) >= BATCH_ROWS:
            self._flush_photos()
        return number

    def add_box(self, photo: int, box: Box) -> None:
        """Adds a box to the photo that has this number."""
        self._waiting_boxes.append((photo, box))
        if len(self._waiting_boxes) >= BATCH_ROWS:
            self._flush_boxes()

    def add_pair(self, a: Photo, b: Photo, same: bool | None, fold: int = 0) -> None:
        """Adds two photos, and says whether they show the same person."""
        self.pairs.append(Pair(self.add(a), self.add(b), (str(a.name), str(b.name)), same, fold))

    def add_photos(
        self,
        names: Sequence[str],
        size: np.ndarray | None = None,
        split: Sequence[str] | None = None,
        identity: Sequence[str] | None = None,
    ) -> np.ndarray:
        """Adds N photos, with `Photo`'s fields as columns, and returns their numbers. `size` is (N, 2)."""
        self._flush_photos()
        return self._store_photos(names, self.locator.find(names), size, split, identity)

    def add_pack(self, pack: Pack, person: np.ndarray | int = 0, split: str = "") -> None:
        """Makes a pack's N pictures the only photos, numbered from 0. `person` is (N,) numbers of `people`."""
        rows = np.zeros(len(pack.keys), PHOTO_ROW)
        rows["file"], rows["identity"], rows["split"] = NOT_FOUND, person, self.splits[split]
        self.pack, self._photo_batches, self._photo_count = pack, [rows], len(rows)

    def add_boxes(
        self,
        photo: np.ndarray,
        box: np.ndarray | None,
        landmarks: np.ndarray | None = None,
        label: Sequence[str] | None = None,
        flaw: np.ndarray | None = None,
        identity: Sequence[str] | None = None,
        attributes: Mapping[str, Values] | None = None,
    ) -> None:
        """Adds N boxes as columns.

        Args:
            photo: (N,) numbers from `add_photos`.
            box: (N, 4). A row of NaN is no box; with landmarks, it gets a square around them.
            landmarks: (N, 10) x and y of the eyes, the nose and the mouth corners; NaN where absent.
            label: Each box's class.
            flaw: (N,) SOUND, INVALID or CROWD.
            identity: Each box's person, where a photo may show several.
            attributes: Further columns, by name. None and the empty text are absent values.
        """
        if len(self.boxes) > limits.FACES_PER_PHOTO * (self._photo_count + len(self._waiting_photos)):
            raise UserError(  # now, and not after millions more
                f"{self.path} has over {len(self.boxes):,} boxes on too few photos; the limit is "
                f"{limits.FACES_PER_PHOTO:,} on each. Check the annotations, or cut the photos up."
            )
        rows = np.zeros(len(photo), BOX_ROW)
        rows["photo"] = photo
        rows["box"] = np.nan if box is None else box
        rows["landmarks"] = np.nan if landmarks is None else landmarks
        rows["label"] = 0 if label is None else self.classes.of(plain_ids(label))
        rows["flaw"] = SOUND if flaw is None else flaw
        rows["identity"] = 0 if identity is None else self.people.of(plain_ids(identity))
        self.boxes.append(rows)
        self.attributes.append(len(rows), attributes or {})

    def finish(self) -> None:
        """Stores what is still waiting, and sets `photos`: a PHOTO_ROW for each photo that was added."""
        self._flush_photos()
        self._flush_boxes()
        self.photos = np.concatenate([np.empty(0, PHOTO_ROW), *self._photo_batches])
        self._photo_batches = []
        if len(self.people) > 1:
            self._name_people_by_their_boxes()

    def _name_people_by_their_boxes(self) -> None:
        """A photo that names nobody is the person's whom all of its boxes name."""
        lowest = np.full(len(self.photos), len(self.people), np.int32)
        highest = np.zeros(len(self.photos), np.int32)
        for rows in self.boxes.chunks() if not self.photos["identity"].all() else ():
            np.minimum.at(lowest, rows["photo"], rows["identity"])
            np.maximum.at(highest, rows["photo"], rows["identity"])
        is_named = (self.photos["identity"] == 0) & (lowest == highest)
        self.photos["identity"][is_named] = highest[is_named]

    def _store_photos(
        self,
        names: Sequence[str],
        files: np.ndarray,
        size: np.ndarray | None,
        split: Sequence[str] | None,
        identity: Sequence[str] | None,
    ) -> np.ndarray:
        numbers = self._photo_count + np.arange(len(names))
        rows = np.zeros(len(names), PHOTO_ROW)
        rows["file"] = files
        rows["size"] = 0 if size is None else np.nan_to_num(size, posinf=0).clip(0)
        rows["split"] = 0 if split is None else self.splits.of(split)
        rows["identity"] = 0 if identity is None else self.people.of(plain_ids(identity))
        self.missing.update((int(numbers[at]), names[at]) for at in np.flatnonzero(files == NOT_FOUND).tolist())
        self._photo_batches.append(rows)
        self._photo_count += len(rows)
        if len(self.missing) > max(_MOST_MISSING, self._photo_count / 2):
            raise UserError(
                f"{self.path}: {len(self.missing):,} of the first {self._photo_count:,} photos are missing; for one, "
                f"{next(iter(self.missing.values()))}. Check that the names lead to the photos from that folder, or "
                "cut the lists down to the photos you have."
            )
        return numbers

    def _flush_photos(self) -> None:
        photos, self._waiting_photos = self._waiting_photos, []
        if not photos:
            return
        names = [photo.name if isinstance(photo.name, str) else "" for photo in photos]
        files = np.array([NOT_FOUND if isinstance(photo.name, str) else photo.name.id for photo in photos])
        for spellings in (names, [photo.other_name for photo in photos]):
            left = [at for at in np.flatnonzero(files == NOT_FOUND).tolist() if spellings[at]]
            files[left] = self.locator.find([spellings[at] for at in left])
        sizes = np.array([photo.size for photo in photos], np.float64)
        self._store_photos(names, files, sizes, [p.split for p in photos], [p.identity for p in photos])

    def _flush_boxes(self) -> None:
        waiting, self._waiting_boxes = self._waiting_boxes, []
        if not waiting:
            return
        boxes = [box for _, box in waiting]
        stated = [box.attributes or {} for box in boxes]
        names = dict.fromkeys(name for attributes in stated for name in attributes)
        people = [as_text(attributes.get("identity")) for attributes in stated] if "identity" in names else None
        names.pop("identity", None)
        marked = any(box.keypoints for box in boxes)
        self.add_boxes(
            photo=np.array([photo for photo, _ in waiting]),
            box=np.array([box.box for box in boxes], np.float64),
            landmarks=np.array([self._landmarks(box) for box in boxes], np.float64) if marked else None,
            label=[box.label for box in boxes],
            flaw=np.array([box.flaw for box in boxes]),
            identity=people,
            attributes={name: [each.get(name) for each in stated] for name in self.attributes.admit(names)},
        )

    def _landmarks(self, box: Box) -> Sequence[float]:
        if not box.keypoints:
            return NO_LANDMARKS
        landmarks = five_landmarks(box.keypoints)
        if landmarks is None:
            self.lost_keypoints[f"its {len(box.keypoints)} keypoints do not name eyes, nose and mouth corners"] += 1
        return landmarks or NO_LANDMARKS
