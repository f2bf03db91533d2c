"""How the proposal net is trained on tiles of whole photos."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor, nn

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.loaders.photo_augment import PhotoAugment
from mtcnn_data.loaders.photos import PhotoBatch, PhotoLoader
from mtcnn_data.records.photos.layout import COMPLETE, LANDMARKS_ONLY
from mtcnn_data.store.dataset import StoredDataset
from mtcnn_models.proposal.loss import box_ious, ignored_cells, losses, match_cells
from mtcnn_models.proposal.net import ProposalNet
from mtcnn_models.proposal.settings import ProposalSettings
from mtcnn_models.training.split_record import SplitRecord
from mtcnn_models.training.task import TrainingTask, to_device

_SMALLEST_FACE, _LARGEST_FACE = 6, 100  # in a tile's pixels; detection finds larger faces on a shrunken photo
_AUGMENT = PhotoAugment(poor_light=0.25, blur=0.06, noise=0.06, jpeg=0.06, zoom=1.5, close_up=0.05, tilted=0.15)
_UNCHANGED = {"colour": 0, "poor_light": 0, "blur": 0, "noise": 0, "jpeg": 0, "close_up": 0, "tilted": 0}
_VALIDATION_BATCHES = 8
_AVERAGED_FROM, _FIXED_FROM = 0.85, 0.9  # shares of the run
_SLOW_MOMENTUM = 0.01
_SHORT_RUN = 5000  # steps; in fewer, the weights move faster than that average follows


class ProposalTask(TrainingTask):
    """The proposal net learns a score, a box and landmarks from tiles.

    Attributes:
        saw_landmarks: Whether any batch so far had landmarks. As a buffer it is kept in checkpoints.
    """

    net: ProposalNet
    loader: PhotoLoader
    saw_landmarks: Tensor
    muon_iterations = 4

    def __init__(self, manifests: Sequence[storage.Location], settings: ProposalSettings) -> None:
        super().__init__()
        self.settings = settings
        self.keeps_statistics = bool(settings.start) and settings.keep_statistics
        self.datasets = [StoredDataset.open(manifest, "photos") for manifest in manifests]
        if COMPLETE not in self._roles("train"):
            raise UserError(
                "None of these photos is known to have all its faces labelled, so the proposal net could learn no "
                'background. If they have, set their source\'s role to "complete" under [build_photos.roles] in a '
                "recipe. If not, add WIDER FACE, or fine-tune with `mtcnn-models cascade SOURCE --start bundled`."
            )
        self.loader = self._tiles(manifests, "train", settings.augment)
        has_val = bool(self._roles("val") - {LANDMARKS_ONLY})
        self.val = self._tiles(manifests, "val", False, rank=0, world_size=1) if has_val else None
        if settings.start:
            self.net = ProposalNet.load(settings.start)
        else:
            self.net = ProposalNet(settings.widths, settings.depths)
        self.register_buffer("saw_landmarks", torch.tensor(False))

    def _roles(self, split: str) -> set[str]:
        parts = (each.part(shard, ["role"]) for each in self.datasets for shard in each.shards if shard.split == split)
        return {role for part in parts for role in part["role"].unique().to_pylist()}

    def _tiles(self, manifests: Sequence[storage.Location], split: str, varied: bool, **ranks: int) -> PhotoLoader:
        """Tiles always vary in place and scale, since the net would otherwise never see a small face."""
        settings = self.settings
        largest_face = min(_AUGMENT.largest_face, _LARGEST_FACE / settings.tile)
        augment = replace(_AUGMENT, largest_face=largest_face, background=settings.background)
        return PhotoLoader(
            manifests,
            settings.batch_size,
            split,
            settings.seed,
            tile=settings.tile,
            min_face=_SMALLEST_FACE,
            augment=augment if varied else replace(augment, mirror=False, **_UNCHANGED),
            where=[("role", "!=", LANDMARKS_ONLY)],
            **ranks,  # type: ignore[arg-type]
        )

    def begin_step(self, step: int, steps: int) -> None:
        """A batch holds few photos, so BatchNorm's statistics are noisy. They are averaged long, and then fixed."""
        super().begin_step(step, steps)
        if steps < _SHORT_RUN:
            return
        if self.progress >= _AVERAGED_FROM:
            for module in self.net.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.momentum = _SLOW_MOMENTUM
        if self.progress >= _FIXED_FROM and not self.keeps_statistics:
            self.keeps_statistics = True
            self.train()

    def forward(self, batch: PhotoBatch) -> dict[str, Tensor]:
        """The weighted score, box and landmark losses."""
        self.saw_landmarks |= batch.has_landmarks.any()
        maps = self.net(batch.images)
        plain = losses(maps, match_cells(maps, batch, self.settings.cells_per_face), ignored_cells(batch))
        return {name: weight * plain[name] for name, weight in zip(plain, self.settings.loss_weights, strict=True)}

    def matrices(self) -> Iterable[Tensor]:
        """The weights of all convolutions but the heads."""
        hidden = (self.net.stages, self.net.laterals, self.net.mixers)
        return [weight for part in hidden for weight in part.parameters() if weight.ndim > 1]

    def validate(self) -> dict[str, float]:
        """The score loss and the boxes' IoU on the first batches of the val split; none without one."""
        if self.val is None:
            return {}
        self.val.set_epoch(0)  # the same tiles each time
        score_losses, ious = [], []
        for loaded in islice(self.val, _VALIDATION_BATCHES):
            batch = to_device(loaded, self.device)
            maps = self.net(batch.images)
            matches = match_cells(maps, batch, self.settings.cells_per_face)
            score_losses.append(losses(maps, matches, ignored_cells(batch))["score"])
            ious.append(box_ious(matches.predicted.boxes, matches.boxes)[0])
        scores = {"score_loss": torch.stack(score_losses), "box_iou": torch.cat(ious)}
        return {name: float(values.mean()) for name, values in scores.items() if len(values)}

    def finished(self) -> ProposalNet:
        """The net, which records its photos and whether it learnt landmarks."""
        *_, landmark_weight = self.settings.loss_weights
        self.net.metadata = {"has_landmarks": bool(self.saw_landmarks) and landmark_weight > 0}
        SplitRecord.of_datasets(self.datasets).store_in(self.net)
        return self.net
