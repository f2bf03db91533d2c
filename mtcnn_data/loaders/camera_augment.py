"""Poor light and poor cameras, for crops and for tiles."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from mtcnn_data.core.errors import UserError
from mtcnn_data.loaders.augment import Augment

_MOST_BLUR = 3.5  # the Gaussian's sigma, in pixels
_MOST_NOISE = 40  # its deviation, in grey levels
_FACE_PER_BLUR = 10  # a face stays recognisable while it is this many sigmas across
_FACE_FOR_WORST = 32  # pixels; smaller faces get less noise and a better JPEG quality
_WORST_JPEG = 4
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
    return _Light(np.diag(rng.permutation([rng.uniform(1, 1.5), rng.uniform(0.3, 1.2), rng.uniform(0.3, 0.7)])))


def _monochrome(rng: np.random.Generator) -> _Light:
    return _Light(_TO_GREY)


def _swapped_channels(rng: np.random.Generator) -> _Light:
    return _Light(np.eye(3)[::-1])


_POOR_LIGHTS = (_dark, _overexposed, _low_contrast, _colour_cast, _monochrome, _swapped_channels)


@dataclass(frozen=True)
class CameraAugment(Augment):
    """Also gives some pictures poor light, blur, noise or JPEG's blocks, no worse than their faces can bear.

    Attributes:
        poor_light: The share that are dark, overexposed, low in contrast, strongly tinted, monochrome, or have red and
            blue swapped.
        blur: The share that are blurred.
        noise: The share that get Gaussian noise.
        jpeg: The share that are compressed hard.
    """

    poor_light: float = 0.4
    blur: float = 0.1
    noise: float = 0.0
    jpeg: float = 0.0

    def __post_init__(self) -> None:
        self.check_shares("poor_light", "blur", "noise", "jpeg")

    def check_shares(self, *names: str) -> None:
        """Raises UserError unless each of these fields lies from 0 to 1."""
        for name in names:
            if not 0 <= getattr(self, name) <= 1:
                raise UserError(f"{name} is a share from 0 to 1, not {getattr(self, name)}.")

    def apply(
        self, images: np.ndarray, rng: np.random.Generator, face_sides: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `Augment.apply`. `face_sides` is (N,): each picture's smallest face in pixels, if none fills it."""
        from mtcnn_data.loaders.recolour import recolour

        changed, flipped = super().apply(images, rng)
        # Poor light takes the place of that change of colour. The two together would blot faces out.
        chosen = _some(len(images), self.poor_light, rng)
        lights = [_POOR_LIGHTS[at](rng) for at in rng.integers(len(_POOR_LIGHTS), size=len(chosen))]
        mix = np.array([light.mix for light in lights], np.float32).reshape(-1, 3, 3)
        lift = np.array([light.lift for light in lights], np.float32)
        changed[chosen] = recolour(images[chosen], mix, lift, flipped[chosen])

        if face_sides is None:
            face_sides = np.full(len(images), images.shape[-1])
        is_well_lit = np.ones(len(images), bool)
        is_well_lit[chosen] = False
        pictures = changed.transpose(0, 2, 3, 1)
        for share, spoil in ((self.blur, _blurred), (self.noise, _noisy), (self.jpeg, _compressed)):
            for at in _some(len(images), share, rng):
                if spoil is _blurred or is_well_lit[at]:  # so would noise or blocks on a dark face
                    pictures[at] = spoil(np.ascontiguousarray(pictures[at]), face_sides[at], rng)
        return changed, flipped


def _some(count: int, share: float, rng: np.random.Generator) -> np.ndarray:
    return np.flatnonzero(rng.random(count) < share)


def _blurred(picture: np.ndarray, face_side: float, rng: np.random.Generator) -> np.ndarray:
    sigma = rng.uniform(0.4, 1) * min(_MOST_BLUR, face_side / _FACE_PER_BLUR)
    return cv2.GaussianBlur(picture, (0, 0), sigma)


def _noisy(picture: np.ndarray, face_side: float, rng: np.random.Generator) -> np.ndarray:
    deviation = rng.uniform(0.2, 1) * _MOST_NOISE * min(1, face_side / _FACE_FOR_WORST)
    return (picture + deviation * rng.standard_normal(picture.shape, np.float32)).round().clip(0, 255)


def _compressed(picture: np.ndarray, face_side: float, rng: np.random.Generator) -> np.ndarray:
    quality = _WORST_JPEG * rng.uniform(1, 3) * max(1, _FACE_FOR_WORST / face_side)
    _, encoded = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, min(round(quality), 100)])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))[..., ::-1]
