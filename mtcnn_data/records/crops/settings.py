"""The settings of a crop dataset, with their defaults."""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from mtcnn_data.core import limits
from mtcnn_data.settings import BuildSettings, Name, Role, Share

Count = Annotated[int, Meta(ge=0, le=limits.CROPS_PER_FACE)]


@dataclass(frozen=True)
class CropSettings(BuildSettings):
    """Cut training crops for a detector's nets."""

    flags: ClassVar[dict[str, str]] = {
        "positives": "Positive crops for each face.",
        "parts": "Part crops for each face.",
        "negatives": "Negative crops for each face.",
        "landmarks": "Landmark crops for each face.",
    }

    name: Name = "crops"
    positives: Count = 2
    parts: Count = 2
    negatives: Count = 6
    landmarks: Count = 4
    background: Count = 0  # further negatives for each photo
    positive_iou: Share = 0.65
    part_iou: Annotated[float, Meta(ge=0.2, le=1)] = 0.4
    negative_iou: Annotated[float, Meta(gt=0, le=1)] = 0.3
    min_face: Annotated[float, Meta(ge=4)] = 10.0  # the shortest side of a usable box, in pixels
    crowd: Annotated[int, Meta(ge=1)] = limits.FACES_PER_PHOTO  # a photo's faces share the counts of this many
    rotation: Annotated[float, Meta(ge=0, le=180)] = 5.0  # of landmark crops at most, in degrees
    mirror: bool = True
    boxes: Literal["auto", "corners", "xywh", "centres"] = "auto"
    roles: dict[str, Role] = field(default_factory=dict)  # by the source's name

    def __post_init__(self) -> None:
        if not self.negative_iou <= self.part_iou < self.positive_iou:
            raise ValueError("the thresholds must rise: negative_iou <= part_iou < positive_iou")
