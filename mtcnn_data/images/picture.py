"""A photo, decoded no finer than its windows need."""

import io
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import simplejpeg

from mtcnn_data.core import limits
from mtcnn_data.core.errors import BadPhoto
from mtcnn_data.io.archives import read

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF")
_ORIENTATION = 0x0112
_COARSEST_JPEG_LEVEL = 3
_LOST_DATA = ("premature end", "bad huffman", "instead of rst")


class LazyImage:
    """Level n is the photo at 1 / 2**n, with an unused fourth channel so that a pixel is one word."""

    def __init__(self, data: "bytes | Image | np.ndarray", upright: bool = True) -> None:
        self._levels: dict[int, np.ndarray] = {}
        self._jpeg: bytes | None = None
        self._upright = upright
        if isinstance(data, bytes) and self._take_jpeg(data):
            return
        pixels = _padded(data) if isinstance(data, np.ndarray) else _decode(data, upright)
        self._levels[0] = pixels
        self.height, self.width = pixels.shape[:2]

    @staticmethod
    def fetch(location: str) -> bytes:
        try:
            return read(location)
        except (FileNotFoundError, IsADirectoryError):
            raise BadPhoto("no such file") from None

    def _take_jpeg(self, data: bytes) -> bool:
        try:
            self.height, self.width, colours, _ = simplejpeg.decode_jpeg_header(data)
        except (ValueError, KeyError):
            return False
        _check_size(self.width, self.height)
        if colours in ("CMYK", "YCCK") or (self._upright and b"Exif\0" in data[: 1 << 17] and _is_turned(data)):
            return False
        self._jpeg = data
        return True

    def level(self, wanted: int) -> tuple[np.ndarray, int]:
        """The pixels at the wanted level or a finer one, and which it is."""
        level = min(wanted, _COARSEST_JPEG_LEVEL, min(self.width, self.height).bit_length() - 4)
        level = max(level, 0) if self._jpeg else 0
        if level not in self._levels:
            assert self._jpeg
            height, width = -(-self.height >> level), -(-self.width >> level)
            try:
                pixels = simplejpeg.decode_jpeg(self._jpeg, "RGBX", min_height=height, min_width=width)
            except ValueError as error:
                if any(sign in str(error).lower() for sign in _LOST_DATA):
                    raise BadPhoto(str(error)) from None
                # libjpeg also objects to harmless things, such as stray bytes between markers.
                self._levels, self._jpeg = {0: _decode(self._jpeg, self._upright)}, None
                return self._levels[0], 0
            self._levels[level] = pixels
        return self._levels[level], level

    @property
    def pixels(self) -> np.ndarray:
        return self.level(0)[0]

    def decode_whole(self) -> "LazyImage":
        """From now on everything is cut from the one full decode, which detection needs anyway."""
        self._levels, self._jpeg = {0: self.pixels}, None
        return self

    def scaled(self, scales: Sequence[float]) -> Iterator[np.ndarray]:
        """The photo at each of some falling scales, filtered just as `cut` filters."""
        import cv2

        from mtcnn_data.images import kernel

        words, level = self.pixels.view(np.uint32)[..., 0], 0
        for scale in scales:
            while level < kernel.level_for(1 / scale, 1):
                words, level = kernel.halve(words), level + 1
            pixels = cv2.resize(words[..., None].view(np.uint8), None, fx=scale * 2**level, fy=scale * 2**level)
            yield cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)

    def cut(self, windows: np.ndarray, size: int, out: np.ndarray | None = None) -> np.ndarray:
        """Antialiased (N, size, size, 3) crops. Beyond the photo's edge, the edge is repeated."""
        from mtcnn_data.images import kernel

        if out is None:
            out = np.empty((len(windows), size, size, 3), np.uint8)
        pixels, level = self.level(kernel.finest_level(windows, size))
        kernel.cut(pixels, level, windows, out)
        return out


def photo_size(location: str, upright: bool = False) -> tuple[int, int] | None:
    try:
        picture = LazyImage(LazyImage.fetch(location), upright)
    except BadPhoto:
        return None
    return picture.width, picture.height


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= limits.PHOTO_PIXELS:
        raise BadPhoto(f"{width}x{height} pixels; the limit is {limits.PHOTO_PIXELS // 10**6} megapixels")


def _is_turned(data: bytes) -> bool:
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"):
            return Image.open(io.BytesIO(data), formats=["JPEG"]).getexif().get(_ORIENTATION, 1) != 1
    except (OSError, ValueError, SyntaxError):
        return False


def _decode(data: "bytes | Image", upright: bool) -> np.ndarray:
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore"):
            image: Any = Image.open(io.BytesIO(data), formats=_FORMATS) if isinstance(data, bytes) else data
            _check_size(*image.size)
            image = ImageOps.exif_transpose(image) if upright else image
            if image.mode.startswith("I"):  # convert() would clip 16-bit grey
                return _padded((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
            return np.array(image.convert("RGB").convert("RGBX"))
    except Image.UnidentifiedImageError:
        raise BadPhoto("not a picture" if data else "empty file") from None
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise BadPhoto(str(error)) from None


def _padded(pixels: np.ndarray) -> np.ndarray:
    import cv2

    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3) or channels not in (1, 3, 4):
        raise BadPhoto(f"expected uint8 pixels of shape (height, width, 3), not {pixels.dtype} {pixels.shape}")
    _check_size(pixels.shape[1], pixels.shape[0])
    if channels == 4:
        return np.require(pixels, requirements=["C", "W", "A"])
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGBA if channels == 1 else cv2.COLOR_RGB2RGBA)
