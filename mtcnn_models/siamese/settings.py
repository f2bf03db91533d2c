"""The siamese model's training settings, with their defaults."""

from dataclasses import dataclass

from mtcnn_models.facenet.settings import ComparisonSettings
from mtcnn_models.training.settings import Rate


@dataclass(frozen=True)
class SiameseSettings(ComparisonSettings):
    """The keys of `[train.siamese]`.

    Attributes:
        start: The trunk: "bundled", an embedder's file or folder, a file of VGG-16 weights, or "timm/vgg16.tv_in1k".
        freeze: Train the head alone, on features that are computed once, and so without augmentation.
    """

    start: str = "bundled"
    learning_rate: Rate = 0.001
    freeze: bool = True
