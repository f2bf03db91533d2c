"""Random changes to whole batches as they load."""

import math
from dataclasses import dataclass, fields
from typing import TypeVar

import cv2
import numpy as np

from mtcnn_data.core.errors import UserError

_LUMA = np.array([0.299, 0.587, 0.114])
_GREY_SHARE = 0.1


@dataclass(frozen=True)
class Augment:
    """Mirrors half the rows, and varies brightness, contrast, tint and saturation by the strength `colour`."""

    mirror: bool = True
    colour: float = 1.0

    def apply(self, images: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """New (N, 3, S, S) images, and which of them are mirrored."""
        from mtcnn_data.loaders.recolour import recolour

        count = len(images)
        flipped = (rng.random(count) < 0.5) & self.mirror
        spread = self.colour * rng.uniform(-1, 1, (6, count, 1))
        coloured = rng.random((count, 1)) >= _GREY_SHARE * self.colour
        saturation = ((1 + 0.4 * spread[0]) * coloured)[..., None]
        gain = np.exp(0.35 * spread[1] - 0.05 * self.colour + 0.08 * spread[2:5, :, 0].T * coloured)
        mix = gain[..., None] * (saturation * np.eye(3) + (1 - saturation) * _LUMA)
        lift = 20 * spread[5] + 50 * (1 - gain.mean(axis=1, keepdims=True))
        return recolour(images, mix.astype(np.float32), lift[:, 0].astype(np.float32), flipped), flipped


@dataclass(frozen=True)
class FaceAugment(Augment):
    """Also moves each face by up to `jitter` of its side. The rest are the shares of faces that get each."""

    jitter: float = 0.04
    salt_pepper: float = 0.05
    speckle: float = 0.15
    blur: float = 0.15
    erase: float = 0.25

    def spoil(self, faces: np.ndarray, rng: np.random.Generator) -> None:
        """Changes (N, S, S, 3) faces in place. Noise comes before blur, as when a photo is cleaned."""
        size = faces.shape[1]
        shares = [getattr(self, setting.name) for setting in fields(self)[-4:]]
        for face, (salted, speckled, blurred, erased) in zip(faces, rng.random((len(faces), 4)) < shares, strict=True):
            if self.jitter:
                turn, zoom, *shift = self.jitter * rng.uniform(-1, 1, 4)
                matrix = cv2.getRotationMatrix2D(((size - 1) / 2,) * 2, math.degrees(2 * turn), 1 + 1.5 * zoom)
                matrix[:, 2] += size * np.array(shift)
                face[:] = cv2.warpAffine(face, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)
            if salted:
                hit = rng.random((size, size)) < rng.uniform(0.01, 0.1)
                face[hit] = 255 * rng.integers(2, size=(hit.sum(), 1))
            if speckled:
                noise = rng.standard_normal((size, size, 4), np.float32)
                face[:] = (face * (1 + rng.uniform(0.05, 0.35) * (noise[..., :1] + 0.4 * noise[..., 1:]))).clip(0, 255)
            if blurred or salted or speckled:
                face[:] = cv2.GaussianBlur(face, (7, 7), rng.uniform(0.3, 0.3 + size / 70))
            if erased:
                (width, height), (x, y) = (rng.integers(size // 8, size // 2, 2), rng.integers(0, size * 7 // 8, 2))
                face[y : y + height, x : x + width] = rng.integers(256, size=3)


A = TypeVar("A", bound=Augment)


def as_augment(value: object, default: A) -> A | None:
    if value is None or isinstance(value, bool):
        return default if value else None
    if not isinstance(value, type(default)):
        raise UserError(f"augment must be True, False or a {type(default).__name__}, not {value!r}.")
    return value
