"""Training the siamese model on pairs of faces."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from mtcnn_data.core.errors import UserError
from mtcnn_data.images.align import TemplateName
from mtcnn_data.io import storage
from mtcnn_data.loaders.batch import as_batch
from mtcnn_data.loaders.faces import PairBatch, PairLoader
from mtcnn_models.core.weights import read_file
from mtcnn_models.facenet.net import FaceNet
from mtcnn_models.facenet.pair_task import PairTask, ValidationPairs, stored_features
from mtcnn_models.facenet.template import template_of
from mtcnn_models.siamese.net import Siamese
from mtcnn_models.siamese.settings import SiameseSettings
from mtcnn_models.siamese.vgg import HUB_NAME

_MIN_VGG_SIZE = 32  # it halves its input five times


class _IndexPairLoader(PairLoader):
    """Gives the indices of each pair's faces in place of their pixels, for a frozen trunk."""

    def _batches(self, epoch: int, steps: range) -> Iterator[PairBatch]:
        pairs = self.pairs(epoch)
        edges = self.edges(self.rank)
        for step in steps:
            batch = pairs[edges[step] : edges[step + 1]]
            a, b, same = batch.T
            yield as_batch(PairBatch, a, b, same > 0, self.faces.rows[batch[:, :2]])


def _new_net(settings: SiameseSettings, face_size: int, template: TemplateName) -> Siamese:
    """An untrained head on the trunk that `start` names."""
    path = Siamese.locate_start(settings.start)
    state, header = read_file(path)
    if header is None and path.name not in FaceNet.published_files:
        return Siamese.on_vgg(state, settings.input_size or max(face_size, _MIN_VGG_SIZE))
    embedder = FaceNet.load(path)
    size = settings.input_size or embedder.size
    if settings.freeze and (size, template) != (embedder.size, embedder.template):
        raise UserError(
            f"The trunk learnt faces of {embedder.size} px in the {embedder.template} template. A frozen one cannot "
            f"adapt to {size} px in the {template} template. Give it what it learnt, or set freeze = false, or take "
            f"VGG-16 with --start {HUB_NAME}."
        )
    return Siamese.on_embedder(embedder, size)


class SiameseTask(PairTask):
    """The siamese head, and unless it is frozen the trunk, by binary cross-entropy."""

    net: Siamese
    loader: PairLoader

    def __init__(self, manifests: Sequence[storage.Location], settings: SiameseSettings) -> None:
        super().__init__(manifests)
        self.frozen = settings.freeze
        kind = _IndexPairLoader if self.frozen else PairLoader
        self.loader = kind(manifests, settings.batch_size, seed=settings.seed, augment=settings.augment)
        template = template_of(self.loader.faces.shards.datasets)
        self.net = _new_net(settings, self.loader.size, template)
        self.net.template = template
        self.net.trunk.requires_grad_(not self.frozen)

    def prepare(self) -> None:
        """A frozen trunk's features are computed once."""
        if not self.frozen:
            return
        self.net.trunk.eval()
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
