"""Settings of the proposal net, with their defaults."""

from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

from msgspec import Meta

from mtcnn_data.settings import Share
from mtcnn_models.training.settings import OptimizerName, Positive, Rate, TrainSettings, Weight

Width = Annotated[int, Meta(ge=4, le=512)]
Depth = Annotated[int, Meta(ge=0, le=16)]
_ENLARGED_BELOW = 10  # pixels of `min_face`


@dataclass(frozen=True)
class ProposalScoring:
    """How detection reads the proposal net. These are stored with its weights, and changing them needs no training."""

    threshold: Share = 0.25  # the least score that passes
    gain: Rate = 1.5  # a cell's logit times this, plus `bias`, is its log-odds; a face's odds are its cells' sum
    bias: Annotated[float, Meta(ge=-20, le=20)] = -1.0
    face_side: Annotated[float, Meta(ge=6, le=48)] = 12.0  # a photo is shrunk until `min_face` has this many pixels
    refined_from: Weight = 14.0  # O-Net judges the boxes whose longer side has this many pixels of the photo
    onet_box_share: Share = 0.6  # of O-Net's box in the final one
    stretch: bool = True  # a dark, hazy or tinted photo gets its full range of levels first

    def scale(self, min_face: float) -> float:
        """At which a photo is searched. Enlarging adds no detail, so it is done only for the very smallest faces."""
        return min(self.face_side, max(min_face, _ENLARGED_BELOW)) / min_face


@dataclass(frozen=True)
class ProposalSettings(ProposalScoring, TrainSettings):
    """The `[train]` keys of the proposal net."""

    batch_size: Annotated[int, Meta(ge=2, le=1 << 16)] = 32  # tiles
    optimizer: OptimizerName = "muon"
    learning_rate: Rate = 0.005
    weight_decay: Weight = 0.03
    schedule: Literal["constant", "cosine", "linear"] = "linear"
    start: str | None = None  # weights to go on from, whose layout then replaces `widths` and `depths`
    keep_statistics: bool = False  # with `start`, BatchNorm does not follow the batches
    widths: tuple[Width, Width, Width, Width] = (24, 32, 48, 72)  # channels at strides 4, 8, 16 and 32
    depths: tuple[Depth, Depth, Depth, Depth] = (0, 2, 3, 2)  # residual layers at each
    tile: Annotated[int, Meta(ge=64, le=864, multiple_of=32)] = 160  # pixels
    background: Share = 0.12  # of the tiles lie anywhere; the others hold a face
    loss_weights: tuple[Weight, Weight, Weight] = (1.0, 2.0, 0.5)  # of the score, the box and the landmarks
    cells_per_face: Positive = 5

    def for_inference(self) -> dict[str, dict[str, Any]]:
        """The fields of `ProposalScoring`, which are stored with the weights."""
        return {"scoring": {field.name: getattr(self, field.name) for field in fields(ProposalScoring)}}
