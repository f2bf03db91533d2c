"""Finds the face that a photo is of, whichever way the photo is turned."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mtcnn_data.core.errors import log
from mtcnn_data.images.align import TEMPLATES, TemplateName
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_models.comparison.enhance import enhance
from mtcnn_models.detection.detector import Detector
from mtcnn_models.detection.faces import Face
from mtcnn_models.detection.loading import PYRAMID

# Detector scores. Upside down, the bundled detector still finds most faces, but scores them under _SURE.
_SURE = 0.985
_LIKELY = 0.95  # needed in a turned photo: three more searches are three more chances of a false face
_CREDIBLE = 0.88
# Full profiles score as low as false faces do, but those are seldom both large and central.
_PROFILE = 0.8
_PROFILE_PROMINENCE = -0.9

# The smallest face of each pass, as a share of the short side. Large faces are far quicker to look for.
_FACE_SHARES = (1 / 4, 1 / 12, 1 / 100)
_MARGIN = 0.2  # of the short side; added in the first pass, since a face may fill the picture
_SEARCHED_FACE = 256  # a picture is shrunk until the smallest face of a pass has this many pixels at most
_PADDED_PIXELS = 16_000_000  # and until the margin cannot take it over the limit on photos
_ROTATIONS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}

_DISTANCE_WEIGHT = 2.5
_SCORE_WEIGHT = 0.3
_ALIGNED_SHARE = 0.85  # about this much of an aligned picture's side is the face


class Candidate(NamedTuple):
    """One detection, in the pixels of the picture that was searched."""

    landmarks: np.ndarray  # (5, 2)
    size: float  # the side of a square as large as its box
    score: float
    prominence: float  # see `prominence`


class Located(NamedTuple):
    """A photo's main face."""

    picture: LazyImage  # after `enhance`
    face: Candidate | None  # None if nothing was detected
    credible: bool  # false also for a detection that may well be no face, or a face that is not upright


def detected(picture: LazyImage, face: Face) -> Located:
    """Any face that the detector found in a picture, whether or not it is the main one."""
    candidate = Candidate(face.landmarks, _side(face.box), face.score, prominence=0)
    return Located(picture, candidate, face.score >= _CREDIBLE)


def locate_unless_aligned(
    detector: Detector, pictures: Sequence[LazyImage], templates: Sequence[TemplateName | None]
) -> list[Located]:
    """As `locate`, but a square picture that comes with the template that it was cut by is not searched."""
    known = [
        _already_aligned(picture, template) if template and picture.width == picture.height else None
        for picture, template in zip(pictures, templates, strict=True)
    ]
    searched = iter(locate(detector, [picture for picture, face in zip(pictures, known, strict=True) if not face]))
    return [face or next(searched) for face in known]


def _already_aligned(picture: LazyImage, template: TemplateName) -> Located:
    landmarks = TEMPLATES[template].points * picture.width
    return Located(picture, Candidate(landmarks, _ALIGNED_SHARE * picture.width, score=1, prominence=0), True)


def _side(box: np.ndarray) -> float:
    """Of a square as large as the box."""
    return math.sqrt((box[2] - box[0]) * (box[3] - box[1]))


def landmark_detector(weights: storage.Location | None, device: str | None) -> Detector:
    """The detector in `weights`. Without one that gives landmarks, the classic nets, whose scores this module knows."""
    detector = Detector(weights or PYRAMID, device=device)
    if detector.has_landmarks:
        return detector
    log.warning("The O-Net in %s learnt no landmarks, so the bundled detector aligns the faces.", weights)
    return Detector(PYRAMID, device=device)


def prominence(size: float, distance: float, score: float) -> float:
    """How likely a detection is to be the photo's subject, on a log scale.

    Args:
        size: The face's side, as a share of the picture's short side.
        distance: From the picture's centre to the face's, in the same unit.
        score: The detector's score. All sure faces count alike.
    """
    score = min(score, _SURE)
    return math.log(size) - _DISTANCE_WEIGHT * distance + _SCORE_WEIGHT * math.log(score / (1 - score))


