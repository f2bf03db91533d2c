"""Training the siamese model."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from mtcnn_data.loaders.base import as_batch
from mtcnn_data.loaders.faces import PairBatch, PairLoader
from mtcnn_models.facenet.task import PairTask, Validation, features
from mtcnn_models.siamese.net import Siamese
from mtcnn_models.siamese.settings import SiameseSettings


class _FeaturePairs(PairLoader):
    """Pairs as indices, for a frozen trunk whose features are known."""

    def _batches(self, epoch: int, steps: range) -> Iterator[PairBatch]:
        pairs, edges = self.pairs(epoch), self.edges(self.rank)
        for batch in (pairs[edges[step] : edges[step + 1]] for step in steps):
            yield as_batch(PairBatch, batch[:, 0], batch[:, 1], batch[:, 2] > 0, self.faces.rows[batch[:, :2]])


class SiameseTask(PairTask):
    net: Siamese
    known: Tensor | None = None  # the val faces' features, under a frozen trunk

    def __init__(self, manifests: Sequence[Any], settings: SiameseSettings) -> None:
        super().__init__(manifests)
        s, self.frozen = settings, settings.freeze
        loader = (_FeaturePairs if s.freeze else PairLoader)(manifests, s.batch_size, seed=s.seed, augment=s.augment)
        self.loader, self.faces = loader, loader.faces
        self.net = Siamese.with_trunk(s.start, s.input_size or max(loader.size, 32))
        self.net.trunk.requires_grad_(not s.freeze)

    def prepare(self) -> None:
        if self.frozen:
            self.features = features(self.net, self.faces, np.arange(len(self.faces.positions)), shown=True)
            self.known = features(self.net, self.val.faces, self.val.chosen) if self.val else None

    def similarities(self, val: Validation) -> np.ndarray:
        vectors = features(self.net, val.faces, val.chosen) if self.known is None else self.known
        return val.similarities(self.net, vectors)

    def forward(self, batch: PairBatch) -> dict[str, Tensor]:
        a, b = (self.features[side] if self.frozen else self.net(side) for side in (batch.a, batch.b))
        return {"pair": F.binary_cross_entropy_with_logits(self.net.similarity(a, b), batch.same.float())}

    def matrices(self) -> Iterable[Tensor]:
        return [weight for weight in self.net.head[:-1].parameters() if weight.ndim > 1]
