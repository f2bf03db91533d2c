"""SCRFD's labelv2.txt, a spelling of WIDER's lists: `# name width height`, then a row for each face."""

import math
from collections.abc import Iterator, Sequence

from mtcnn_data.core.arrays import batched
from mtcnn_data.images.formats import is_photo
from mtcnn_data.sources.labels import Box, Photo
from mtcnn_data.sources.photo import INVALID, SOUND
from mtcnn_data.sources.sheet import Sheet, is_number


def is_header(cells: Sequence[str]) -> bool:
    """Whether a row names a photo and its size."""
    return len(cells) >= 3 and cells[0].startswith("#") and is_photo(cells[-3]) and all(map(is_number, cells[-2:]))


def _box(sheet: Sheet, line: int, cells: Sequence[str]) -> Box:
    if len(cells) not in (4, 5, 19, 20):
        raise sheet.error(line, "expected x1 y1 x2 y2, then an ignore flag or five x y flag triples. Mend the row.")
    row = sheet.numbers(line, cells)
    if len(row) <= 5:
        return Box(row[:4], flaw=INVALID if row[4:] == [1] else SOUND)
    # Unlike COCO's, a flag of 0 marks a labelled point.
    points = [(x, y) if flag >= 0 else (math.nan, math.nan) for x, y, flag in batched(row[4:19], 3)]
    return Box(row[:4], keypoints=points)


def photos(sheet: Sheet) -> Iterator[Photo]:
    """Each photo, with its stated size and its boxes as corners in pixels."""
    photo = None
    boxes: list[Box] = []
    for line, cells in sheet:
        if is_header(cells):
            if photo:
                yield photo
            width, height = sheet.numbers(line, cells[-2:])
            boxes = []
            photo = Photo(" ".join(cells[:-2]).lstrip("# "), boxes, (width, height))
        elif cells[0].startswith("#"):
            if any(map(is_photo, cells)):  # its faces would join the photo above
                raise sheet.error(line, "expected `# name width height`. Mend the row.")
        elif photo:
            boxes.append(_box(sheet, line, cells))
    if photo:
        yield photo
