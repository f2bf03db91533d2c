"""Files that may lie inside another. A location is a path, a URL, a zip's member, or a span of a pack of pictures."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from mtcnn_data.core.errors import BadPhoto
from mtcnn_data.io import pickles, recordio, storage

_SEPARATOR = "\0"  # between the parts of a member's location: no path can hold it
_UNPACKERS = {"recordio": recordio.picture_of, "pickle": pickles.bytes_of}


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
    url, *within = location.split(_SEPARATOR)
    return _read_zipped(url, *within) if len(within) == 2 else _read_packed(url, *within)


def packed_location(url: str, packing: str, offset: int, length: int) -> str:
    """The location of a picture that some bytes of a file hold. `packing` is "recordio" or "pickle"."""
    return _SEPARATOR.join((url, packing, str(offset), str(length)))


def _read_packed(url: str, packing: str, offset: str, length: str) -> bytes:
    span = storage.read(url, int(offset), int(offset) + int(length))
    try:
        return _UNPACKERS[packing](span)
    except (ValueError, EOFError) as error:
        raise BadPhoto(f"nothing can be unpacked at byte {offset} of {storage.basename(url)}: {error}") from None


def _read_zipped(url: str, version: str, member: str) -> bytes:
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
