"""A VGG-16 trunk shared by two photos, and a head on the absolute difference of its outputs."""

from itertools import pairwise
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mtcnn_data.core.errors import UserError
from mtcnn_models.core.weights import State, read_file
from mtcnn_models.facenet.pair_net import PairNet, resize

HUB_TRUNK = "timm/vgg16.tv_in1k"
_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # the channels and the number of convolutions
_HIDDEN = 4096
_HEAD = (1024, 512, 256, 128, 2)
# The mean and the deviation of each colour that a trunk expects.
_VGG_FACE_INPUT = (129.186279, 104.762383, 93.593964), (1.0, 1.0, 1.0)
_IMAGENET_INPUT = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_TIMM_LAYERS = [f"features.{at}" for at in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)]
_TIMM_LAYERS += ["pre_logits.fc1", "pre_logits.fc2", "head.fc"]


class Siamese(PairNet):
    """`forward` gives each face's features, and `similarity` the log-odds that two faces are of one person.

    Args:
        size: The side of its input, in pixels. Faces of other sizes are resized.
        outputs: The number of features.
    """

    name = "siamese"
    published_files = ("siamese.pt",)
    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int = 224, outputs: int = 2622) -> None:
        super().__init__(size=size, outputs=outputs)
        self.size = size
        self.features = outputs
        self.trunk = nn.ModuleDict()
        channels = 3
        for block, (out_channels, count) in enumerate(_BLOCKS, 1):
            for index in range(1, count + 1):
                self.trunk[f"conv{block}_{index}"] = nn.Conv2d(channels, out_channels, 3, padding=1)
                channels = out_channels
        for index, widths in enumerate(pairwise((channels * 7 * 7, _HIDDEN, _HIDDEN, outputs)), 6):
            self.trunk[f"fc{index}"] = nn.Linear(*widths)
        layers = [layer for widths in pairwise((outputs, *_HEAD)) for layer in (nn.Linear(*widths), nn.ReLU())]
        self.head = nn.Sequential(*layers[:-1])
        for name, values in zip(("mean", "deviation"), _VGG_FACE_INPUT, strict=True):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        """(N, outputs) features for (N, 3, S, S) RGB faces of 0..255."""
        x = (resize(images, self.size) - self.mean) / self.deviation
        for block, (_, count) in enumerate(_BLOCKS, 1):
            for index in range(1, count + 1):
                x = self.trunk[f"conv{block}_{index}"](x).relu_()
            x = F.max_pool2d(x, 2)
        x = self.trunk["fc6"](F.adaptive_avg_pool2d(x, 7).flatten(1)).relu_()
        return self.trunk["fc8"](self.trunk["fc7"](x).relu_()).float()

    def similarity(self, a: Tensor, b: Tensor) -> Tensor:
        """The (N,) log-odds for two sets of features. Their order does not matter."""
        logits = self.head((a - b).abs()).float()
        return logits[:, 1] - logits[:, 0]

    @classmethod
    def from_published(cls, state: State) -> Self:
        """No other project's file holds this head."""
        raise KeyError("only a trunk can come from elsewhere; give it to `train siamese --start`")

    @classmethod
    def with_trunk(cls, file: str | None, size: int) -> Self:
        """An untrained head on VGG-Face or timm weights from a file, or on the hub's ImageNet VGG-16."""
        state = read_file(Path(file or _download()))[0]
        try:
            imagenet = "conv1_1.weight" not in state
            net = cls(size, len(state["head.fc.bias" if imagenet else "fc8.bias"]))
            names = dict(zip(net.trunk, _TIMM_LAYERS if imagenet else net.trunk, strict=True))
            for name, layer in net.trunk.items():
                layer.load_state_dict(
                    {part: state[f"{names[name]}.{part}"].view_as(t) for part, t in layer.state_dict().items()}
                )
        except (KeyError, RuntimeError, TypeError) as error:
            raise UserError(f"{file} is neither VGG-Face (conv1_1 to fc8) nor timm's VGG-16: {error}") from None
        if imagenet:
            net.mean, net.deviation = (torch.tensor(values).view(3, 1, 1) for values in _IMAGENET_INPUT)
        return net


def _download() -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(HUB_TRUNK, "model.safetensors")
    except OSError as error:
        raise UserError(f"{HUB_TRUNK} could not be downloaded ({error}). Give a file with --start.") from None
