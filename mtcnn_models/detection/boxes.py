"""Scores and boxes, between the nets."""

import numpy as np

from mtcnn_data.core import geometry
from mtcnn_data.windows.overlap import paired_box_iou
from mtcnn_models.detection.faces import Faces

VOTE_IOU = 0.5
SUREST_VOTE = 0.995  # higher scores weigh no more than this one


def odds(scores: np.ndarray) -> np.ndarray:
    """`score / (1 - score)`, kept finite and above 0."""
    return scores.clip(1e-9) / (1 - scores).clip(1e-9)


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    """Scores from log-odds, without overflow."""
    return np.exp(-np.logaddexp(0, -log_odds))


def is_valid(boxes: np.ndarray) -> np.ndarray:
    """A poorly trained net can turn a box inside out, or send it to infinity."""
    return (geometry.sides(boxes) >= 1).all(axis=1) & (np.abs(boxes) < 1e7).all(axis=1)


def box_voting(faces: Faces, winners: np.ndarray, add_odds: bool = False) -> Faces:
    """Each winner of suppression becomes the mean of the boxes that agree with it, weighted by their odds.

    With `add_odds`, its own odds become the sum of theirs.
    """
    agrees = paired_box_iou(faces.boxes, faces.boxes[winners]) > VOTE_IOU
    weights = np.where(agrees, odds(faces.scores.clip(max=SUREST_VOTE)), 0)
    totals = np.bincount(winners, weights, len(faces))

    def mean(values: np.ndarray) -> np.ndarray:
        sums = np.zeros(values.shape)
        np.add.at(sums, winners, weights[:, None] * values)
        return sums[winners] / totals[winners, None]

    scores = totals[winners] / (1 + totals[winners]) if add_odds else faces.scores
    return Faces(mean(faces.boxes), scores, mean(faces.landmarks.reshape(-1, 10)).reshape(-1, 5, 2))
