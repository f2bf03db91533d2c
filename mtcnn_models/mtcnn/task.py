"""What P-Net, R-Net and O-Net learn: a score, a box and landmarks, each on the rows that have them."""

import copy
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.core.geometry import LANDMARK, NEGATIVE, POSITIVE
from mtcnn_data.loaders.crops import CropBatch, CropLoader
from mtcnn_models.mtcnn.net import Layer, Net, Outputs
from mtcnn_models.mtcnn.settings import NetSettings
from mtcnn_models.training.task import TrainingTask, mean_of, on_device

_VALIDATION_BATCHES = 8
_SMOOTH = 0.05  # errors below this count squared
_IOU_RAMP = 0.4, 0.7  # the IoUs that earn a score of 0 and of 1


class Normalised(nn.Module):
    """A layer with BatchNorm, for training only.

    With a positive scale and slope everything after the map is monotonic, so the pool can come first, which
    leaves a quarter of the work. Folded, it is exactly the deployed layer.
    """

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        width = layer.map.weight.shape[0]
        self.layer, layer.map.bias = layer, None
        self.norm = (nn.BatchNorm2d if isinstance(layer.map, nn.Conv2d) else nn.BatchNorm1d)(width)
        self.norm.weight.requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        x, norm = self.layer.pool(self.layer.mapped(x)), self.norm
        many = self.training and len(x) > 1
        x = F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, many, norm.momentum or 0)
        slope = self.layer.slope.abs().to(x.dtype).view(-1, *[1] * (x.ndim - 2))
        return torch.addcmul(positive := x.relu(), x - positive, slope)  # PReLU's own gradient is slow on the CPU

    def folded(self) -> Layer:
        fuse = nn.utils.fuse_conv_bn_eval if isinstance(self.layer.map, nn.Conv2d) else nn.utils.fuse_linear_bn_eval
        self.layer.map = fuse(self.layer.map, self.norm)  # type: ignore[type-var]
        self.layer.slope.data.abs_()
        return self.layer


def overlap(offsets: Tensor, others: Tensor) -> Tensor:
    """The IoU of two boxes given as offsets from one window."""
    a, b = (x + x.new_tensor([0, 0, 1, 1]) for x in (offsets, others))
    shared = (a[:, 2:].minimum(b[:, 2:]) - a[:, :2].maximum(b[:, :2])).clamp(min=0).prod(dim=1)
    areas = sum((x[:, 2:] - x[:, :2]).clamp(min=0).prod(dim=1) for x in (a, b))
    return shared / (areas - shared).clamp(min=1e-6)


def losses(outputs: Outputs, batch: CropBatch, settings: NetSettings) -> dict[str, Tensor]:
    target = (batch.labels != NEGATIVE).float()
    weight = (batch.labels <= POSITIVE).float()
    if settings.scores == "iou":  # parts are scored too, by how good the window and its regressed box are
        quality = (overlap(0 * batch.boxes, batch.boxes) + overlap(outputs.boxes.detach(), batch.boxes)) / 2
        ramp = ((quality - _IOU_RAMP[0]) / (_IOU_RAMP[1] - _IOU_RAMP[0])).clamp(0, 1)
        target, weight = torch.where(batch.has_box, ramp, target), weight.maximum(batch.has_box)
    weight = weight + settings.landmark_score * (batch.labels == LANDMARK)
    score = F.binary_cross_entropy_with_logits(outputs.log_odds, target, reduction="none")
    if settings.hard_share < 1:
        ranks = torch.where(weight > 0, score.detach(), -1).argsort(descending=True).argsort()
        weight = weight * (ranks < settings.hard_share * (weight > 0).sum())

    def error(predicted: Tensor, wanted: Tensor) -> Tensor:
        if settings.regression == "squared":
            return (predicted - wanted).square().mean(dim=1)
        return F.smooth_l1_loss(predicted, wanted, reduction="none", beta=_SMOOTH).mean(dim=1)

    parts = {
        "score": mean_of(score, weight),
        "box": mean_of(error(outputs.boxes, batch.boxes), batch.has_box),
        "landmarks": mean_of(error(outputs.landmarks, batch.landmarks), batch.has_landmarks),
    }
    return {name: scale * loss for (name, loss), scale in zip(parts.items(), settings.loss_weights, strict=True)}


class CropTask(TrainingTask):
    def __init__(self, kind: type[Net], manifests: Sequence[Any], settings: NetSettings) -> None:
        super().__init__()
        self.settings, self.net, self.benefits_from_bfloat16 = settings, kind(settings.arch), kind.size > 12
        s = settings
        self.loader = CropLoader(manifests, s.batch_size, seed=s.seed, ratio=s.ratio, augment=s.augment)
        if self.loader.size != kind.size:
            raise UserError(
                f"{kind.name} needs {kind.size} px crops, not {self.loader.size} px. Build with --size {kind.size}."
            )
        shards = self.loader.shards
        kinds = {count.kind for dataset in shards.datasets for count in dataset.description.counts}
        if not {"negative", "positive"} <= kinds:
            log.warning("These crops lack negatives or positives, so the net will not learn to find faces.")
        has_val = any(shard.split == "val" for _, shard in shards.listed)
        self.val = CropLoader(manifests, split="val", rank=0, world_size=1) if has_val else None
        with torch.no_grad():
            self.net.heads.weight *= 0.1
            self.net.heads.bias[-10:] = 0.5
        if settings.normalise:
            self.net.layers = nn.Sequential(*map(Normalised, self.net.layers))  # type: ignore[arg-type]

    def forward(self, batch: CropBatch) -> dict[str, Tensor]:
        return losses(self.net(batch.images), batch, self.settings)

    def matrices(self) -> Iterable[Tensor]:
        return [weight for weight in self.net.layers.parameters() if weight.ndim > 1]

    def validate(self) -> dict[str, float]:
        if self.val is None:
            return {}
        self.val.set_epoch(0)
        batches = [on_device(batch, self.device) for batch in islice(self.val, _VALIDATION_BATCHES)]
        outputs = Outputs(*map(torch.cat, zip(*(self.net(batch.images) for batch in batches), strict=True)))
        batch = CropBatch(*map(torch.cat, zip(*batches, strict=True)))
        distances = (outputs.landmarks - batch.landmarks).view(-1, 5, 2).norm(dim=2).mean(dim=1)
        scores = {
            "accuracy": ((outputs.log_odds > 0) == (batch.labels == POSITIVE))[batch.labels <= POSITIVE],
            "box_iou": overlap(outputs.boxes, batch.boxes)[batch.has_box],
            "landmark_error": distances[batch.has_landmarks],
        }
        return {name: float(values.float().mean()) for name, values in scores.items() if len(values)}

    def finished(self) -> Net:
        net = copy.deepcopy(self.net).eval()
        if self.settings.normalise:
            net.layers = nn.Sequential(*(layer.folded() for layer in net.layers))  # type: ignore[operator]
        return net
