"""Files that may lie inside a zip archive. A location is a path, a URL, or an archive's member."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from mtcnn_data.core.errors import BadPhoto
from mtcnn_data.io import storage

_SEPARATOR = "\0"  # between the parts of a member's location: no path can hold it


class Member(NamedTuple):
    """One file in a zip archive."""

    path: str
    size: int  # in bytes, unpacked
    location: str  # for `read`
    stamp: int  # as in `storage.Entry`


@lru_cache(maxsize=8)
def _open_archive(url: str, version: str, process: int) -> zipfile.ZipFile:
    """`version` and `process` only key the cache: neither a replaced archive nor a forked child may reuse a file."""
    return zipfile.ZipFile(storage.open_file(url))


def file_of(location: str) -> str:
    """The path or URL that holds a location: its archive, or the location itself."""
    return location.partition(_SEPARATOR)[0]


def read(location: str) -> bytes:
    """The bytes of a file or of an archive's member."""
    if _SEPARATOR not in location:
        return storage.read(location)
    url, version, member = location.split(_SEPARATOR)
    try:
        return _open_archive(url, version, os.getpid()).read(member)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, KeyError) as error:
        raise BadPhoto(f"{member} cannot be unpacked from {storage.basename(url)}: {error}") from None


def members(url: str, size: int) -> Iterator[Member]:
    """Lists a zip archive of `size` bytes."""
    with storage.open_file(url) as file:
        index = zipfile.ZipFile(file).infolist()
    version = f"{hash((size, *(hash((info.CRC, info.header_offset)) for info in index))):x}"
    for info in index:
        location = _SEPARATOR.join((url, version, info.filename))
        yield Member(info.filename, info.file_size, location, stamp=info.CRC + 1)  # 0 would mean unknown
