"""Photos of any format and depth to RGBX pixels: (height, width, 4) uint8, where the fourth channel is unused."""

from typing import TYPE_CHECKING

import numpy as np

from mtcnn_data.core.errors import BadPhoto
from mtcnn_data.images import header

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow's name for the transposition that undoes each EXIF orientation.
_TRANSPOSITIONS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
_SENSOR_BITS = (8, 10, 12, 14, 16)
_FLOAT_WHITES = (1, *(2**bits - 1 for bits in _SENSOR_BITS))
_PHOTOMETRIC_TAG, _WHITE_IS_ZERO = 262, 0


def decode(photo: "bytes | Image", upright: bool) -> np.ndarray:
    """The RGBX pixels of a file's bytes or of a Pillow image. `upright` applies the EXIF orientation."""
    from PIL import Image

    data = photo if isinstance(photo, bytes) else None
    with header.opened(photo) as image:
        orientation = header.orientation(image, data) if upright else 1
        image = _eight_bit(image, data)
        if orientation != 1:
            image = image.transpose(Image.Transpose[_TRANSPOSITIONS[orientation]])
        return np.array(image.convert("RGB").convert("RGBX"))


def from_array(pixels: np.ndarray) -> np.ndarray:
    """RGBX pixels from a uint8 array of grey, RGB or RGBA. An RGBA array is not copied."""
    import cv2

    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3) or channels not in (1, 3, 4):
        raise BadPhoto(f"expected uint8 pixels of shape (height, width, 3), not {pixels.dtype} {pixels.shape}")
    header.check_size(pixels.shape[1], pixels.shape[0])
    if channels == 4:
        return np.require(pixels, requirements=["C", "W", "A"])
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGBA if channels == 1 else cv2.COLOR_RGB2RGBA)


def _eight_bit(image: "Image", data: bytes | None) -> "Image":
    """The image with 8 bits a channel. Pillow's `convert` would clip deep grey instead of scaling it."""
    from PIL import Image

    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        grey = _scale_floats(values) if image.mode == "F" else _scale_integers(values)
        is_negative = getattr(image, "tag_v2", {}).get(_PHOTOMETRIC_TAG) == _WHITE_IS_ZERO
        return Image.fromarray(255 - grey if is_negative else grey)
    if data and _lost_its_low_bytes(image):
        import cv2

        orientation = cv2.IMREAD_IGNORE_ORIENTATION if image.format == "PNG" else 0
        bgr = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | orientation)
        if bgr is None or bgr.shape[1::-1] != image.size:
            raise BadPhoto("16-bit colour that cannot be read. Save it with 8 bits a channel")
        return Image.fromarray(_scale_integers(bgr[..., ::-1]))
    return image


def _lost_its_low_bytes(image: "Image") -> bool:
    """Whether this is 16-bit colour that uses at most 14 bits. Pillow keeps the high bytes alone, which are dark."""
    is_deep = image.format in ("PNG", "TIFF") and any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))
    return is_deep and np.asarray(image)[..., :3].max() < 1 << (14 - 8)


def _scale_integers(values: np.ndarray) -> np.ndarray:
    """Files seldom say how many of their 16 bits the camera filled, so the brightest pixel decides."""
    darkest, brightest = int(values.min()), int(values.max())
    if darkest < 0 or brightest >= 1 << 16:
        raise _unknown_range(darkest, brightest)
    is_widened = not (values % 257).any()  # 8 bits stretched to 16, however dark
    bits = 16 if is_widened else next(bits for bits in _SENSOR_BITS if brightest < 1 << bits)
    return (values >> (bits - 8)).astype(np.uint8)


def _scale_floats(values: np.ndarray) -> np.ndarray:
    """White is 1, 255 or a sensor's highest value. Resampling may overshoot either end by a quarter."""
    darkest, brightest = float(values.min()), float(values.max())
    for white in _FLOAT_WHITES:
        if darkest >= -white / 4 and brightest <= 1.25 * white and (white == 1 or brightest >= white / 8):
            return (values * (255 / white)).round().clip(0, 255).astype(np.uint8)
    raise _unknown_range(darkest, brightest)


def _unknown_range(darkest: float, brightest: float) -> BadPhoto:
    return BadPhoto(f"values from {darkest:g} to {brightest:g} have no known black and white. Save it with 8 bits")
