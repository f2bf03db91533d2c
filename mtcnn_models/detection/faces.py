"""What a detector gives: the faces of one photo."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np

from mtcnn_data.core import geometry, limits
from mtcnn_data.core.errors import UserError
from mtcnn_data.images.align import cut_aligned
from mtcnn_models.detection.photos import PhotoLike, as_picture


# Not a tuple: `boxes, scores, landmarks = faces` fits a photo of three faces, and must then fail on first use.
@dataclass(frozen=True, eq=False)
class Face:
    """One face, in pixels of the upright photo.

    Attributes:
        box: (4,): x1, y1, x2, y2.
        score: From 0 to 1.
        landmarks: (5, 2): x and y of the eyes, the nose and the mouth's corners. NaN if the nets learnt none.
    """

    box: np.ndarray
    score: float
    landmarks: np.ndarray


@dataclass(frozen=True, eq=False)
class Faces:
    """The faces of one photo, best first, in pixels of the upright photo.

    It is a collection: `len(faces)` counts the faces, `faces[0]` and iteration give each as a `Face`, and a slice,
    a mask or a list of indices gives `Faces` again.

    Attributes:
        boxes: (N, 4): x1, y1, x2, y2. A box may reach outside the photo.
        scores: (N,), from 0 to 1.
        landmarks: (N, 5, 2): x and y of the left eye, right eye, nose, and left and right corner of the mouth, where
            left is the picture's left. All NaN if the nets learnt no landmarks.
    """

    boxes: np.ndarray
    scores: np.ndarray
    landmarks: np.ndarray

    @classmethod
    def without_landmarks(cls, boxes: np.ndarray, scores: np.ndarray) -> "Faces":
        """Faces whose landmarks are all NaN."""
        return cls(boxes, scores, np.full((len(boxes), 5, 2), np.nan, np.float32))

    def crops(self, photo: PhotoLike, size: int = 112, aligned: bool = True) -> np.ndarray:
        """Cuts each face out of the photo in which it was found.

        Args:
            photo: In any form that `Detector` takes for one photo.
            size: The crops' side in pixels.
            aligned: Whether to turn and scale each face onto the ArcFace template, as published face embedders expect.
                Otherwise a crop shows the upright square about the face's box.

        Returns:
            (N, size, size, 3) uint8. The colours keep the order of an array or tensor, and are otherwise RGB.

        Raises:
            UserError: Aligned crops are asked for, and a face has no landmarks.
        """
        if not isinstance(size, int | np.integer) or not 1 <= size <= limits.CROP_SIZE:
            raise UserError(f"`size` is a crop's side: a whole number from 1 to {limits.CROP_SIZE}, not {size!r}.")
        picture = as_picture(photo)
        if not self:
            return np.empty((0, size, size, 3), np.uint8)
        if not aligned:
            return picture.cut(geometry.squares(self.boxes), int(size))
        spread = np.ptp(self.landmarks, axis=1).max(axis=1)  # in pixels; NaN without landmarks
        if not (spread >= 1).all():
            raise UserError(
                "These faces have no landmarks to align them by. Give aligned=False for squares about their boxes, "
                "or detect with weights that learnt landmarks."
            )
        return cut_aligned(picture, int(size), self.landmarks, "arcface")

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[Face]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int | np.integer) -> Face: ...

    @overload
    def __getitem__(self, index: slice | Sequence[int] | np.ndarray) -> "Faces": ...

    def __getitem__(self, index: int | np.integer | slice | Sequence[int] | np.ndarray) -> "Face | Faces":
        scores = self.scores[index]
        if np.ndim(scores) == 0:
            return Face(self.boxes[index], float(scores), self.landmarks[index])
        return Faces(self.boxes[index], np.asarray(scores), self.landmarks[index])
