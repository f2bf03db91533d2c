"""Says whether a face is good enough to judge. Two faces with too little detail look alike, whoever they are."""

import cv2
import numpy as np

from mtcnn_data.images.align import TemplateName, cut_face
from mtcnn_models.comparison.enhance import brighten, highlight_level
from mtcnn_models.comparison.locate import Located

_MIN_SIZE = 20  # pixels
_MIN_SHARPNESS = 1.4  # photos in focus have about 1.9
# Grey levels of a face's highlights.
_MIN_LEVEL = 32
_DARK_LEVEL = 64

_CHECKED_SIZE = 64  # of the aligned face that is measured
_FINE_BLUR = 0.8  # in its pixels
_COARSE_BLUR = 2.4


def is_usable(located: Located) -> bool:
    """Whether a face was found that is credible, and large, bright and sharp enough."""
    if located.face is None or not located.credible or located.face.size < _MIN_SIZE:
        return False
    face = cut_face(located.picture, _CHECKED_SIZE, None, located.face.landmarks)
    return highlight_level(_inner(face)) >= _MIN_LEVEL and sharpness(face) >= _MIN_SHARPNESS


def aligned_face(located: Located, size: int, template: TemplateName) -> np.ndarray:
    """uint8 (size, size, 3): the face, brightened if it lies in shadow, or the whole picture if none was detected."""
    face = cut_face(located.picture, size, None, located.face.landmarks if located.face else None, template)
    level = highlight_level(_inner(face))
    return brighten(face, level) if level < _DARK_LEVEL else face


def sharpness(face: np.ndarray) -> float:
    """How much steeper an aligned (64, 64, 3) face's edges are at a fine scale than at a coarse one.

    It is taken in the direction in which it is least, so that motion blur counts. Contrast does not change it.
    """
    grey = cv2.cvtColor(face, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine = _gradient_covariance(grey, _FINE_BLUR)
    coarse = _gradient_covariance(grey, _COARSE_BLUR)
    return float(np.sqrt(np.linalg.eigvals(np.linalg.solve(coarse, fine)).real.min()))


def _gradient_covariance(grey: np.ndarray, blur: float) -> np.ndarray:
    gradients = [_inner(part).ravel() for part in np.gradient(cv2.GaussianBlur(grey, (0, 0), blur))]
    return np.cov(gradients) + 1e-6 * np.eye(2)  # so that a flat face has an inverse


def _inner(face: np.ndarray) -> np.ndarray:
    """From the brows to the chin, without hair and background."""
    size = len(face)
    return face[size // 4 : size * 7 // 8, size * 7 // 32 : size * 25 // 32]
