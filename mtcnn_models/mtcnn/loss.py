"""The three losses of P-Net, R-Net and O-Net. Each is a mean over the rows that have its target."""

import torch
from torch import Tensor
from torch.nn import functional as F

from mtcnn_data.core.geometry import LANDMARK, NEGATIVE, POSITIVE
from mtcnn_data.loaders.crops import CropBatch
from mtcnn_models.mtcnn.net import Outputs
from mtcnn_models.mtcnn.settings import NetSettings
from mtcnn_models.training.task import mean_of

_BOX_BETA = 0.05  # box errors below this share of the window's side count squared
_IOU_FOR_0, _IOU_FOR_1 = 0.4, 0.7  # the score's target rises from 0 to 1 between these


def losses(outputs: Outputs, batch: CropBatch, settings: NetSettings) -> dict[str, Tensor]:
    """The `score`, `box` and `landmarks` losses of a batch, each times its weight in the settings."""
    score_weight, box_weight, landmark_weight = settings.loss_weights
    score = _score_loss(outputs, batch, settings)
    box = mean_of(_regression_error(outputs.boxes, batch.boxes, settings, _BOX_BETA), batch.has_box)
    errors = _regression_error(outputs.landmarks, batch.landmarks, settings, settings.landmark_beta)
    landmarks = mean_of(errors, batch.has_landmarks)
    return {"score": score_weight * score, "box": box_weight * box, "landmarks": landmark_weight * landmarks}


def offset_iou(offsets: Tensor, others: Tensor) -> Tensor:
    """(N,) IoUs of two sets of (N, 4) boxes, both given as offsets from the same windows."""
    window = offsets.new_tensor([0, 0, 1, 1])
    a, b = offsets + window, others + window
    shared = _area(a[:, :2].maximum(b[:, :2]), a[:, 2:].minimum(b[:, 2:]))
    union = _area(a[:, :2], a[:, 2:]) + _area(b[:, :2], b[:, 2:]) - shared
    return shared / union.clamp(min=1e-6)


def _area(top_left: Tensor, bottom_right: Tensor) -> Tensor:
    return (bottom_right - top_left).clamp(min=0).prod(dim=1)


def _score_loss(outputs: Outputs, batch: CropBatch, settings: NetSettings) -> Tensor:
    target = (batch.labels != NEGATIVE).float()
    weight = ((batch.labels == NEGATIVE) | (batch.labels == POSITIVE)).float()
    if settings.scores == "iou":  # parts are scored too, by how well the window and its regressed box fit the face
        window_iou = offset_iou(torch.zeros_like(batch.boxes), batch.boxes)
        regressed_iou = offset_iou(outputs.boxes.detach(), batch.boxes)
        ramp = ((window_iou + regressed_iou) / 2 - _IOU_FOR_0) / (_IOU_FOR_1 - _IOU_FOR_0)
        target = torch.where(batch.has_box, ramp.clamp(0, 1), target)
        weight = weight.masked_fill(batch.has_box, 1)
    weight = torch.where(batch.labels == LANDMARK, weight + settings.landmark_score, weight)

    loss = F.binary_cross_entropy_with_logits(outputs.log_odds, target, reduction="none")
    if settings.hard_share < 1:  # online hard example mining
        scored = weight > 0
        rank = torch.where(scored, loss.detach(), -1).argsort(descending=True).argsort()
        weight = weight.masked_fill(rank >= settings.hard_share * scored.sum(), 0)
    return mean_of(loss, weight)


def _regression_error(predicted: Tensor, target: Tensor, settings: NetSettings, beta: float) -> Tensor:
    if settings.regression == "squared":
        return (predicted - target).square().mean(dim=1)
    return F.smooth_l1_loss(predicted, target, reduction="none", beta=beta).mean(dim=1)
