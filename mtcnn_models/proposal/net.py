"""The proposal net: a small feature pyramid of plain convolutions, which suit a CPU far better than depthwise ones."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mtcnn_models.core.weights import BUNDLED, Model
from mtcnn_models.proposal.settings import ProposalScoring

SIDE_STEP = 32  # the sides of a picture must be multiples of the coarsest stride
STRIDES = (4, 8)  # of the cells of the two maps
VALUES = 15  # in a cell: the score's logit, the box's centre and log size, and five points
_UNIT = 4  # a cell measures lengths in this many strides
_FIRST_LOGIT = -4.6  # a score of 0.01, since nearly every cell is background


class Predictions(NamedTuple):
    """What some cells say, in the picture's pixels. Their shape stands before that of each field."""

    logits: Tensor  # (), of the score: the IoU that the box is expected to have with a face
    boxes: Tensor  # (4,): x1, y1, x2, y2
    landmarks: Tensor  # (5, 2)


class ConvBlock(nn.Module):
    """A convolution, BatchNorm and ReLU. One that keeps its input's shape adds that input before the ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - stride + 1) // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.is_residual = inputs == outputs and stride == 1
        if self.is_residual:
            nn.init.constant_(self.norm.weight, 0.5)

    def forward(self, x: Tensor) -> Tensor:
        """(N, inputs, H, W) to (N, outputs, H / stride, W / stride)."""
        y = self.norm(self.conv(x))
        return (y.add_(x) if self.is_residual else y).relu_()

    def fused(self) -> nn.Sequential:
        """One convolution and a ReLU that give what this block gives in eval mode."""
        conv = nn.utils.fuse_conv_bn_eval(self.conv, self.norm)
        if self.is_residual:
            centre = conv.kernel_size[0] // 2
            conv.weight.data[:, :, centre, centre] += torch.eye(conv.in_channels, device=conv.weight.device)
        return nn.Sequential(conv, nn.ReLU(inplace=True))


class ProposalNet(Model):
    """Finds faces of about 8 to 100 px. It takes (N, 3, H, W) RGB pixels of 0..255, of any dtype.

    H and W are multiples of 32; pad a photo with black. It gives a map for each of `STRIDES`, of shape
    (N, H / stride, W / stride, 15), whose cells `decode` reads.

    Args:
        widths: The channels at strides 4, 8, 16 and 32.
        depths: The residual layers at each of those strides.
    """

    name = "proposal"
    bundled = BUNDLED / "single-pass"

    def __init__(self, widths: Sequence[int] = (24, 32, 48, 72), depths: Sequence[int] = (0, 2, 3, 2)) -> None:
        super().__init__(widths=list(widths), depths=list(depths))
        entries = [ConvBlock(3, widths[0], kernel=6, stride=4)]
        entries += [ConvBlock(widths[at - 1], widths[at], stride=2) for at in (1, 2, 3)]
        self.stages = nn.ModuleList(
            nn.Sequential(entry, *(ConvBlock(width, width) for _ in range(depth)))
            for entry, width, depth in zip(entries, widths, depths, strict=True)
        )
        # The top-down path, from stride 32 to 16 and then to 8.
        self.laterals = nn.ModuleList(nn.Conv2d(widths[at + 1], widths[at], 1) for at in (2, 1))
        self.mixers = nn.ModuleList(ConvBlock(widths[at], widths[at]) for at in (2, 1))
        # Each place predicts 2 x 2 cells, which tells the tiny faces of a crowd apart at almost no cost.
        self.heads = nn.ModuleList(nn.Conv2d(widths[at], 4 * VALUES, 1) for at in (2, 1))
        with torch.no_grad():
            for head in self.heads.children():
                head.get_parameter("weight").mul_(0.1)
                head.get_parameter("bias").zero_()[::VALUES] = _FIRST_LOGIT
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> list[Tensor]:
        """The two maps, the finer first."""
        # No mean is taken off, so that the first convolution pads with black.
        x = images.to(torch.float32, memory_format=torch.channels_last, copy=True).mul_(1 / 128)
        features = []
        for stage in self.stages:
            x = stage(x)
            features.append(x)
        maps = []
        for finer, lateral, mixer, head in zip(features[2:0:-1], self.laterals, self.mixers, self.heads, strict=True):
            x = mixer(finer + F.interpolate(lateral(x), scale_factor=2.0))
            maps.append(_as_cells(head(x)))
        return maps[::-1]

    def fused(self) -> Self:
        """A copy for detection, in which each block is one convolution and a ReLU."""
        net = copy.deepcopy(self).eval()
        for parent in list(net.modules()):
            for name, block in parent.named_children():
                if isinstance(block, ConvBlock):
                    parent.add_module(name, block.fused())
        return net.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def has_landmarks(self) -> bool:
        """False if the net learnt no landmarks."""
        return self.metadata.get("has_landmarks", True)

    @property
    def scoring(self) -> ProposalScoring:
        """How detection reads this net."""
        return ProposalScoring(**self.metadata.get("scoring", {}))


def _as_cells(x: Tensor) -> Tensor:
    """(N, 2 * 2 * 15, H, W) as float32 (N, 2 * H, 2 * W, 15)."""
    count, _, height, width = x.shape
    by_place = x.permute(0, 2, 3, 1).reshape(count, height, width, 2, 2 * VALUES)
    return by_place.transpose(2, 3).reshape(count, 2 * height, 2 * width, VALUES).float()


def decode(values: Tensor, columns: Tensor, rows: Tensor, stride: int) -> Predictions:
    """Reads (..., 15) cells of a map, which lie at (...) columns and rows."""
    centres = (torch.stack([columns, rows], dim=-1) + 0.5) * stride
    unit = _UNIT * stride
    middles = centres + stride * values[..., 1:3]
    halves = unit * values[..., 3:5].clamp(max=4).exp() / 2
    points = torch.stack([values[..., 5::2], values[..., 6::2]], dim=-1)
    landmarks = centres[..., None, :] + unit * points
    return Predictions(values[..., 0], torch.cat([middles - halves, middles + halves], dim=-1), landmarks)
