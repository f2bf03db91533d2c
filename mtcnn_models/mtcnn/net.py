"""P-Net, R-Net and O-Net, in the `paper` and `padded` layouts."""

from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mtcnn_data.core.errors import UserError
from mtcnn_models.core.weights import Model, State
from mtcnn_models.mtcnn.settings import Scoring

_LAST_MAP = 3  # the side of the map that R-Net's and O-Net's linear layer sees


class Outputs(NamedTuple):
    logits: Tensor  # (N, 2) for `paper`'s softmax, (N, 1) for `padded`'s sigmoid
    boxes: Tensor  # (N, 4)
    landmarks: Tensor  # (N, 10)

    @property
    def log_odds(self) -> Tensor:
        return self.logits[:, 0] if self.logits.shape[1] == 1 else self.logits[:, 1] - self.logits[:, 0]

    @property
    def scores(self) -> Tensor:
        return self.log_odds.sigmoid()


class Layer(nn.Module):
    """A convolution or linear map, PReLU, and perhaps a max-pool."""

    def __init__(self, map: nn.Conv2d | nn.Linear, slopes: int) -> None:
        super().__init__()
        self.map, self.slope = map, nn.Parameter(torch.full((slopes,), 0.25))
        self.pool: nn.Module = nn.Identity()

    def mapped(self, x: Tensor) -> Tensor:
        return self.map(x.permute(0, 2, 3, 1).flatten(1) if isinstance(self.map, nn.Linear) else x)

    def forward(self, x: Tensor) -> Tensor:
        return self.pool(F.prelu(self.mapped(x), self.slope))


class Net(Model):
    """Takes (N, 3, S, S) RGB pixels of 0..255. On a larger picture P-Net gives (N, C, H, W) maps."""

    size: ClassVar[int]
    layouts: ClassVar[dict[str, str]]
    published_threshold: ClassVar[float] = 0.7

    def __init__(self, arch: str = "paper") -> None:
        super().__init__(arch=arch)
        if arch not in self.layouts:
            raise UserError(f"arch must be 'paper' or 'padded', not {arch!r}.")
        paper, width, layers = arch == "paper", 3, list[Layer]()
        for step, number in ((word[0], int(word[1:])) for word in self.layouts[arch].split()):
            if step == "p":
                layers[-1].pool = nn.MaxPool2d(number, 2, ceil_mode=paper)
                continue
            if step == "f":
                map: nn.Conv2d | nn.Linear = nn.Linear(width * _LAST_MAP**2, number)
            else:
                map = nn.Conv2d(width, number, 3 if step == "c" else 2, padding=int(not paper and not layers))
            layers.append(Layer(map, number if paper else 1))
            width = number
        self.layers = nn.Sequential(*layers)
        self.widths = (2 if paper else 1, 4, 10)
        self.heads = nn.Linear(width, sum(self.widths))  # the three heads as one product
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def maps(self, images: Tensor) -> Outputs:
        return self.outputs(self.layers(normalised(images)))

    def outputs(self, x: Tensor) -> Outputs:
        x = self.heads(x) if x.ndim == 2 else self.heads(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return Outputs(*x.float().split(self.widths, dim=1))

    def forward(self, images: Tensor) -> Outputs:
        outputs = self.maps(images)
        return Outputs(*(x.flatten(1) for x in outputs)) if images.shape[2:] == (self.size,) * 2 else outputs

    @classmethod
    def from_published(cls, state: State) -> Self:
        """The published weights, as facenet-pytorch stores them."""
        net = cls("paper")
        mine = net.state_dict()
        for at in range(len(net.layers)):
            if (weight := state.get(f"dense{at + 1}.weight")) is not None:  # flattened by width, height, channel
                weight, name = weight.unflatten(1, (_LAST_MAP, _LAST_MAP, -1)).transpose(1, 2).flatten(1), "dense"
            else:
                weight, name = state[f"conv{at + 1}.weight"], "conv"
            mine[f"layers.{at}.map.weight"], mine[f"layers.{at}.map.bias"] = weight, state[f"{name}{at + 1}.bias"]
            mine[f"layers.{at}.slope"] = state[f"prelu{at + 1}.weight"]
        for part in ("weight", "bias"):
            heads = [state.get(f"{name}{len(net.layers) + 1}_{head}.{part}") for head in (1, 2, 3)]
            score, box, points = (head if head is None or head.ndim < 4 else head.flatten(1) for head in heads)
            if points is None:
                net.metadata["has_landmarks"] = False
                points = torch.zeros_like(mine[f"heads.{part}"][-10:])
            points = points.unflatten(0, (2, 5)).transpose(0, 1).flatten(0, 1)  # five x, then five y
            mine[f"heads.{part}"] = torch.cat([score, box, points])  # type: ignore[list-item]
        net.load_state_dict(mine)
        return net

    @property
    def has_landmarks(self) -> bool:
        """False if the net learnt no landmarks, so that its `landmarks` output means nothing."""
        if "has_landmarks" in self.metadata:
            return self.metadata["has_landmarks"]
        # Older files do not say, but their last metrics and their settings show it.
        metrics, settings = self.metadata.get("metrics", {}), self.metadata.get("training", {})
        if metrics.get("landmarks_loss") != 0:
            return True
        # The last steps met no landmarks. They may only have been rare, if the val split had some.
        switched_off = settings.get("loss_weights", [1])[-1] == 0 or (settings.get("ratio") or [1])[-1] == 0
        return "val_landmark_error" in metrics and not switched_off

    @property
    def scoring(self) -> Scoring:
        plain = Scoring(self.published_threshold, small=0, blend=0, vote=False)
        return Scoring(**self.metadata["scoring"]) if "scoring" in self.metadata else plain


def normalised(images: Tensor) -> Tensor:
    return images.to(torch.float32, memory_format=torch.channels_last, copy=True).sub_(127.5).mul_(1 / 128)


class PNet(Net):
    name, size, published_files, published_threshold = "pnet", 12, ("pnet.pt",), 0.6
    layouts: ClassVar = {"paper": "c10 p2 c16 c32", "padded": "c10 p3 c16 c32"}


class RNet(Net):
    name, size, published_files = "rnet", 24, ("rnet.pt",)
    layouts: ClassVar = dict.fromkeys(PNet.layouts, "c28 p3 c48 p3 k64 f128")


class ONet(Net):
    name, size, published_files = "onet", 48, ("onet.pt",)
    layouts: ClassVar = dict.fromkeys(PNet.layouts, "c32 p3 c64 p3 c64 p2 k128 f256")


CASCADE = (PNet, RNet, ONet)
