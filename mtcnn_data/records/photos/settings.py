"""The settings of a dataset of whole photos, with their defaults."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from mtcnn_data.settings import BuildSettings, Name, Role

LongestSide = Annotated[int, Meta(ge=32, le=8192)]


@dataclass(frozen=True)
class PhotoSettings(BuildSettings):
    """Store whole photos with all their faces. Those longer than --size are shrunk to it."""

    size: tuple[LongestSide, ...] = (1024,)
    name: Name = "photos"
    quality: Annotated[int, Meta(ge=1, le=100)] = 90  # of the photos that have to be encoded anew
    roles: dict[str, Role] = field(default_factory=dict)  # by the source's name
