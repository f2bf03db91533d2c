"""A photo, decoded no finer than its windows need."""

import errno
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import simplejpeg

from mtcnn_data.core.errors import BadPhoto
from mtcnn_data.images import header
from mtcnn_data.images.decode import decode, from_array
from mtcnn_data.io import archives, storage

if TYPE_CHECKING:
    from PIL.Image import Image

_COARSEST_JPEG_LEVEL = 3  # libjpeg decodes at down to an eighth of the size
_LOST_DATA = ("premature end", "bad huffman", "instead of rst")  # libjpeg's words for missing pixels
_FAULTS_OF_ONE_FILE = (errno.EIO, errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL, errno.ENXIO)


class LazyImage:
    """A photo whose pixels are decoded when first needed, and for a JPEG only at the scale that is needed.

    Level n is the photo at 1 / 2**n of its size. Pixels are RGBX, (height, width, 4) uint8: the unused fourth channel
    makes each pixel one 32-bit word for the crop kernel.

    Args:
        data: A file's bytes, a Pillow image, or a uint8 array of grey, RGB or RGBA.
        upright: Whether to apply the EXIF orientation.

    Raises:
        BadPhoto: It cannot be decoded. A damaged JPEG raises only once its pixels are needed.
    """

    def __init__(self, data: "bytes | Image | np.ndarray", upright: bool = True) -> None:
        self._levels: dict[int, np.ndarray] = {}
        self._jpeg: bytes | None = None
        if isinstance(data, bytes) and (size := header.jpeg_size(data)) and not (upright and _is_turned(data)):
            self._jpeg = data
            self.width, self.height = size
            return
        self._levels[0] = from_array(data) if isinstance(data, np.ndarray) else decode(data, upright)
        self.height, self.width = self._levels[0].shape[:2]

    @staticmethod
    def fetch(location: str) -> bytes:
        """A photo file's bytes, from a path, a URL or a zip's member.

        Raises:
            BadPhoto: This one file is missing or cannot be read.
            OSError: The network or the machine is failing, so other photos would fail too.
        """
        try:
            return archives.read(location)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            raise BadPhoto("no such file") from None
        except PermissionError:
            raise BadPhoto("no permission to read it") from None
        except OSError as error:
            if storage.is_remote(location) or error.errno not in _FAULTS_OF_ONE_FILE:
                raise
            raise BadPhoto(str(error.strerror)) from None

    def level(self, wanted: int) -> tuple[np.ndarray, int]:
        """The RGBX pixels at the wanted level or a finer one, and which level that is."""
        coarsest = min(self.width, self.height).bit_length() - 4  # leaves at least 8 pixels a side
        level = max(min(wanted, _COARSEST_JPEG_LEVEL, coarsest), 0) if self._jpeg else 0
        if level not in self._levels:
            assert self._jpeg
            height, width = math.ceil(self.height / 2**level), math.ceil(self.width / 2**level)
            try:
                pixels = simplejpeg.decode_jpeg(self._jpeg, "RGBX", min_height=height, min_width=width)
            except ValueError as error:
                if any(sign in str(error).lower() for sign in _LOST_DATA):
                    raise BadPhoto(str(error)) from None
                # libjpeg also objects to harmless things, such as stray bytes between markers.
                self._keep_only(decode(self._jpeg, upright=False))
                return self._levels[0], 0
            self._levels[level] = pixels
        return self._levels[level], level

    @property
    def jpeg(self) -> bytes | None:
        """The file's bytes, if it is a JPEG that is decoded as it is. It may turn None once decoding finds a flaw."""
        return self._jpeg

    @property
    def pixels(self) -> np.ndarray:
        """The whole photo as (height, width, 4) uint8 RGBX."""
        return self.level(0)[0]

    def decode_whole(self) -> "LazyImage":
        """Decodes at full size now, and cuts everything from that. Gives this object."""
        self._keep_only(self.pixels)
        return self

    def _keep_only(self, pixels: np.ndarray) -> None:
        self._levels = {0: pixels}
        self._jpeg = None

    def scaled(self, scales: Sequence[float]) -> Iterator[np.ndarray]:
        """The photo as (height, width, 3) uint8 RGB at each of some falling scales, filtered just as `cut` filters."""
        import cv2

        from mtcnn_data.images import kernel

        words = self.pixels.view(np.uint32)[..., 0]
        level = 0
        for scale in scales:
            while level < kernel.level_for(1 / scale, 1):
                words = kernel.halve(words)
                level += 1
            pixels = cv2.resize(words[..., None].view(np.uint8), None, fx=scale * 2**level, fy=scale * 2**level)
            yield cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)

    def cut(self, windows: np.ndarray, size: int, out: np.ndarray | None = None) -> np.ndarray:
        """Antialiased RGB crops. Beyond the photo's edge, the edge is repeated.

        Args:
            windows: (N, 6 or more) rows as in `geometry`, in pixels.
            size: The crops' side in pixels.
            out: An (N, size, size, 3) uint8 array to fill and return. By default a new one is made.
        """
        from mtcnn_data.images import kernel

        if out is None:
            out = np.empty((len(windows), size, size, 3), np.uint8)
        pixels, level = self.level(kernel.finest_level(windows, size))
        kernel.cut(pixels, level, windows, out)
        return out


def photo_size(location: str, upright: bool = False) -> tuple[int, int] | None:
    """A photo's width and height in pixels, as stored or `upright`. None if it cannot be read."""
    try:
        stored = header.read_header(LazyImage.fetch(location))
    except BadPhoto:
        return None
    return stored.upright_size if upright else (stored.width, stored.height)


def _is_turned(jpeg: bytes) -> bool:
    return header.has_exif(jpeg) and header.read_header(jpeg).orientation != 1
