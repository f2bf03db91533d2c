"""P-Net, R-Net and O-Net, in the `paper` and `padded` layouts."""

from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mtcnn_data.core.errors import UserError
from mtcnn_models.core.weights import Model, State
from mtcnn_models.mtcnn.settings import Scoring

LANDMARK_VALUES = 10  # x and y of five points
_LAST_MAP = 3  # the side of the map that R-Net's and O-Net's linear layer sees


class Outputs(NamedTuple):
    """What a net says of N windows. P-Net's maps of a larger picture have (H, W) after these shapes.

    Attributes:
        logits: (N, 2) for the `paper` layout's softmax, (N, 1) for `padded`'s sigmoid.
        boxes: (N, 4) offsets of the face's x1, y1, x2, y2 from the window's, as shares of the window's side.
        landmarks: (N, 10) x and y of each point in turn, 0..1 from the window's top left.
    """

    logits: Tensor
    boxes: Tensor
    landmarks: Tensor

    @property
    def log_odds(self) -> Tensor:
        """(N,) log-odds that each window is a face, in either layout."""
        return self.logits[:, 0] if self.logits.shape[1] == 1 else self.logits[:, 1] - self.logits[:, 0]

    @property
    def scores(self) -> Tensor:
        """(N,) probabilities that each window is a face."""
        return self.log_odds.sigmoid()


class Conv(NamedTuple):
    """The shape of a convolution, and of the max-pool of stride 2 that may follow it."""

    channels: int
    kernel: int = 3
    pool: int | None = None
    padded_pool: int | None = None  # where the `padded` layout's differs


class Layer(nn.Module):
    """A convolution or linear map, PReLU, and perhaps a max-pool.

    Args:
        map: The convolution or linear map.
        slopes: The number of PReLU slopes: 1, or one for each channel.
        pool: The max-pool, if any.
    """

    def __init__(self, map: nn.Conv2d | nn.Linear, slopes: int, pool: nn.MaxPool2d | None = None) -> None:
        super().__init__()
        self.map = map
        self.slope = nn.Parameter(torch.full((slopes,), 0.25))
        self.pool = pool or nn.Identity()

    def mapped(self, x: Tensor) -> Tensor:
        """The map alone. A linear map takes (N, C, H, W) flattened by height, width and channel."""
        return self.map(x.permute(0, 2, 3, 1).flatten(1) if isinstance(self.map, nn.Linear) else x)

    def forward(self, x: Tensor) -> Tensor:
        """The convolution or linear map, then PReLU, then any pooling."""
        return self.pool(F.prelu(self.mapped(x), self.slope))


