"""Files that hold their pictures themselves, such as RecordIO."""

from typing import NamedTuple

import numpy as np

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage


class Pack(NamedTuple):
    """The N pictures in one file. They are columns, since a text for each of millions would take gigabytes.

    Attributes:
        url: The file.
        packing: How they are stored, as `archives.packed_location` takes it.
        keys: (N,) whole numbers. Picture 7 of train.rec is called `train/7`, which is short enough for NumPy to
            hold in half the memory.
        offsets: (N,) where each begins, in bytes.
        lengths: (N,) the bytes that each takes.
        digests: (N,) uint64 XXH3 of each picture's file. The reader meets them all, so no survey need read them again.
    """

    url: str
    packing: str
    keys: np.ndarray
    offsets: np.ndarray
    lengths: np.ndarray
    digests: np.ndarray


def check_seekable(url: str, location: str) -> None:
    """Refuses a file in which one picture cannot be read without all those before it."""
    if location != url:
        raise UserError(f"{url} lies in a zip file. Unpack it first.")
    if not storage.serves_parts(url):
        raise UserError(f"{url} is on a server that cannot send a part of a file. Download it first.")