def locate(detector: Detector, pictures: Sequence[LazyImage]) -> list[Located]:
    """Each picture's most prominent face. A picture without a sure face is also searched in its three other turns."""
    pictures = [enhance(picture) for picture in pictures]
    found = _search(detector, pictures, turns=0)
    turned = [False] * len(pictures)
    for turns in (2, 1, 3):
        unsure = [at for at, faces in enumerate(found) if _top_score(faces) < _SURE]
        for at, faces in zip(unsure, _search(detector, [pictures[at] for at in unsure], turns), strict=True):
            if _top_score(faces) > _top_score(found[at]):
                found[at] = faces
                turned[at] = True
    return [_choose(*parts) for parts in zip(pictures, found, turned, strict=True)]


def _top_score(faces: Sequence[Candidate]) -> float:
    return max((face.score for face in faces), default=0.0)


def _choose(picture: LazyImage, faces: Sequence[Candidate], turned: bool) -> Located:
    credible = [face for face in faces if face.score >= (_LIKELY if turned else _CREDIBLE)]
    if not credible and not turned:
        credible = [face for face in faces if face.score >= _PROFILE and face.prominence >= _PROFILE_PROMINENCE]
    return Located(picture, max(credible or faces, key=lambda face: face.prominence, default=None), bool(credible))


def _search(detector: Detector, pictures: Sequence[LazyImage], turns: int) -> list[list[Candidate]]:
    """Each picture's faces, from large to small, until no smaller face could be the most prominent."""
    found: list[list[Candidate]] = [[] for _ in pictures]
    pending = list(range(len(pictures)))
    for share in _FACE_SHARES:
        if not pending:
            break
        views = [_View(pictures[at], turns, share, detector.settings.min_face) for at in pending]
        detections = detector.by_stage([view.picture for view in views], [view.min_face for view in views])[-1]
        unsettled = []
        for at, view, faces in zip(pending, views, detections, strict=True):
            found[at] += map(view.candidate, faces.boxes, faces.scores, faces.landmarks)
            to_beat = prominence(share, 0, _SURE)  # the most that a smaller face could have
            settled = any(face.score >= _LIKELY and face.prominence >= to_beat for face in found[at])
            if not settled and not view.is_last:
                unsettled.append(at)
        pending = unsettled
    return found


class _View:
    """A picture as one pass shows it to the detector: shrunk, turned counter-clockwise by quarters, and padded."""

    def __init__(self, picture: LazyImage, turns: int, share: float, min_face: float) -> None:
        self._turns = turns
        self._short = min(picture.width, picture.height)
        self._centre = complex(picture.width, picture.height) / 2
        padded = share == _FACE_SHARES[0]
        smallest = max(min_face, share * self._short)
        self.is_last = smallest == min_face and not padded  # nothing smaller can be looked for

        self._scale = min(1.0, _SEARCHED_FACE / smallest)
        if padded:
            self._scale = min(self._scale, math.sqrt(_PADDED_PIXELS / (picture.width * picture.height)))
        pixels = picture.pixels
        if self._scale < 1:
            pixels = cv2.resize(pixels, None, fx=self._scale, fy=self._scale, interpolation=cv2.INTER_AREA)
        if turns:
            pixels = cv2.rotate(pixels, _ROTATIONS[turns])
        if padded:
            margin = round(_MARGIN * self._short * self._scale)
            pixels = cv2.copyMakeBorder(pixels, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
        self.picture = LazyImage(pixels)
        self.min_face = smallest * self._scale

    def candidate(self, box: np.ndarray, score: float, landmarks: np.ndarray) -> Candidate:
        """A detection in this view, moved back to the picture."""
        points = self._offsets(landmarks) + self._centre
        size = _side(box) / self._scale
        distance = abs(self._offsets(box.reshape(2, 2)).mean())
        rank = prominence(size / self._short, distance / self._short, float(score))
        return Candidate(np.column_stack([points.real, points.imag]), size, float(score), rank)

    def _offsets(self, points: np.ndarray) -> np.ndarray:
        """(N, 2) points of the view as offsets from the picture's centre, x + iy, so that a turn is a product."""
        offsets = points @ [1, 1j] - complex(self.picture.width, self.picture.height) / 2
        return offsets * 1j**self._turns / self._scale
