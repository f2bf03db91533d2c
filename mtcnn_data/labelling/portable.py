"""Photo files that every tool opens, and shows the same way up."""

import io
from typing import NamedTuple

from PIL import Image

from mtcnn_data.images import header
from mtcnn_data.images.decode import decode

# The formats that all the usual tools open, with their suffixes.
_SUFFIXES = {"JPEG": (".jpg", ".jpeg"), "PNG": (".png",), "BMP": (".bmp",), "WEBP": (".webp",)}
_LOSSY = ("JPEG", "MPO", "WEBP", "AVIF", "HEIF")
_PNG_DEPTH_AT = 24  # the byte that holds the bits of each channel


class PortablePhoto(NamedTuple):
    """A photo file without an EXIF turn, and its size in pixels."""

    data: bytes
    suffix: str
    width: int
    height: int
    is_converted: bool


def portable(data: bytes, name: str, upright: bool) -> PortablePhoto:
    """A photo's own bytes where those serve, and otherwise its pixels as a build sees them, in a new file.

    Args:
        data: The photo's file.
        name: Its name. The suffix is kept if it suits the content.
        upright: Whether its labels refer to the photo as EXIF turns it, and not to the stored pixels.

    Raises:
        BadPhoto: It cannot be read.
    """
    width, height, orientation = header.read_header(data)
    format, is_plain = _format(data)
    if is_plain and orientation == 1:
        suffix = f".{name.rpartition('.')[2]}"
        suffixes = _SUFFIXES[format]
        return PortablePhoto(data, suffix if suffix.lower() in suffixes else suffixes[0], width, height, False)
    image = Image.fromarray(decode(data, upright)[..., :3])
    format = "JPEG" if format in _LOSSY else "PNG"
    image.save(file := io.BytesIO(), format, quality=95, subsampling=0, compress_level=1)
    return PortablePhoto(file.getvalue(), _SUFFIXES[format][0], *image.size, True)


def _format(data: bytes) -> tuple[str, bool]:
    """Pillow's name for a file's format, and whether tools show it as we do. They differ on CMYK and on 16 bits."""
    if header.jpeg_size(data):
        return "JPEG", True
    with header.opened(data) as image:
        format = str(image.format)
        is_deep = format == "PNG" and data[_PNG_DEPTH_AT] > 8
        return format, format in _SUFFIXES and image.mode != "CMYK" and not is_deep
