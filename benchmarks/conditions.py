"""Faces found in poor conditions, at each detector's defaults: conditions.py BIG [NAME=WEIGHTS ...]

WEIGHTS is YuNet's ONNX file, or a folder of weights. The faces are those of 40 px and more, in every third of WIDER's
val photos that has one. A cell is the number found, and its share of those found in the clean photos.
"""

import io

import cv2
import numpy as np
from common import TINY, header, row
from detectors import arguments, peer, pixels, wider
from PIL import Image, ImageFilter

from mtcnn_data.core import geometry
from mtcnn_data.sources.columns import BOX, FLAW
from mtcnn_data.windows.overlap import match
from mtcnn_models import Detector

LEAST_HEIGHT = 40


def levels(function):
    return lambda rgb, boxes: (function(rgb.astype(np.float32)).round().clip(0, 255).astype(np.uint8), boxes)


def noise(shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def blurred(rgb, boxes):
    return np.asarray(Image.fromarray(rgb).filter(ImageFilter.GaussianBlur(3))), boxes


def compressed(rgb, boxes):
    Image.fromarray(rgb).save(file := io.BytesIO(), "JPEG", quality=5)
    return np.asarray(Image.open(file)), boxes


def tilted(degrees):
    def tilt(rgb, boxes):
        """Turns the photo on a larger, black ground. Each box keeps its size and moves with its centre."""
        turned = np.asarray(Image.fromarray(rgb).rotate(degrees, Image.Resampling.BILINEAR, expand=True))
        offsets = geometry.centres(boxes) - np.array(rgb.shape[1::-1]) / 2
        angle = np.radians(degrees)
        centres = np.column_stack(geometry.turn(*offsets.T, np.cos(angle), np.sin(angle)))
        centres += np.array(turned.shape[1::-1]) / 2
        return turned, np.hstack([centres - geometry.sides(boxes) / 2, centres + geometry.sides(boxes) / 2])

    return tilt


CONDITIONS = {
    "Clean": lambda rgb, boxes: (rgb, boxes),
    "A tenth of the light": levels(lambda rgb: rgb / 10),
    "A fifth of the light, with noise of 5 levels": levels(lambda rgb: rgb / 5 + 5 * noise(rgb.shape)),
    "Twice overexposed": levels(lambda rgb: 2 * rgb),
    "A quarter of the contrast": levels(lambda rgb: rgb / 4 + 140),
    "Green cast": levels(lambda rgb: rgb * [0.5, 1.3, 0.5]),
    "Blue cast": levels(lambda rgb: rgb * [0.4, 0.7, 1.4]),
    "Monochrome": levels(lambda rgb: cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)),
    "Red and blue swapped": levels(lambda rgb: rgb[..., ::-1]),
    "Blur of radius 3": blurred,
    "JPEG quality 5": compressed,
    "Tilted 30 degrees": tilted(30),
}


def count_found(detectors, photos, condition):
    """For each detector, the labelled faces that it matches at an IoU of 0.5."""
    counts = np.zeros(len(detectors), int)
    for path, boxes in photos:
        spoilt, moved = condition(pixels(path), boxes)
        spoilt = np.ascontiguousarray(spoilt)
        counts += [(match(moved, detect(spoilt).boxes.astype(float))[1] >= 0.5).sum() for detect in detectors]
    return counts


def with_large_faces(paths, labels):
    large = [faces[(geometry.sides(faces)[:, 1] >= LEAST_HEIGHT) & (faces[:, FLAW] == 0), BOX] for faces in labels]
    return [(path, boxes) for path, boxes in zip(paths, large, strict=True) if len(boxes)]


def compare(detectors, photos):
    header(f"{len(photos)} photos, {sum(len(boxes) for _, boxes in photos)} faces", *detectors)
    clean = None
    for name, condition in CONDITIONS.items():
        counts = count_found(detectors.values(), photos, condition)
        clean = counts if clean is None else clean
        row(name, *(f"{count} ({count / max(of, 1):.0%})" for count, of in zip(counts, clean, strict=True)))


if __name__ == "__main__":
    big, named = arguments()
    _, val = wider(big, "test")
    bundled = {"Default": Detector(), "Classic nets": Detector("pyramid")}
    chosen = with_large_faces(val.location, val.each_faces())[::3][: 1 if TINY else None]
    compare(bundled | {name: peer(path) for name, path in named.items()}, chosen)
