"""How P-Net, R-Net and O-Net are trained on crops."""

import copy
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import ClassVar

import torch
from torch import Tensor, nn

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.core.geometry import NEGATIVE, POSITIVE
from mtcnn_data.io import storage
from mtcnn_data.loaders.camera_augment import CameraAugment
from mtcnn_data.loaders.crops import CropBatch, CropLoader
from mtcnn_data.store.dataset import StoredDataset
from mtcnn_models.mtcnn.batch_norm import BatchNormLayer
from mtcnn_models.mtcnn.loss import losses, offset_iou
from mtcnn_models.mtcnn.net import LANDMARK_VALUES, Net, ONet, Outputs, PNet, RNet, normalised
from mtcnn_models.mtcnn.settings import NetSettings
from mtcnn_models.training.split_record import SplitRecord
from mtcnn_models.training.task import TrainingTask, to_device

_VALIDATION_BATCHES = 8


class CropTask(TrainingTask):
    """A net of the cascade learns a score, a box and landmarks from crops of its size.

    Attributes:
        saw_landmarks: Whether any batch so far had landmarks. As a buffer it is kept in checkpoints.
    """

    net_class: ClassVar[type[Net]]
    net: Net
    loader: CropLoader
    saw_landmarks: Tensor

    def __init__(self, manifests: Sequence[storage.Location], settings: NetSettings) -> None:
        super().__init__()
        self.settings = settings
        self.keeps_statistics = bool(settings.start) and settings.keep_statistics
        self.loader = CropLoader(
            manifests, settings.batch_size, seed=settings.seed, ratio=settings.ratio, augment=_augment(settings)
        )
        name, size = self.net_class.name, self.net_class.size
        if self.loader.size != size:
            raise UserError(f"{name} needs {size} px crops, not {self.loader.size} px. Build with --size {size}.")
        self.datasets = [StoredDataset.open(manifest) for manifest in manifests]
        counts = [count for dataset in self.datasets for count in dataset.description.counts]
        if not {"negative", "positive"} <= {count.kind for count in counts}:
            log.warning("These crops lack negatives or positives, so the net will not learn to find faces.")
        has_val = any(count.split == "val" for count in counts)
        self.val = CropLoader(manifests, split="val", rank=0, world_size=1) if has_val else None

        self.net = self._started_net(settings.start) if settings.start else self._new_net()
        self.register_buffer("saw_landmarks", torch.tensor(False))

    def _new_net(self) -> Net:
        net = self.net_class(self.settings.arch)
        with torch.no_grad():  # start near even odds, no box offsets, and landmarks at the window's centre
            net.heads.weight *= 0.1
            net.heads.bias[-LANDMARK_VALUES:] = 0.5
        if self.settings.normalise:
            net.layers = nn.Sequential(*map(BatchNormLayer, net.layers))  # type: ignore[arg-type]
        return net

    def _started_net(self, start: str) -> Net:
        net = self.net_class.load(start)
        net.metadata = {}
        # `BatchNormLayer` needs positive slopes, which the published weights lack.
        if self.settings.normalise and all((layer.get_parameter("slope") >= 0).all() for layer in net.layers):
            x = normalised(next(iter(self.loader)).images)
            for index, layer in enumerate(list(net.layers)):
                inputs, x = x, layer(x).detach()
                net.layers[index] = BatchNormLayer(layer, inputs)  # type: ignore[arg-type]
        return net

    def forward(self, batch: CropBatch) -> dict[str, Tensor]:
        """The weighted score, box and landmark losses."""
        self.saw_landmarks |= batch.has_landmarks.any()
        return losses(self.net(batch.images), batch, self.settings)

    def matrices(self) -> Iterable[Tensor]:
        """The weights of the hidden layers."""
        return [weight for weight in self.net.layers.parameters() if weight.ndim > 1]

    def validate(self) -> dict[str, float]:
        """Scores on the first batches of the val split; none without one."""
        if self.val is None:
            return {}
        self.val.set_epoch(0)  # the same rows each time
        batches = [to_device(batch, self.device) for batch in islice(self.val, _VALIDATION_BATCHES)]
        outputs = Outputs(*_joined([self.net(batch.images) for batch in batches]))
        truth = CropBatch(*_joined(batches))

        is_positive = truth.labels == POSITIVE
        is_right = (outputs.log_odds > 0) == is_positive
        distances = (outputs.landmarks - truth.landmarks).view(-1, 5, 2).norm(dim=2).mean(dim=1)
        scores = {
            "accuracy": is_right[is_positive | (truth.labels == NEGATIVE)],
            "box_iou": offset_iou(outputs.boxes, truth.boxes)[truth.has_box],
            "landmark_error": distances[truth.has_landmarks],
        }
        return {name: float(values.float().mean()) for name, values in scores.items() if len(values)}

    def finished(self) -> Net:
        """A copy with BatchNorm folded in, which records its photos and whether it learnt landmarks."""
        net = copy.deepcopy(self.net).eval()
        if isinstance(net.layers[0], BatchNormLayer):
            net.layers = nn.Sequential(*(layer.folded() for layer in net.layers))  # type: ignore[operator]
        *_, landmark_weight = self.settings.loss_weights
        net.metadata["has_landmarks"] = bool(self.saw_landmarks) and landmark_weight > 0
        SplitRecord.of_datasets(self.datasets).store_in(net)
        return net


class PNetTask(CropTask):
    """Trains P-Net."""

    net_class = PNet
    benefits_from_bfloat16 = False


class RNetTask(CropTask):
    """Trains R-Net."""

    net_class = RNet


class ONetTask(CropTask):
    """Trains O-Net."""

    net_class = ONet


def _augment(settings: NetSettings) -> CameraAugment | bool:
    if not (settings.augment and (settings.poor_light or settings.poor_camera)):
        return settings.augment
    camera = settings.poor_camera
    return CameraAugment(poor_light=settings.poor_light, blur=camera, noise=camera, jpeg=camera)


def _joined(batches: Sequence[tuple[Tensor, ...]]) -> list[Tensor]:
    """Each field of several batches, end to end."""
    return [torch.cat(field) for field in zip(*batches, strict=True)]
