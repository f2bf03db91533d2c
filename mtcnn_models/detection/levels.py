"""Gives a dark, hazy or tinted photo the range of levels that the nets know best."""

import cv2
import numpy as np

from mtcnn_data.images.picture import LazyImage

FULL_RANGE = 208  # grey levels; a channel that spans as many is left alone, as in most photos
MOST_GAIN = 10


def stretch_levels(picture: LazyImage) -> LazyImage:
    """The picture with each narrow channel widened to `FULL_RANGE`. No pixel is clipped."""
    pixels = picture.pixels
    # Down the columns first: NumPy is quick only where it works on whole rows.
    low = pixels.min(axis=0).min(axis=0).astype(np.float32)
    high = pixels.max(axis=0).max(axis=0).astype(np.float32)
    span = high - low
    if span[:3].min() >= FULL_RANGE:
        return picture
    gain = (FULL_RANGE / span.clip(1)).clip(1, MOST_GAIN)
    new_low = low * (255 - gain * span) / (255 - span).clip(1)  # the room below and above keeps its proportion
    table = (np.arange(256, dtype=np.float32)[:, None] - low) * gain + new_low
    return LazyImage(cv2.LUT(pixels, table.round().clip(0, 255).astype(np.uint8)[None])[..., :3])
