"""Finds copies of one photo in two splits of a crop dataset that has no digests of its photos.

The photos themselves are not at hand. Suspects have the same size, and where many do, also the same file name or the
same labels. Two suspects are one photo if crops of both show the same pixels where their windows overlap.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

import cv2
import numpy as np

from mtcnn_data.core import geometry
from mtcnn_data.core.arrays import batched
from mtcnn_data.core.arrow import numbers
from mtcnn_data.core.geometry import BOX_COLUMNS, FLIPPED, LANDMARK, NEGATIVE, POINT_COLUMNS, WINDOW_WIDTH
from mtcnn_data.records.crops.layout import TARGETS, WINDOW_COLUMNS
from mtcnn_data.records.crops.reader import CropReader
from mtcnn_data.store.dataset import StoredDataset
from mtcnn_data.store.reader import Reader, Shards

_PAIRS_PER_CLUE = 200  # aligned sets give many photos the same size and box
_GRID = 6
_MOST_DIFFERENCE = 0.27  # of the grid's own deviation. At 12 px, copies gave up to 0.25, and others 0.44 or more.
_LEAST_DEVIATION = 4.0  # grey levels; flat pictures are all alike


class _Sample(NamedTuple):
    """A photo, and the best upright crop of its first face."""

    name: str
    split: str
    position: int
    window: tuple[float, ...]  # x1, y1, x2, y2
    is_flipped: bool


def copies_across_splits(dataset: StoredDataset) -> list[tuple[str, str]]:
    """Pairs of names."""
    by_clue: dict[tuple[object, ...], dict[str, list[_Sample]]] = defaultdict(lambda: defaultdict(list))
    for sample, clues in _samples(dataset):
        for clue in clues:
            by_clue[clue][sample.split].append(sample)
    suspects: dict[tuple[_Sample, _Sample], None] = {}
    for splits in by_clue.values():
        for one, other in (("train", "val"), ("train", "test"), ("val", "test")) if len(splits) > 1 else ():
            pairs = product(splits.get(one, ()), splits.get(other, ()))
            suspects |= dict.fromkeys(islice(pairs, _PAIRS_PER_CLUE))

    copies, size = [], dataset.description.size
    with Reader(Shards([dataset])) as reader:
        crops = CropReader(reader)
        for batch in batched(suspects, 1024):
            positions = np.array([sample.position for pair in batch for sample in pair])
            pixels = np.empty((len(positions), size, size, 3), np.uint8)
            crops.read(positions, pixels, np.empty(len(positions), TARGETS), np.arange(len(positions)))
            for (a, b), both in zip(batch, pixels.reshape(-1, 2, size, size, 3), strict=True):
                if a.name != b.name and _show_the_same(a, b, *both):
                    copies.append((a.name, b.name))
    return list(dict.fromkeys(copies))


def _samples(dataset: StoredDataset) -> Iterator[tuple[_Sample, list[tuple[object, ...]]]]:
    """A sample of each photo in each shard, with the clues that a copy would share."""
    numeric = ["label", "face", "iou", "image_width", "image_height", *WINDOW_COLUMNS, *BOX_COLUMNS, *POINT_COLUMNS]
    parts = dataset.parts(["source", "image", "flipped", *numeric])
    for shard, start, part in zip(dataset.shards, dataset.starts.tolist(), parts, strict=False):
        column = {name: numbers(part[name]) for name in numeric}
        windows = np.zeros((len(part), WINDOW_WIDTH))
        windows[:, : len(WINDOW_COLUMNS)] = np.column_stack([column[name] for name in WINDOW_COLUMNS])
        windows[:, FLIPPED] = part["flipped"].to_pylist()
        boxes = geometry.decode_boxes(np.column_stack([column[name] for name in BOX_COLUMNS]), windows)
        encoded = np.column_stack([column[name] for name in POINT_COLUMNS]).reshape(-1, 5, 2)
        points = geometry.decode_points(encoded, windows).reshape(-1, 10)
        is_landmark = column["label"] == LANDMARK
        best_first = np.lexsort((-column["iou"], is_landmark, column["face"]))
        usable = best_first[((column["label"] != NEGATIVE) & (column["angle"] == 0))[best_first]]
        sources, images = part["source"].to_pylist(), part["image"].to_pylist()
        first_rows = {(sources[row], images[row]): row for row in usable[::-1].tolist()}
        for (source, image), row in first_rows.items():
            size = int(column["image_width"][row]), int(column["image_height"][row])
            labels = (points if is_landmark[row] else boxes)[row].round(1).tobytes()
            window = tuple(windows[row, :4].tolist())
            sample = _Sample(f"{image} of {source}", shard.split, start + row, window, bool(windows[row, FLIPPED]))
            yield sample, [(size, image.rpartition("/")[2]), (size, labels), (size,)]


def _show_the_same(a: _Sample, b: _Sample, pixels_a: np.ndarray, pixels_b: np.ndarray) -> bool:
    shared = np.concatenate([np.maximum(a.window[:2], b.window[:2]), np.minimum(a.window[2:], b.window[2:])])
    if (shared[2:] - shared[:2]).min() < 0.5 * max(sample.window[2] - sample.window[0] for sample in (a, b)):
        return False
    one, other = _region(a, pixels_a, shared), _region(b, pixels_b, shared)
    deviation = float((one - one.mean(axis=(0, 1))).std())
    return deviation > _LEAST_DEVIATION and float(np.abs(one - other).mean()) < _MOST_DIFFERENCE * deviation


def _region(sample: _Sample, pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    """What a crop shows of a box of its photo, as the means of a coarse grid."""
    fine = 8 * _GRID
    scale = len(pixels) / (sample.window[2] - sample.window[0])
    step = (box[2:] - box[:2]) * scale / fine
    origin = (box[:2] - sample.window[:2]) * scale + step / 2 - 0.5
    matrix = np.array([[step[0], 0, origin[0]], [0, step[1], origin[1]]])
    unmirrored = (pixels[:, ::-1] if sample.is_flipped else pixels).astype(np.float32)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    region = cv2.warpAffine(unmirrored, matrix, (fine, fine), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(region, (_GRID, _GRID), interpolation=cv2.INTER_AREA)
