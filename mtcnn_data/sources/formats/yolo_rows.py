"""The rows of a YOLO label file: a class, then a box, a box with keypoints, or a polygon, all as 0..1."""

import cmath
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from mtcnn_data.core.arrays import batched
from mtcnn_data.core.errors import UserError
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.labels import bounding_box
from mtcnn_data.sources.sheet import is_number

Row = tuple[float, ...]
Point = Sequence[float]
_BOX_END = 5  # class cx cy w h
_TRIANGLE = 7  # as many numbers as a box with two further columns


class KeypointShape(NamedTuple):
    """Ultralytics' `kpt_shape`."""

    points: int
    values: int  # x and y, or those and a visibility

    def fits(self, row: Row) -> bool:
        """Whether a row has the length for it, with or without a confidence."""
        return len(row) - _BOX_END - self.points * self.values in (0, 1)

    def of(self, row: Row) -> list[Point]:
        """A row's keypoints. One with a negative coordinate or a visibility of 0 is not labelled, and is NaN."""
        points = batched(row[_BOX_END : _BOX_END + self.points * self.values], self.values)
        return [(math.nan, math.nan) if min(point) < 0 or 0 in point[2:] else point[:2] for point in points]


POLYGON = KeypointShape(0, 0)
_FIVE_POINTS = (KeypointShape(5, 2), KeypointShape(5, 3))


class Shape(NamedTuple):
    """What a row holds after its class."""

    box: Sequence[float]  # cx cy w h
    keypoints: list[Point] | None
    confidence: float | None


def read_rows(file: File) -> dict[Row, int]:
    """Each distinct row of numbers, with its line. Comments, and a title or header above the rows, are left out."""
    lines = enumerate(file.read().splitlines(), 1)
    try:  # a Sheet takes many times as long over a file this small
        return {tuple(map(float, words)): number for number, text in lines if (words := text.split())}
    except ValueError:
        sheet = file.sheet()
    rows: dict[Row, int] = {}
    written = [(line, cells) for line, cells in sheet if not cells[0].startswith("#")]
    for line, cells in written:
        is_title = not rows and line != written[-1][0] and sum(map(is_number, cells)) < 3
        if not is_title:
            rows[tuple(sheet.numbers(line, cells))] = line
    return rows


def _corners(row: Row) -> list[Point]:
    """A row's points if it is a polygon. A number left over is its confidence."""
    return list(zip(row[1::2], row[2::2], strict=False))


def _is_outline(corners: list[Point]) -> bool:
    """Whether points go once round a compact area, as a face's outline does and a list of keypoints does not."""
    left, top, right, bottom = bounding_box(corners)
    width, height = right - left, bottom - top
    edges = list(pairwise([*corners, corners[0]]))
    area = abs(sum(a[0] * b[1] - a[1] * b[0] for a, b in edges)) / 2
    length = sum(math.dist(a, b) for a, b in edges)
    return area > 0.45 * width * height and length <= 2.2 * (width + height)


def _spread_over_box(points: list[Point], row: Row) -> bool:
    """Whether points lie in a row's box, give or take a quarter of its sides, and span a fair part of it."""
    _, x, y, width, height = row[:_BOX_END]
    left, top, right, bottom = bounding_box(points)
    is_inside = max(x - left, right - x) <= 0.75 * width and max(y - top, bottom - y) <= 0.75 * height
    return is_inside and (right - left > 0.2 * width or bottom - top > 0.2 * height)


def _is_face(points: list[Point]) -> bool:
    """Whether there are five points, and the last two, the mouth, lie parallel to the eyes and across from them."""
    if len(points) != 5:
        return False
    eye, other_eye, _, corner, other_corner = (complex(*point) for point in points)
    eyes, mouth, down = other_eye - eye, other_corner - corner, corner + other_corner - eye - other_eye
    mouth_angle, down_angle = (abs(math.degrees(cmath.phase(line * eyes.conjugate()))) for line in (mouth, down))
    return mouth_angle < 45 and 45 < down_angle < 135


def _guess(row: Row) -> KeypointShape | None:
    """What a row that is longer than a box holds, going by its numbers alone. None if they do not tell."""
    if len(row) <= _TRIANGLE:
        return None
    is_outline = _is_outline(_corners(row))
    fitting = [KeypointShape((len(row) - _BOX_END) // values, values) for values in (3, 2)]
    five = [shape for shape in fitting if shape in _FIVE_POINTS and shape.fits(row)]
    for shape in five or [shape for shape in fitting if shape.fits(row)]:
        flags = row[_BOX_END + 2 :: 3]
        if shape.values == 3 and {*flags} <= {-1, 0, 1, 2} and (len(flags) > 2 or 2 in flags):
            return shape
        labelled = [point for point in shape.of(row) if point[0] > 0]
        if five and not labelled:
            return shape
        is_face = shape.values == 2 and _is_face(labelled)
        if labelled and _spread_over_box(labelled, row) and (is_face or not is_outline):
            return shape
    is_doubtful = len(row) % 2 == 0 or bool(five)
    return POLYGON if is_outline or not is_doubtful else None


class RowParser:
    """Reads the rows of one dataset.

    Args:
        stated: The YAML's `kpt_shape`, if any.
        sample: Some of the label files. Without a stated shape, most of their rows decide what a long row is.
    """

    def __init__(self, stated: KeypointShape | None, sample: Iterable[File]) -> None:
        self._stated = stated
        guesses = () if stated else (_guess(row) for file in sample for row in read_rows(file))
        votes = Counter(guess for guess in guesses if guess is not None)
        self._usual = stated or max(votes, key=votes.__getitem__, default=None)

    def parse(self, row: Row, file: File, line: int) -> Shape:
        """Raises UserError for a row that is not YOLO's, or could be read in two ways."""
        place = f"{file.url}, line {line}"
        if len(row) < _BOX_END or row[0] < 0 or not row[0].is_integer():
            raise UserError(f"{place}: expected `class cx cy w h`, with the class as a whole number. Mend the row.")
        if len(row) <= _BOX_END + 1:
            coordinates = row[1:_BOX_END]
            shape = Shape(coordinates, None, row[-1] if len(row) > _BOX_END else None)
        elif (kind := self._kind(row, place)) == POLYGON:
            coordinates = left, top, right, bottom = bounding_box(_corners(row))
            box = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
            shape = Shape(box, None, None if len(row) % 2 else row[-1])
        else:
            coordinates = row[1:_BOX_END]
            has_confidence = len(row) > _BOX_END + kind.points * kind.values
            shape = Shape(coordinates, kind.of(row), row[-1] if has_confidence else None)
        if not all(-0.5 <= value <= 1.5 for value in coordinates):
            raise UserError(f"{place}: expected coordinates of 0..1. Divide pixels by the photo's width and height.")
        return shape

    def _kind(self, row: Row, place: str) -> KeypointShape:
        if self._usual and self._usual != POLYGON and self._usual.fits(row):
            return self._usual
        if self._stated:
            raise UserError(f"{place}: {len(row)} numbers do not fit kpt_shape {list(self._stated)}. Mend either.")
        guess = _guess(row)
        if self._usual == POLYGON and len(row) % 2 and (guess not in _FIVE_POINTS or _is_outline(_corners(row))):
            return POLYGON
        if guess is None:
            raise UserError(
                f"{place}: its {len(row)} numbers are neither clearly a polygon nor a box with keypoints. "
                "Mend the row, or for keypoints, state them in data.yaml, as with `kpt_shape: [5, 2]`."
            )
        return guess
