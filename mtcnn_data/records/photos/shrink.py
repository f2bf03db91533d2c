"""A photo file as a JPEG that fits a size."""

import numpy as np
import simplejpeg

from mtcnn_data.images import header
from mtcnn_data.images.picture import LazyImage

_COARSEST = 3  # the level that is quickest to decode


def fitted_size(width: int, height: int, size: int) -> tuple[int, int]:
    """The width and height of a photo once its longest side is at most `size`."""
    scale = min(1, size / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def fitted_jpeg(image: LazyImage, size: int, quality: int) -> bytes:
    """A JPEG of `fitted_size` that shows the whole of `image`: its file's own bytes, if those will do.

    A file with an EXIF turn never does, even where the labels refer to its unturned pixels: some readers would turn it.

    Raises:
        BadPhoto: The photo is damaged.
    """
    from PIL import Image

    longest = max(image.width, image.height)
    if longest <= size:
        image.level(_COARSEST)  # only decoding shows whether it is whole
        if image.jpeg and header.read_header(image.jpeg).orientation == 1:
            return image.jpeg
    pixels, level = image.level(max(1, longest // size).bit_length() - 1)
    # A level's sides are rounded up, so the photo may end within its last pixels.
    extent = (0, 0, image.width / 2**level, image.height / 2**level)
    fitted = fitted_size(image.width, image.height, size)
    shrunk = Image.fromarray(pixels[..., :3]).resize(fitted, Image.Resampling.BICUBIC, extent)
    return simplejpeg.encode_jpeg(np.asarray(shrunk), quality, colorsubsampling="420")
