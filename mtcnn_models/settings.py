"""Settings of training, mining and detection, with their defaults."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from mtcnn_data.settings import NETS, Count, CropSettings, Name, Seed, Share

Positive = Annotated[int, Meta(ge=1)]
Weight = Annotated[float, Meta(ge=0, le=1e6)]
Rate = Annotated[float, Meta(gt=0, le=10)]
OptimizerName = Literal["adam", "adamw", "muon"]
MinFace = Annotated[float, Meta(ge=6, le=1e6)]
Factor = Annotated[float, Meta(ge=0.1, le=0.95)]


@dataclass(frozen=True)
class DetectSettings:
    min_face: MinFace = 20.0
    factor: Factor = 0.709
    thresholds: tuple[Share, Share, Share] | None = None  # the weights' own


@dataclass(frozen=True)
class MineSettings(CropSettings):
    name: Name = "mined"
    positives: Count = 3
    negatives: Count = 1
    background: Count = 40
    crowd: Positive = 40
    smallest: MinFace = DetectSettings.min_face
    factor: Factor = DetectSettings.factor
    thresholds: tuple[Share, Share] = (0.4, 0.2)
    suspect: Share = 0.8
    jitter: Annotated[float, Meta(ge=0, le=0.5)] = 0.08


@dataclass(frozen=True)
class TrainSettings:
    epochs: Positive = 10
    steps: Positive | None = None  # in place of epochs
    batch_size: Annotated[int, Meta(ge=2, le=1 << 16)] = 256
    optimizer: OptimizerName = "adamw"
    learning_rate: Rate = 0.005
    weight_decay: Weight = 0.02
    schedule: Literal["constant", "cosine"] = "cosine"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    augment: bool = True
    seed: Seed = 0


@dataclass(frozen=True)
class Scoring:
    """How detection reads a net. These are stored with its weights, and changing them needs no training."""

    threshold: Share = 0.6
    bias: Annotated[float, Meta(ge=-20, le=20)] = 0.0  # added to the log-odds
    small: Weight = 1.0  # R-Net's and O-Net's log-odds fall by this times log(48 / side), for windows under 48 px
    blend: Share = 0.4  # the share of R-Net's log-odds in O-Net's
    vote: bool = True  # O-Net's boxes are averaged with those that they suppress


@dataclass(frozen=True)
class NetSettings(Scoring, TrainSettings):
    """For P-Net, R-Net and O-Net."""

    arch: Literal["paper", "padded"] = "paper"
    normalise: bool = True
    ratio: tuple[Weight, Weight, Weight, Weight] | None = None
    loss_weights: tuple[Weight, Weight, Weight] = (1.0, 2.0, 2.0)
    hard_share: Annotated[float, Meta(gt=0, le=1)] = 0.7
    regression: Literal["squared", "smooth"] = "smooth"
    scores: Literal["class", "iou"] = "iou"
    landmark_score: Weight = 0.0


@dataclass(frozen=True)
class _ComparisonSettings(TrainSettings):
    input_size: Annotated[int, Meta(ge=32, le=512)] | None = None  # the dataset's
    start: str | None = None


@dataclass(frozen=True)
class FaceNetSettings(_ComparisonSettings):
    epochs: Positive = 100
    optimizer: OptimizerName = "muon"
    learning_rate: Rate = 0.003
    weight_decay: Weight = 0.2
    photos: Annotated[int, Meta(ge=2, le=64)] = 4
    margin: Share = 0.3
    triplet: Weight = 1.0
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.5


@dataclass(frozen=True)
class SiameseSettings(_ComparisonSettings):
    learning_rate: Rate = 0.001
    freeze: bool = True


@dataclass(frozen=True)
class CascadeSettings:
    pnet_rounds: Annotated[int, Meta(ge=0, le=9)] = 1
    first_steps: Positive | None = None


TRAINING: dict[str, type[TrainSettings]] = dict.fromkeys(NETS.values(), NetSettings) | {
    "facenet": FaceNetSettings,
    "siamese": SiameseSettings,
}
