"""What a photo file says about itself, read without decoding its pixels."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

import simplejpeg

from mtcnn_data.core import limits
from mtcnn_data.core.errors import BadPhoto

if TYPE_CHECKING:
    from PIL.Image import Image

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF", "AVIF")
_ORIENTATION_TAG = 0x0112
_START_OF_SCAN = b"\xff\xda"  # the JPEG marker after which the pixels begin


class Header(NamedTuple):
    """A photo's stored size in pixels, and the EXIF orientation (1 to 8) that shows it upright."""

    width: int
    height: int
    orientation: int = 1

    @property
    def upright_size(self) -> tuple[int, int]:
        """The width and height as a viewer shows them."""
        return (self.height, self.width) if self.orientation >= 5 else (self.width, self.height)


def read_header(data: bytes) -> Header:
    """The header of a photo file. TIFF and HEIC are turned by their decoders, so their orientation is always 1.

    Raises:
        BadPhoto: The bytes are no photo that we decode, or it has too many pixels.
    """
    size = jpeg_size(data)
    if size and not has_exif(data):
        return Header(*size)
    try:
        with opened(data) as image:
            return Header(*image.size, orientation(image, data))
    except BadPhoto:
        if size is None:
            raise
        return Header(*size)  # Pillow objects to the metadata, but simplejpeg can decode the pixels


def jpeg_size(data: bytes) -> tuple[int, int] | None:
    """The width and height of a JPEG that simplejpeg can decode. None for CMYK, and for any other format."""
    try:
        height, width, colour_space, _ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError):
        return None
    check_size(width, height)
    return None if colour_space in ("CMYK", "YCCK") else (width, height)


def has_exif(jpeg: bytes) -> bool:
    """Whether a JPEG may hold EXIF data. It spares most JPEGs the far slower opening in Pillow."""
    at = 2
    while jpeg[at : at + 2] != _START_OF_SCAN:
        if not b"\xff\xc0" <= jpeg[at : at + 2] < b"\xff\xff" or jpeg.startswith(b"Exif\0", at + 4):
            return True  # also after stray bytes, which Pillow knows how to skip
        at += 2 + int.from_bytes(jpeg[at + 2 : at + 4])
    return False


def check_size(width: int, height: int) -> None:
    """Refuses a photo without pixels, or with more than the limit."""
    if not 0 < width * height <= limits.PHOTO_PIXELS:
        raise BadPhoto(f"{width}x{height} pixels; the limit is {limits.PHOTO_PIXELS // 10**6} megapixels")


@contextmanager
def opened(photo: "bytes | Image") -> Iterator["Image"]:
    """The photo as a Pillow image, not yet decoded. Within the block, a decoder's errors become BadPhoto."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"):
            image = _open(photo) if isinstance(photo, bytes) else photo
            check_size(*image.size)
            yield image
    except Image.UnidentifiedImageError:
        raise BadPhoto("not a picture in a format that can be read" if photo else "empty file") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError) as error:
        raise BadPhoto(str(error).strip()) from None


def _open(data: bytes) -> "Image":
    from PIL import Image

    try:
        return Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)
    except Image.UnidentifiedImageError:
        if data[4:8] != b"ftyp":
            raise
    from pi_heif import HeifImageFile

    return HeifImageFile(io.BytesIO(data))  # made directly: registering the plug-in would change the host's Pillow


def orientation(image: "Image", data: bytes | None = None) -> int:
    """The EXIF orientation that is still to be applied to the decoded image; 1 if it is absent or damaged.

    Args:
        image: An image from `opened`.
        data: The file that it was opened from, if that is at hand.
    """
    from PIL import Image

    if image.format == "TIFF":  # Pillow turns these as it loads them
        return 1
    with suppress(OSError, ValueError, SyntaxError):
        # A PNG's own getexif decodes the pixels, in case an eXIf chunk follows them.
        exif = Image.Image.getexif(image) if data and b"eXIf" not in data else image.getexif()
        if (value := exif.get(_ORIENTATION_TAG, 1)) in range(2, 9):
            return int(value)
    return 1
