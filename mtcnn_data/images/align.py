"""The window that frames a face for comparison."""

import numpy as np

from mtcnn_data.core import geometry
from mtcnn_data.images.picture import LazyImage

# Where the five landmarks go in an aligned face, 0..1.
TEMPLATE = np.array([[0.32, 0.40], [0.68, 0.40], [0.50, 0.60], [0.355, 0.785], [0.645, 0.785]])
_NEARLY_BLACK = 12  # JPEG ringing lifts a black bar's mean about this far


def trim(picture: LazyImage) -> LazyImage:
    """The picture without its black borders."""
    import cv2

    pixels = picture.decode_whole().pixels
    rim = pixels[:1], pixels[-1:], pixels[:, :1], pixels[:, -1:]
    if min(sum(cv2.mean(edge)[:3]) for edge in rim) > 3 * _NEARLY_BLACK:
        return picture
    for axis in (1, 0):  # the columns, then the rows
        means = cv2.reduce(pixels, 1 - axis, cv2.REDUCE_AVG, dtype=cv2.CV_32F).reshape(-1, 4)
        lit = np.flatnonzero(means[:, :3].sum(axis=1) > 3 * _NEARLY_BLACK)
        if len(lit) >= len(means) / 4:  # otherwise it is a dark photo, not a framed one
            pixels = pixels[:, lit[0] : lit[-1] + 1] if axis else pixels[lit[0] : lit[-1] + 1]
    return picture if pixels.shape == picture.pixels.shape else LazyImage(pixels)


def aligned(landmarks: np.ndarray) -> np.ndarray:
    """The turned window that brings (5, 2) landmarks closest to the template."""
    # As complex numbers, one product both turns and scales a point.
    points = landmarks @ [1, 1j]
    template = (TEMPLATE - 0.5) @ [1, 1j]
    centred = points - points.mean()
    target = template - template.mean()
    fit = np.vdot(centred, centred) / np.vdot(centred, target)  # the inverse of the least-squares fit to the template
    centre = points.mean() - fit * template.mean()
    window = geometry.windows_at(np.array([[centre.real, centre.imag]]), np.array([abs(fit)]))
    window[:, geometry.ANGLE] = np.degrees(np.angle(fit))
    return window


def cut_face(picture: LazyImage, size: int, box: np.ndarray | None, landmarks: np.ndarray | None) -> np.ndarray:
    """A face as a (size, size, 3) uint8 crop.

    Args:
        picture: The photo.
        size: The crop's side in pixels.
        box: x1, y1, x2, y2 in pixels. It frames the face if there are no landmarks.
        landmarks: (5, 2) in pixels, to align the face by. With neither, the crop is the picture less black borders.
    """
    if landmarks is not None and np.ptp(landmarks, axis=0).max() >= 1:
        return picture.cut(aligned(landmarks), size)[0]
    if box is None or not (geometry.sides(box[None]) > 0).all():
        picture = trim(picture)
        box = np.array([0.0, 0.0, picture.width, picture.height])
    return picture.cut(geometry.squares(box[None]), size)[0]
