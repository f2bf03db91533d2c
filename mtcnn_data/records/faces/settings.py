"""The settings of a face dataset, with their defaults."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from mtcnn_data.settings import BuildSettings, Name, Size


@dataclass(frozen=True)
class FaceSettings(BuildSettings):
    """Store each face as a picture, from identity folders, pair lists or labelled boxes."""

    flags: ClassVar[dict[str, str]] = {"template": "Where the landmarks go: mtcnn, or arcface.  [default: mtcnn]"}

    size: tuple[Size, ...] = (160,)
    name: Name = "faces"
    quality: Annotated[int, Meta(ge=1, le=100)] = 95  # of the JPEG files
    template: Literal["mtcnn", "arcface"] | None = None  # None is mtcnn, unless a source is aligned already
