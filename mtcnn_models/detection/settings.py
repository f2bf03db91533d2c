"""Settings of detection and mining, with their defaults."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from mtcnn_data.records.crops.settings import Count, CropSettings
from mtcnn_data.settings import Name, Share
from mtcnn_models.training.settings import Positive

MinFace = Annotated[float, Meta(ge=6, le=1e6)]
Factor = Annotated[float, Meta(ge=0.1, le=0.95)]
FACTOR = 0.709


@dataclass(frozen=True)
class DetectSettings:
    """The arguments of `Detector`, with their limits."""

    min_face: MinFace = 20.0  # pixels
    factor: Factor | None = None  # the scale from one pyramid level to the next; None is FACTOR
    thresholds: tuple[Share, Share, Share] | None = None  # of P-Net, R-Net and O-Net; None for the weights' own
    threshold: Share | None = None  # the least final score


@dataclass(frozen=True)
class MineSettings(CropSettings):
    """The keys of a recipe's `[mine]` table: those of `[build]`, some with other defaults, and five more."""

    name: Name = "mined"
    positives: Count = 3
    negatives: Count = 1
    background: Count = 40
    crowd: Positive = 40
    smallest: MinFace = DetectSettings.min_face  # the smallest face to look for, in pixels
    factor: Factor = FACTOR
    thresholds: tuple[Share, Share] = (0.4, 0.2)  # of P-Net and R-Net; the single-pass net takes the second
    suspect: Share = 0.8  # a proposal with this share of the labelled faces' best score may be an unlabelled face
    jitter: Annotated[float, Meta(ge=0, le=0.5)] = 0.08  # how far copies of a proposal move, as a share of its side
