"""Crop records as bytes. They have one length, so a shard is written and read as one array.

A record is KEY.ppm and KEY.json. The padding after the JSON holds a binary copy of the targets, which the loaders
read, and in the last record of each block the block's checksum.
"""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64

from mtcnn_data.core.geometry import BOX_COLUMNS, KINDS, POINT_COLUMNS
from mtcnn_data.store import manifest, tar
from mtcnn_data.store.manifest import TARGET_COLUMNS
from mtcnn_data.store.tar import CHECKSUM_BYTES, KEY_DIGITS, TAR_BLOCK

BLOCK_ROWS = 16
WINDOW_COLUMNS = ("crop_x1", "crop_y1", "crop_x2", "crop_y2", "angle")
SCHEMA = manifest.schema(
    *manifest.RECORD_COLUMNS,
    ("kind", pa.string()),
    ("label", pa.int8()),
    ("source image", pa.string()),
    ("face", pa.int32()),
    ("identity", pa.string()),
    ("image_width image_height", pa.int32()),
    (WINDOW_COLUMNS, pa.float32()),
    ("flipped", pa.bool_()),
    (("iou", *TARGET_COLUMNS), pa.float32()),
)
TARGETS = np.dtype([("values", "<f4", 14), ("label", "u1"), ("has_box", "?"), ("has_landmarks", "?"), ("", "V5")])

_HEADER_SUM = slice(148, 154)  # a tar header's own checksum, as six octal digits
_CHUNK_BYTES = 1 << 19  # small enough to stay in the processor's cache while it is filled
_ZERO = " 0.000000"
_NUMBER_BYTES = len(_ZERO) + 1


def _blank_json(label: int, has_box: bool, has_landmarks: bool) -> str:
    """Every record's JSON has one length, and every key, so that readers infer the right types."""
    box, landmarks = ",".join([_ZERO] * len(BOX_COLUMNS)), ",".join([_ZERO] * len(POINT_COLUMNS))
    return (
        f'{{"label":{label},"kind":{json.dumps(KINDS[label]):10},"box":[{box}],"has_box":{json.dumps(has_box):5},'
        f'"landmarks":[{landmarks}],"has_landmarks":{json.dumps(has_landmarks):5}}}'
    )


_BLANKS = [_blank_json(label, box, marks) for label in range(4) for box in (False, True) for marks in (False, True)]
_BLANK_BYTES = np.frombuffer("".join(_BLANKS).encode(), np.uint8).reshape(len(_BLANKS), -1)
_BOX_AT, _LANDMARKS_AT = _BLANKS[0].index("[") + 1, _BLANKS[0].rindex("[") + 1


def pack_targets(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(N,) TARGETS from (N,) labels and (N, 14) box and landmark targets, which are NaN where absent."""
    is_absent = np.isnan(values)
    packed = np.zeros(len(labels), TARGETS)
    packed["values"] = np.where(is_absent, 0, values)
    packed["label"] = labels
    packed["has_box"] = ~is_absent[:, 0]
    packed["has_landmarks"] = ~is_absent[:, -1]
    return packed


def rounded(values: np.ndarray) -> np.ndarray:
    """Targets to the six decimals that the JSON holds, so that every copy agrees. Adding 0.0 turns -0.0 into 0.0."""
    return (values.round(6) + 0.0).astype(np.float32)


def _json_texts(targets: np.ndarray) -> np.ndarray:
    """Each record's JSON as a row of bytes: the blank for its label, with the digits written in."""
    texts = _BLANK_BYTES.take(4 * targets["label"] + 2 * targets["has_box"] + targets["has_landmarks"], 0)
    for at, values in ((_BOX_AT, targets["values"][:, :4]), (_LANDMARKS_AT, targets["values"][:, 4:])):
        whole, millionths = np.divmod((np.abs(values, dtype=np.float64) * 1e6).round().astype(np.int32), 10**6)
        assert whole.max(initial=0) < 10
        fields = texts[:, at : at + _NUMBER_BYTES * values.shape[1]].reshape(len(texts), -1, _NUMBER_BYTES)
        fields[..., 0] = np.where(values < 0, ord("-"), ord(" "))
        fields[..., 1] = whole + ord("0")
        fields[..., 3:9] = tar.six_digits(millionths)
    return texts


def shard_digest(pixels: np.ndarray, targets: np.ndarray) -> int:
    """The digest of a shard's contents, which seeds its checksums."""
    digest = xxh3_64(targets.tobytes())
    digest.update(pixels.data)
    return digest.intdigest()


class CropLayout:
    """Where things lie in a record of one crop size.

    Attributes:
        length: The record's bytes.
        pixels: Its RGB values, row by row.
        targets: Its TARGETS.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._ppm_header = f"P6\n{size} {size}\n255\n".encode()
        start = TAR_BLOCK + len(self._ppm_header)
        self.pixels = slice(start, start + 3 * size * size)
        self._json_member = tar.padded_length(self.pixels.stop)
        self.length = self._json_member + 2 * TAR_BLOCK
        self.targets = slice(self.length - CHECKSUM_BYTES - TARGETS.itemsize, self.length - CHECKSUM_BYTES)

    def shard(
        self, prefix: str, pixels: np.ndarray, order: np.ndarray, targets: np.ndarray, digest: int
    ) -> Iterator[bytes | memoryview]:
        """The tar file of `pixels[order]` with their (N,) `targets`, in pieces. Each is valid until the next."""
        count = len(order)
        blank_key = prefix + "0" * KEY_DIGITS
        blank = tar.member(f"{blank_key}.ppm", self._ppm_header + bytes(3 * self.size**2))
        blank += tar.member(f"{blank_key}.json", bytes(_BLANK_BYTES.shape[1]))
        fields = self._varying_fields(blank, len(prefix), targets)

        block_bytes = BLOCK_ROWS * self.length
        step = BLOCK_ROWS * max(1, _CHUNK_BYTES // block_bytes)
        chunk = np.tile(np.frombuffer(blank, np.uint8), (min(step, count), 1))
        flat_pixels = pixels.reshape(len(pixels), -1)
        for first in range(0, count, step):
            records = chunk[: count - first]
            records[:, self.pixels] = flat_pixels.take(order[first : first + step], 0)
            for at, values in fields:
                records[:, at : at + values.shape[1]] = values[first : first + step]
            records[:, -CHECKSUM_BYTES:] = 0
            data = records.reshape(-1).data
            for start in range(0, len(data), block_bytes):
                block = data[start : start + block_bytes]
                block[-CHECKSUM_BYTES:] = tar.checksum(block, digest, first * self.length + start)
            yield data
        yield tar.END

    def _varying_fields(self, blank: bytes, prefix_length: int, targets: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """All but the pixels in which the records differ from the blank one: where it starts, and a row for each."""
        fields = [
            (self._json_member + TAR_BLOCK, _json_texts(targets)),
            (self.targets.start, targets[:, None].view(np.uint8)),
        ]
        digits = tar.six_digits(np.arange(len(targets)))
        digit_sums = digits.sum(axis=1, dtype=np.int64) - KEY_DIGITS * ord("0")
        for header in (0, self._json_member):
            # A header's checksum is the sum of its bytes, so a key's digits add their own sum to the blank's.
            blank_sum = int(blank[header:][_HEADER_SUM], 8)
            sums = "".join(f"{blank_sum + extra:06o}" for extra in range(9 * KEY_DIGITS + 1)).encode()
            fields.append((header + prefix_length, digits))
            fields.append(
                (header + _HEADER_SUM.start, np.frombuffer(sums, np.uint8).reshape(-1, 6).take(digit_sums, 0))
            )
        return fields
