"""FaceNet's training settings, with their defaults."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from mtcnn_data.settings import Share
from mtcnn_models.training.settings import OptimizerName, Positive, Rate, TrainSettings, Weight


@dataclass(frozen=True)
class ComparisonSettings(TrainSettings):
    """What FaceNet and the siamese model share.

    Attributes:
        input_size: The side of the net's input. By default that of an embedder in `start`, else the dataset's.
        start: Weights to go on from.
    """

    input_size: Annotated[int, Meta(ge=32, le=512)] | None = None
    start: str | None = None


@dataclass(frozen=True)
class FaceNetSettings(ComparisonSettings):
    """The keys of `[train.facenet]`.

    Attributes:
        photos: Of each person in a batch.
        margin: Of the cosine softmax over the people.
        triplet: The weight of the triplet loss.
        dropout: Before the last layer.
    """

    epochs: Positive = 100
    optimizer: OptimizerName = "muon"
    learning_rate: Rate = 0.003
    weight_decay: Weight = 0.2
    photos: Annotated[int, Meta(ge=2, le=64)] = 4
    margin: Share = 0.3
    triplet: Weight = 1.0
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.5
