"""The settings that all builds share, with their defaults."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from mtcnn_data.core import limits

Size = Annotated[int, Meta(ge=4, le=limits.CROP_SIZE)]
Share = Annotated[float, Meta(ge=0, le=1)]
Seed = Annotated[int, Meta(ge=0, le=2**32 - 1)]
Role = Literal["complete", "partial", "landmarks"]  # what a source's labels can teach a detector
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,47}\Z")]


@dataclass(frozen=True)
class LabelSettings:
    """What the user says of labels that cannot be settled from the files alone. None leaves it to the files."""

    boxes: Literal["auto", "corners", "xywh", "centres"] | None = None  # what four unnamed numbers mean
    classes: tuple[str, ...] | None = None  # those that are faces
    sizes: Literal["stretch", "ignore"] | None = None  # where a stated size is not the photo's
    splits: dict[str, Literal["train", "val", "test"]] | None = None  # by the name of a file, a folder or a subset


@dataclass(frozen=True)
class BuildSettings(LabelSettings):
    """The settings of every build. A record kind's subclass adds its own, and changes the defaults."""

    flags: ClassVar[dict[str, str]] = {}  # a subclass's settings that the command line has flags for, with their help

    size: tuple[Size, ...] = ()  # of the stored pictures, in pixels; each size makes a dataset
    name: Name = "records"  # the dataset is called NAME-SIZE
    seed: Seed = 0
    val_share: Share = 0.05  # of the train photos, held out where a source has no val split
    limit: Annotated[int, Meta(ge=0)] = 0  # photos of each source; 0 for all
