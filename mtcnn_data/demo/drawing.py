"""Cartoon people on cluttered backgrounds. A person keeps their looks; pose and light change with the photo."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from mtcnn_data.core import geometry

_SKINS = np.array([[255, 219, 188], [232, 184, 146], [198, 138, 96], [150, 98, 64], [104, 68, 48]])
_FRACTION = 3
_HALF_BOX = np.array([0.5, 0.62])  # of the face's width


class Drawn(NamedTuple):
    pixels: np.ndarray
    box: np.ndarray
    landmarks: np.ndarray


def _ellipse(canvas: np.ndarray, centre: Any, axes: Any, angle: float, colour: Any, arc: Any = (0, 360)) -> None:
    centre, axes = ((np.asarray(value) * 2**_FRACTION).round().astype(int).tolist() for value in (centre - 0.5, axes))
    fill = np.asarray(colour, float).tolist()
    cv2.ellipse(canvas, centre, axes, angle, arc[0], arc[1], fill, cv2.FILLED, cv2.LINE_AA, _FRACTION)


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
    looks = np.random.default_rng(person)
    skin = _SKINS[looks.integers(len(_SKINS))] + looks.integers(-12, 12, 3)
    hair, iris, shirt = looks.integers(0, 170, 3), looks.integers(0, 120, 3), rng.integers(0, 256, 3)
    apart, lips, eye, fringe = looks.uniform([0.18, 0.12, 0.07, 0.12], [0.24, 0.2, 0.1, 0.3])
    canvas, angle, gaze = _background(rng, width, height), rng.normal(0, 8), rng.uniform(-0.07, 0.07)
    centre = (
        np.array([width, height]) / 2 + rng.uniform(-1, 1, 2) * ([width, height] - 1.4 * face_width * np.ones(2)) / 2
    )
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))

    def at(x: float, y: float) -> np.ndarray:
        return centre + face_width * np.array(geometry.turn(x, y, cos, sin))

    def oval(x: float, y: float, across: float, down: float, colour: Any, arc: Any = (0, 360)) -> None:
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
