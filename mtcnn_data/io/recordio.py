"""MXNet's RecordIO files of pictures.

A record is stored as one part or several. A part is a magic number, a word that holds its place and its length, its
data, and padding to four bytes. The writer cuts a record wherever its data holds the magic number, and leaves that out.
The data is a header, any further labels, and the picture's file.
"""

import io
import struct
from typing import IO, NamedTuple

_MAGIC = struct.pack("<I", 0xCED7230A)
_PART_HEADER = struct.Struct("<4sI")
_LENGTH_BITS = 29
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_HEADER = struct.Struct("<If16x")  # how many labels follow it, the label if none do, and two ids
_LABEL = struct.Struct("<f")


class Record(NamedTuple):
    """One record, and the number of bytes that it takes in its file."""

    label: float  # the first, if there are several
    has_label_list: bool
    picture: bytes
    length: int


def read_record(file: IO[bytes]) -> Record:
    """The record that begins at a file's position.

    Raises:
        EOFError: If the file ends within it.
        ValueError: If the bytes are no record.
    """
    data, length = _read_parts(file)
    if len(data) < _HEADER.size:
        raise ValueError("it is too short to hold a label")
    labels, label = _HEADER.unpack_from(data)
    picture_start = _HEADER.size + labels * _LABEL.size
    if picture_start > len(data):
        raise ValueError(f"it is too short to hold its {labels:,} labels")
    if labels:
        (label,) = _LABEL.unpack_from(data, _HEADER.size)
    return Record(label, labels > 0, data[picture_start:], length)


def picture_of(stored: bytes) -> bytes:
    """The picture in a record's stored bytes. It raises as `read_record` does."""
    return read_record(io.BytesIO(stored)).picture


def _read_parts(file: IO[bytes]) -> tuple[bytes, int]:
    """A record's data, and the bytes that its parts take."""
    parts: list[bytes] = []
    stored = 0
    while True:
        magic, word = _PART_HEADER.unpack(_read_exactly(file, _PART_HEADER.size))
        place, length = divmod(word, 1 << _LENGTH_BITS)
        if magic != _MAGIC or place not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
            raise ValueError("its next part is missing" if parts else "no record begins there")
        parts.append(_read_exactly(file, length))
        stored += _PART_HEADER.size + length + len(file.read(-length % 4))
        if place in (_WHOLE, _LAST):
            return _MAGIC.join(parts), stored


def _read_exactly(file: IO[bytes], length: int) -> bytes:
    data = file.read(length)
    if len(data) < length:
        raise EOFError("the file ends too soon")
    return data
