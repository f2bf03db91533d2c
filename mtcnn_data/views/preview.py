"""Contact sheets of stored pictures, with their stored targets drawn on."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from mtcnn_data.core import geometry
from mtcnn_data.io import storage
from mtcnn_data.store.manifest import TARGET_COLUMNS
from mtcnn_data.store.reader import Shards
from mtcnn_data.store.selection import select
from mtcnn_data.views import drawing
from mtcnn_data.views.images import filters, rows_at

_SIDE, _MARGIN, _CAPTION, _ACROSS = 96, 14, 12, 12


def _cell(pixels: np.ndarray, row: dict[str, Any]) -> np.ndarray:
    cell = np.full((_SIDE + 2 * _MARGIN + _CAPTION, _SIDE + 2 * _MARGIN, 3), 28, np.uint8)
    method = cv2.INTER_AREA if len(pixels) > _SIDE else cv2.INTER_NEAREST_EXACT
    cell[_MARGIN:, _MARGIN:][:_SIDE, :_SIDE] = cv2.resize(pixels, (_SIDE, _SIDE), interpolation=method)
    caption = row["identity"] or storage.basename(row["image"])
    if "kind" in row:
        values = np.array([row[name] for name in TARGET_COLUMNS])
        box, points = geometry.offsets_as_box(values[:4]), values[4:].reshape(5, 2)
        drawing.mark(cell, _MARGIN + _SIDE * box, _MARGIN + _SIDE * points)
        caption = f"{row['kind']} {row['iou']:.2f}"
    cv2.putText(
        cell, caption[:16], (_MARGIN, len(cell) - 6), cv2.FONT_HERSHEY_SIMPLEX, 0.36, (220,) * 3, 1, cv2.LINE_AA
    )
    return cell


def contact_sheet(shards: Shards, where: Any, count: int, seed: int, across: int = _ACROSS) -> np.ndarray:
    positions = select(shards, None, None, where).positions
    total = shards.starts[-1] if positions is None else len(positions)
    chosen = np.random.default_rng(seed).choice(total, min(count, total), replace=False)
    table, pixels = rows_at(shards, chosen if positions is None else positions[chosen].astype(np.int64))
    rows = sorted(zip(pixels, table.to_pylist(), strict=True), key=lambda pair: pair[1].get("label", 0))
    cells = [_cell(*pair) for pair in rows]
    across = min(across, len(cells))
    cells += [np.full_like(cells[0], 28)] * (-len(cells) % across)
    return np.vstack([np.hstack(cells[at : at + across]) for at in range(0, len(cells), across)])


def preview(manifest: storage.Location, out: str | None, count: int, seed: int, where: Sequence[str]) -> str:
    shards = Shards.open(manifest, None, None)
    dataset = shards.datasets[0]
    sheet = contact_sheet(shards, filters(where, dataset.schema), count, seed)
    return drawing.write_png(out or f"{dataset.paths.name}.preview.png", sheet)
