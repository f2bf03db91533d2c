"""A linear correction of a detector's boxes towards a user's, from each face's size and pose.

It is linear in O-Net's outputs, so it folds into O-Net's last layer, and changes neither scores nor landmarks.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from mtcnn_data.core import geometry
from mtcnn_data.windows.overlap import match
from mtcnn_models.cascade.relabel import SAME_FACE_IOU
from mtcnn_models.detection.faces import Faces
from mtcnn_models.detection.stages import Stages
from mtcnn_models.evaluation.boxes import ScoredPhoto
from mtcnn_models.mtcnn.net import ONet
from mtcnn_models.proposal.settings import ProposalScoring

_FEATURES = 6
_NOSE = 2
_LEAST_FACES = 20  # fewer cannot tell a convention from chance
_RIDGE = 0.1  # with few faces, it keeps the correction close to a constant one
_USUAL_ERROR = 0.1  # of a box's side; a face with a larger one counts for less
_ROUNDS = 5


def fit_correction(photos: Sequence[ScoredPhoto]) -> np.ndarray:
    """The (6, 4) matrix that takes a found face's features to the distances from its edges to its label's."""
    rows = []
    for photo in photos:
        labelled = photo.labels.boxes[~photo.labels.is_crowd]
        best, ious = match(labelled, photo.faces.boxes.astype(np.float64))
        found = photo.faces[best[ious >= SAME_FACE_IOU]]
        pixels = np.hstack([_features(found.boxes, found.landmarks), labelled[ious >= SAME_FACE_IOU] - found.boxes])
        rows += list(pixels / geometry.sides(found.boxes).max(axis=1, keepdims=True))
    correction = np.zeros((_FEATURES, 4))
    if len(rows) < _LEAST_FACES:
        return correction
    features, distances = np.hsplit(np.array(rows), [_FEATURES])
    weights = np.ones((len(rows), 1))
    for _ in range(_ROUNDS):
        weighted = (weights * features).T
        correction = np.linalg.solve(weighted @ features + _RIDGE * np.eye(_FEATURES), weighted @ distances)
        errors = np.linalg.norm(features @ correction - distances, axis=1, keepdims=True)
        weights = _USUAL_ERROR / errors.clip(_USUAL_ERROR)
    return correction


def with_correction(photos: Sequence[ScoredPhoto], correction: np.ndarray) -> list[ScoredPhoto]:
    """Very nearly the results that the detector would give after `store_correction`."""

    def moved(faces: Faces) -> Faces:
        return replace(faces, boxes=faces.boxes + _features(faces.boxes, faces.landmarks) @ correction)

    return [photo._replace(faces=moved(photo.faces), candidates=moved(photo.candidates)) for photo in photos]


def store_correction(stages: Stages, correction: np.ndarray) -> None:
    """Changes the rows of O-Net's last layer that give the box."""
    first_scoring, onet = stages.scoring[0], stages.nets[-1]
    assert isinstance(onet, ONet)
    share = first_scoring.onet_box_share if isinstance(first_scoring, ProposalScoring) else 1
    if not share:
        return

    def change(boxes: np.ndarray, landmarks: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(_features(boxes, landmarks.reshape(-1, 5, 2)) @ correction / share)

    _, box_weights, landmark_weights = onet.heads.weight.data.T.split(onet.widths, dim=1)
    _, box_bias, landmark_bias = onet.heads.bias.data[None].split(onet.widths, dim=1)
    box_weights += change(box_weights.numpy(), landmark_weights.numpy())
    box_bias += change(box_bias.numpy() + np.array([0, 0, 1, 1]), landmark_bias.numpy())  # offsets from the window


def _features(boxes: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """(N, 6): each box's sides, and where its nose and the mean of its landmarks lie from its centre, if it has any."""
    offsets = np.nan_to_num(landmarks - geometry.centres(boxes)[:, None])
    return np.hstack([geometry.sides(boxes), offsets[:, _NOSE], offsets.mean(axis=1)])
