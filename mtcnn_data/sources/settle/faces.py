"""A source's faces, from the boxes of all its label files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from mtcnn_data.core import arrow, limits
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.attributes import AttributeColumns
from mtcnn_data.sources.columns import FACE_WIDTH, FLAW
from mtcnn_data.sources.labels import Codes, Labels
from mtcnn_data.sources.photo import OTHER_CLASS
from mtcnn_data.sources.settle import coordinates
from mtcnn_data.sources.settle.classes import face_classes, listed
from mtcnn_data.sources.settle.photos import PhotoList, people_of
from mtcnn_data.sources.settle.repeats import Conflict, repeated
from mtcnn_data.sources.spill import SpilledArray

FACE_ROW = np.dtype([("face", "f8", FACE_WIDTH), ("identity", "i4")])
CLASS_COLUMN = "class"
_MOST_FAILING = 0.5


@dataclass
class FaceList:
    """The settled boxes of a source's N photos.

    Attributes:
        rows: A FACE_ROW for every row of the label files, in their order.
        order: (F,) those of `rows` that are faces, photo after photo. In a photo, unused classes come last.
        count: (N,) how many each photo has.
        attributes: Users' own columns, with a row for each of `rows`.
        photo_row: (N,) the row that names the photo without giving a box, whose attributes are the photo's; or -1.
        is_unfit: (N,) whether the photo has another shape than its labels state, so that they cannot be placed.
        notes: For the summary.
    """

    rows: SpilledArray
    order: np.ndarray
    count: np.ndarray
    attributes: dict[str, pa.Array]
    photo_row: np.ndarray
    is_unfit: np.ndarray
    notes: list[str] = field(default_factory=list)


def class_counts(label_files: Sequence[Labels]) -> Counter[str]:
    """The number of boxes in each class."""
    counts = Counter[str]()
    for labels in label_files:
        if len(labels.classes) == 1:
            continue
        names = list(labels.classes)
        for rows in labels.boxes.chunks():
            has_box = ~(np.isnan(rows["box"]).all(axis=1) & np.isnan(rows["landmarks"]).all(axis=1))
            counts.update(dict(zip(names, np.bincount(rows["label"][has_box]).tolist(), strict=False)))
    return +counts


def needs_sizes(labels: Labels, settings: LabelSettings) -> bool:
    """Whether a file's boxes cannot be placed without every photo's size."""
    states_sizes = settings.sizes != "ignore" and bool(labels.photos["size"].any())
    return labels.has_boxes and (states_sizes or coordinates.has_fractions(labels))


class FaceSettler:
    """Settles the boxes of one source, a label file at a time.

    Args:
        place: The dataset's folder, for messages.
        photos: The source's photos. Their facts are used where they are known.
        label_files: All of its label files.
        people: The source's numbers for people.
        is_own: Whether these are a user's own labels, and not a public dataset's.
    """

    def __init__(
        self,
        place: str,
        photos: PhotoList,
        label_files: Sequence[Labels],
        people: Codes,
        settings: LabelSettings,
        is_own: bool,
    ) -> None:
        self._place, self._photos, self._label_files = place, photos, label_files
        self._people, self._settings, self._is_own = people, settings, is_own
        count = len(photos.ids)
        self._faces = FaceList(
            SpilledArray(FACE_ROW), np.empty(0), np.empty(0), {}, np.full(count, -1, np.int32), np.zeros(count, bool)
        )
        self.classes = class_counts(label_files)
        self._face_classes = face_classes(self.classes, settings.classes, place)
        self._class_names = Codes()
        self._class_codes: list[np.ndarray] = []
        # Each row's place in the order: twice its photo's row, and one more for an unused class. -1 for no face.
        self._keys = np.empty(sum(len(labels.boxes) for labels in label_files), np.int32)

    def settle(self) -> FaceList:
        """Raises UserError where a file's labels mostly fail, or two files disagree about a face."""
        faces, attributes = self._faces, AttributeColumns()
        self._note_classes()
        for labels, photo_rows in zip(self._label_files, self._photos.rows, strict=True):
            if labels.has_boxes:
                self._add_file(labels, photo_rows)
            attributes.extend(labels.attributes)
        self._put_in_order()
        if faces.count.max(initial=0) > limits.FACES_PER_PHOTO:
            raise UserError(
                f"{self._place}: {self._photos.files.image[faces.count.argmax()]} has {faces.count.max():,} faces; "
                f"the limit is {limits.FACES_PER_PHOTO:,}. Check the annotations, or cut the photo up."
            )
        if self._is_own and len(self._label_files) > 1:
            self._drop_repeats()
        faces.attributes = attributes.columns()
        if len(self.classes) > 1:
            classes = arrow.Coded(list(self._class_names), np.concatenate(self._class_codes))
            faces.attributes[CLASS_COLUMN] = arrow.array(classes, pa.string())
        return faces

    def _note_classes(self) -> None:
        used = {name: count for name, count in self.classes.items() if name in self._face_classes}
        unused = {name: count for name, count in self.classes.items() if name not in self._face_classes}
        if used:
            self._faces.notes.append(f"classes used as faces: {listed(used)}")
        if unused:
            why = "--classes does not name them" if self._settings.classes else "they are not named `face`"
            self._faces.notes.append(f"classes left out, since {why}: {listed(unused)}")
        if unused and not self._settings.classes:
            log.warning(
                "%s: leaving out the classes %s. To use any as faces, give --classes.", self._place, listed(unused)
            )

    def _add_file(self, labels: Labels, photo_rows: np.ndarray) -> None:
        faces, place = self._faces, f"{self._place}/{labels.path}".rstrip("/")
        is_listed = photo_rows >= 0
        facts = np.zeros(len(photo_rows), self._photos.files.facts.dtype)
        facts[is_listed] = self._photos.files.facts[photo_rows[is_listed]]
        frames = coordinates.frames(labels, facts, self._is_own, self._settings.sizes)
        fractions = coordinates.has_fractions(labels)
        layout = coordinates.layout(labels, frames, fractions, self._settings, place)
        is_unfit = frames.is_unfit & (not fractions)
        self._check_sizes(labels, frames, is_unfit, photo_rows, place)
        faces.is_unfit[photo_rows[is_unfit]] = True

        people, classes = people_of(labels, self._people), self._class_names.of(list(labels.classes))
        is_face_class = np.array([name in self._face_classes for name in labels.classes])
        judged = failing = 0
        example = -1
        for rows in labels.boxes.chunks():
            placed = coordinates.place(rows, frames, layout, fractions, self._is_own)
            is_face, photo = is_face_class[rows["label"]], photo_rows[rows["photo"]]
            placed.faces[~is_face, FLAW] = OTHER_CLASS
            numbers = len(faces.rows) + np.arange(len(rows))
            self._keys[numbers] = np.where(placed.has_box & (photo >= 0), 2 * photo + ~is_face, -1)
            is_photo_row = ~placed.has_box & (photo >= 0)
            faces.photo_row[photo[is_photo_row]] = numbers[is_photo_row]
            settled = np.empty(len(rows), FACE_ROW)
            settled["face"], settled["identity"] = placed.faces, people[rows["identity"]]
            faces.rows.append(settled)
            if len(self.classes) > 1:
                self._class_codes.append(classes[rows["label"]])
            judged += int((placed.is_judged & is_face).sum())
            failing += int((placed.fails & is_face).sum())
            example = photo[placed.fails.argmax()] if placed.fails.any() else example
            labels.lost_keypoints["its landmarks are 0..1, beside boxes in pixels"] += placed.lost_landmarks

        if failing > _MOST_FAILING * judged:
            cure = " If the sizes that it states are wrong, add --sizes ignore." if (frames.scale != 1).any() else ""
            raise UserError(
                f"{place}: {failing:,} of {judged:,} boxes run backwards or lie mostly outside their photos, as on "
                f"{self._photos.files.image[example]}. They were read as {_LAYOUT_WORDS[layout]}, in "
                f"{'fractions of the photo' if fractions else 'pixels'}. Check that against the file, and that the "
                f"photos have not been resized since they were labelled.{cure}"
            )
        name = labels.path or "its labels"
        for reason, count in (+labels.lost_keypoints).items():
            faces.notes.append(f"{name}: the keypoints of {count:,} boxes are left out, since {reason}")
        if fractions and not labels.units:
            faces.notes.append(f"{name}: the coordinates are taken as fractions of each photo's size")

    def _check_sizes(
        self, labels: Labels, frames: coordinates.Frames, is_unfit: np.ndarray, photo_rows: np.ndarray, place: str
    ) -> None:
        if is_unfit.sum() > limits.BAD_PHOTO_SHARE * frames.is_read.sum():
            at = is_unfit.argmax()
            stated, real = ("{:g}x{:g}".format(*size) for size in (labels.photos["size"][at], frames.size[at]))
            raise UserError(
                f"{place} states a width and height of {stated} for {self._photos.files.image[photo_rows[at]]}, which "
                f"is {real}. If the photos were resized to another shape after labelling, add --sizes stretch. If the "
                "stated sizes are wrong and the boxes are right, add --sizes ignore. If the photos were cropped or "
                "turned, use the originals."
            )
        changes = {
            "have been resized since they were labelled, and their boxes are scaled to fit": (frames.scale != 1).any(
                axis=1
            )
            & ~is_unfit,
            "were labelled without their EXIF turn, and their boxes are turned with them": frames.orientation > 1,
        }
        for change, applies in changes.items():
            if count := len(np.unique(photo_rows[applies & frames.is_read])):
                self._faces.notes.append(f"{labels.path or 'its labels'}: {count:,} photos {change}")

    def _put_in_order(self) -> None:
        keys, faces = self._keys, self._faces
        faces.order = keys.argsort(kind="stable").astype(np.int32)[np.count_nonzero(keys < 0) :]
        faces.count = np.zeros(len(faces.is_unfit), np.int32)
        np.add.at(faces.count, keys[keys >= 0] // 2, 1)

    def _drop_repeats(self) -> None:
        faces = self._faces
        ends = np.cumsum([len(labels.boxes) for labels in self._label_files])
        labelled = np.flatnonzero(faces.count)
        first = (np.cumsum(faces.count) - faces.count)[labelled]
        lowest, highest = (ends.searchsorted(f.reduceat(faces.order, first), "right") for f in (np.minimum, np.maximum))
        is_shared, repeats = lowest != highest, 0
        for photo, start in zip(labelled[is_shared].tolist(), first[is_shared].tolist(), strict=True):
            rows = faces.order[start : start + faces.count[photo]]
            try:
                is_repeat = repeated(faces.rows.take(rows)["face"], ends.searchsorted(rows, "right"))
            except Conflict as conflict:
                one, other = (self._label_files[number].path or "the files of each photo" for number in conflict.args)
                raise UserError(
                    f"{self._place}: {one} and {other} put different boxes on one face of "
                    f"{self._photos.files.image[photo]}. Name the one to use as the SOURCE, or move the other away."
                ) from None
            self._keys[rows[is_repeat]] = -1
            repeats += int(is_repeat.sum())
        if repeats:
            self._put_in_order()
            faces.notes.append(f"{repeats:,} boxes that a second label file repeats count once")


_LAYOUT_WORDS = {"corners": "x1 y1 x2 y2", "xywh": "x y w h", "centres": "a centre with w h"}
