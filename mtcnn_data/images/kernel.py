"""The crop kernel: bilinear samples from the level of a halving pyramid that suits each window."""

import math

import numpy as np
from numba import njit
from numpy import float32, int32, uint32, uint64

from mtcnn_data.core import geometry, limits
from mtcnn_data.core.geometry import ANGLE, FLIPPED
from mtcnn_data.core.jit import compiled as compiled

turn = njit(inline="always")(geometry.turn)

# Halving and then interpolating blurs like a box filter 1.7 pixels wide. That is closest to the right blur when
# neighbouring samples lie 1.15 to 2.3 pixels apart, so each window is cut from the level where they do.
SHORTEST_STEP = 1.15
_REACH = 2 * limits.CROP_SIZE  # at its level, no sample lies further from its window's centre
_RUN = 576  # samples at a time, so that their scratch arrays stay in the L1 cache
_OUTER, _GREEN = 0xFF00FF, 0xFF00  # red and blue lie 16 bits apart, so one sum or product serves both
_1, _2, _3, _4 = np.arange(1, 5, dtype=uint64)  # unsigned: Numba checks signed indices, which stops SIMD


@compiled
def level_for(side: float, size: int) -> int:
    """How often to halve a photo before cutting a window of `side` pixels to a crop of `size`."""
    return max(0, math.floor(math.log2(side / size / SHORTEST_STEP)))


@compiled
def finest_level(windows: np.ndarray, size: int) -> int:
    """The lowest level that any of the windows needs."""
    finest = 30
    for window in windows:
        finest = min(finest, level_for(window[2] - window[0], size))
    return finest


