"""Landmark error by pose, on the WIDER train photos that the bundled nets held out: profiles.py BIG [NAME=WEIGHTS ...]

The faces are those of 40 px and more that have RetinaFace's landmarks. In a profile the nose lies beyond both eyes. Its
eyes nearly coincide, so errors are shares of the face's side, not of the eye distance.
"""

import numpy as np
from common import header, row
from detectors import arguments, pixels

from mtcnn_data.core import geometry
from mtcnn_data.sources.columns import BOX, LANDMARKS
from mtcnn_data.sources.source import read_sources
from mtcnn_data.windows.overlap import match
from mtcnn_models import Detector
from mtcnn_models.evaluation.scoring_set import scoring_set

LEAST_HEIGHT = 40


def errors(detector, path, faces):
    """Each face's mean error, or NaN if it is not found at an IoU of 0.5."""
    found = detector(pixels(path))
    best, ious = match(faces, found.boxes.astype(float))
    hits = ious >= 0.5
    distances = np.linalg.norm(found.landmarks[best[hits]] - faces[hits, LANDMARKS].reshape(-1, 5, 2), axis=2)
    result = np.full(len(faces), np.nan)
    result[hits] = distances.mean(axis=1) / np.sqrt(geometry.sides(faces[hits, BOX]).prod(axis=1))
    return result


def summary(each):
    found = each[np.isfinite(each)]
    return f"{len(found)} of {len(each)}", f"{found.mean():.1%}" if len(found) else "-"


if __name__ == "__main__":
    big, named = arguments()
    detectors = {"Default": Detector(), "Classic nets": Detector("pyramid")}
    detectors |= {name: Detector(path) for name, path in named.items()}
    (source,) = read_sources(f"{big}/wider", "boxes")
    photos = source.photos(scoring_set(source, detectors["Default"], "val", 0).rows)
    labelled = [
        faces[np.isfinite(faces[:, LANDMARKS]).all(axis=1) & (geometry.sides(faces)[:, 1] >= LEAST_HEIGHT)]
        for faces in photos.each_faces()
    ]
    left_eye, right_eye, nose = np.concatenate(labelled)[:, LANDMARKS][:, 0:6:2].T
    is_profile = (nose - left_eye) * (nose - right_eye) > 0
    header("Detector", "Profiles found", "Their error", "Other faces found", "Their error")
    for label, detector in detectors.items():
        each = np.concatenate([errors(detector, *photo) for photo in zip(photos.location, labelled, strict=True)])
        row(label, *summary(each[is_profile]), *summary(each[~is_profile]))