class Net(Model):
    """A stage of MTCNN. It takes (N, 3, S, S) RGB pixels of 0..255, of any dtype, and gives `Outputs`.

    Args:
        arch: "paper" is Zhang et al.'s layout. "padded" pads the first convolution, pools with floor, has one PReLU
            slope a layer and scores with a sigmoid.

    Attributes:
        size: The side S of its windows, in pixels.
        convs: Its convolutions.
        hidden: The width of the linear layer after them, which P-Net lacks.
        published_threshold: The score threshold for weights that store none.
    """

    size: ClassVar[int]
    convs: ClassVar[tuple[Conv, ...]]
    hidden: ClassVar[int | None] = None
    published_threshold: ClassVar[float] = 0.7

    def __init__(self, arch: str = "paper") -> None:
        super().__init__(arch=arch)
        if arch not in ("paper", "padded"):
            raise UserError(f"arch must be 'paper' or 'padded', not {arch!r}.")
        paper = arch == "paper"
        layers: list[Layer] = []
        channels = 3
        for conv in self.convs:
            padding = 0 if paper or layers else 1
            pool_size = conv.pool if paper else conv.padded_pool or conv.pool
            pool = nn.MaxPool2d(pool_size, 2, ceil_mode=paper) if pool_size else None
            convolution = nn.Conv2d(channels, conv.channels, conv.kernel, padding=padding)
            layers.append(Layer(convolution, conv.channels if paper else 1, pool))
            channels = conv.channels
        if self.hidden:
            layers.append(Layer(nn.Linear(channels * _LAST_MAP**2, self.hidden), self.hidden if paper else 1))
            channels = self.hidden
        self.layers = nn.Sequential(*layers)
        self.widths = (2 if paper else 1, 4, LANDMARK_VALUES)  # of the fields of `Outputs`
        self.heads = nn.Linear(channels, sum(self.widths))  # the three heads as one product
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Outputs:
        """A row for each window of the net's own size. For a larger picture, P-Net gives maps."""
        outputs = self.maps(images)
        if images.shape[2:] != (self.size, self.size):
            return outputs
        return Outputs(*(output.flatten(1) for output in outputs))

    def maps(self, images: Tensor) -> Outputs:
        """As `forward`, but P-Net gives (N, C, H, W) maps even where H and W are 1."""
        return self.outputs(self.layers(normalised(images)))

    def outputs(self, features: Tensor) -> Outputs:
        """The heads, on the last layer's (N, C) or (N, C, H, W) features."""
        if features.ndim == 2:
            joined = self.heads(features)
        else:
            joined = self.heads(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return Outputs(*joined.float().split(self.widths, dim=1))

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
        """How detection reads this net. Published weights are read as their authors read them."""
        if "scoring" in self.metadata:
            return Scoring(**self.metadata["scoring"])
        return Scoring(self.published_threshold, small=0, blend=0, vote=False)

    @classmethod
    def from_published(cls, state: State) -> Self:
        """The published weights, as facenet-pytorch stores them."""
        net = cls("paper")
        ours = {}
        for index in range(len(net.layers)):
            name = f"conv{index + 1}" if index < len(cls.convs) else f"dense{index + 1}"
            weight = state[f"{name}.weight"]
            if weight.ndim == 2:  # their inputs are flattened by width first, ours by height
                weight = weight.unflatten(1, (_LAST_MAP, _LAST_MAP, -1)).transpose(1, 2).flatten(1)
            ours[f"layers.{index}.map.weight"] = weight
            ours[f"layers.{index}.map.bias"] = state[f"{name}.bias"]
            ours[f"layers.{index}.slope"] = state[f"prelu{index + 1}.weight"]

        heads = f"{'dense' if cls.hidden else 'conv'}{len(net.layers) + 1}"
        has_landmarks = f"{heads}_3.weight" in state  # only their O-Net has that head
        for part in ("weight", "bias"):
            score, box = state[f"{heads}_1.{part}"], state[f"{heads}_2.{part}"]
            if has_landmarks:  # they have five x and then five y
                landmarks = state[f"{heads}_3.{part}"].unflatten(0, (2, 5)).transpose(0, 1).flatten(0, 1)
            else:
                landmarks = box.new_zeros(LANDMARK_VALUES, *box.shape[1:])
            joined = torch.cat([score, box, landmarks])
            ours[f"heads.{part}"] = joined.flatten(1) if joined.ndim == 4 else joined  # P-Net's are 1x1 convolutions
        net.load_state_dict(ours)
        net.metadata["has_landmarks"] = has_landmarks
        return net


def normalised(images: Tensor) -> Tensor:
    """(N, 3, H, W) pixels of 0..255 as a channels-last float32 copy of about -1..1."""
    return images.to(torch.float32, memory_format=torch.channels_last, copy=True).sub_(127.5).mul_(1 / 128)


class PNet(Net):
    """The proposal net. It is fully convolutional, and judges every 12 px window of a picture at a stride of 2."""

    name = "pnet"
    size = 12
    convs = (Conv(10, pool=2, padded_pool=3), Conv(16), Conv(32))
    published_files = ("pnet.pt",)
    published_threshold = 0.6


class RNet(Net):
    """The refining net, for 24 px windows."""

    name = "rnet"
    size = 24
    convs = (Conv(28, pool=3), Conv(48, pool=3), Conv(64, kernel=2))
    hidden = 128
    published_files = ("rnet.pt",)


class ONet(Net):
    """The output net, for 48 px windows. The detector's landmarks are this net's."""

    name = "onet"
    size = 48
    convs = (Conv(32, pool=3), Conv(64, pool=3), Conv(64, pool=2), Conv(128, kernel=2))
    hidden = 256
    published_files = ("onet.pt",)


CASCADE = (PNet, RNet, ONet)
