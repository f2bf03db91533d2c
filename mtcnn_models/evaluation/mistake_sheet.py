"""A picture of a detector's worst mistakes, each with its surroundings."""

import math
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

import numpy as np
from PIL import Image, ImageDraw

from mtcnn_data.core import geometry
from mtcnn_data.images.align import blacken_outside
from mtcnn_data.images.picture import LazyImage
from mtcnn_models.evaluation.boxes import BoxScores, Mistake, ScoredPhoto

_SIDE, _GAP, _LINE = 160, 8, 16  # pixels: of a crop, between cells, and of a line of text
_CELL_WIDTH, _CELL_HEIGHT = _SIDE + _GAP, _SIDE + 2 * _LINE + _GAP
_HEADING_HEIGHT = 2 * _LINE
_ACROSS = 8
_CONTEXT = 2  # a crop's side, in sides of the box that it is about
_NAME_LENGTH = 24
_BACKGROUND, _TEXT = (28, 28, 28), (220, 220, 220)
_LABEL, _CROWD, _DETECTION = (40, 230, 90), (90, 160, 255), (255, 70, 70)


def draw_mistakes(scores: BoxScores, photos: Iterable[tuple[ScoredPhoto, LazyImage]]) -> Image.Image:
    """The worst missed faces, and below them the worst false ones.

    Args:
        scores: They list the mistakes.
        photos: The photos that those name, each with its pixels. One is held at a time.
    """
    overall = scores.sizes["all"]
    sections = {
        f"Missed faces, largest first: {len(scores.worst_missed)} of {overall.missed:,}": scores.worst_missed,
        f"False faces, surest first: {len(scores.worst_false)} of {overall.false_faces:,}": scores.worst_false,
    }
    height = _HEADING_HEIGHT + sum(map(_section_height, sections.values()))
    sheet = Image.new("RGB", (_GAP + _ACROSS * _CELL_WIDTH, height), _BACKGROUND)
    pen = ImageDraw.Draw(sheet)
    for column, (name, colour) in enumerate({"label": _LABEL, "detection": _DETECTION, "ignored": _CROWD}.items()):
        pen.text((_GAP + column * _CELL_WIDTH, _GAP), name, colour, font_size=_LINE)

    places = []
    top = _HEADING_HEIGHT
    for heading, mistakes in sections.items():
        pen.text((_GAP, top + _GAP), heading, _TEXT, font_size=_LINE)
        for index, mistake in enumerate(mistakes):
            row, column = divmod(index, _ACROSS)
            places.append((mistake, (_GAP + column * _CELL_WIDTH, top + _HEADING_HEIGHT + row * _CELL_HEIGHT)))
        top += _section_height(mistakes)

    for photo, picture in photos:
        for mistake, corner in places:
            if mistake.image == photo.image:
                sheet.paste(_cell(mistake, photo, picture), corner)
    return sheet


def _section_height(mistakes: Sequence[Mistake]) -> int:
    return _HEADING_HEIGHT + math.ceil(len(mistakes) / _ACROSS) * _CELL_HEIGHT


def _cell(mistake: Mistake, photo: ScoredPhoto, picture: LazyImage) -> Image.Image:
    """The crop about a mistake, with the photo's name and the mistake's figures below it."""
    cell = Image.new("RGB", (_SIDE, _SIDE + 2 * _LINE), _BACKGROUND)
    cell.paste(_marked_crop(mistake, photo, picture))
    name = PurePosixPath(mistake.image).name
    if len(name) > _NAME_LENGTH:
        name = "..." + name[3 - _NAME_LENGTH :]
    left, top, right, bottom = mistake.box
    figure = f"{right - left:.0f}x{bottom - top:.0f} px" if mistake.score is None else f"score {mistake.score:.3f}"
    ImageDraw.Draw(cell).text((0, _SIDE + 2), f"{figure}, IoU {mistake.iou:.2f}\n{name}", _TEXT, font_size=_LINE - 5)
    return cell


def _marked_crop(mistake: Mistake, photo: ScoredPhoto, picture: LazyImage) -> Image.Image:
    """Every label and detection is outlined, and the mistake's own box in bold."""
    box = np.array([mistake.box])
    side = _CONTEXT * geometry.sides(box).max(axis=1)
    window = geometry.windows_at(geometry.centres(box), side)
    (pixels,) = picture.cut(window, _SIDE)
    blacken_outside(pixels, window[0], picture)
    crop = Image.fromarray(pixels)
    pen = ImageDraw.Draw(crop)

    def outline(boxes: np.ndarray, colour: tuple[int, int, int], width: int = 1) -> None:
        in_crop = (boxes - np.tile(window[:, :2], 2)) * _SIDE / side
        for corners in in_crop.clip(-_SIDE, 2 * _SIDE).round().tolist():
            pen.rectangle(corners, outline=colour, width=width)

    outline(photo.labels.boxes[photo.labels.is_crowd], _CROWD)
    outline(photo.labels.boxes[~photo.labels.is_crowd], _LABEL)
    outline(photo.faces.boxes, _DETECTION)
    outline(box, _LABEL if mistake.score is None else _DETECTION, width=3)
    return crop
