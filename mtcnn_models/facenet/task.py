"""Training FaceNet: a cosine softmax over the people, and a triplet loss."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mtcnn_data.io import storage
from mtcnn_data.loaders.faces import FaceBatch, FaceLoader
from mtcnn_models.facenet.net import EMBEDDING, FaceNet
from mtcnn_models.facenet.pair_task import PairTask, stored_features
from mtcnn_models.facenet.settings import FaceNetSettings
from mtcnn_models.facenet.template import template_of
from mtcnn_models.training.task import mean_of

_TRIPLET_MARGIN = 0.2
_TRIPLET_SCALE = 14.0
_SOFTMAX_SCALE = 30.0
_SOFTMAX_WARMUP = 0.3  # of the run; the class weights start at random, and would mislead the net
_CLASS_WEIGHT_PHOTOS = 3  # of each person, from which a trained net sets the class weights


def triplet_loss(embeddings: Tensor, batch: FaceBatch) -> Tensor:
    """The triplet hinge on cosines, smoothed over all of a batch's negatives. The hardest alone stalls a new net."""
    cosines = _TRIPLET_SCALE * embeddings @ embeddings.T
    same = batch.labels[:, None] == batch.labels
    positives = same & (batch.rows[:, None] != batch.rows)  # an anchor is never its own positive
    negatives = cosines.masked_fill(same, -1e4).logsumexp(dim=1, keepdim=True)
    return mean_of(F.softplus(negatives - cosines + _TRIPLET_SCALE * _TRIPLET_MARGIN), positives)


class FaceNetTask(PairTask):
    """FaceNet on batches of several photos of each of some people.

    Attributes:
        people: The softmax's class weights, (people, 128). Checkpoints know them by this name.
    """

    net: FaceNet
    loader: FaceLoader
    muon_iterations = 3  # on matrices this large, five take a third of a CPU step and learn no faster

    def __init__(self, manifests: Sequence[storage.Location], settings: FaceNetSettings) -> None:
        super().__init__(manifests)
        self.settings = settings
        people = max(2, settings.batch_size // settings.photos)
        self.loader = FaceLoader(manifests, people, settings.photos, seed=settings.seed, augment=settings.augment)
        start = FaceNet.load(settings.start) if settings.start else None
        self.net = FaceNet(settings.input_size or (start.size if start else self.loader.size), settings.dropout)
        self.net.template = template_of(self.loader.faces.shards.datasets)
        if start:
            self.net.load_state_dict(start.state_dict())
            if (start.size, start.template) == (self.net.size, self.net.template):  # else its calibration is void
                self.start_calibration = start.calibration
        self.people = nn.Parameter(0.05 * torch.randn(len(self.loader.identities), EMBEDDING))

    def begin_step(self, step: int, steps: int) -> None:
        """With `start`, the class weights begin as each person's mean embedding."""
        if step == 0 and self.settings.start:
            faces = self.loader.faces
            chosen = faces.photo(np.arange(len(self.people))[:, None], np.arange(_CLASS_WEIGHT_PHOTOS))
            sums = stored_features(self.net.eval(), faces, chosen.ravel()).unflatten(0, chosen.shape).sum(dim=1)
            self.people.data.copy_(F.normalize(sums) * self.people.data.norm(dim=1, keepdim=True))
            self.net.train()
        super().begin_step(step, steps)

    def forward(self, batch: FaceBatch) -> dict[str, Tensor]:
        """The weighted `identity` and `triplet` losses."""
        embeddings = self.net(batch.images)
        with torch.autocast(self.device.type, enabled=False):
            cosines = embeddings @ F.normalize(self.people).T
            margins = torch.full_like(cosines[:, :1], -self.settings.margin)
            logits = _SOFTMAX_SCALE * cosines.scatter_add(1, batch.labels[:, None], margins)
            triplet = self.settings.triplet * triplet_loss(embeddings, batch)
            warmup = 1 if self.settings.start else min(1, 0.01 + (self.progress / _SOFTMAX_WARMUP) ** 2)
            return {"identity": warmup / 2 * F.cross_entropy(logits, batch.labels), "triplet": triplet}

    def matrices(self) -> Iterable[Tensor]:
        """All kernels and matrices but the depthwise ones."""
        return [weight for weight in self.net.parameters() if weight.ndim > 1 and weight.shape[1] > 1]
