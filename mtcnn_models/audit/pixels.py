"""Whether two pictures of a face come from one photo, judged by their pixels alone."""

import cv2
import numpy as np

from mtcnn_data.images.align import TEMPLATES, TemplateName, cut_face
from mtcnn_data.images.picture import LazyImage

_SIDE = 48  # coarse enough to forget compression and a halved size
_MARGIN = 5  # the room that a picture has to move over the other
_FINE_BLUR = 0.8
_COARSE_BLUR = 2.5
_STEPS = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3)


def thumbnail(picture: np.ndarray, template: TemplateName | None) -> np.ndarray:
    """A small grey float32 square of a uint8 (S, S, 3) picture. Faces whose template is given are framed alike."""
    if template:
        picture = cut_face(LazyImage(picture), len(picture), None, TEMPLATES[template].points * len(picture))
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)


def likeness(a: np.ndarray, b: np.ndarray) -> float:
    """The correlation of two thumbnails' detail, -1 to 1, once one is laid over the other, mirrored or not."""
    if np.array_equal(a, b):  # even blank ones, which have no correlation
        return 1.0
    return max(_registered_likeness(a, b), _registered_likeness(a, cv2.flip(b, 1)))


def _registered_likeness(a: np.ndarray, b: np.ndarray) -> float:
    """Two copies' landmarks differ a little, so their aligned pictures must be moved onto each other."""
    middle = np.ascontiguousarray(a[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN])
    start = np.array([[1, 0, _MARGIN], [0, 1, _MARGIN]], np.float32)
    try:
        _, warp = cv2.findTransformECC(middle, b, start, cv2.MOTION_AFFINE, _STEPS)
    except cv2.error:  # its way of saying that the pictures have nothing in common
        return 0.0
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(b, warp, middle.shape, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return float(_detail(middle) @ _detail(moved))


def _detail(grey: np.ndarray) -> np.ndarray:
    """A unit vector without the broad light and shade, which all faces share."""
    detail = (cv2.GaussianBlur(grey, (0, 0), _FINE_BLUR) - cv2.GaussianBlur(grey, (0, 0), _COARSE_BLUR)).ravel()
    return detail / (np.linalg.norm(detail) + 1e-3)
