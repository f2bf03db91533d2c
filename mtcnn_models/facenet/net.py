"""FaceNet on MobileNetV1."""

import re
from copy import deepcopy
from typing import Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

from mtcnn_models.core.weights import State
from mtcnn_models.facenet.calibration import Calibration
from mtcnn_models.facenet.pair_net import PairNet, resize

EMBEDDING = 128
# The output channels and the stride of each depthwise-separable block.
_STAGES = (((64, 1), (128, 2), (128, 1), (256, 2), (256, 1)), ((512, 2), *[(512, 1)] * 5), ((1024, 2), (1024, 1)))
_PUBLISHED_CALIBRATION = Calibration((15.0, 0.4))  # a cosine of 0.4 is the customary distance of 1.1


# 27 random layers without shortcuts scramble the picture, and take thousands of steps to recover. So each starts
# near a copy of its input, and BatchNorm's bias keeps the ReLUs nearly linear.
class _Pointwise(nn.Conv2d):
    def reset_parameters(self) -> None:
        """Where the width doubles, the new channels are the old ones negated."""
        super().reset_parameters()
        copy = torch.eye(self.in_channels)
        self.weight.data.mul_(0.4)[..., 0, 0] += 0.3 * torch.cat([copy, -copy])[: self.out_channels]


class _Depthwise(nn.Conv2d):
    def reset_parameters(self) -> None:
        """A blur where it strides."""
        super().reset_parameters()
        self.weight.data.mul_(0.045).add_(0.05 * (self.stride[0] > 1))[..., 1, 1] += 0.15

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.is_cpu and (self.stride[0] > 1 or x.shape[2] < 4):
            # oneDNN has no fast bfloat16 gradient for these shapes: float32 is up to 300 times quicker.
            with torch.autocast("cpu", enabled=False):
                return super().forward(x.float()).to(x.dtype)
        return super().forward(x)


def _conv_bn_relu(convolution: nn.Conv2d) -> list[nn.Module]:
    norm = nn.BatchNorm2d(convolution.out_channels)
    nn.init.ones_(norm.bias)
    return [convolution, norm, nn.ReLU6(inplace=True)]


def _block(channels: int, out_channels: int, stride: int) -> nn.Sequential:
    depthwise = _Depthwise(channels, channels, 3, stride, 1, groups=channels, bias=False)
    pointwise = _Pointwise(channels, out_channels, 1, bias=False)
    return nn.Sequential(*_conv_bn_relu(depthwise), *_conv_bn_relu(pointwise))


class FaceNet(PairNet):
    """MobileNetV1 with a 128-value embedding.

    Args:
        size: The side of its input, in pixels. Faces of other sizes are resized.
        dropout: Before the last layer, in training.
    """

    name = "facenet"
    published_files = ("facenet_mobilenet.pth",)
    features = EMBEDDING

    def __init__(self, size: int = 160, dropout: float = 0.5) -> None:
        super().__init__(size=size)
        self.size = size
        channels = 32
        stem = nn.Sequential(*_conv_bn_relu(nn.Conv2d(3, channels, 3, 2, 1, bias=False)))
        stages = [nn.Sequential(stem), nn.Sequential(), nn.Sequential()]
        for stage, layout in zip(stages, _STAGES, strict=True):
            for out_channels, stride in layout:
                stage.append(_block(channels, out_channels, stride))
                channels = out_channels
        self.stages = nn.Sequential(*stages)
        self.dropout = nn.Dropout(dropout)
        self.bottleneck = nn.Linear(channels, EMBEDDING, bias=False)
        self.norm = nn.BatchNorm1d(EMBEDDING, eps=0.001)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def embed(self, pixels: Tensor) -> Tensor:
        """As `forward`, for float pixels, which are not resized."""
        # Averaged in this order, the gradient stays channels-last, which is three times as quick.
        features = self.dropout(self.stages(pixels / 255).permute(0, 2, 3, 1).flatten(1, 2).mean(dim=1))
        return F.normalize(self.norm(self.bottleneck(features).float()))

    def forward(self, images: Tensor) -> Tensor:
        """(N, 128) unit vectors for (N, 3, S, S) RGB faces of 0..255."""
        return self.embed(resize(images, self.size))

    def describe(self, images: Tensor) -> Tensor:
        """The mean embedding of four views: a little nearer and further, each also mirrored.

        Its squared length, the face's clarity, is 1 where the views agree.
        """
        margin = images.shape[2] // 24
        pixels = images.float()
        zoomed = torch.cat([resize(F.pad(pixels, [m] * 4, mode="replicate"), self.size) for m in (-margin, margin)])
        return torch.cat([self.embed(zoomed), self.embed(zoomed.flip(3))]).unflatten(0, (4, -1)).mean(dim=0)

    def for_inference(self) -> Self:
        """A copy with each BatchNorm folded into its convolution, which saves a quarter of the time on a CPU."""
        folded = deepcopy(self).eval()
        for stage in folded.stages:
            for block in cast(list[nn.Sequential], stage):
                for at in range(0, len(block), 3):  # as `_conv_bn_relu` lays them out
                    block[at] = fuse_conv_bn_eval(cast(nn.Conv2d, block[at]), cast(nn.BatchNorm2d, block[at + 1]))
                    block[at + 1] = nn.Identity()
        return folded

    @classmethod
    def from_published(cls, state: State) -> Self:
        """The well-known facenet_mobilenet.pth."""
        renamed = {}
        for name, tensor in state.items():
            name = re.sub(r"^backbone\.model\.stage(\d)", lambda found: f"stages.{int(found[1]) - 1}", name)
            if not name.startswith("classifier."):
                renamed[name.replace("Bottleneck", "bottleneck").replace("last_bn", "norm")] = tensor
        net = cls()
        net.load_state_dict(renamed)
        net.calibration = _PUBLISHED_CALIBRATION
        return net
