"""The settings that every model's training has, with their defaults."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from mtcnn_data.settings import Seed

Positive = Annotated[int, Meta(ge=1)]
Weight = Annotated[float, Meta(ge=0, le=1e6)]
Rate = Annotated[float, Meta(gt=0, le=10)]
OptimizerName = Literal["adam", "adamw", "muon"]


@dataclass(frozen=True)
class TrainSettings:
    """The keys of a recipe's `[train]` table. A model's subclass adds its own, and may change the defaults.

    A subclass's `start` setting names weights to begin from. A run knows that file by its content.
    """

    epochs: Positive = 10
    steps: Positive | None = None  # in place of epochs
    batch_size: Annotated[int, Meta(ge=2, le=1 << 16)] = 256  # on each rank
    optimizer: OptimizerName = "adamw"
    learning_rate: Rate = 0.005  # at its peak
    weight_decay: Weight = 0.02
    schedule: Literal["constant", "cosine", "linear"] = "cosine"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    validations: Positive = 20  # in a run
    augment: bool = True
    seed: Seed = 0

    def for_inference(self) -> dict[str, dict[str, Any]]:
        """The settings that training does not depend on, grouped under their key in the weights' metadata."""
        return {}
