"""Tar records, written and read as arrays.

Tar pads every member to 512 bytes, and readers skip the padding. The padding after a record's JSON holds a
binary copy of its targets, and in the last record of each block, the block's checksum.
"""

import json
import tarfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64, xxh3_64_digest

from mtcnn_data.core.geometry import KINDS

TAR = 512
END = bytes(2 * TAR)
BLOCK_ROWS = 16
CHECK = 8
TARGETS = np.dtype([("values", "<f4", 14), ("label", "u1"), ("has_box", "?"), ("has_landmarks", "?"), ("", "V5")])
_KEY_DIGITS = 6
_HEADER_SUM = slice(148, 154)
_CHUNK_BYTES = 1 << 19
_TRIPLES = np.frombuffer("".join(f"{n:03d}" for n in range(1000)).encode(), np.uint8).reshape(-1, 3)
_ZERO = " 0.000000"


def _padded(length: int) -> int:
    return -(-length // TAR) * TAR


def _header(name: str, length: int) -> bytes:
    member = tarfile.TarInfo(name)
    member.size = length
    return member.tobuf(tarfile.USTAR_FORMAT)


def _six_digits(numbers: np.ndarray) -> np.ndarray:
    return np.concatenate([_TRIPLES.take(numbers // 1000, 0), _TRIPLES.take(numbers % 1000, 0)], axis=-1)


def _json(label: int, has_box: bool, has_landmarks: bool) -> str:
    """Every record's JSON has one length, and every key, so that readers infer the right types."""
    kind, box, landmarks = json.dumps(KINDS[label]), json.dumps(has_box), json.dumps(has_landmarks)
    return (
        f'{{"label":{label},"kind":{kind:10},"box":[{",".join([_ZERO] * 4)}],"has_box":{box:5},'
        f'"landmarks":[{",".join([_ZERO] * 10)}],"has_landmarks":{landmarks:5}}}'
    )


_TEXTS = [_json(label, box, points) for label in range(4) for box in (False, True) for points in (False, True)]
_TEMPLATES = np.frombuffer("".join(_TEXTS).encode(), np.uint8).reshape(len(_TEXTS), -1)
_BOX_AT, _LANDMARKS_AT = _TEXTS[0].index("[") + 1, _TEXTS[0].rindex("[") + 1


def key_prefix(dataset: str, shard: str) -> str:
    return f"{dataset}_{shard}_"


def keys(prefix: str, count: int) -> np.ndarray:
    """A shard's keys as rows of bytes."""
    start = np.broadcast_to(np.frombuffer(prefix.encode(), np.uint8), (count, len(prefix)))
    return np.concatenate([start, _six_digits(np.arange(count))], axis=1)


def checksum(block: Any, seal: int, offset: int) -> bytes:
    """Seeded by the shard's seal and the block's place, so that a block moved or swapped fails too."""
    return xxh3_64_digest(block[:-CHECK], seal ^ offset)


def is_intact(block: Any, seal: int, offset: int) -> bool:
    return checksum(block, seal, offset) == block[-CHECK:]


def pack_targets(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    packed = np.zeros(len(labels), TARGETS)
    absent = np.isnan(values)
    packed["values"], packed["label"] = np.where(absent, 0, values), labels
    packed["has_box"], packed["has_landmarks"] = ~absent[:, 0], ~absent[:, -1]
    return packed


def rounded(values: np.ndarray) -> np.ndarray:
    """Targets to the six decimals that the JSON holds, so that every copy agrees."""
    return (values.round(6) + 0.0).astype(np.float32)


def _texts(targets: np.ndarray) -> np.ndarray:
    texts = _TEMPLATES.take(4 * targets["label"] + 2 * targets["has_box"] + targets["has_landmarks"], 0)
    for at, values in ((_BOX_AT, targets["values"][:, :4]), (_LANDMARKS_AT, targets["values"][:, 4:])):
        whole, millionths = np.divmod((np.abs(values, dtype=np.float64) * 1e6).round().astype(np.int32), 10**6)
        assert whole.max(initial=0) < 10
        fields = texts[:, at : at + 10 * values.shape[1]].reshape(len(texts), -1, 10)
        fields[..., 0] = np.where(values < 0, ord("-"), ord(" "))
        fields[..., 1], fields[..., 3:9] = whole + ord("0"), _six_digits(millionths)
    return texts


class CropLayout:
    """Where things lie in a record of one crop size."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._magic = f"P6\n{size} {size}\n255\n".encode()
        self.pixels = slice(TAR + len(self._magic), TAR + len(self._magic) + 3 * size * size)
        self._json_header = _padded(self.pixels.stop)
        self.length = self._json_header + 2 * TAR
        self.targets = slice(self.length - CHECK - TARGETS.itemsize, self.length - CHECK)

    def seal(self, pixels: np.ndarray, targets: np.ndarray) -> int:
        digest = xxh3_64(targets.tobytes())
        digest.update(pixels.data)
        return digest.intdigest()

    def shard(
        self, prefix: str, pixels: np.ndarray, order: np.ndarray, targets: np.ndarray, seal: int
    ) -> Iterator[Any]:
        """The tar of `pixels[order]`, in chunks that stay in the cache. Each is valid until the next."""
        blank, count = prefix + "0" * _KEY_DIGITS, len(order)
        ppm = self._magic + bytes(3 * self.size**2)
        template = _header(f"{blank}.ppm", len(ppm)) + ppm.ljust(_padded(len(ppm)), b"\0")
        template += _header(f"{blank}.json", _TEMPLATES.shape[1]) + bytes(TAR)
        step = BLOCK_ROWS * max(1, _CHUNK_BYTES // (BLOCK_ROWS * self.length))
        chunk = np.tile(np.frombuffer(template, np.uint8), (min(step, count), 1))

        digits = _six_digits(np.arange(count))
        added = digits.sum(axis=1, dtype=np.int64) - _KEY_DIGITS * ord("0")
        fields = [(self._json_header + TAR, _texts(targets)), (self.targets.start, targets[:, None].view(np.uint8))]
        for at in (0, self._json_header):
            base = int(template[at:][_HEADER_SUM], 8)
            sums = "".join(f"{base + extra:06o}" for extra in range(9 * _KEY_DIGITS + 1)).encode()
            octal = np.frombuffer(sums, np.uint8).reshape(-1, 6).take(added, 0)
            fields += [(at + len(prefix), digits), (at + _HEADER_SUM.start, octal)]

        flat, block = pixels.reshape(len(pixels), -1), BLOCK_ROWS * self.length
        for first in range(0, count, step):
            rows = chunk[: count - first]
            rows[:, self.pixels] = flat.take(order[first : first + step], 0)
            for at, field in fields:
                rows[:, at : at + field.shape[1]] = field[first : first + step]
            rows[:, -CHECK:] = 0
            data = rows.reshape(-1).data
            for start in range(0, len(data), block):
                piece = data[start : start + block]
                piece[-CHECK:] = checksum(piece, seal, first * self.length + start)
            yield data
        yield END


def face_shard(prefix: str, jpegs: Sequence[bytes], notes: Sequence[dict[str, str]]) -> tuple[int, list[bytes]]:
    """The seal, and the records of a shard of faces. Each record is a block of its own."""
    seal, offset, records = xxh3_64(b"".join(jpegs)).intdigest(), 0, []
    for name, jpeg, note in zip(keys(prefix, len(jpegs)), jpegs, notes, strict=True):
        key, text = name.tobytes().decode(), json.dumps(note).encode()
        if _padded(len(text)) - len(text) < CHECK:
            text += b" " * (CHECK + 1)
        record = _header(f"{key}.jpg", len(jpeg)) + jpeg.ljust(_padded(len(jpeg)), b"\0")
        record += _header(f"{key}.json", len(text)) + text.ljust(_padded(len(text)), b"\0")
        records.append(record[:-CHECK] + checksum(record, seal, offset))
        offset += len(record)
    return seal, records


def face_jpeg(record: memoryview) -> memoryview:
    return record[TAR : TAR + int(bytes(record[124:135]), 8)]
