"""A trunk shared by two photos, and a head on the absolute difference of its outputs."""

import copy
import math
from itertools import pairwise
from pathlib import Path
from typing import Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mtcnn_data.core.errors import UserError
from mtcnn_models.core.weights import State
from mtcnn_models.facenet.net import FaceNet
from mtcnn_models.facenet.pair_net import PairNet, resize
from mtcnn_models.siamese import vgg

BUNDLED_TRUNK = "bundled"
_HEAD = (1024, 512, 256, 128, 2)


class Siamese(PairNet):
    """`forward` gives each face's features, and `similarity` the log-odds that two faces are of one person.

    Args:
        size: The side of its input, in pixels. Faces of other sizes are resized.
        outputs: The number of features.
        trunk: The net that gives them.
    """

    name = "siamese"
    published_files = ("siamese.pt",)
    trunk: FaceNet | vgg.VGG16
    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int = 224, outputs: int = 2622, trunk: Literal["vgg16", "facenet"] = "vgg16") -> None:
        super().__init__(size=size, outputs=outputs, trunk=trunk)
        self.size = size
        self.features = outputs
        if trunk == "facenet":
            self.trunk = FaceNet(size, dropout=0)
        else:
            self.trunk = vgg.VGG16(outputs)
            self._set_colours(vgg.VGG_FACE_COLOURS)
        layers = [layer for widths in pairwise((outputs, *_HEAD)) for layer in (nn.Linear(*widths), nn.ReLU())]
        self.head = nn.Sequential(*layers[:-1])

    def _set_colours(self, colours: vgg.Colours) -> None:
        for name, values in colours._asdict().items():
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        """(N, outputs) features for (N, 3, S, S) RGB faces of 0..255."""
        if isinstance(self.trunk, FaceNet):
            return _to_unit_variance(self.trunk(images))
        return self.trunk((resize(images, self.size) - self.mean) / self.deviation)

    def describe(self, images: Tensor) -> Tensor:
        """As `forward`, but an embedder takes the mean of its views."""
        return _to_unit_variance(self.trunk.describe(images)) if isinstance(self.trunk, FaceNet) else self(images)

    def for_inference(self) -> Self:
        """With an embedder, a copy whose trunk is the quicker one."""
        if not isinstance(self.trunk, FaceNet):
            return self
        quick = copy.deepcopy(self)
        quick.trunk = self.trunk.for_inference()
        return quick

    def similarity(self, a: Tensor, b: Tensor) -> Tensor:
        """The (N,) log-odds for two sets of features. Their order does not matter."""
        difference = (a - b).abs()
        if isinstance(self.trunk, FaceNet):
            difference = difference - 1  # about its mean; a head learns slowly from inputs that are all positive
        logits = self.head(difference).float()
        return logits[:, 1] - logits[:, 0]

    @classmethod
    def from_published(cls, state: State) -> Self:
        """No other project's file holds this head."""
        raise KeyError("only a trunk can come from elsewhere; give it to `train siamese --start`")

    @classmethod
    def locate_start(cls, start: str) -> Path:
        """The file of a trunk. A folder stands for the embedder in it."""
        if start == vgg.HUB_NAME:
            return vgg.download()
        return FaceNet.locate(None if start == BUNDLED_TRUNK else start)

    @classmethod
    def on_embedder(cls, embedder: FaceNet, size: int) -> Self:
        """An untrained head on a copy of an embedder."""
        net = cls(size, embedder.features, "facenet")
        net.trunk.load_state_dict(embedder.state_dict())
        return net

    @classmethod
    def on_vgg(cls, state: State, size: int) -> Self:
        """An untrained head on VGG-Face's or timm's weights."""
        try:
            net = cls(size, vgg.count_outputs(state))
            assert isinstance(net.trunk, vgg.VGG16)
            net._set_colours(net.trunk.load_published(state))
        except (KeyError, RuntimeError, TypeError) as error:
            raise UserError(
                f"The start is neither an embedder, nor VGG-Face (conv1_1 to fc8), nor timm's VGG-16: {error}"
            ) from None
        return net


def _to_unit_variance(embeddings: Tensor) -> Tensor:
    """A unit vector's values are too small for a head to learn from quickly."""
    return math.sqrt(embeddings.shape[1]) * F.normalize(embeddings)
