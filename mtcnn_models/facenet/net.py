"""FaceNet on MobileNetV1."""

import re
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mtcnn_models.core.weights import Model, State

EMBEDDING = 128
_STAGES = (((64, 1), (128, 2), (128, 1), (256, 2), (256, 1)), ((512, 2), *[(512, 1)] * 5), ((1024, 2), (1024, 1)))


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


def _unit(convolution: nn.Conv2d) -> list[nn.Module]:
    norm = nn.BatchNorm2d(convolution.out_channels)
    nn.init.ones_(norm.bias)
    return [convolution, norm, nn.ReLU6(inplace=True)]


def resized(images: Tensor, size: int) -> Tensor:
    x = images.to(torch.float32, memory_format=torch.channels_last)
    return x if x.shape[2:] == (size, size) else F.interpolate(x, (size, size), mode="bilinear", antialias=True)


class FaceNet(Model):
    """(N, 3, S, S) RGB pixels of 0..255 to (N, 128) unit vectors. Other sizes than `size` are resized."""

    name, published_files = "facenet", ("facenet_mobilenet.pth",)

    def __init__(self, size: int = 160, dropout: float = 0.5) -> None:
        super().__init__(size=size)
        # A distance of 1.1 and no discount, until both are fitted on validation pairs.
        self.metadata = {"calibration": [15.0, 0.4], "discount": [0.0, 0.0]}
        self.size, width = size, 32
        stages = [[nn.Sequential(*_unit(nn.Conv2d(3, width, 3, 2, 1, bias=False)))], [], []]
        for blocks, layout in zip(stages, _STAGES, strict=True):
            for wider, stride in layout:
                depthwise = _Depthwise(width, width, 3, stride, 1, groups=width, bias=False)
                blocks.append(nn.Sequential(*_unit(depthwise), *_unit(_Pointwise(width, wider, 1, bias=False))))
                width = wider
        self.stages = nn.Sequential(*(nn.Sequential(*blocks) for blocks in stages))
        self.dropout = nn.Dropout(dropout)
        self.bottleneck = nn.Linear(width, EMBEDDING, bias=False)
        self.norm = nn.BatchNorm1d(EMBEDDING, eps=0.001)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def embed(self, pixels: Tensor) -> Tensor:
        # Averaged in this order, the gradient stays channels-last, which is three times as quick.
        features = self.dropout(self.stages(pixels / 255).permute(0, 2, 3, 1).flatten(1, 2).mean(dim=1))
        return F.normalize(self.norm(self.bottleneck(features).float()))

    def forward(self, images: Tensor) -> Tensor:
        return self.embed(resized(images, self.size))

    def describe(self, images: Tensor) -> Tensor:
        """The mean embedding of four views: a little nearer and further, each also mirrored.

        Its squared length, the face's clarity, is 1 where the views agree.
        """
        margin, pixels = images.shape[2] // 24, images.float()
        zoomed = torch.cat([resized(F.pad(pixels, [m] * 4, mode="replicate"), self.size) for m in (-margin, margin)])
        return torch.cat([self.embed(zoomed), self.embed(zoomed.flip(3))]).unflatten(0, (4, -1)).mean(dim=0)

    def similarity(self, a: Tensor, b: Tensor) -> Tensor:
        """The cosine, discounted for clarity above a floor: two clear photos of one person are more alike."""
        rate, floor = self.metadata["discount"]
        above_a, above_b = ((side.square().sum(dim=1) - floor).relu() for side in (a, b))
        return F.cosine_similarity(a, b) - rate * (above_a + above_b)

    @classmethod
    def from_published(cls, state: State) -> Self:
        """The well-known facenet_mobilenet.pth."""
        net, mine = cls(), {}
        for name, tensor in state.items():
            name = re.sub(r"^backbone\.model\.stage(\d)", lambda found: f"stages.{int(found[1]) - 1}", name)
            if not name.startswith("classifier."):
                mine[name.replace("Bottleneck", "bottleneck").replace("last_bn", "norm")] = tensor
        net.load_state_dict(mine)
        return net
