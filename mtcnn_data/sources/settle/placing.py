"""Puts the boxes of one label file on their photos, and checks that they fit."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from mtcnn_data.core import limits
from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.labels import Labels
from mtcnn_data.sources.settle import conventions, coordinates
from mtcnn_data.sources.settle.conventions import LAYOUT_WORDS, UNIT_WORDS
from mtcnn_data.sources.survey import PhotoFiles

Refuse = Callable[[str], None]  # is told why labels cannot be used, and usually raises UserError
_MOST_FAILING = 0.5


class FilePlacer:
    """Places a label file's boxes a chunk at a time, and counts those that fail.

    Args:
        labels: The file.
        photo_rows: For each photo that it names, the row in `files`, or -1.
        files: The source's photos. Their facts are used where they are known.
        is_own: Whether these are a user's own labels, and not a public dataset's.
        folder: The dataset's folder, for messages.

    Attributes:
        is_unfit: For each photo that the file names, whether its shape is not the stated one, so that nothing fits it.
    """

    def __init__(
        self,
        labels: Labels,
        photo_rows: np.ndarray,
        files: PhotoFiles,
        settings: LabelSettings,
        is_own: bool,
        folder: str,
    ) -> None:
        self._labels = labels
        self._photo_rows = photo_rows
        self._images = files.image
        self._is_own = is_own
        self._place = f"{folder}/{labels.path}".rstrip("/")

        facts = np.zeros(len(photo_rows), files.facts.dtype)
        facts[photo_rows >= 0] = files.facts[photo_rows[photo_rows >= 0]]
        self._frames = coordinates.frames(labels.photos["size"], facts, is_own, settings.sizes)
        self._units = conventions.units(labels, self._frames, self._place)
        self._layout = conventions.layout(labels, self._frames, self._units, settings.boxes, is_own, self._place)
        self.is_unfit = self._frames.is_unfit & (self._units == "pixels")

        self._judged = 0
        self._failing = 0
        self._failing_photo = -1
        self._lost_keypoints = Counter(labels.lost_keypoints)

    def place(self, rows: np.ndarray, is_face: np.ndarray) -> coordinates.Placed:
        """Converts some of the file's `BOX_ROW`s. Only those that are faces are checked."""
        placed = coordinates.place(rows, self._frames, self._layout, self._units, self._is_own)
        fails = placed.fails & is_face
        self._judged += int((placed.is_judged & is_face).sum())
        self._failing += int(fails.sum())
        if fails.any():
            self._failing_photo = rows["photo"][fails.argmax()]
        self._lost_keypoints.update(placed.lost_landmarks)
        return placed

    def check(self, refuse: Refuse) -> None:
        """Refuses the file if many of its photos have another shape than it states, or most of its boxes fail."""
        frames = self._frames
        if self.is_unfit.sum() > limits.BAD_PHOTO_SHARE * frames.is_read.sum():
            at = self.is_unfit.argmax()
            stated, real = ("{:g}x{:g}".format(*size[at]) for size in (frames.stated_size, frames.size))
            refuse(
                f"{self._place} states a width and height of {stated} for {self._image(at)}, which is {real}. If the "
                "photos were resized to another shape after labelling, add --sizes stretch. If the stated sizes are "
                "wrong and the boxes are right, add --sizes ignore. If the photos were cropped or turned, use the "
                "originals."
            )
        elif self._failing > _MOST_FAILING * self._judged:
            cure = " If the sizes that it states are wrong, add --sizes ignore." if frames.is_resized.any() else ""
            refuse(
                f"{self._place}: {self._failing:,} of {self._judged:,} boxes run backwards or lie mostly outside their "
                f"photos, as on {self._image(self._failing_photo)}. They were read as {LAYOUT_WORDS[self._layout]}, in "
                f"{UNIT_WORDS[self._units]}. Check that against the file, and that the photos have not been resized "
                f"since they were labelled.{cure}"
            )

    def notes(self) -> list[str]:
        """What was changed or left out, for the summary."""
        notes = []
        if resized := self._count(self._frames.is_resized & ~self.is_unfit):
            notes.append(f"{resized:,} photos have been resized since they were labelled, and their boxes are scaled")
        if turned := self._count(self._frames.orientation > 1):
            notes.append(f"{turned:,} photos were labelled without their EXIF turn, and their boxes are turned too")
        if self._units != "pixels" and not self._labels.units:
            notes.append(f"the coordinates are taken as {UNIT_WORDS[self._units]}")
        for reason, count in (+self._lost_keypoints).items():
            notes.append(f"the keypoints of {count:,} boxes are left out, since {reason}")
        return [f"{self._labels.path or 'its labels'}: {note}" for note in notes]

    def _count(self, applies: np.ndarray) -> int:
        return len(set(self._photo_rows[applies & self._frames.is_read].tolist()))

    def _image(self, photo: int) -> str:
        return self._images[self._photo_rows[photo]]
