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


def padded_length(length: int) -> int:
    """The bytes that a member's data takes up."""
    return -(-length // TAR_BLOCK) * TAR_BLOCK


def member(name: str, data: bytes) -> bytes:
    """A tar member: its header, its data and its padding."""
    info = tarfile.TarInfo(name)
    info.size = len(data)
    return info.tobuf(tarfile.USTAR_FORMAT) + data.ljust(padded_length(len(data)), b"\0")


def first_member(record: memoryview) -> memoryview:
    """The data of a record's first member."""
    size_field = bytes(record[124:135])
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
