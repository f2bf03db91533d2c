"""The first stage: P-Net slides over each photo at falling scales, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from mtcnn_data.core.errors import BadPhoto
from mtcnn_models.detection.on_device import AnyImage, Pixels
from mtcnn_models.detection.sheet import CELL, OVERLAP, ROW_STEP, STRIDE, WIDTH, Sheet, cells_along
from mtcnn_models.detection.threads import even_batch_size, map_batches

MAX_PYRAMID_PIXELS = 256_000_000  # of one photo's levels together; more is refused
MAX_CANDIDATES = 100_000  # in one photo; the lowest scores give way
_SHEET_PIXELS = 10_000_000  # scanned at a time
# A CPU is fastest on what fits its cache, a GPU on as much as possible.
_CPU_TILE_ROWS = 192
_GPU_TILE_ROWS = 8192


class Cells(NamedTuple):
    """The cells of one tile that P-Net accepts."""

    rows: np.ndarray  # (N,)
    columns: np.ndarray  # (N,)
    scores: np.ndarray  # (N,)
    offsets: np.ndarray  # (N, 4): the regressed box, as `geometry.decode_boxes` takes it


@dataclass(frozen=True)
class Candidates:
    """Windows of one photo that P-Net accepts."""

    windows: np.ndarray  # (N, 4): x1, y1, x2, y2 in the photo's pixels
    scores: np.ndarray  # (N,)
    offsets: np.ndarray  # (N, 4)
    levels: np.ndarray  # (N,): of the pyramid, from 0 for the finest
    scanned: int  # how many windows P-Net looked at
    accepted: int  # how many it accepted, before any were dropped

    def take(self, rows: np.ndarray) -> "Candidates":
        """Those at some indices."""
        return replace(
            self,
            windows=self.windows[rows],
            scores=self.scores[rows],
            offsets=self.offsets[rows],
            levels=self.levels[rows],
        )


class _Strip(NamedTuple):
    """Columns of one pyramid level, as many as fit across a sheet."""

    photo: int
    level: int
    scale: float
    left: int  # the first column
    pixels: Pixels


def scales(picture: AnyImage, min_face: float, factor: float) -> list[float]:
    """The pyramid's falling scales. At the first, a face of `min_face` pixels fills P-Net's window.

    Raises:
        BadPhoto: The levels together would have more than `MAX_PYRAMID_PIXELS`.
    """
    found = []
    scale = CELL / min_face
    while min(picture.width, picture.height) * scale >= CELL:
        found.append(scale)
        scale *= factor
    pixels = picture.width * picture.height * sum(scale**2 for scale in found)
    if pixels > MAX_PYRAMID_PIXELS:
        raise BadPhoto(
            f"{picture.width}x{picture.height} pixels are too many for faces of {min_face:g} px and a factor of "
            f"{factor:g}: the pyramid has {pixels / 1e6:,.0f} megapixels, and the limit is "
            f"{MAX_PYRAMID_PIXELS // 10**6}. Look for larger faces, lower the factor, or shrink the photo"
        )
    return found


def scan(
    pictures: Sequence[AnyImage],
    pyramids: Sequence[Sequence[float]],
    accept: Callable[[Pixels], Cells],
    device: torch.device,
) -> list[Candidates]:
    """Each picture's best `MAX_CANDIDATES` windows, by level, row and column.

    Args:
        pictures: Their levels share sheets.
        pyramids: The scales of each picture.
        accept: Runs P-Net on an (H, W, 3) tile.
        device: Where P-Net runs.
    """
    none = Candidates(np.empty((0, 4)), np.empty(0, np.float32), np.empty((0, 4), np.float32), np.empty(0, int), 0, 0)
    found = [none] * len(pictures)
    for strips in _sheetfuls(_strips(pictures, pyramids)):
        for photo, more in _scan_sheet(strips, accept, device):
            found[photo] = _best_of(found[photo], more)
    return found


def _strips(pictures: Sequence[AnyImage], pyramids: Sequence[Sequence[float]]) -> Iterator[_Strip]:
    for photo, (picture, pyramid) in enumerate(zip(pictures, pyramids, strict=True)):
        levels: Iterator[Pixels] = picture.scaled(pyramid)
        for level, (scale, pixels) in enumerate(zip(pyramid, levels, strict=True)):
            for left in range(0, pixels.shape[1] - CELL + 1, WIDTH - OVERLAP):
                yield _Strip(photo, level, scale, left, pixels[:, left : left + WIDTH])


def _sheetfuls(strips: Iterable[_Strip]) -> Iterator[list[_Strip]]:
    held: list[_Strip] = []
    pixels = 0
    for strip in strips:
        held.append(strip)
        pixels += strip.pixels.shape[0] * strip.pixels.shape[1]
        if pixels >= _SHEET_PIXELS:
            yield held
            held, pixels = [], 0
    if held:
        yield held


def _scan_sheet(
    strips: Sequence[_Strip], accept: Callable[[Pixels], Cells], device: torch.device
) -> Iterator[tuple[int, Candidates]]:
    """The candidates of each photo that has strips on this sheet."""
    sheet = Sheet([strip.pixels for strip in strips])
    rows = even_batch_size(sheet.height, _CPU_TILE_ROWS if device.type == "cpu" else _GPU_TILE_ROWS, ROW_STEP)

    def scan_tile(top: int) -> tuple[np.ndarray, ...]:
        pixels, owners = sheet.tile(top, rows)
        cells = accept(pixels)
        corners = np.column_stack([STRIDE * cells.columns, STRIDE * cells.rows + top])
        return owners[cells.rows, cells.columns], corners, cells.scores, cells.offsets

    tiles = map_batches(scan_tile, range(0, sheet.height, rows), device)
    owners, corners, scores, offsets = map(np.concatenate, zip(*tiles, strict=True))

    photos = np.array([strip.photo for strip in strips])
    levels = np.array([strip.level for strip in strips])
    strip_scales = np.array([strip.scale for strip in strips])
    sheet_to_level = np.array([(strip.left, 0) for strip in strips]) - sheet.corners
    scanned = np.array([cells_along(strip.pixels.shape[0]) * cells_along(strip.pixels.shape[1]) for strip in strips])
    owners_photos = np.where(owners >= 0, photos[owners], -1)
    for photo in np.unique(photos).tolist():
        mine = np.flatnonzero(owners_photos == photo)
        owner = owners[mine]
        corner = corners[mine] + sheet_to_level[owner]
        windows = np.column_stack([corner, corner + CELL]) / strip_scales[owner, None]
        total = int(scanned[photos == photo].sum())
        yield photo, Candidates(windows, scores[mine], offsets[mine], levels[owner], total, len(mine))


def _best_of(a: Candidates, b: Candidates) -> Candidates:
    """The best of both in reading order, so that ties fall the same way however the sheets were packed."""
    both = Candidates(
        np.concatenate([a.windows, b.windows]),
        np.concatenate([a.scores, b.scores]),
        np.concatenate([a.offsets, b.offsets]),
        np.concatenate([a.levels, b.levels]),
        a.scanned + b.scanned,
        a.accepted + b.accepted,
    )
    order = np.lexsort((both.windows[:, 0], both.windows[:, 1], both.levels))
    if len(order) > MAX_CANDIDATES:
        best = np.argsort(-both.scores[order], kind="stable")[:MAX_CANDIDATES]
        order = order[np.sort(best)]
    return both.take(order)
