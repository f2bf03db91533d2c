"""Random changes to whole batches as they load."""

import math
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np

from mtcnn_data.core.errors import UserError

_LUMA = np.array([0.299, 0.587, 0.114])
_GREY_SHARE = 0.1


@dataclass(frozen=True)
class Augment:
    """Random changes that suit any crop.

    Attributes:
        mirror: Whether half the rows are mirrored.
        colour: How strongly brightness, contrast, tint and saturation vary. 0 leaves them alone.
    """

    mirror: bool = True
    colour: float = 1.0

    def apply(self, images: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """New uint8 (N, 3, S, S) images from these, and as bool (N,) which of them are mirrored."""
        from mtcnn_data.loaders.recolour import recolour

        count = len(images)
        flipped = (rng.random(count) < 0.5) & self.mirror
        saturation, contrast, *tint, brightness = self.colour * rng.uniform(-1, 1, (6, count, 1))
        is_grey = rng.random((count, 1)) < _GREY_SHARE * self.colour
        kept_colour = np.where(is_grey, 0, 1 + 0.4 * saturation)[..., None]
        gain = np.exp(0.35 * contrast - 0.05 * self.colour + np.where(is_grey, 0, 0.08 * np.hstack(tint)))  # (N, 3)
        mix = gain[..., None] * (kept_colour * np.eye(3) + (1 - kept_colour) * _LUMA)
        lift = 20 * brightness + 50 * (1 - gain.mean(axis=1, keepdims=True))
        return recolour(images, mix.astype(np.float32), lift[:, 0].astype(np.float32), flipped), flipped


@dataclass(frozen=True)
class FaceAugment(Augment):
    """Also moves and degrades faces, which have no targets to move with them.

    Attributes:
        jitter: The most that a face is shifted, as a share of its side. It is turned and zoomed in proportion.
        salt_pepper: The share of faces that get black and white pixels.
        speckle: The share that get multiplicative noise.
        blur: The share that get a 7x7 Gaussian blur. Noisy faces get it too, as when a photo is cleaned.
        erase: The share that get a patch of one colour.
    """

    jitter: float = 0.04
    salt_pepper: float = 0.05
    speckle: float = 0.15
    blur: float = 0.15
    erase: float = 0.25

    def degrade(self, faces: np.ndarray, rng: np.random.Generator) -> None:
        """Changes uint8 (N, S, S, 3) faces in place."""
        size = faces.shape[1]
        chosen = rng.random((len(faces), 4)) < [self.salt_pepper, self.speckle, self.blur, self.erase]
        for face, (salted, speckled, blurred, erased) in zip(faces, chosen, strict=True):
            if self.jitter:
                turn, zoom, *shift = self.jitter * rng.uniform(-1, 1, 4)
                centre = (size - 1) / 2
                matrix = cv2.getRotationMatrix2D((centre, centre), math.degrees(2 * turn), 1 + 1.5 * zoom)
                matrix[:, 2] += size * np.array(shift)
                face[:] = cv2.warpAffine(face, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)
            if salted:
                hit = rng.random((size, size)) < rng.uniform(0.01, 0.1)
                face[hit] = 255 * rng.integers(2, size=(hit.sum(), 1))
            if speckled:
                noise = rng.standard_normal((size, size, 4), np.float32)  # one for all channels, and one for each
                face[:] = (face * (1 + rng.uniform(0.05, 0.35) * (noise[..., :1] + 0.4 * noise[..., 1:]))).clip(0, 255)
            if blurred or salted or speckled:
                face[:] = cv2.GaussianBlur(face, (7, 7), rng.uniform(0.3, 0.3 + size / 70))
            if erased:
                width, height = rng.integers(size // 8, size // 2, 2)
                x, y = rng.integers(0, size * 7 // 8, 2)
                face[y : y + height, x : x + width] = rng.integers(256, size=3)


A = TypeVar("A", bound=Augment)


def as_augment(value: object, default: A) -> A | None:
    """What a loader's `augment` argument stands for: `default` for True, and None for False."""
    if value is None or isinstance(value, bool):
        return default if value else None
    if not isinstance(value, type(default)):
        raise UserError(f"augment must be True, False or a {type(default).__name__}, not {value!r}.")
    return value
