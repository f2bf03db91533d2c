"""The colour and mirror kernel, apart so that only loaders that augment import Numba."""

import numpy as np
from numba import float32, uint8, uint64

from mtcnn_data.core.jit import compiled


@compiled
def recolour(images: np.ndarray, mix: np.ndarray, lift: np.ndarray, flipped: np.ndarray) -> np.ndarray:
    """New images, in which each pixel is `mix @ rgb + lift`, clipped to 0..255.

    Args:
        images: uint8 (N, 3, S, S).
        mix: float32 (N, 3, 3).
        lift: float32 (N,).
        flipped: bool (N,), the images to mirror as well.
    """
    count, _, size, _ = images.shape
    changed = np.empty_like(images)
    source, target = images.reshape(count, 3, size * size), changed.reshape(count, 3, size * size)
    for n in range(count):
        red, green, blue = source[n, 0], source[n, 1], source[n, 2]
        base = lift[n] + float32(0.5)  # so that truncating rounds
        for channel in range(3):
            plane = target[n, channel]
            r, g, b = mix[n, channel, 0], mix[n, channel, 1], mix[n, channel, 2]
            for at in range(size * size):
                value = np.int32(r * float32(red[at]) + g * float32(green[at]) + b * float32(blue[at]) + base)
                plane[at] = uint8(min(max(value, np.int32(0)), np.int32(255)))
            for start in range(0, size * size if flipped[n] else 0, size):
                for x in range(size // 2):
                    left, right = uint64(start + x), uint64(start + size - 1 - x)
                    plane[left], plane[right] = plane[right], plane[left]
    return changed
