import errno
import io
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from support import texture

from mtcnn_data.core.errors import BadPhoto
from mtcnn_data.images.formats import is_photo, is_undecodable_photo
from mtcnn_data.images.header import read_header
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import archives

GREY = np.asarray(texture(48, 32).convert("L"))
# Stored 96 by 64, with red, green, blue and white quarters, and marked to be shown a quarter turn clockwise.
HEIC = Path(__file__).with_name("turned.heic").read_bytes()


def encoded(image, format, orientation=None, **options):
    if orientation is not None:
        options["exif"] = exif = Image.Exif()
        exif[0x0112] = orientation
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def error_of(photo, wanted):
    return np.abs(LazyImage(photo).pixels[..., :3].astype(int) - np.atleast_3d(wanted)).max()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_photos_are_turned_as_their_headers_say(format, orientation):
    data = encoded(texture(48, 32), format, orientation)
    header, stored, upright = read_header(data), LazyImage(data, upright=False), LazyImage(data)
    assert (stored.width, stored.height) == header[:2]
    assert (upright.width, upright.height) == header.upright_size == ((32, 48) if 5 <= orientation <= 8 else (48, 32))
    assert error_of(data, np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))) <= 8


def test_heic_is_read_upright_without_changing_pillow():
    pixels = LazyImage(HEIC).pixels
    corners = pixels[[5, 5, -5, -5], [5, -5, 5, -5], :3] > 127
    assert corners.tolist() == [[0, 0, 1], [1, 0, 0], [1, 1, 1], [0, 1, 0]]
    assert read_header(HEIC) == (64, 96, 1) and pixels.shape == (96, 64, 4)
    assert "HEIF" not in Image.OPEN


@pytest.mark.parametrize("format", ["JPEG", "PNG", "AVIF", "WEBP", "HEIC"])
def test_a_cut_file_is_a_bad_photo(format):
    data = HEIC if format == "HEIC" else encoded(texture(), format)
    for length in (0, 12, 40, len(data) // 2, len(data) - 40):
        with pytest.raises(BadPhoto):
            LazyImage(data[:length]).decode_whole()


def test_a_header_is_read_without_the_pixels():
    for format in ("PNG", "JPEG"):
        data = encoded(texture(), format, 6)
        assert read_header(data[: len(data) // 2]) == (200, 160, 6)
    with pytest.raises(BadPhoto, match="not a picture"):
        read_header(b"text")


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_deep_photos_keep_their_brightness(format, bits):
    assert error_of(encoded(Image.fromarray(GREY.astype(np.uint16) << bits - 8), format), GREY) == 0
    colour = np.asarray(texture(48, 32))
    data = cv2.imencode(f".{format}", colour[..., ::-1].astype(np.uint16) << bits - 8)[1].tobytes()
    assert error_of(data, colour) == 0


def test_a_dark_photo_that_was_widened_to_16_bits_stays_dark():
    assert error_of(Image.fromarray(GREY // 8 * np.uint16(257)), GREY // 8) == 0


@pytest.mark.parametrize(("kind", "white"), [("f4", 1), ("f4", 255), ("f4", 4095), ("i4", 255), ("i4", 65535)])
def test_float_and_32_bit_grey_is_scaled(kind, white):
    image = Image.fromarray((GREY * (white / 255) + (kind == "i4") / 2).astype(kind))
    assert error_of(image, GREY) == error_of(encoded(image, "TIFF"), GREY) == 0


def test_a_tiff_whose_zero_is_white_is_inverted():
    data = encoded(Image.fromarray(GREY * np.uint16(257)), "TIFF", tiffinfo={262: 0})
    assert error_of(data, 255 - GREY) == 0


@pytest.mark.parametrize(("kind", "values"), [("f4", [-1, 1]), ("f4", [0, 6]), ("f4", [0, np.nan]), ("i4", [0, 10**6])])
def test_values_of_no_known_range_are_refused(kind, values):
    with pytest.raises(BadPhoto, match="no known black and white"):
        LazyImage(Image.fromarray(np.array([values], kind)))


@pytest.mark.parametrize(("code", "raised"), [("EACCES", BadPhoto), ("EIO", BadPhoto), ("EMFILE", OSError)])
def test_only_a_fault_of_the_file_itself_makes_a_bad_photo(monkeypatch, code, raised):
    def failing(location):
        raise OSError(getattr(errno, code), "failed", location)

    monkeypatch.setattr(archives, "read", failing)
    with pytest.raises(raised):
        LazyImage.fetch("/a.jpg")


def test_photos_that_we_cannot_decode_are_told_from_other_files():
    names = ["a.HEIC", "a.avif", "a.CR2", "a.jxl", "a.txt"]
    assert list(filter(is_photo, names)) == names[:2] and list(filter(is_undecodable_photo, names)) == names[2:4]
