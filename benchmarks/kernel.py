"""Our Numba crop kernel against OpenCV's batched `remap` on the same windows: kernel.py BIG"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
from common import TINY, header, row

from mtcnn_data.core import geometry
from mtcnn_data.images.picture import LazyImage


def remapped(picture, windows, size):
    """The same crops from OpenCV: one `remap` for all the windows of each pyramid level."""
    side, grid = geometry.sides(windows)[:, 0], (np.arange(size, dtype=np.float32) + 0.5) / size
    levels, pixels = np.log2(side / size / 1.15).clip(0).astype(int), picture.pixels
    out = np.empty((len(windows), size, size, 3), np.uint8)
    for level in range(levels.max() + 1):
        if (chosen := levels == level).any():
            x, y = (
                ((windows[chosen, axis, None] + side[chosen, None] * grid) / 2**level - 0.5).astype("f")
                for axis in (0, 1)
            )
            maps = np.repeat(x, size, axis=0), np.repeat(y.reshape(-1, 1), size, axis=1)
            crops = cv2.remap(pixels, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            out[chosen] = cv2.cvtColor(crops, cv2.COLOR_RGBA2RGB).reshape(-1, size, size, 3)
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return out


cv2.setNumThreads(1)
rng = np.random.default_rng(0)
paths = sorted(Path(sys.argv[1]).glob("facepoint/lfw*/*"))[: 2 if TINY else 500]
pictures = [LazyImage(path.read_bytes()).decode_whole() for path in paths]
header("Size", "Windows a photo", "Numba, us a crop", "OpenCV, us a crop")
for size, count in ((12, 14), (12, 70), (48, 70)):
    windows = geometry.windows_at(rng.uniform(50, 200, (count, 2)), np.exp(rng.uniform(3, 5, count)))
    costs = []
    for cut in (LazyImage.cut, remapped):
        cut(pictures[0], windows, size)
        began = time.perf_counter()
        for picture in pictures:
            cut(picture, windows, size)
        costs.append((time.perf_counter() - began) * 1e6 / len(pictures) / count)
    row(size, count, *costs)
