"""The settings that every model's training has, with their defaults."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from mtcnn_data.settings import Seed

Positive = Annotated[int, Meta(ge=1)]
Weight = Annotated[float, Meta(ge=0, le=1e6)]
Rate = Annotated[float, Meta(gt=0, le=10)]
OptimizerName = Literal["adam", "adamw", "muon"]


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
