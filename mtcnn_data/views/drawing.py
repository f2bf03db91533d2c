"""Marks on pictures, and pictures as files."""

import io

import cv2
import numpy as np
from PIL import Image

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage

_BOX, _IGNORED = (40, 230, 90), (255, 150, 0)
# Left is red and right is blue, so that a swap shows.
POINT_COLOURS = ((255, 50, 50), (60, 140, 255), (255, 230, 0), (255, 130, 200), (0, 230, 230))
_FRACTION = 4  # OpenCV draws on a grid of 1 / 2**_FRACTION pixels
_SIGNATURE = "mtcnn-data"


def _point(xy: np.ndarray) -> list[int]:
    return ((np.clip(xy, -1e5, 1e5) - 0.5) * 2**_FRACTION).round().astype(int).tolist()


def mark(canvas: np.ndarray, box: np.ndarray, points: np.ndarray) -> None:
    """Draws a box and (5, 2) landmarks, each unless it is NaN."""
    weight = 1
    if np.isfinite(box).all():
        weight = max(1, round(float(box[2] - box[0]) / 90))
        cv2.rectangle(canvas, _point(box[:2]), _point(box[2:]), _BOX, weight, cv2.LINE_AA, _FRACTION)
    for point, colour in zip(points, POINT_COLOURS, strict=True) if np.isfinite(points).all() else ():
        cv2.circle(canvas, _point(point), (1 + weight) << _FRACTION, colour, cv2.FILLED, cv2.LINE_AA, _FRACTION)


def mark_ignored(canvas: np.ndarray, box: np.ndarray) -> None:
    """Draws a box that is neither a face to learn nor background."""
    cv2.rectangle(canvas, _point(box[:2]), _point(box[2:]), _IGNORED, 1, cv2.LINE_AA, _FRACTION)


def encode(pixels: np.ndarray, format: str = "PNG") -> bytes:
    """uint8 (H, W, 3) pixels as the bytes of a file, in one of Pillow's formats."""
    Image.fromarray(pixels).save(buffer := io.BytesIO(), format, quality=92, compress_level=3)
    return buffer.getvalue()


def check_png(path: storage.Location) -> None:
    """A PNG may replace only one that we drew, never a photo."""
    url = storage.normal(path)
    storage.check_output(path, [".png"], overwrite=True)
    if storage.size(url) is not None and f"Software\0{_SIGNATURE}".encode() not in storage.read(url, 0, 512):
        raise UserError(f"{path} exists, and was not drawn by this program. Choose another name.")


def write_png(path: storage.Location, pixels: np.ndarray | Image.Image) -> str:
    """Writes uint8 (H, W, 3) pixels as a PNG that is signed as ours, and returns its path."""
    from PIL.PngImagePlugin import PngInfo

    check_png(path)
    (info := PngInfo()).add_text("Software", _SIGNATURE)
    Image.fromarray(np.asarray(pixels)).save(buffer := io.BytesIO(), "PNG", pnginfo=info, compress_level=3)
    storage.write(url := storage.normal(path), buffer.getvalue())
    return url
