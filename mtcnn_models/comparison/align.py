"""Framing faces by the detector's landmarks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from mtcnn_data.building.faces import Frame, Shot, face_job
from mtcnn_data.building.run import Built, Options, run
from mtcnn_data.core import geometry
from mtcnn_data.images.align import cut_face, trim
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_data.settings import FaceSettings
from mtcnn_data.sources.discover import Sources
from mtcnn_models.detection.detector import Detector, groups

_SPECKLED = 12.0  # grey levels of pixel noise
_BLUR, _MOST_BLUR = 1 / 60, 4.0  # its deviation: of the short side, and in pixels
_BRIGHT = 200
_SHARES = (1 / 4, 1 / 12, 0)  # of the short side: large faces are looked for first, which is far quicker
_MARGIN = 0.2  # added around a picture whose face may fill it
_CENTRAL = 0.2  # of the short side; a face this near the centre ends the search
_NOISE_FILTER = np.outer([1, -2, 1], [1, -2, 1]) / 6


class Located(NamedTuple):
    picture: LazyImage  # trimmed, and denoised if need be
    landmarks: np.ndarray | None

    def face(self, size: int) -> np.ndarray:
        return cut_face(self.picture, size, None, self.landmarks)


def noise_level(picture: LazyImage) -> float:
    """The deviation of pixel noise. Its median response ignores edges."""
    green = picture.pixels[picture.height // 2 - min(picture.height // 2, 128) :][:256, :, 1]
    return float(np.median(np.abs(cv2.filter2D(green, cv2.CV_32F, _NOISE_FILTER)[::2, ::2]))) / 0.6745


def cleaned(picture: LazyImage) -> LazyImage:
    picture = trim(picture)
    if noise_level(picture) < _SPECKLED:
        return picture
    pixels = cv2.GaussianBlur(picture.pixels, (0, 0), min(min(picture.width, picture.height) * _BLUR, _MOST_BLUR))
    # Speckle is clipped at white, so what is left of the picture is too dark.
    gain = _BRIGHT / max(np.percentile(pixels[::4, ::4, :3], 99), _BRIGHT / 4)
    return LazyImage(cv2.convertScaleAbs(pixels, alpha=max(float(gain), 1)))


def locate(detector: Detector, pictures: Sequence[LazyImage]) -> list[Located]:
    """The landmarks of each picture's most central face."""
    pictures = [cleaned(picture) for picture in pictures]
    best: list[tuple[float, np.ndarray | None]] = [(np.inf, None)] * len(pictures)
    for share in _SHARES:
        left = [at for at, (distance, _) in enumerate(best) if distance > _CENTRAL]
        shorts = [min(pictures[at].width, pictures[at].height) for at in left]
        margins = [round(_MARGIN * short) if share == _SHARES[0] else 0 for short in shorts]
        padded = [
            cv2.copyMakeBorder(pictures[at].pixels, m, m, m, m, cv2.BORDER_REPLICATE)
            for at, m in zip(left, margins, strict=True)
        ]
        smallest = [max(detector.settings.min_face, share * short) for short in shorts]
        found = detector.by_stage([LazyImage(pixels) for pixels in padded], smallest)[-1] if left else []
        for at, faces, short, margin in zip(left, found, shorts, margins, strict=True):
            middle = np.array([pictures[at].width, pictures[at].height]) / 2 + margin
            for distance, points in zip(
                np.linalg.norm(geometry.centres(faces.boxes) - middle, axis=1), faces.landmarks, strict=True
            ):
                if distance / short < best[at][0]:
                    best[at] = distance / short, points.astype(np.float64) - margin
    return [Located(picture, landmarks) for picture, (_, landmarks) in zip(pictures, best, strict=True)]


@dataclass
class _Framer:
    detector: Detector

    def __call__(self, shots: Iterator[Shot]) -> Iterator[Frame]:
        for group in groups(shots, lambda shot: shot.picture):
            for shot, located in zip(group, locate(self.detector, [shot.picture for shot in group]), strict=True):
                yield Frame(shot.row, located.picture, None, located.landmarks)


def align(
    sources: Sources = None,
    *,
    weights: storage.Location | None = None,
    recipe: storage.Location | None = None,
    device: str | None = None,
    **keywords: Any,
) -> list[Built]:
    """`mtcnn-models align` from Python: `build_faces`, with the detector's landmarks."""
    options, file = Options.take(keywords), Recipe(recipe)
    settings, detector = file.settings(FaceSettings, file.table("faces"), keywords), Detector(weights, device=device)
    job = face_job(sources, settings, _Framer(detector), detecting=True)
    job.recipe = {size: {"weights": [net.digest() for net in detector.stages.nets]} for size in settings.size}
    return run(job, options)
