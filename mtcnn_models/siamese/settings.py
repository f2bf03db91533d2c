"""The siamese model's training settings, with their defaults."""

from dataclasses import dataclass

from mtcnn_models.facenet.settings import ComparisonSettings
from mtcnn_models.training.settings import Rate


@dataclass(frozen=True)
class SiameseSettings(ComparisonSettings):
    learning_rate: Rate = 0.001
    freeze: bool = True
