"""Pictures that are aligned faces already, as InsightFace's sets hold them."""

import numpy as np
import simplejpeg

from mtcnn_data.images.align import TEMPLATES, TemplateName, cut_face
from mtcnn_data.images.picture import LazyImage, photo_size
from mtcnn_data.sources.source import Source

THEIR_TEMPLATE: TemplateName = "arcface"


def prealigned_face(image: LazyImage, size: int, template: TemplateName) -> np.ndarray | bytes:
    """A square picture's own JPEG file if that is what is asked for, or else uint8 (size, size, 3) pixels."""
    if template != THEIR_TEMPLATE:
        return cut_face(image, size, None, TEMPLATES[THEIR_TEMPLATE].points * image.width, template)
    if image.width == size and image.jpeg and _is_sound(image.jpeg):
        return image.jpeg
    return cut_face(image, size, np.array([0.0, 0.0, image.width, image.height]), None)


def _is_sound(jpeg: bytes) -> bool:
    """Whether the loaders can decode it. The smallest grey picture meets the same faults in a third of the time."""
    try:
        simplejpeg.decode_jpeg(jpeg, "GRAY", min_height=1, min_width=1)
    except ValueError:
        return False
    return True


def size_advice(source: Source, sizes: tuple[int, ...]) -> str:
    """A sentence with the size at which a source's faces would keep their bytes, if none of `sizes` is that one."""
    (first,) = source.files.locations(np.arange(1))
    side, _ = photo_size(first) or (0, 0)
    return "" if side in (0, *sizes) else f" Its faces are {side} px: --size {side} would keep them as they are."
