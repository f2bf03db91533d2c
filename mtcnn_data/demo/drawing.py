"""Cartoon people on cluttered backgrounds. A person keeps their looks; pose and light change with the photo."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mtcnn_data.core import geometry

_SKINS = np.array([[255, 219, 188], [232, 184, 146], [198, 138, 96], [150, 98, 64], [104, 68, 48]])
_FRACTION = 3  # bits after the point in OpenCV's coordinates
_WHOLE = (0, 360)  # an arc, in degrees
_HALF_BOX = np.array([0.5, 0.62])  # of the face's width


class Drawn(NamedTuple):
    """A drawn photo and its labels."""

    pixels: np.ndarray  # (height, width, 3) uint8 RGB
    box: np.ndarray  # x1, y1, x2, y2 in pixels
    landmarks: np.ndarray  # (5, 2) in pixels


def _fixed_point(values: ArrayLike) -> list[int]:
    return (np.asarray(values) * 2**_FRACTION).round().astype(int).tolist()


def _ellipse(
    canvas: np.ndarray,
    centre: np.ndarray,
    axes: ArrayLike,
    angle: float,
    colour: ArrayLike,
    arc: tuple[int, int] = _WHOLE,
) -> None:
    fill = np.asarray(colour, float).tolist()
    shape = _fixed_point(centre - 0.5), _fixed_point(axes), angle, *arc
    cv2.ellipse(canvas, *shape, fill, cv2.FILLED, cv2.LINE_AA, _FRACTION)


def _background(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    canvas = cv2.resize(rng.integers(30, 230, (3, 3, 3), np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)
    for _ in range(rng.integers(10, 30)):
        # Some of the clutter has the colour of skin, so that colour alone does not find a face.
        colour = _SKINS[rng.integers(len(_SKINS))] if rng.random() < 0.25 else rng.integers(0, 256, 3)
        centre, reach = rng.random(2) * [width, height], np.exp(rng.uniform(0.7, 3.9, 2))
        if rng.random() < 0.6:
            _ellipse(canvas, centre, reach, rng.uniform(0, 180), colour)
        else:
            corners = ((centre + sign * reach).astype(int).tolist() for sign in (-1, 1))
            cv2.rectangle(canvas, next(corners), next(corners), colour.tolist(), cv2.FILLED)
    return canvas


def draw(person: int, rng: np.random.Generator, width: int, height: int, face_width: float) -> Drawn:
    """One photo of one person.

    Args:
        person: A number that fixes the person's looks.
        rng: Decides the background, pose and light.
        width: The photo's width in pixels.
        height: Its height.
        face_width: The face's width in pixels.
    """
    looks = np.random.default_rng(person)
    skin = _SKINS[looks.integers(len(_SKINS))] + looks.integers(-12, 12, 3)
    hair = looks.integers(0, 170, 3)
    iris = looks.integers(0, 120, 3)
    apart, lips, eye, fringe = looks.uniform([0.18, 0.12, 0.07, 0.12], [0.24, 0.2, 0.1, 0.3])
    shirt = rng.integers(0, 256, 3)
    canvas = _background(rng, width, height)
    angle = rng.normal(0, 8)
    gaze = rng.uniform(-0.07, 0.07)
    size = np.array([width, height])
    centre = size / 2 + rng.uniform(-1, 1, 2) * (size - 1.4 * face_width) / 2
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))

    def at(x: float, y: float) -> np.ndarray:
        """A point in the photo, from its place in the upright face in face widths."""
        return centre + face_width * np.array(geometry.turn(x, y, cos, sin))

    def oval(x: float, y: float, across: float, down: float, colour: ArrayLike, arc: tuple[int, int] = _WHOLE) -> None:
        _ellipse(canvas, at(x, y), (face_width * across, face_width * down), -angle, colour, arc)

    oval(0, 1.25, 0.85, 0.65, shirt)
    oval(0, -0.12, 0.58, 0.62, hair)
    oval(0, 0, _HALF_BOX[0], _HALF_BOX[1], skin)
    oval(0, -0.64 + fringe, 0.42, fringe, hair, (180, 360))
    for side in (-apart, apart):
        oval(gaze + side, -0.14, 1.4 * eye, 0.8 * eye, (245, 245, 245))
        oval(gaze + side, -0.14, 0.65 * eye, 0.65 * eye, iris)
        oval(gaze + side, -0.27, 1.4 * eye, 0.022, hair // 2)
    oval(1.6 * gaze, 0.1, 0.065, 0.05, 0.68 * skin)
    oval(gaze, 0.3, lips, rng.uniform(0.04, 0.12), (150, 30, 45), (0, 180))
    points = [(gaze - apart, -0.14), (gaze + apart, -0.14), (1.6 * gaze, 0.1), (gaze - lips, 0.3), (gaze + lips, 0.3)]
    lit = canvas * np.float32(rng.uniform(0.65, 1.15)) + rng.integers(-5, 6, (height, width, 1), np.int8)
    box = np.concatenate([centre - face_width * _HALF_BOX, centre + face_width * _HALF_BOX])
    return Drawn(lit.clip(0, 255).astype(np.uint8), box, np.array([at(*point) for point in points]))
