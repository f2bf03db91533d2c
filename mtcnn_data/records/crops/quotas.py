"""Which faces give crops, and how many of each kind."""

import numpy as np

from mtcnn_data.core import geometry
from mtcnn_data.core.arrays import ranges
from mtcnn_data.core.geometry import KINDS, LANDMARK, NEGATIVE, PART, POSITIVE
from mtcnn_data.records.crops.settings import CropSettings
from mtcnn_data.records.kind import Quotas
from mtcnn_data.sources.columns import FLAW, LANDMARKS, AnnotatedPhotos
from mtcnn_data.sources.photo import OTHER_CLASS, Skip
from mtcnn_data.sources.usable import reasons_left_out


def crop_quotas(photos: AnnotatedPhotos, settings: CropSettings) -> tuple[Quotas, list[Skip]]:
    """A row for each usable face, and after a photo's faces one for its background. And what is left out."""
    photo = np.repeat(np.arange(len(photos)), photos.count)
    index = _index_within(photos.count)
    gives_boxes = np.array([origin.role != "landmarks" for origin in photos.origins])[photos.source]
    reasons = reasons_left_out(photos.faces, settings.min_face, needs_landmarks=~gives_boxes[photo])
    sides = geometry.sides(photos.faces)
    skipped = [
        photos.skip(photo[at], reasons[at], "{:g}x{:g}".format(*sides[at]), index[at])
        for at in np.flatnonzero(reasons != "")
    ]

    usable = np.flatnonzero(reasons == "")
    counts = np.zeros((len(usable), len(KINDS)), np.int64)
    for kind, count in ((NEGATIVE, settings.negatives), (POSITIVE, settings.positives), (PART, settings.parts)):
        counts[gives_boxes[photo[usable]], kind] = count
    counts[np.isfinite(photos.faces[usable, LANDMARKS.start]), LANDMARK] = settings.landmarks
    counts = _shared_in_crowds(counts, np.bincount(photo[usable], minlength=len(photos)), settings.crowd)

    is_faceless = np.bincount(photo[photos.faces[:, FLAW] != OTHER_CLASS], minlength=len(photos)) == 0
    skipped += [photos.skip(row, "no landmarks") for row in np.flatnonzero(is_faceless & ~gives_boxes).tolist()]
    background = np.zeros((len(photos), len(KINDS)), np.int64)
    background[gives_boxes, NEGATIVE] = settings.background
    background[gives_boxes & is_faceless, NEGATIVE] += settings.negatives

    photo = np.concatenate([photo[usable], np.arange(len(photos))])
    face = np.concatenate([index[usable], np.full(len(photos), -1)])
    counts = np.concatenate([counts, background])
    wanted = np.flatnonzero(counts.any(axis=1))
    wanted = wanted[photo[wanted].argsort(kind="stable")]
    return Quotas(photo[wanted], face[wanted], counts[wanted]), skipped


def _index_within(faces_per_photo: np.ndarray) -> np.ndarray:
    """Each face's index among its photo's."""
    return ranges(np.zeros_like(faces_per_photo), faces_per_photo)


def _shared_in_crowds(counts: np.ndarray, faces_per_photo: np.ndarray, crowd: int) -> np.ndarray:
    """In a photo of more than `crowd` faces, the counts of `crowd` faces are dealt out evenly among them all."""
    rank = _index_within(faces_per_photo)[:, None]
    among = np.repeat(faces_per_photo, faces_per_photo)[:, None]
    total = counts * np.minimum(among, crowd)
    return total * (rank + 1) // among - total * rank // among
