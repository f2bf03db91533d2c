"""A contact sheet of whole photos, with their labels drawn on."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mtcnn_data.images.picture import LazyImage
from mtcnn_data.sources.columns import BOX, LANDMARKS
from mtcnn_data.views import drawing

Colour = tuple[int, int, int]
# One for each reason why a box is left out. None is like the green of a box that is used.
LEFT_OUT_COLOURS = ((255, 70, 220), (255, 150, 20), (255, 60, 60), (170, 140, 255), (255, 230, 60), (80, 170, 255))
_BACKGROUND, _TEXT = (28, 28, 28), (220, 220, 220)
_WIDTH, _HEIGHT = 440, 330  # the room for a photo
_MARGIN = 20  # around it, where overhanging boxes show
_LINE = 15  # the height of a line of text
_CAPTION_LINES = 4
_CELL_SHAPE = (_HEIGHT + 2 * _MARGIN + _CAPTION_LINES * _LINE, _WIDTH + 2 * _MARGIN, 3)
_ACROSS = 4
_LEAST_MARK = 8  # the side to which the mark of a box that is left out grows


class Cell(NamedTuple):
    """One photo of the sheet."""

    picture: LazyImage
    name: str
    split: str
    faces: np.ndarray  # (N, FACE_WIDTH)
    reasons: Sequence[str]  # why each face is left out; "" for one that is used


class Sheet:
    """Photos in rows, in the order in which they are added."""

    def __init__(self) -> None:
        self._cells: list[np.ndarray] = []
        self._colours = defaultdict[str, Colour](cycle(LEFT_OUT_COLOURS).__next__)
        # Pillow's own font lacks the letters of most languages.
        self._font = ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", 12)

    def __len__(self) -> int:
        return len(self._cells)

    def add(self, cell: Cell) -> None:
        """Draws a photo, its labels and its caption. Raises BadPhoto if its pixels are damaged."""
        canvas, scale, corner = _canvas(cell.picture)
        boxes = cell.faces[:, BOX].reshape(-1, 2, 2) * scale + corner
        landmarks = cell.faces[:, LANDMARKS].reshape(-1, 5, 2) * scale + corner
        for box, points, reason in zip(boxes, landmarks, cell.reasons, strict=True):
            drawing.mark(canvas, np.full(4, np.nan) if reason else box.ravel(), points)
        image = Image.fromarray(canvas)
        pen = ImageDraw.Draw(image)
        self._mark_left_out(pen, boxes, cell.reasons)
        self._caption(pen, cell)
        self._cells.append(np.asarray(image))

    def pixels(self) -> np.ndarray:
        """The sheet as uint8 (height, width, 3)."""
        across = min(_ACROSS, len(self))
        cells = self._cells + [np.full(_CELL_SHAPE, _BACKGROUND, np.uint8)] * (-len(self) % across)
        return np.vstack([np.hstack(cells[at : at + across]) for at in range(0, len(cells), across)])

    def _mark_left_out(self, pen: ImageDraw.ImageDraw, boxes: np.ndarray, reasons: Sequence[str]) -> None:
        """A crowd has no room for many words, so only the first box of each reason gets them."""
        firsts: dict[str, list[float]] = {}
        for box, reason in zip(boxes, reasons, strict=True):
            if reason:
                mark = _visible(box)
                pen.rectangle(mark, outline=self._colours[reason], width=1 if mark[2] - mark[0] < 30 else 2)
                firsts.setdefault(reason, mark)
        y = np.inf  # from the bottom up, each above the last, so that words cover neither each other nor their box
        for reason, (left, top, _, bottom) in sorted(firsts.items(), key=lambda item: -item[1][1]):
            x = max(0, min(left, _CELL_SHAPE[1] - self._font.getlength(reason) - 2))
            y = min(top - 1, y) - _LINE
            place = (x, y if y >= 0 else bottom - y)  # at the cell's top, they go below the box
            pen.text(place, reason, self._colours[reason], self._font, stroke_width=2, stroke_fill=_BACKGROUND)

    def _caption(self, pen: ImageDraw.ImageDraw, cell: Cell) -> None:
        counts = Counter(filter(None, cell.reasons))
        used = f"{len(cell.faces) - counts.total():,} used" if len(cell.faces) else "labelled as having no faces"
        x, y = float(_MARGIN), _HEIGHT + 2 * _MARGIN - 2
        for line in (self._end_of(cell.name), f"{cell.picture.width}x{cell.picture.height}, {cell.split}, {used}"):
            pen.text((x, y), line, _TEXT, self._font)
            y += _LINE
        for reason, count in counts.items():
            words = f"{count:,} {reason}   "
            if x + self._font.getlength(words) > _CELL_SHAPE[1]:
                x, y = _MARGIN, y + _LINE
            pen.text((x, y), words, self._colours[reason], self._font)
            x += self._font.getlength(words)

    def _end_of(self, name: str) -> str:
        """As much of a name as fits a cell."""
        name = " ".join(name.split())[-200:]
        while self._font.getlength(name) > _WIDTH:
            name = f"…{name[4:]}"
        return name


def _canvas(picture: LazyImage) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A cell with the photo in it, the photo's scale along x and y, and where its top left corner lies."""
    scale = min(_WIDTH / picture.width, _HEIGHT / picture.height)
    width, height = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    left, top = _MARGIN + (_WIDTH - width) // 2, _MARGIN + (_HEIGHT - height) // 2
    pixels, _ = picture.level(int(1 / scale).bit_length() - 1)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    canvas = np.full(_CELL_SHAPE, _BACKGROUND, np.uint8)
    canvas[top : top + height, left : left + width] = cv2.resize(pixels, (width, height), interpolation=method)[..., :3]
    return canvas, np.array([width / picture.width, height / picture.height]), np.array([left, top])


def _visible(box: np.ndarray) -> list[float]:
    """The corners of a mark for a (2, 2) box: large enough to see, and at the margin's edge if it lies beyond."""
    room = np.array([_WIDTH, _HEIGHT]) + 2 * _MARGIN - _LEAST_MARK
    near, far = np.sort(box, axis=0).clip(_LEAST_MARK, room)
    growth = (_LEAST_MARK - (far - near)).clip(0) / 2
    return np.concatenate([near - growth, far + growth]).tolist()
