"""Contact sheets of stored pictures, with their stored targets drawn on."""

from collections.abc import Sequence

import cv2
import numpy as np

from mtcnn_data.io import storage
from mtcnn_data.records.kind import Marks
from mtcnn_data.store.reader import Shards
from mtcnn_data.store.selection import Filters, select
from mtcnn_data.views import drawing
from mtcnn_data.views.images import filters, images_at

_SIDE, _MARGIN, _CAPTION = 96, 14, 12  # pixels
_ACROSS = 12
_BACKGROUND, _TEXT = 28, (220, 220, 220)


def _cell(pixels: np.ndarray, marks: Marks) -> np.ndarray:
    cell = np.full((_SIDE + 2 * _MARGIN + _CAPTION, _SIDE + 2 * _MARGIN, 3), _BACKGROUND, np.uint8)
    method = cv2.INTER_AREA if len(pixels) > _SIDE else cv2.INTER_NEAREST_EXACT
    cell[_MARGIN:, _MARGIN:][:_SIDE, :_SIDE] = cv2.resize(pixels, (_SIDE, _SIDE), interpolation=method)
    drawing.mark(cell, _MARGIN + _SIDE * marks.box, _MARGIN + _SIDE * marks.landmarks)
    corner = (_MARGIN, len(cell) - 6)
    cv2.putText(cell, marks.caption[:16], corner, cv2.FONT_HERSHEY_SIMPLEX, 0.36, _TEXT, 1, cv2.LINE_AA)
    return cell


def contact_sheet(shards: Shards, where: Filters, count: int, seed: int, across: int = _ACROSS) -> np.ndarray:
    """A uint8 (H, W, 3) sheet of `count` random pictures that pass the filters, `across` to a row."""
    positions = select(shards, None, None, where).positions
    total = shards.starts[-1] if positions is None else len(positions)
    chosen = np.random.default_rng(seed).choice(total, min(count, total), replace=False)
    if positions is not None:
        chosen = positions[chosen].astype(np.int64)
    marks = map(shards.kind.marks, shards.rows(chosen, None).to_pylist())
    marked = sorted(zip(images_at(shards, chosen), marks, strict=True), key=lambda pair: pair[1].order)
    cells = [_cell(*pair) for pair in marked]
    across = min(across, len(cells))
    cells += [np.full_like(cells[0], _BACKGROUND)] * (-len(cells) % across)
    return np.vstack([np.hstack(cells[at : at + across]) for at in range(0, len(cells), across)])


def preview(manifest: storage.Location, out: str | None, count: int, seed: int, where: Sequence[str]) -> str:
    """Writes a contact sheet of a dataset as a PNG file, and returns its path. `where` has texts such as `iou>0.7`."""
    shards = Shards.open(manifest)
    dataset = shards.datasets[0]
    sheet = contact_sheet(shards, filters(where, dataset.schema), count, seed)
    return drawing.write_png(out or f"{dataset.paths.name}.preview.png", sheet)
