"""The window that frames a face for comparison."""

from typing import Literal, NamedTuple

import numpy as np

from mtcnn_data.core import geometry
from mtcnn_data.core.errors import UserError
from mtcnn_data.images.picture import LazyImage


class Template(NamedTuple):
    """How an aligned crop shows a face.

    Attributes:
        points: (5, 2): where the five landmarks go, as 0..1 of the crop's side.
        black_outside: Whether the crop is black where it reaches past the photo. Otherwise the photo's edge repeats.
    """

    points: np.ndarray
    black_outside: bool


_OWN_POINTS = np.array([[0.32, 0.40], [0.68, 0.40], [0.50, 0.60], [0.355, 0.785], [0.645, 0.785]])
# InsightFace's points on a crop of 112 pixels. It puts the first pixel's centre at 0, where we put it at 0.5.
_ARCFACE_PIXELS = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)

TemplateName = Literal["mtcnn", "arcface"]
DEFAULT_TEMPLATE: TemplateName = "mtcnn"
TEMPLATES: dict[TemplateName, Template] = {
    "mtcnn": Template(_OWN_POINTS, black_outside=False),
    "arcface": Template((_ARCFACE_PIXELS + 0.5) / 112, black_outside=True),
}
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


def aligned(landmarks: np.ndarray, template: TemplateName = DEFAULT_TEMPLATE) -> np.ndarray:
    """The turned window that brings (5, 2) landmarks closest to a template, by least squares in the crop."""
    # As complex numbers, one product both turns and scales a point.
    points = landmarks @ [1, 1j]
    wanted = (TEMPLATES[template].points - 0.5) @ [1, 1j]
    centred = points - points.mean()
    target = wanted - wanted.mean()
    fit = np.vdot(centred, centred) / np.vdot(centred, target)  # the inverse of the least-squares fit to the template
    centre = points.mean() - fit * wanted.mean()
    window = geometry.windows_at(np.array([[centre.real, centre.imag]]), np.array([abs(fit)]))
    window[:, geometry.ANGLE] = np.degrees(np.angle(fit))
    return window


def cut_aligned(picture: LazyImage, size: int, landmarks: np.ndarray, template: TemplateName) -> np.ndarray:
    """(N, size, size, 3) uint8 crops that bring each of (N, 5, 2) landmarks, in pixels, to a template. N >= 1."""
    windows = np.concatenate([aligned(points, template) for points in landmarks])
    crops = picture.cut(windows, size)
    if TEMPLATES[template].black_outside:
        for crop, window in zip(crops, windows, strict=True):
            blacken_outside(crop, window, picture)
    return crops


def blacken_outside(crop: np.ndarray, window: np.ndarray, picture: LazyImage) -> None:
    """Blackens the pixels of a window's crop whose centres lie outside the picture."""
    left, top, right, bottom = window[:4]
    steps = ((np.arange(len(crop)) + 0.5) / len(crop) - 0.5) * (right - left)
    radians = -np.radians(window[geometry.ANGLE])
    across, down = geometry.turn(steps[None, :], steps[:, None], np.cos(radians), np.sin(radians))
    x = (left + right) / 2 + across
    y = (top + bottom) / 2 + down
    crop[(x < 0) | (x > picture.width) | (y < 0) | (y > picture.height)] = 0


def cut_face(
    picture: LazyImage,
    size: int,
    box: np.ndarray | None,
    landmarks: np.ndarray | None,
    template: TemplateName = DEFAULT_TEMPLATE,
) -> np.ndarray:
    """A face as a (size, size, 3) uint8 crop.

    Args:
        picture: The photo.
        size: The crop's side in pixels.
        box: x1, y1, x2, y2 in pixels. It frames the face if there are no landmarks.
        landmarks: (5, 2) in pixels, to align the face by. With neither, the crop is the picture less black borders.
        template: Where the landmarks go: "mtcnn" is our own, and "arcface" is what InsightFace's models expect.
    """
    if template not in TEMPLATES:
        raise UserError(f"There is no template {template!r}. Choose {' or '.join(TEMPLATES)}.")
    if landmarks is not None and np.ptp(landmarks, axis=0).max() >= 1:
        return cut_aligned(picture, size, landmarks[None], template)[0]
    if box is None or not (geometry.sides(box[None]) > 0).all():
        picture = trim(picture)
        box = np.array([0.0, 0.0, picture.width, picture.height])
    return picture.cut(geometry.squares(box[None]), size)[0]
