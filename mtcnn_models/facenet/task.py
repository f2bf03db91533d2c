"""What FaceNet and the siamese model learn."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mtcnn_data.core.console import progress
from mtcnn_data.core.errors import DamagedShard, UserError
from mtcnn_data.loaders.faces import FaceBatch, FaceLoader, Faces, PairLoader
from mtcnn_data.store.reader import Reader
from mtcnn_models.facenet.net import EMBEDDING, FaceNet
from mtcnn_models.facenet.scores import auc, calibrate
from mtcnn_models.facenet.settings import FaceNetSettings
from mtcnn_models.siamese.net import Siamese
from mtcnn_models.training.task import TrainingTask, mean_of

_TRIPLET_MARGIN, _TRIPLET_SCALE = 0.2, 14.0
_IDENTITY_RAMP = 0.3  # of the run; people's centres start at random, and would mislead the net
_CENTRE_PHOTOS = 3
_DISCOUNTS = [tenths / 10 for tenths in range(21)]
_UNCLEAR_SHARE = 0.1  # sets clarity's floor; without one, a picture of no face would score high against anyone
_SOFTMAX_SCALE = 30.0
_VALIDATION_PAIRS = 8000


@torch.no_grad()
def features(net: FaceNet | Siamese, faces: Faces, chosen: np.ndarray, shown: bool = False) -> Tensor:
    device, parts = next(net.parameters()).device, []
    with Reader(faces.shards) as reader, progress(shown * len(chosen), "photos") as bar:
        for at in range(0, len(chosen), 64):
            parts.append(net.describe(torch.from_numpy(faces.images(reader, chosen[at : at + 64])).to(device)))
            bar.update(len(parts[-1]))
    return torch.cat(parts)


class Validation:
    """Fixed pairs of people who are not trained on: the listed ones, or else drawn ones."""

    def __init__(self, manifests: Sequence[Any]) -> None:
        loader = PairLoader(manifests, split="val", rank=0, world_size=1)
        if not len(loader.faces.listed_pairs()):
            loader = PairLoader(manifests, split="val", pairs=_VALIDATION_PAIRS, rank=0, world_size=1)
        pairs = loader.pairs(0)
        self.faces, self.same = loader.faces, pairs[:, 2] > 0
        self.chosen, sides = np.unique(pairs[:, :2], return_inverse=True)
        self.sides = torch.from_numpy(sides.reshape(-1, 2))
        if len(set(self.same)) < 2:
            raise UserError("The val split needs pairs of one person and pairs of two.")

    @torch.no_grad()
    def similarities(self, net: FaceNet | Siamese, vectors: Tensor) -> np.ndarray:
        return net.similarity(*vectors[self.sides].unbind(dim=1)).cpu().numpy()


class PairTask(TrainingTask):
    """Validates on held-out pairs, and at the end calibrates the score on them."""

    net: FaceNet | Siamese

    def __init__(self, manifests: Sequence[Any]) -> None:
        super().__init__()
        try:
            self.val: Validation | None = Validation(manifests)
        except DamagedShard:
            raise
        except UserError:  # too few people, or no val split
            self.val = None

    def similarities(self, val: Validation) -> np.ndarray:
        raise NotImplementedError

    def validate(self) -> dict[str, float]:
        if self.val is None:
            return {}
        similarities = self.similarities(self.val)
        if not np.ptp(similarities) > 0:  # as before BatchNorm's statistics have settled
            return {}
        self.net.metadata["calibration"] = _, middle = calibrate(similarities, self.val.same)
        return {
            "accuracy": float(((similarities > middle) == self.val.same).mean()),
            "auc": auc(similarities, self.val.same),
        }

    def finished(self) -> FaceNet | Siamese:
        return self.net


def triplet_loss(embeddings: Tensor, batch: FaceBatch) -> Tensor:
    """The triplet hinge on cosines, smoothed over all of a batch's negatives. The hardest alone stalls a new net."""
    cosines, same = _TRIPLET_SCALE * embeddings @ embeddings.T, batch.labels[:, None] == batch.labels
    positives = same & (batch.rows[:, None] != batch.rows)  # an anchor is never its own positive
    negatives = cosines.masked_fill(same, -1e4).logsumexp(dim=1, keepdim=True)
    return mean_of(F.softplus(negatives - cosines + _TRIPLET_SCALE * _TRIPLET_MARGIN), positives)


class FaceNetTask(PairTask):
    loader: FaceLoader
    muon_iterations = 3  # on matrices this large, five take a third of a CPU step and learn no faster

    def __init__(self, manifests: Sequence[Any], settings: FaceNetSettings) -> None:
        super().__init__(manifests)
        s = self.settings = settings
        loader = self.loader = FaceLoader(
            manifests, max(2, s.batch_size // s.photos), s.photos, seed=s.seed, augment=s.augment
        )
        self.net = FaceNet(s.input_size or loader.size, s.dropout)
        if s.start:
            self.net.load_state_dict(FaceNet.load(s.start).state_dict())
        self.people = nn.Parameter(0.05 * torch.randn(len(loader.identities), EMBEDDING))

    def begin_step(self, step: int, steps: int) -> None:
        if step == 0 and self.settings.start:  # a trained net already knows where each person's centre lies
            faces = self.loader.faces
            chosen = faces.photo(np.arange(len(self.people))[:, None], np.arange(_CENTRE_PHOTOS))
            sums = features(self.net.eval(), faces, chosen.ravel()).unflatten(0, chosen.shape).sum(dim=1)
            self.people.data.copy_(F.normalize(sums) * self.people.data.norm(dim=1, keepdim=True))
            self.net.train()
        super().begin_step(step, steps)

    def forward(self, batch: FaceBatch) -> dict[str, Tensor]:
        embeddings = self.net(batch.images)
        with torch.autocast(self.device.type, enabled=False):
            cosines = embeddings @ F.normalize(self.people).T
            margins = torch.full_like(cosines[:, :1], -self.settings.margin)
            logits = _SOFTMAX_SCALE * cosines.scatter_add(1, batch.labels[:, None], margins)
            triplet = self.settings.triplet * triplet_loss(embeddings, batch)
            ramp = 1 if self.settings.start else min(1, 0.01 + (self.progress / _IDENTITY_RAMP) ** 2)
            return {"identity": ramp / 2 * F.cross_entropy(logits, batch.labels), "triplet": triplet}

    def similarities(self, val: Validation) -> np.ndarray:
        """Also sets the discount that tells these pairs apart best."""
        vectors = features(self.net, val.faces, val.chosen)
        floor = float(vectors.square().sum(dim=1).quantile(_UNCLEAR_SHARE))

        def discounted(rate: float) -> np.ndarray:
            self.net.metadata["discount"] = [rate, floor]
            return val.similarities(self.net, vectors)

        if not np.ptp(plain := discounted(0.0)) > 0:
            return plain
        return discounted(max(_DISCOUNTS, key=lambda rate: auc(discounted(rate), val.same)))

    def matrices(self) -> Iterable[Tensor]:
        return [weight for weight in self.net.parameters() if weight.ndim > 1 and weight.shape[1] > 1]
