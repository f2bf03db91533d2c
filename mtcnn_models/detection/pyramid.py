"""P-Net over whole pyramids, packed into one tall sheet and run in tiles of few shapes.

Few shapes mean that the convolutions are planned once, and tiles bound the memory for any photo.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from mtcnn_data.images.picture import LazyImage
from mtcnn_models.detection.on_device import OnDevice
from mtcnn_models.detection.runner import share

Placed = LazyImage | OnDevice
CELL, STRIDE = 12, 2
_OVERLAP = CELL - STRIDE
WIDTH = 256 + _OVERLAP
_ROW_STEP = 16  # the last tile is shorter, by steps of this
Accepted = tuple[np.ndarray, np.ndarray, np.ndarray]  # of a tile: rows and columns, scores, box offsets


class Hits(NamedTuple):
    """The windows that P-Net accepts, in the photo's pixels."""

    windows: np.ndarray
    scores: np.ndarray
    offsets: np.ndarray
    level: np.ndarray
    cells: int  # how many it looked at


class _Piece(NamedTuple):
    photo: int
    level: int
    scale: float
    left: int
    pixels: np.ndarray | Tensor


def scales(picture: Placed, min_face: float, factor: float) -> list[float]:
    found, scale = [], CELL / min_face
    while min(picture.width, picture.height) * scale >= CELL:
        found.append(scale)
        scale *= factor
    return found


def _pieces(photo: int, picture: Placed, levels: list[float]) -> list[_Piece]:
    scaled: Iterator[Any] = picture.scaled(levels)
    return [
        _Piece(photo, level, scale, left, pixels[:, left : left + WIDTH])
        for level, (scale, pixels) in enumerate(zip(levels, scaled, strict=True))
        for left in range(0, pixels.shape[1] - CELL + 1, WIDTH - _OVERLAP)
    ]


def _place(pieces: Sequence[_Piece]) -> tuple[np.ndarray, int]:
    """Each piece's corner on the sheet, and the sheet's height. Gaps beside a piece take smaller ones."""
    corners, gaps, bottom = np.empty((len(pieces), 2), np.int64), list[tuple[int, int, int, int]](), 0
    sizes = [[side + side % STRIDE for side in piece.pixels.shape[1::-1]] for piece in pieces]
    for index in sorted(range(len(pieces)), key=lambda index: sizes[index], reverse=True):
        width, height = sizes[index]
        gap = next((gap for gap in gaps if gap[2] >= width and gap[3] >= height), None)
        if gap:
            gaps.remove(gap)
        else:
            gap, bottom = (0, bottom, WIDTH, height), bottom + height
        x, y, room, depth = gap
        corners[index] = x, y
        spare = (x + width, y, room - width, height), (x, y + height, room, depth - height)
        gaps += [gap for gap in spare if min(gap[2:]) >= CELL]
    return corners, bottom


def scan(
    pictures: Sequence[Placed],
    levels: Sequence[list[float]],
    run: Callable[[list[Any]], list[Accepted]],
    tile_rows: int,
) -> list[Hits]:
    pieces = [piece for at, picture in enumerate(pictures) for piece in _pieces(at, picture, levels[at])]
    corners, height = _place(pieces)
    height = _ROW_STEP * -(-max(height - _OVERLAP, 0) // _ROW_STEP)
    shape, sample = (height + _OVERLAP, WIDTH, 3), pieces[0].pixels if pieces else None
    sheet: Any = sample.new_zeros(shape) if isinstance(sample, Tensor) else np.zeros(shape, np.uint8)
    owners = np.full((len(sheet) // STRIDE, WIDTH // STRIDE), -1, np.int32)
    cells = np.zeros(len(pictures), np.int64)
    for index, (piece, (x, y)) in enumerate(zip(pieces, corners.tolist(), strict=True)):
        rows, columns = piece.pixels.shape[:2]
        sheet[y : y + rows, x : x + columns] = piece.pixels
        owned = owners[y // STRIDE : (y + rows - _OVERLAP) // STRIDE, x // STRIDE : (x + columns - _OVERLAP) // STRIDE]
        owned[:] = index
        cells[piece.photo] += owned.size
    found = [(np.empty((0, 2), np.int64), np.empty(0, np.float32), np.empty((0, 4), np.float32))]
    tile_rows = share(height, tile_rows, _ROW_STEP)
    tops = range(0, height, tile_rows)
    for top, (places, scores, offsets) in zip(
        tops, run([sheet[top : top + tile_rows + _OVERLAP] for top in tops]), strict=True
    ):
        found.append((places + np.array([top // STRIDE, 0]), scores, offsets))
    places, scores, offsets = map(np.concatenate, zip(*found, strict=True))
    owner = owners[places[:, 0], places[:, 1]]
    places, scores, offsets, owner = (column[owner >= 0] for column in (places, scores, offsets, owner))
    photo, level, scale, left = np.array([piece[:4] for piece in pieces]).reshape(-1, 4)[owner].T
    corner = STRIDE * places[:, ::-1] - corners[owner] + left[:, None] * [1, 0]
    windows = np.column_stack([corner, corner + CELL]) / scale[:, None]
    # In reading order, so that ties fall the same way however the sheet was packed.
    order = np.lexsort((corner[:, 0], corner[:, 1], level, photo))
    parts = np.split(order, photo[order].searchsorted(np.arange(1, len(pictures))))
    return [Hits(windows[p], scores[p], offsets[p], level[p], int(n)) for p, n in zip(parts, cells, strict=True)]
