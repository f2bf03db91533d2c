"""How the tiles of whole photos vary."""

import math
from dataclasses import dataclass

from mtcnn_data.core.errors import UserError
from mtcnn_data.loaders.camera_augment import CameraAugment


@dataclass(frozen=True)
class PhotoAugment(CameraAugment):
    """Also varies the place, scale and angle of tiles.

    Attributes:
        zoom: The most that a photo is enlarged.
        largest_face: The most of a tile's side that the face it is placed on may take.
        background: The share of a fully labelled photo's tiles that lie anywhere. The others are placed on a face.
        close_up: The share of tiles that are black but for their face, as if the photo had been cropped to it.
        tilted: The share that are turned, by up to 35 degrees either way.
    """

    zoom: float = 2.0
    largest_face: float = 0.95
    background: float = 0.2
    close_up: float = 0.0
    tilted: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_shares("background", "close_up", "tilted")
        if not 0 < self.zoom < math.inf:
            raise UserError(f"zoom must be above 0, not {self.zoom}.")
        if not 0 < self.largest_face <= 1:
            raise UserError(f"largest_face must be above 0 and at most 1, not {self.largest_face}.")