@compiled
def halve(words: np.ndarray) -> np.ndarray:
    """The next level of (height, width) uint32 RGBX pixels: each is the mean of four. Odd sizes round up."""
    height, width = words.shape
    half = np.empty(((height + 1) // 2, (width + 1) // 2), uint32)
    for y in range(len(half)):
        top, bottom, row = words[2 * y], words[min(2 * y + 1, height - 1)], half[y]
        half_up = uint32(1 + y % 2)  # ties round down and up by turns, or each level would be a little brighter
        for x in range(width // 2):
            row[x] = _mean(top[2 * x], top[2 * x + 1], bottom[2 * x], bottom[2 * x + 1], half_up)
        if width % 2:
            row[-1] = _mean(top[-1], top[-1], bottom[-1], bottom[-1], half_up)
    return half


@njit(inline="always")
def _mean(a: int, b: int, c: int, d: int, half_up: uint32) -> uint32:
    outer = uint32((a & _OUTER) + (b & _OUTER) + (c & _OUTER) + (d & _OUTER) + half_up * 0x010001)
    green = uint32((a & _GREEN) + (b & _GREEN) + (c & _GREEN) + (d & _GREEN) + half_up * 0x0100)
    return uint32((outer >> 2) & _OUTER | (green >> 2) & _GREEN)


@njit(inline="always")
def _blend(a: int, b: int, c: int, d: int, across: int, down: int) -> uint32:
    """Between the top pixels `a` and `b` and those below them, by weights out of 256."""
    of_d = uint32(uint32(across * down) >> 8)
    of_a, of_b, of_c = uint32(256 - across - down + of_d), uint32(across - of_d), uint32(down - of_d)
    outer = uint32((a & _OUTER) * of_a + (b & _OUTER) * of_b + (c & _OUTER) * of_c + (d & _OUTER) * of_d + 0x800080)
    green = uint32((a & _GREEN) * of_a + (b & _GREEN) * of_b + (c & _GREEN) * of_c + (d & _GREEN) * of_d + 0x8000)
    return uint32((outer >> 8) & _OUTER | (green >> 8) & _GREEN)


@njit(inline="always")
def _stretch(centre: float, length: int) -> tuple[int, int, float32]:
    """The start and length of the part of an axis that a window can reach, and its centre in 256ths from that start.

    Counting from there keeps positions exact in float32, however large the photo is.
    """
    start = int(max(min(centre - _REACH, length - 2), 0))
    return start, min(length - start, 2 * _REACH), float32(256 * (centre - 0.5 - start) + 0.5)


@njit(inline="always")
def _between(position: float32, length: int) -> tuple[int32, int32]:
    """The first of the two pixels about a position, and the second's weight. The edge repeats."""
    fixed = int32(min(max(float32(0), position), float32(256 * (length - 1))))
    first = min(int32(fixed >> 8), int32(max(length - 2, 0)))
    return first, int32(fixed - (first << 8))


@compiled
def _crop(
    words: np.ndarray,
    window: np.ndarray,
    scale: float,
    grid: np.ndarray,
    out: np.ndarray,
    taps: np.ndarray,
    near: np.ndarray,
) -> None:
    """Places the samples, fetches their pixels and blends them. As three loops, the first and last use SIMD."""
    source, stride, count = words.ravel(), words.shape[1], grid.shape[1]
    left, width, x = _stretch((window[0] + window[2]) / 2 * scale, stride)
    top, height, y = _stretch((window[1] + window[3]) / 2 * scale, len(words))
    side, angle = 256 * (window[2] - window[0]) * scale, math.radians(window[ANGLE])
    cos, sin = float32(side * math.cos(angle)), float32(-side * math.sin(angle))
    mirror, below = float32(-1 if window[FLIPPED] else 1), uint64(stride * (height > 1))
    for done in range(0, count, _RUN):
        first, run = uint64(done), uint64(min(_RUN, count - done))
        for at in range(run):
            dx, dy = turn(mirror * grid[0, first + at], grid[1, first + at], cos, sin)
            column, taps[1, at] = _between(x + dx, width)
            row, taps[2, at] = _between(y + dy, height)
            taps[0, at] = (top + row) * stride + left + column
        for at in range(run):
            upper, lower, to = uint64(taps[0, at]), taps[0, at] + below, _4 * at
            pixels = source[upper], source[upper + _1], source[lower], source[lower + _1]
            near[to], near[to + _1], near[to + _2], near[to + _3] = pixels
        for at in range(run):
            of, to = _4 * at, _3 * (first + at)
            mixed = _blend(near[of], near[of + _1], near[of + _2], near[of + _3], taps[1, at], taps[2, at])
            out[to], out[to + _1], out[to + _2] = mixed, mixed >> 8, mixed >> 16


@compiled
def cut(pixels: np.ndarray, level: int, windows: np.ndarray, out: np.ndarray) -> None:
    """Fills `out` with the windows' crops, halving the pixels as often as each window needs.

    Args:
        pixels: (height, width, 4) uint8 RGBX, the photo at `level`.
        level: How often the photo has been halved already.
        windows: (N, 6 or more) rows as in `geometry`, in the full photo's pixels.
        out: (N, size, size, 3) uint8.
    """
    size, left = out.shape[1], len(windows)
    words: np.ndarray = pixels.ravel().view(uint32).reshape(pixels.shape[:2])
    grid = np.empty((2, size * size), float32)  # each sample's place, in sides from the window's centre
    for row in range(size):
        for column in range(size):
            at = row * size + column
            grid[0, at], grid[1, at] = (column + 0.5 - size / 2) / size, (row + 0.5 - size / 2) / size
    levels, taps, near = np.empty(left, np.int64), np.empty((3, _RUN), uint32), np.empty(4 * _RUN, uint32)
    for index in range(left):
        levels[index] = max(level, level_for(windows[index, 2] - windows[index, 0], size))
    while left:
        if words.shape[1] == 1:  # pixels are fetched in pairs
            words = np.repeat(words, 2).reshape(-1, 2)
        for index in range(len(windows)):
            if levels[index] == level:
                _crop(words, windows[index], 0.5**level, grid, out[index].ravel(), taps, near)
                left -= 1
        if left:
            words, level = halve(words), level + 1
