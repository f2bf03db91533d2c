"""VGG-16 as a trunk, from VGG-Face's weights or from timm's ImageNet ones."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from mtcnn_data.core.errors import UserError
from mtcnn_models.core.weights import State

HUB_NAME = "timm/vgg16.tv_in1k"
_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # the channels and the number of convolutions
_HIDDEN = 4096
_TIMM_LAYERS = [f"features.{at}" for at in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)]
_TIMM_LAYERS += ["pre_logits.fc1", "pre_logits.fc2", "head.fc"]


class Colours(NamedTuple):
    """The mean and the deviation of each colour, by which some weights expect their input to be standardised."""

    mean: tuple[float, float, float]
    deviation: tuple[float, float, float]


VGG_FACE_COLOURS = Colours((129.186279, 104.762383, 93.593964), (1.0, 1.0, 1.0))
IMAGENET_COLOURS = Colours((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))


class VGG16(nn.ModuleDict):
    """The layers have VGG-Face's names, from `conv1_1` to `fc8`."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        channels = 3
        for block, (out_channels, count) in enumerate(_BLOCKS, 1):
            for index in range(1, count + 1):
                self[f"conv{block}_{index}"] = nn.Conv2d(channels, out_channels, 3, padding=1)
                channels = out_channels
        for index, widths in enumerate(pairwise((channels * 7 * 7, _HIDDEN, _HIDDEN, outputs)), 6):
            self[f"fc{index}"] = nn.Linear(*widths)

    def forward(self, x: Tensor) -> Tensor:
        """(N, outputs) features for (N, 3, S, S) standardised pixels."""
        for block, (_, count) in enumerate(_BLOCKS, 1):
            for index in range(1, count + 1):
                x = self[f"conv{block}_{index}"](x).relu_()
            x = F.max_pool2d(x, 2)
        x = self["fc6"](F.adaptive_avg_pool2d(x, 7).flatten(1)).relu_()
        return self["fc8"](self["fc7"](x).relu_()).float()

    def load_published(self, state: State) -> Colours:
        """Takes VGG-Face's or timm's weights, and returns what they expect. Raises KeyError or RuntimeError."""
        is_vgg_face = _is_vgg_face(state)
        for layer, name in zip(self.values(), self if is_vgg_face else _TIMM_LAYERS, strict=True):
            layer.load_state_dict({part: state[f"{name}.{part}"].view_as(t) for part, t in layer.state_dict().items()})
        return VGG_FACE_COLOURS if is_vgg_face else IMAGENET_COLOURS


def count_outputs(state: State) -> int:
    """The width of the last layer in VGG-Face's or timm's weights."""
    return len(state["fc8.bias" if _is_vgg_face(state) else "head.fc.bias"])


def _is_vgg_face(state: State) -> bool:
    return "conv1_1.weight" in state


def download() -> Path:
    """The hub's ImageNet VGG-16, in the hub's cache."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(HUB_NAME, "model.safetensors"))
    except OSError as error:
        raise UserError(f"{HUB_NAME} could not be downloaded ({error}). Give a file with --start.") from None
