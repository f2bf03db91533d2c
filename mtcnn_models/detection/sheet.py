"""Packs many pictures onto one tall, narrow sheet, so that P-Net runs on tiles of few shapes.

Torch plans a convolution anew for each input shape, and a pyramid has as many shapes as levels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from mtcnn_models.detection.on_device import Pixels

CELL = 12  # the side of the window that P-Net judges, in pixels
STRIDE = 2  # the distance between neighbouring cells
OVERLAP = CELL - STRIDE  # neighbouring tiles share this many pixels, so that each cell lies whole in one
WIDTH = 256 + OVERLAP
ROW_STEP = 16  # tiles' heights differ by multiples of this


class _Gap(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class Sheet:
    """Where each piece lies. The pixels are copied a tile at a time, so the whole sheet is never in memory.

    Args:
        pieces: At least one (H, W, 3) uint8 picture, each from `CELL` to `WIDTH` pixels wide.

    Attributes:
        corners: (N, 2): x and y of each piece's top left corner.
        height: The rows that tiles must cover, without the last tile's overlap.
    """

    def __init__(self, pieces: Sequence[Pixels]) -> None:
        self._pieces = pieces
        self._sizes = np.array([(piece.shape[1], piece.shape[0]) for piece in pieces])
        # Even sizes put every piece on the grid of cells.
        self.corners, bottom = _pack((self._sizes + self._sizes % STRIDE).tolist())
        self.height = ROW_STEP * -(-(bottom - OVERLAP) // ROW_STEP)

    def tile(self, top: int, rows: int) -> tuple[Pixels, np.ndarray]:
        """Up to `rows` rows from `top`, and the overlap below them.

        Returns:
            The (H, WIDTH, 3) pixels, and for each of P-Net's cells on them the index of the piece that holds the whole
            cell, or -1.
        """
        bottom = min(top + rows, self.height) + OVERLAP
        shape, first = (bottom - top, WIDTH, 3), self._pieces[0]
        pixels = first.new_zeros(shape) if isinstance(first, Tensor) else np.zeros(shape, np.uint8)
        owners = np.full((cells_along(bottom - top), cells_along(WIDTH)), -1, np.int32)
        tops = self.corners[:, 1]
        for index in np.flatnonzero((tops < bottom) & (tops + self._sizes[:, 1] > top)).tolist():
            x, y = self.corners[index].tolist()
            part = self._pieces[index][max(top - y, 0) : bottom - y]
            y = max(y - top, 0)
            height, width = part.shape[:2]
            pixels[y : y + height, x : x + width] = part  # type: ignore[assignment]
            row, column = y // STRIDE, x // STRIDE
            owners[row : row + cells_along(height), column : column + cells_along(width)] = index
        return pixels, owners


def cells_along(length: int) -> int:
    """How many of P-Net's cells fit along so many pixels."""
    return max(length - OVERLAP, 0) // STRIDE


def _pack(sizes: list[list[int]]) -> tuple[np.ndarray, int]:
    """The corner for each width and height, and the total height. The widest go first, and gaps take smaller ones."""
    corners = np.empty((len(sizes), 2), np.int64)
    gaps: list[_Gap] = []
    bottom = 0
    for index in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        width, height = sizes[index]
        gap = next((gap for gap in gaps if gap.width >= width and gap.height >= height), None)
        if gap:
            gaps.remove(gap)
        else:
            gap = _Gap(0, bottom, WIDTH, height)
            bottom += height
        corners[index] = gap.x, gap.y
        beside = _Gap(gap.x + width, gap.y, gap.width - width, height)
        below = _Gap(gap.x, gap.y + height, gap.width, gap.height - height)
        gaps += [spare for spare in (beside, below) if min(spare.width, spare.height) >= CELL]
    return corners, bottom
