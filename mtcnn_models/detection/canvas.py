"""A photo at halving scales on one picture, so that the proposal net meets faces of every size in one pass.

The first level lies at the top left, and the others stand in a row beneath it. Each face is seen on two or three
levels, whose boxes then vote.
"""

from collections.abc import Sequence

import numpy as np
import torch

from mtcnn_data.core.errors import BadPhoto
from mtcnn_models.detection.on_device import AnyImage
from mtcnn_models.proposal.net import SIDE_STEP

GAP = 8  # black pixels between levels
SMALLEST_LEVEL = 24  # pixels of the short side; a face that fills the photo is found by then
MAX_PIXELS = 160_000_000  # of the first level


def scales(picture: AnyImage, first: float) -> list[float]:
    """The levels' scales, from `first` down. There are none if nothing would be left of the picture.

    Raises:
        BadPhoto: The first level would have more than `MAX_PIXELS`.
    """
    pixels = max(picture.width * first, SIDE_STEP) * max(picture.height * first, SIDE_STEP)
    if pixels > MAX_PIXELS:
        raise BadPhoto(
            f"{picture.width}x{picture.height} pixels are too many for faces that small: {pixels / 1e6:,.0f} "
            f"megapixels would be searched, and the limit is {MAX_PIXELS // 10**6}. Look for larger faces, or shrink "
            "the photo"
        )
    short_side = min(picture.width, picture.height)
    found = [first] if short_side * first >= 1 else []
    while found and short_side * found[-1] / 2 >= SMALLEST_LEVEL:
        found.append(found[-1] / 2)
    return found


class Canvas:
    """The levels of one picture, on black.

    Attributes:
        pixels: uint8 (H, W, 3), with sides that the net takes.
        scales: (L,) of each level.
        places: (L, 4) each level's box on the canvas.
    """

    def __init__(self, picture: AnyImage, level_scales: Sequence[float]) -> None:
        levels = [torch.as_tensor(pixels) for pixels in picture.scaled(level_scales)]
        places = []
        left = top = 0
        for pixels in levels:
            height, width, _ = pixels.shape
            places.append((left, top, left + width, top + height))
            if top == 0:
                top = height + GAP
            else:
                left += width + GAP
        self.scales = np.array(level_scales)
        self.places = np.array(places)
        width, height = SIDE_STEP * -(-self.places[:, 2:].max(axis=0) // SIDE_STEP)
        self.pixels = levels[0].new_zeros((height, width, 3))
        for pixels, (left, top, right, bottom) in zip(levels, places, strict=True):
            self.pixels[top:bottom, left:right] = pixels

    def levels_at(self, points: np.ndarray) -> np.ndarray:
        """(N,) the level on which each of (N, 2) points of the canvas lies, or -1."""
        levels = np.full(len(points), -1)
        for level, place in enumerate(self.places):
            levels[((points >= place[:2]) & (points < place[2:])).all(axis=1)] = level
        return levels

    def in_photo(self, points: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """(N, K, 2) points of the canvas, each row on its level, in the photo's pixels."""
        return (points - self.places[levels, None, :2]) / self.scales[levels, None, None]
