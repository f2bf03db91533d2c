"""How the tiles of whole photos vary."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from mtcnn_data.core.errors import UserError
from mtcnn_data.loaders.augment import Augment

_MOST_BLUR = 3.0  # the Gaussian's sigma, in pixels
_FACE_PER_BLUR = 12  # a face stays recognisable while it is this many sigmas across
_TO_GREY = np.tile([0.299, 0.587, 0.114], (3, 1))


class _Light(NamedTuple):
    """Each pixel becomes `mix @ rgb + lift`."""

    mix: np.ndarray
    lift: float = 0.0


def _dark(rng: np.random.Generator) -> _Light:
    return _Light(np.eye(3) * 2 ** rng.uniform(-3.6, -1))  # a twelfth to half of the light


def _overexposed(rng: np.random.Generator) -> _Light:
    return _Light(np.eye(3) * rng.uniform(1.4, 2.4))


def _low_contrast(rng: np.random.Generator) -> _Light:
    contrast = rng.uniform(0.2, 0.6)
    return _Light(np.eye(3) * contrast, (1 - contrast) * rng.uniform(60, 220))


def _colour_cast(rng: np.random.Generator) -> _Light:
    return _Light(np.diag(rng.permutation([rng.uniform(1, 1.3), rng.uniform(0.3, 1.2), rng.uniform(0.3, 0.7)])))


def _monochrome(rng: np.random.Generator) -> _Light:
    return _Light(_TO_GREY)


_POOR_LIGHTS = (_dark, _overexposed, _low_contrast, _colour_cast, _monochrome)


@dataclass(frozen=True)
class PhotoAugment(Augment):
    """Also varies the place and scale of tiles, and puts some in poor light.

    Attributes:
        zoom: The most that a photo is enlarged.
        background: The share of a fully labelled photo's tiles that lie anywhere. The others are placed on a face.
        poor_light: The share of tiles that are dark, overexposed, low in contrast, strongly tinted or monochrome.
        blur: The share that are blurred, by no more than their smallest face can bear.
    """

    zoom: float = 2.0
    background: float = 0.2
    poor_light: float = 0.4
    blur: float = 0.1

    def __post_init__(self) -> None:
        if not 0 < self.zoom < np.inf:
            raise UserError(f"zoom must be above 0, not {self.zoom}.")
        for name in ("background", "poor_light", "blur"):
            if not 0 <= getattr(self, name) <= 1:
                raise UserError(f"{name} is a share from 0 to 1, not {getattr(self, name)}.")

    def blur_some(self, tiles: np.ndarray, smallest_faces: np.ndarray, rng: np.random.Generator) -> None:
        """Changes uint8 (N, T, T, 3) tiles in place. `smallest_faces` is (N,) in pixels; infinite without a face."""
        for at in np.flatnonzero(rng.random(len(tiles)) < self.blur):
            sigma = rng.uniform(0.4, 1) * min(_MOST_BLUR, smallest_faces[at] / _FACE_PER_BLUR)
            tiles[at] = cv2.GaussianBlur(tiles[at], (0, 0), sigma)

    def relight(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """New uint8 (N, 3, T, T) images from these. Nothing moves: tiles are mirrored as they are cut."""
        from mtcnn_data.loaders.recolour import recolour

        relit, _ = Augment(mirror=False, colour=self.colour).apply(images, rng)
        # Poor light takes the place of that change. The two together would blot faces out.
        chosen = np.flatnonzero(rng.random(len(images)) < self.poor_light)
        lights = [_POOR_LIGHTS[at](rng) for at in rng.integers(len(_POOR_LIGHTS), size=len(chosen))]
        mix = np.array([light.mix for light in lights], np.float32).reshape(-1, 3, 3)
        lift = np.array([light.lift for light in lights], np.float32)
        relit[chosen] = recolour(images[chosen], mix, lift, np.zeros(len(chosen), bool))
        return relit
