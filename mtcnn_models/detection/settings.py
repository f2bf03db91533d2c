"""Settings of detection and mining, with their defaults."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from mtcnn_data.settings import Count, CropSettings, Name, Share
from mtcnn_models.training.settings import Positive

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
