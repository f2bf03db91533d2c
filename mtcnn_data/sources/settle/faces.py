"""A source's faces, from the boxes of all its label files."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from mtcnn_data.core import arrow, limits
from mtcnn_data.core.errors import UserError
from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.attributes import AttributeColumns
from mtcnn_data.sources.columns import FLAW
from mtcnn_data.sources.face_list import FACE_ROW, FaceList
from mtcnn_data.sources.labels import Codes, Labels
from mtcnn_data.sources.photo import OTHER_CLASS, SOUND
from mtcnn_data.sources.settle.classes import (
    class_counts,
    class_flaws,
    face_classes,
    lone_unnamed_classes,
    report_classes,
)
from mtcnn_data.sources.settle.photos import PhotoList, people_of
from mtcnn_data.sources.settle.placing import FilePlacer, Refuse
from mtcnn_data.sources.settle.repeats import Conflict, repeated_rows
from mtcnn_data.sources.spill import SpilledArray

CLASS_COLUMN = "class"


class FaceSettler:
    """Settles the boxes of one source, a label file at a time.

    Args:
        place: The dataset's folder, for messages.
        photos: The source's photos. Their facts are used where they are known.
        people: The source's numbers for people.
        is_own: Whether these are a user's own labels, and not a public dataset's.
        refuse: Is told of each file whose labels do not fit their photos.
    """

    def __init__(
        self, place: str, photos: PhotoList, people: Codes, settings: LabelSettings, is_own: bool, refuse: Refuse
    ) -> None:
        self._place = place
        self._photos = photos
        self._people = people
        self._settings = settings
        self._is_own = is_own
        self._refuse = refuse
        self._rows = SpilledArray(FACE_ROW)
        self._photo_row = np.full(len(photos.ids), -1, np.int32)
        self._is_unfit = np.zeros(len(photos.ids), bool)
        self._notes: list[str] = []

    def settle(self, label_files: Sequence[Labels]) -> FaceList:
        """Raises UserError where no class is a face, a photo has too many, or two files disagree about one."""
        classes = class_counts(label_files)
        used_classes = face_classes(classes, self._settings.classes, self._place)
        if not self._settings.classes:
            used_classes |= lone_unnamed_classes(label_files)
        self._notes += report_classes(classes, used_classes, self._settings.classes, self._place)

        # Rows are sorted by twice their photo's row, and one more for an unused class. -1 is a row without a box.
        keys = np.empty(sum(len(labels.boxes) for labels in label_files), np.int32)
        for labels, photo_rows in zip(label_files, self._photos.rows, strict=True):
            if labels.has_boxes:
                self._add_file(labels, photo_rows, used_classes, keys)
        order, count = self._sorted(keys)
        self._check_count(count)
        if self._is_own and len(label_files) > 1 and len(repeats := self._repeats(label_files, order, count)):
            self._notes.append(f"{len(repeats):,} boxes that a second label file repeats count once")
            keys[repeats] = -1
            order, count = self._sorted(keys)
        face_count = self._count(keys[keys % 2 == 0])

        attributes = self._attributes(label_files)
        if len(classes) > 1:
            attributes[CLASS_COLUMN] = _class_column(label_files)
        return FaceList(self._rows, order, count, face_count, attributes, self._photo_row, self._is_unfit, self._notes)

    def _add_file(self, labels: Labels, photo_rows: np.ndarray, used_classes: set[str], keys: np.ndarray) -> None:
        placer = FilePlacer(labels, photo_rows, self._photos.files, self._settings, self._is_own, self._place)
        people = people_of(labels, self._people)
        flaw_of_class = class_flaws(list(labels.classes), used_classes)
        for rows in labels.boxes.chunks():
            flaw, photo = flaw_of_class[rows["label"]], photo_rows[rows["photo"]]
            is_face = flaw != OTHER_CLASS
            placed = placer.place(rows, is_face)
            placed.faces[flaw != SOUND, FLAW] = flaw[flaw != SOUND]

            numbers = len(self._rows) + np.arange(len(rows))
            keys[numbers] = np.where(placed.has_box & (photo >= 0), 2 * photo + np.where(is_face, 0, 1), -1)
            is_photo_row = ~placed.has_box & (photo >= 0)
            self._photo_row[photo[is_photo_row]] = numbers[is_photo_row]

            settled = np.empty(len(rows), FACE_ROW)
            settled["face"] = placed.faces
            settled["identity"] = people[rows["identity"]]
            self._rows.append(settled)
        placer.check(self._refuse)
        self._is_unfit[photo_rows[placer.is_unfit]] = True
        self._notes += placer.notes()

    def _sorted(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`FaceList.order` and `FaceList.count`."""
        order = keys.argsort(kind="stable").astype(np.int32)[np.count_nonzero(keys < 0) :]
        return order, self._count(keys[keys >= 0])

    def _count(self, keys: np.ndarray) -> np.ndarray:
        return np.bincount(keys // 2, minlength=len(self._photos.ids)).astype(np.int32)

    def _check_count(self, count: np.ndarray) -> None:
        if count.max(initial=0) > limits.FACES_PER_PHOTO:
            raise UserError(
                f"{self._place}: {self._photos.files.image[count.argmax()]} has {count.max():,} faces; "
                f"the limit is {limits.FACES_PER_PHOTO:,}. Check the annotations, or cut the photo up."
            )

    def _repeats(self, label_files: Sequence[Labels], order: np.ndarray, count: np.ndarray) -> np.ndarray:
        file_ends = np.cumsum([len(labels.boxes) for labels in label_files])
        try:
            return repeated_rows(self._rows, order, count, file_ends)
        except Conflict as conflict:
            one, other = (label_files[number].path or "the files of each photo" for number in conflict.files)
            image = self._photos.files.image[conflict.photo]
            raise UserError(
                f"{self._place}: {one} and {other} put different boxes on one face of {image}. "
                "Name the one to use as the SOURCE, or move the other away."
            ) from None

    def _attributes(self, label_files: Sequence[Labels]) -> dict[str, pa.Array]:
        attributes = AttributeColumns()
        for labels in label_files:
            attributes.extend(labels.attributes)
        columns = attributes.take_columns()
        if attributes.left_out:
            self._notes.append(f"some columns are too many or too large to keep, such as `{attributes.left_out}`")
        return columns


def _class_column(label_files: Sequence[Labels]) -> pa.Array:
    names, codes = Codes(), []
    for labels in label_files:
        code_of_class = names.of(list(labels.classes))
        codes += [code_of_class[rows["label"]] for rows in labels.boxes.chunks()]
    return arrow.array(arrow.Coded(list(names), np.concatenate(codes)), pa.string())
