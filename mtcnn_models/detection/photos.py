"""From a photo in any form that a user may give, to the image that the nets work on."""

import os
from collections.abc import Iterable, Iterator
from typing import Literal, cast, get_args

import cv2
import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor

from mtcnn_data.core.errors import BadPhoto, UserError
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage

PhotoLike = str | os.PathLike[str] | bytes | Image | np.ndarray | Tensor | LazyImage
Channels = Literal["rgb", "bgr"]
_CHANNEL_COUNTS = (1, 3, 4)  # grey, colour, and colour with alpha


def check_channels(channels: str) -> None:
    """Refuses an unknown order of channels."""
    if channels not in get_args(Channels):
        raise UserError(f'`channels` is "rgb", or "bgr" for arrays from OpenCV. It cannot be {channels!r}.')


def is_batch(photos: object) -> bool:
    """Whether this is an array or tensor of four dimensions, whose first counts the photos."""
    return isinstance(photos, np.ndarray | Tensor) and photos.ndim == 4


def is_one_photo(photos: object) -> bool:
    """Whether this is meant as a single photo, and not as a batch or another iterable of photos."""
    if isinstance(photos, np.ndarray) and photos.dtype.kind in "OU":  # it holds paths or other photos
        return False
    if isinstance(photos, np.ndarray | Tensor):
        return not is_batch(photos)
    return isinstance(photos, str | bytes | os.PathLike | Image) or not isinstance(photos, Iterable)


def as_picture(photo: PhotoLike, channels: Channels = "rgb") -> LazyImage:
    """A photo upright, decoded and RGB, in memory of its own, so that the caller may change an array afterwards.

    Args:
        photo: A path or URL, a file's bytes, a PIL image, or uint8 pixels. An array is (H, W) or (H, W, C), with 1, 3
            or 4 channels. A tensor may also be (C, H, W), and lie on any device.
        channels: The order of an array's or a tensor's colours. Other photos say their own.

    Raises:
        UserError: It is no photo, or cannot be read.
    """
    check_channels(channels)
    if isinstance(photo, LazyImage):
        return photo.decode_whole()
    if isinstance(photo, np.ndarray | Tensor):
        return _from_pixels(photo, channels, may_lead_with_channels=isinstance(photo, Tensor))
    if isinstance(photo, bytes | Image):
        return LazyImage(photo).decode_whole()
    if not isinstance(photo, str | os.PathLike):
        raise UserError(f"A photo is a path, a PIL image, or a uint8 array or tensor, not {type(photo).__name__}.")
    try:
        return LazyImage(LazyImage.fetch(storage.normal(photo))).decode_whole()
    except BadPhoto as error:
        raise BadPhoto(f"{photo} cannot be read: {error}.") from None


def as_pictures(photos: Iterable[PhotoLike], channels: Channels = "rgb") -> Iterator[LazyImage]:
    """`as_picture` of each photo as it comes. A batch, whether array or tensor, is (N, H, W, C) or (N, C, H, W)."""
    if is_batch(photos):
        batch = cast(np.ndarray | Tensor, photos)
        return (_from_pixels(pixels, channels, may_lead_with_channels=True) for pixels in batch)
    return (as_picture(photo, channels) for photo in photos)


def _from_pixels(pixels: np.ndarray | Tensor, channels: Channels, may_lead_with_channels: bool) -> LazyImage:
    if pixels.dtype != (torch.uint8 if isinstance(pixels, Tensor) else np.uint8):
        raise BadPhoto(
            f"Pixels must be uint8, from 0 to 255, not {pixels.dtype}, whose black and white are not known. "
            "Scale them to that range and convert them."
        )
    array = pixels.numpy(force=True) if isinstance(pixels, Tensor) else pixels
    picture = LazyImage(_channels_last(array, may_lead_with_channels))
    if channels == "bgr":
        return LazyImage(cv2.cvtColor(picture.pixels, cv2.COLOR_BGRA2RGBA))
    return LazyImage(picture.pixels.copy()) if np.may_share_memory(picture.pixels, array) else picture


def _channels_last(pixels: np.ndarray, may_lead_with_channels: bool) -> np.ndarray:
    """One photo's pixels as (H, W) or (H, W, C). A shape that can be read in two ways is refused."""
    shape = pixels.shape
    if pixels.ndim == 2:
        return pixels
    fits_first = pixels.ndim == 3 and shape[0] in _CHANNEL_COUNTS
    fits_last = pixels.ndim == 3 and shape[2] in _CHANNEL_COUNTS
    if fits_first and fits_last and may_lead_with_channels:
        raise BadPhoto(
            f"Pixels of shape {shape} may have their channels first or last. Give the photo as an (H, W, C) array."
        )
    if fits_last:
        return pixels
    if fits_first and may_lead_with_channels:
        return pixels.transpose(1, 2, 0)
    if fits_first:
        raise BadPhoto(
            f"An array of shape {shape} may be one photo with its channels first, or a stack of grey photos. "
            "Give array.transpose(1, 2, 0) for one photo, or list(array) for several."
        )
    raise BadPhoto(
        f"Pixels of shape {shape} are not one photo. Give (H, W) for grey, or (H, W, C) with 1, 3 or 4 channels; "
        "a tensor may also be (C, H, W)."
    )
