"""Puts right what can be put right in a photo before its face is looked for: borders, speckle and darkness."""

import cv2
import numpy as np

from mtcnn_data.images.align import trim
from mtcnn_data.images.picture import LazyImage

# Levels are grey levels of 0..255.
_SPECKLED_NOISE = 12.0
_BLUR_SHARE = 1 / 60  # the deviation of the blur against speckle, as a share of the short side
_MAX_BLUR = 4.0  # in pixels
_DARK_LEVEL = 100
_BRIGHT_LEVEL = 200
_MAX_GAIN = 8.0
_NOISE_FILTER = np.outer([1, -2, 1], [1, -2, 1]) / 6
_MEDIAN_OF_NORMAL = 0.6745  # the median of |x| for a normal x of deviation 1


def enhance(picture: LazyImage) -> LazyImage:
    """The picture without black borders, blurred if it is speckled, and brightened if it is dark."""
    # Brightening comes first, or the dark parts of a dark photo would be trimmed as borders.
    if (level := highlight_level(picture.pixels)) < _DARK_LEVEL:
        picture = LazyImage(brighten(picture.pixels, level))
    picture = trim(picture)
    if noise_level(picture) < _SPECKLED_NOISE:
        return picture
    deviation = min(min(picture.width, picture.height) * _BLUR_SHARE, _MAX_BLUR)
    blurred = cv2.GaussianBlur(picture.pixels, (0, 0), deviation)
    # Speckle is clipped at white, so the blurred picture is too dark.
    return LazyImage(brighten(blurred, highlight_level(blurred)))


def noise_level(picture: LazyImage) -> float:
    """The deviation of pixel noise in the middle rows, in grey levels. Taking the median ignores edges."""
    top = max(picture.height // 2 - 128, 0)
    response = cv2.filter2D(picture.pixels[top : top + 256, :, 1], cv2.CV_32F, _NOISE_FILTER)
    return float(np.median(np.abs(response[::2, ::2]))) / _MEDIAN_OF_NORMAL


def highlight_level(pixels: np.ndarray) -> int:
    """The grey level that the brightest 1% of some uint8 (H, W, 3 or 4) pixels reach."""
    step = max(4, min(pixels.shape[:2]) // 128)
    counts = np.bincount(pixels[::step, ::step, :3].ravel()).cumsum()
    return int(np.searchsorted(counts, 0.99 * counts[-1]))


def brighten(pixels: np.ndarray, level: int) -> np.ndarray:
    """uint8 pixels, scaled up so that their highlights at `level` become as bright as a good photo's."""
    gain = np.clip(_BRIGHT_LEVEL / max(level, 1), 1, _MAX_GAIN)
    return cv2.convertScaleAbs(pixels, alpha=float(gain))
