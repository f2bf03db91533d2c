"""Files that may lie inside a zip archive. A location is a path, a URL, or an archive's member."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from functools import lru_cache

from mtcnn_data.core.errors import BadPhoto
from mtcnn_data.io import storage

_IN_ZIP = "\0"  # between an archive and its member: no path can hold it


@lru_cache(maxsize=8)
def _archive(url: str, size: int, process: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(storage.open_file(url))


def read(location: str) -> bytes:
    if _IN_ZIP not in location:
        return storage.read(location)
    url, size, member = location.split(_IN_ZIP)
    try:
        return _archive(url, int(size), os.getpid()).read(member)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise BadPhoto(f"{member} cannot be unpacked from {storage.basename(url)}: {error}") from None


def members(url: str, size: int) -> Iterator[tuple[str, int, str]]:
    """Lists a zip archive of `size` bytes: each member's path, its length, and its location for `read`."""
    for member in _archive(url, size, os.getpid()).infolist():
        yield member.filename, member.file_size, _IN_ZIP.join((url, str(size), member.filename))
