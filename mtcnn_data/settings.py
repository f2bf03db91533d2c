"""Build settings with their defaults."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

from mtcnn_data.core import limits

Count = Annotated[int, Meta(ge=0, le=limits.CROPS_PER_FACE)]
Size = Annotated[int, Meta(ge=4, le=limits.CROP_SIZE)]
Share = Annotated[float, Meta(ge=0, le=1)]
Seed = Annotated[int, Meta(ge=0, le=2**32 - 1)]
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,47}\Z")]
Role = Literal["complete", "partial", "landmarks"]


@dataclass(frozen=True)
class LabelSettings:
    """What the user says of labels that cannot be settled from the files alone. None leaves it to the files."""

    boxes: Literal["auto", "corners", "xywh", "centres"] | None = None  # what four unnamed numbers mean
    classes: tuple[str, ...] | None = None  # those that are faces
    sizes: Literal["stretch", "ignore"] | None = None  # where a stated size is not the photo's
    splits: dict[str, Literal["train", "val", "test"]] | None = None  # by the name of a file, a folder or a subset


@dataclass(frozen=True)
class Common(LabelSettings):
    """The settings of every build."""

    size: tuple[Size, ...] = ()
    name: Name = "crops"
    seed: Seed = 0
    val_share: Share = 0.05
    limit: Annotated[int, Meta(ge=0)] = 0  # photos of each source; 0 for all


@dataclass(frozen=True)
class CropSettings(Common):
    positives: Count = 2
    parts: Count = 2
    negatives: Count = 6
    landmarks: Count = 4
    background: Count = 0
    positive_iou: Share = 0.65
    part_iou: Annotated[float, Meta(ge=0.2, le=1)] = 0.4
    negative_iou: Annotated[float, Meta(gt=0, le=1)] = 0.3
    min_face: Annotated[float, Meta(ge=4)] = 10.0
    crowd: Annotated[int, Meta(ge=1)] = limits.FACES_PER_PHOTO
    rotation: Annotated[float, Meta(ge=0, le=180)] = 5.0
    mirror: bool = True
    boxes: Literal["auto", "corners", "xywh", "centres"] = "auto"
    roles: dict[str, Role] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.negative_iou <= self.part_iou < self.positive_iou:
            raise ValueError("the thresholds must rise: negative_iou <= part_iou < positive_iou")


@dataclass(frozen=True)
class FaceSettings(Common):
    size: tuple[Size, ...] = (160,)
    name: Name = "faces"
    quality: Annotated[int, Meta(ge=1, le=100)] = 95
