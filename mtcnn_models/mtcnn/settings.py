"""Settings of P-Net, R-Net and O-Net, with their defaults."""

from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

from msgspec import Meta

from mtcnn_data.settings import Share
from mtcnn_models.training.settings import Rate, TrainSettings, Weight

NETS = {12: "pnet", 24: "rnet", 48: "onet"}  # by the side of the crops that each takes


@dataclass(frozen=True)
class Scoring:
    """How detection reads a net. These are stored with its weights, and changing them needs no training."""

    threshold: Share = 0.6  # the least score that passes
    bias: Annotated[float, Meta(ge=-20, le=20)] = 0.0  # added to the log-odds
    small: Weight = 1.0  # R-Net's and O-Net's log-odds fall by this times log(48 / side), for windows under 48 px
    blend: Share = 0.4  # the share of R-Net's log-odds in O-Net's
    vote: bool = True  # O-Net's boxes are averaged with those that they suppress
    stretch: bool = False  # if P-Net's is set, a dark, hazy or tinted photo gets its full range of levels first


@dataclass(frozen=True)
class NetSettings(Scoring, TrainSettings):
    """The `[train]` keys of P-Net, R-Net and O-Net."""

    start: str | None = None  # weights to go on from, whose layout then replaces `arch`
    keep_statistics: bool = False  # with `start`, BatchNorm does not follow the batches
    arch: Literal["paper", "padded"] = "paper"
    normalise: bool = True  # train with BatchNorm, and fold it into the stored weights
    ratio: tuple[Weight, Weight, Weight, Weight] | None = None  # of negatives, positives, parts and landmark crops
    loss_weights: tuple[Weight, Weight, Weight] = (1.0, 2.0, 2.0)  # of the score, the box and the landmarks
    hard_share: Annotated[float, Meta(gt=0, le=1)] = 0.7  # the share of score losses kept, hardest first
    regression: Literal["squared", "smooth"] = "smooth"
    landmark_beta: Rate = 0.05  # with "smooth", landmark errors under this share of the side count squared
    scores: Literal["class", "iou"] = "iou"  # whether the score's target is the label, or rises with the IoU
    landmark_score: Weight = 0.0  # the weight with which landmark crops count as faces
    poor_light: Share = 0.0  # of the crops, with `augment`
    poor_camera: Share = 0.0  # the share that get each of blur, noise and JPEG's blocks

    def for_inference(self) -> dict[str, dict[str, Any]]:
        """The fields of `Scoring`, which are stored with the weights."""
        return {"scoring": {field.name: getattr(self, field.name) for field in fields(Scoring)}}
