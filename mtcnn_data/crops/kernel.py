"""The crop kernel: bilinear samples from the level of a halving pyramid that suits each window."""

import math

import numpy as np
from numba import njit, uint16, uint32, uint64

from mtcnn_data import geometry
from mtcnn_data.geometry import ANGLE, FLIPPED

compiled = njit(cache=True, nogil=True, error_model="numpy")
turn = njit(inline="always")(geometry.turn)

# Halving and then interpolating blurs like a box 1.7 samples wide, so steps of 1.15 to 2.3 come closest.
_SHORTEST_STEP = 1.15
_8 = np.uint64(8)
_ONE = 1 << 16  # fixed-point coordinates


@compiled
def level_for(side: float, size: int) -> int:
    return max(0, math.floor(math.log2(side / size / _SHORTEST_STEP)))


@compiled
def finest_level(windows: np.ndarray, size: int) -> int:
    finest = 30
    for window in windows:
        finest = min(finest, level_for(window[2] - window[0], size))
    return finest


@compiled
def halve(words: np.ndarray) -> np.ndarray:
    height, width = words.shape
    half = np.empty(((height + 1) // 2, (width + 1) // 2), np.uint32)
    for y in range(len(half)):
        top, bottom, row = words[2 * y], words[min(2 * y + 1, height - 1)], half[y]
        half_up = uint32(1 + y % 2)  # ties round down and up by turns, or each level would be a little brighter
        for x in range(width // 2):
            row[x] = _mean(top[2 * x], top[2 * x + 1], bottom[2 * x], bottom[2 * x + 1], half_up)
        if width % 2:
            row[-1] = _mean(top[-1], top[-1], bottom[-1], bottom[-1], half_up)
    return half


@njit(inline="always")
def _mean(a: int, b: int, c: int, d: int, half_up: np.uint32) -> np.uint32:
    outer = uint32((a & 0xFF00FF) + (b & 0xFF00FF) + (c & 0xFF00FF) + (d & 0xFF00FF) + half_up * 0x010001)
    green = uint32((a & 0xFF00) + (b & 0xFF00) + (c & 0xFF00) + (d & 0xFF00) + half_up * 0x0100)
    return uint32((outer >> 2) & 0xFF00FF | (green >> 2) & 0xFF00)


@njit(inline="always")
def _between(position: float, length: int) -> tuple[int, int, int]:
    """The two pixels about a position, and the second's weight out of 256. The edge repeats."""
    fixed = int(min(max(position - 0.5, 0.0), length - 1.0) * 256 + 0.5)
    return fixed >> 8, min((fixed >> 8) + 1, length - 1), fixed & 255


@compiled
def _upright(
    words: np.ndarray, window: np.ndarray, scale: float, out: np.ndarray, taps: np.ndarray, line: np.ndarray
) -> None:
    """Blends two rows into `line`, as vectors, and then two of its pixels, with all channels in one product."""
    (height, width), size = words.shape, len(taps)
    source, pixels = words.ravel().view(np.uint8), line.view(np.uint64)
    step = (window[2] - window[0]) * scale / size
    left = _between(window[0] * scale + step / 2, width)[0]
    span = 0
    for column in range(size):
        first, second, weight = _between(window[0] * scale + (column + 0.5) * step, width)
        tap = size - 1 - column if window[FLIPPED] else column
        taps[tap, 0], taps[tap, 1], taps[tap, 2], span = first - left, second - left, weight, 4 * (second - left + 1)
    at = uint64(0)
    for row in range(size):
        first, second, weight = _between(window[1] * scale + (row + 0.5) * step, height)
        top, bottom = uint64(4 * (first * width + left)), uint64(4 * (second * width + left))
        down, up = uint16(weight), uint16(256 - weight)
        for value in range(uint64(span)):
            line[value] = uint16(source[top + value] * up + source[bottom + value] * down + 128) >> 8
        for column in range(size):
            near = pixels[taps[column, 0]]
            mixed = (near << _8) + (pixels[taps[column, 1]] - near) * taps[column, 2] + uint64(0x7F007F007F)
            out[at], out[at + uint64(1)], out[at + uint64(2)] = mixed >> _8, mixed >> uint64(24), mixed >> uint64(40)
            at += uint64(3)


@njit(inline="always")
def _spread(word: int) -> int:
    """Red, blue and green 16 bits apart, so that one product weighs all three."""
    wide = np.int64(word)
    return (wide & 0xFF00FF) | (wide & 0xFF00) << 24  # type: ignore[return-value]


@compiled
def _turned(words: np.ndarray, window: np.ndarray, scale: float, out: np.ndarray, size: int) -> None:
    (height, width), source = words.shape, words.ravel()
    step = (window[2] - window[0]) * scale / size
    cos, sin = math.cos(math.radians(window[ANGLE])), -math.sin(math.radians(window[ANGLE]))
    across_x, across_y = turn(-step if window[FLIPPED] else step, 0.0, cos, sin)
    down_x, down_y = turn(0.0, step, cos, sin)
    reach = (size - 1) / 2
    left = (window[0] + window[2]) / 2 * scale - 0.5 - reach * (across_x + down_x)
    top = (window[1] + window[3]) / 2 * scale - 0.5 - reach * (across_y + down_y)
    dx, dy = round(across_x * _ONE), round(across_y * _ONE)
    at = uint64(0)
    for row in range(size):
        x, y = round((left + row * down_x) * _ONE) + 128, round((top + row * down_y) * _ONE) + 128
        for _ in range(size):
            column, line, fx, fy = x >> 16, y >> 16, x >> 8 & 255, y >> 8 & 255
            right, below = 1, width
            if uint64(column) >= uint64(width - 1):
                column, right = min(max(column, 0), width - 1), 0
            if uint64(line) >= uint64(height - 1):
                line, below = min(max(line, 0), height - 1), 0
            first, both = line * width + column, fx * fy >> 8
            mixed = (
                _spread(source[uint64(first)]) * (256 - fx - fy + both)
                + _spread(source[uint64(first + right)]) * (fx - both)
                + _spread(source[uint64(first + below)]) * (fy - both)
                + _spread(source[uint64(first + below + right)]) * both
                + 0x8000800080
            )
            out[at], out[at + uint64(1)], out[at + uint64(2)] = mixed >> 8, mixed >> 40, mixed >> 24
            at, x, y = at + uint64(3), x + dx, y + dy


@compiled
def cut(pixels: np.ndarray, level: int, windows: np.ndarray, out: np.ndarray) -> None:
    """Fills `out` with the windows' crops, from (height, width, 4) pixels at `level`."""
    size, left = out.shape[1], len(windows)
    words = pixels.ravel().view(np.uint32).reshape(pixels.shape[:2])
    levels, taps = np.empty(left, np.int64), np.empty((size, 3), np.uint64)
    line = np.empty(4 * (math.ceil(2 * _SHORTEST_STEP * size) + 3), np.uint16)
    for index in range(left):
        levels[index] = max(level, level_for(windows[index, 2] - windows[index, 0], size))
    while left:
        for index in range(len(windows)):
            if levels[index] == level:
                if windows[index, ANGLE]:
                    _turned(words, windows[index], 0.5**level, out[index].ravel(), size)
                else:
                    _upright(words, windows[index], 0.5**level, out[index].ravel(), taps, line)
                left -= 1
        if left:
            words, level = halve(words), level + 1
