"""What the shards of every kind of record share: tar members, keys and block checksums.

Tar pads every member to 512 bytes, and readers skip the padding. A block is one record or several, and the last eight
bytes of its padding hold its checksum.
"""

import tarfile

import numpy as np
from xxhash import xxh3_64_digest

TAR_BLOCK = 512
END = bytes(2 * TAR_BLOCK)  # closes a tar file
CHECKSUM_BYTES = 8
KEY_DIGITS = 6
_TRIPLES = np.frombuffer("".join(f"{n:03d}" for n in range(1000)).encode(), np.uint8).reshape(-1, 3)
_BLANK = tarfile.TarInfo().tobuf(tarfile.USTAR_FORMAT)
_NAME_BYTES, _SIZE, _SUM = 100, slice(124, 135), slice(148, 154)  # fields of a header, the last two in octal digits
_BLANK_SUM = int(_BLANK[_SUM], 8) - sum(_BLANK[_SIZE])


def padded_length(length: int) -> int:
    """The bytes that a member's data takes up."""
    return -(-length // TAR_BLOCK) * TAR_BLOCK


def member(name: str, data: bytes) -> bytes:
    """A tar member: its header, its data and its padding. The name takes at most 100 bytes.

    A blank header is filled in, since `TarInfo.tobuf` for both members takes as long as the rest of copying a face.
    """
    encoded, size = name.encode(), b"%011o" % len(data)
    if len(encoded) > _NAME_BYTES:
        raise ValueError(f"{name} is too long for a tar member")
    header = bytearray(_BLANK)
    header[: len(encoded)] = encoded
    header[_SIZE] = size
    header[_SUM] = b"%06o" % (_BLANK_SUM + sum(encoded) + sum(size))
    return b"".join([header, data, bytes(-len(data) % TAR_BLOCK)])


def first_member(record: memoryview) -> memoryview:
    """The data of a record's first member."""
    size_field = bytes(record[_SIZE])
    return record[TAR_BLOCK : TAR_BLOCK + int(size_field, 8)]


def six_digits(numbers: np.ndarray) -> np.ndarray:
    """Whole numbers below a million as ASCII: uint8 with a last axis of six."""
    return np.concatenate([_TRIPLES.take(numbers // 1000, 0), _TRIPLES.take(numbers % 1000, 0)], axis=-1)


def key_prefix(dataset: str, shard: str) -> str:
    """What the keys of a shard's records start with. Each goes on with the record's number."""
    return f"{dataset}_{shard}_"


def keys(prefix: str, count: int) -> np.ndarray:
    """A shard's keys as `count` rows of bytes."""
    start = np.broadcast_to(np.frombuffer(prefix.encode(), np.uint8), (count, len(prefix)))
    return np.concatenate([start, six_digits(np.arange(count))], axis=1)


def checksum(block: bytes | memoryview, digest: int, offset: int) -> bytes:
    """A block's checksum. It is seeded by the shard's digest and the block's place, so a moved block fails too."""
    return xxh3_64_digest(block[:-CHECKSUM_BYTES], digest ^ offset)


def is_intact(block: memoryview, digest: int, offset: int) -> bool:
    """Whether a block ends in its own checksum."""
    return checksum(block, digest, offset) == block[-CHECKSUM_BYTES:]
