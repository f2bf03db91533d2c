"""FaceNet's training settings, with their defaults."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from mtcnn_data.settings import Share
from mtcnn_models.training.settings import OptimizerName, Positive, Rate, TrainSettings, Weight


@dataclass(frozen=True)
class ComparisonSettings(TrainSettings):
    input_size: Annotated[int, Meta(ge=32, le=512)] | None = None  # the dataset's
    start: str | None = None


@dataclass(frozen=True)
class FaceNetSettings(ComparisonSettings):
    epochs: Positive = 100
    optimizer: OptimizerName = "muon"
    learning_rate: Rate = 0.003
    weight_decay: Weight = 0.2
    photos: Annotated[int, Meta(ge=2, le=64)] = 4
    margin: Share = 0.3
    triplet: Weight = 1.0
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.5
