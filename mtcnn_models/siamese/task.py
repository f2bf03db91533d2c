"""Training the siamese model on pairs of faces."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from mtcnn_data.io import storage
from mtcnn_data.loaders.batch import as_batch
from mtcnn_data.loaders.faces import PairBatch, PairLoader
from mtcnn_models.facenet.pair_task import PairTask, ValidationPairs, stored_features
from mtcnn_models.facenet.template import template_of
from mtcnn_models.siamese.net import Siamese
from mtcnn_models.siamese.settings import SiameseSettings

_MIN_SIZE = 32  # the trunk halves its input five times


class _IndexPairLoader(PairLoader):
    """Gives the indices of each pair's faces in place of their pixels, for a frozen trunk."""

    def _batches(self, epoch: int, steps: range) -> Iterator[PairBatch]:
        pairs = self.pairs(epoch)
        edges = self.edges(self.rank)
        for step in steps:
            batch = pairs[edges[step] : edges[step + 1]]
            a, b, same = batch.T
            yield as_batch(PairBatch, a, b, same > 0, self.faces.rows[batch[:, :2]])


class SiameseTask(PairTask):
    """The siamese head, and unless it is frozen the trunk, by binary cross-entropy."""

    net: Siamese
    loader: PairLoader

    def __init__(self, manifests: Sequence[storage.Location], settings: SiameseSettings) -> None:
        super().__init__(manifests)
        self.frozen = settings.freeze
        kind = _IndexPairLoader if self.frozen else PairLoader
        self.loader = kind(manifests, settings.batch_size, seed=settings.seed, augment=settings.augment)
        self.net = Siamese.with_trunk(settings.start, settings.input_size or max(self.loader.size, _MIN_SIZE))
        self.net.template = template_of(self.loader.faces.shards.datasets)
        self.net.trunk.requires_grad_(not self.frozen)

    def prepare(self) -> None:
        """A frozen trunk's features are computed once."""
        if not self.frozen:
            return
        faces = self.loader.faces
        self._train_features = stored_features(self.net, faces, np.arange(len(faces.positions)), show_progress=True)
        if self.val:
            self._val_features = super().val_features(self.val)

    def val_features(self, val: ValidationPairs) -> Tensor:
        """The features of the photos `val.chosen`."""
        return self._val_features if self.frozen else super().val_features(val)

    def forward(self, batch: PairBatch) -> dict[str, Tensor]:
        """The `pair` loss."""
        a, b = (self._train_features[side] if self.frozen else self.net(side) for side in (batch.a, batch.b))
        return {"pair": F.binary_cross_entropy_with_logits(self.net.similarity(a, b), batch.same.float())}

    def matrices(self) -> Iterable[Tensor]:
        """The head's hidden layers."""
        return [weight for weight in self.net.head[:-1].parameters() if weight.ndim > 1]
