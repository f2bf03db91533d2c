"""Contact sheets of stored pictures, with their stored targets drawn on."""

from collections.abc import Sequence
from itertools import zip_longest

import cv2
import numpy as np

from mtcnn_data.io import storage
from mtcnn_data.records.kind import Marks
from mtcnn_data.store.reader import Shards
from mtcnn_data.store.selection import Filters, select
from mtcnn_data.views import drawing
from mtcnn_data.views.images import filters, images_at

_MARGIN, _CAPTION, _LETTER = 14, 12, 6  # pixels
_ACROSS, _USUAL_SIDE = 12, 96  # so many pictures of this side make a row
_BACKGROUND, _TEXT = 28, (220, 220, 220)


def _cell(pixels: np.ndarray, marks: Marks, side: int) -> np.ndarray:
    """A picture with its marks and caption, scaled so that its longest side is `side`."""
    cell = np.full((side + 2 * _MARGIN + _CAPTION, side + 2 * _MARGIN, 3), _BACKGROUND, np.uint8)
    scale = side / max(pixels.shape[:2])
    height, width = (max(1, round(length * scale)) for length in pixels.shape[:2])
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST_EXACT
    cell[_MARGIN:, _MARGIN:][:height, :width] = cv2.resize(pixels, (width, height), interpolation=method)

    def placed(values: np.ndarray, *shape: int) -> np.ndarray:
        return (_MARGIN + values.reshape(-1, 2) * (width, height)).reshape(-1, *shape)

    for box in placed(marks.ignored, 4):
        drawing.mark_ignored(cell, box)
    boxes, landmarks = placed(marks.box, 4), placed(marks.landmarks, 5, 2)
    for box, points in zip_longest(boxes, landmarks, fillvalue=np.array(np.nan)):
        drawing.mark(cell, box, points)
    corner = (_MARGIN, len(cell) - 6)
    cv2.putText(cell, marks.caption[: side // _LETTER], corner, cv2.FONT_HERSHEY_SIMPLEX, 0.36, _TEXT, 1, cv2.LINE_AA)
    return cell


def contact_sheet(shards: Shards, where: Filters, count: int, seed: int, across: int = _ACROSS) -> np.ndarray:
    """A uint8 (H, W, 3) sheet of `count` random pictures that pass the filters, as wide as `across` crops."""
    positions = select(shards, None, None, where).positions
    total = shards.starts[-1] if positions is None else len(positions)
    chosen = np.random.default_rng(seed).choice(total, min(count, total), replace=False)
    if positions is not None:
        chosen = positions[chosen].astype(np.int64)
    side = shards.kind.preview_side
    marks = [shards.kind.marks(row) for row in shards.rows(chosen, None).to_pylist()]
    order = np.argsort([each.order for each in marks], kind="stable")
    cells = [_cell(pixels, marks[at], side) for pixels, at in zip(images_at(shards, chosen[order]), order, strict=True)]
    across = min(max(1, across * _USUAL_SIDE // side), len(cells))
    cells += [np.full_like(cells[0], _BACKGROUND)] * (-len(cells) % across)
    return np.vstack([np.hstack(cells[at : at + across]) for at in range(0, len(cells), across)])


def preview(manifest: storage.Location, out: str | None, count: int, seed: int, where: Sequence[str]) -> str:
    """Writes a contact sheet of a dataset as a PNG file, and returns its path. `where` has texts such as `iou>0.7`."""
    shards = Shards.open(manifest)
    dataset = shards.datasets[0]
    sheet = contact_sheet(shards, filters(where, dataset.schema), count, seed)
    return drawing.write_png(out or f"{dataset.paths.name}.preview.png", sheet)
