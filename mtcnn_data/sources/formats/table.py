"""Users' own labels: a CSV, Parquet or JSON Lines table with a row for each face."""

import io
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from mtcnn_data.core.arrays import batched
from mtcnn_data.core.errors import UserError
from mtcnn_data.core.geometry import POINT_COLUMNS
from mtcnn_data.images.formats import is_photo
from mtcnn_data.io import storage
from mtcnn_data.io.text import decode
from mtcnn_data.sources.attributes import as_text
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.format import TEXT_SUFFIXES, Dataset, Format
from mtcnn_data.sources.formats.table_header import Header, understand
from mtcnn_data.sources.labels import Labels, is_true
from mtcnn_data.sources.photo import CROWD, INVALID, SOUND
from mtcnn_data.sources.sheet import ABSENT, BATCH_ROWS, Row, column_key, is_number

DETECTION_COLUMNS = ("image", "x1", "y1", "x2", "y2", "score", *POINT_COLUMNS)  # as `mtcnn-models detect` writes them
_SAMPLED_ROWS = 2000


class _Table(NamedTuple):
    names: Sequence[str]
    header: Header
    rows: Iterator[Row]
    numbers: Callable[[Sequence[int], Sequence[Sequence[str]]], np.ndarray]  # as `Sheet.matrix`, with gaps
    row_word: str


def _records(file: File) -> Iterator[dict[str, Any]]:
    try:
        if file.suffix == ".parquet":
            import pyarrow.parquet as pq

            for batch in pq.ParquetFile(io.BytesIO(file.read())).iter_batches(BATCH_ROWS):
                yield from batch.to_pylist()
        else:
            yield from (dict(json.loads(row[0])) for row in re.finditer(r"\S[^\r\n]*", decode(file.read(), file.url)))
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"{file.url} cannot be read: {error}. Write it again.") from None


def _open_records(file: File) -> _Table | None:
    # Every row of Parquet has every column. In JSON Lines, any row may bring a new one.
    naming = islice(_records(file), 1 if file.suffix == ".parquet" else None)
    names = [name for name in dict.fromkeys(name for row in naming for name in row) if name != "__index_level_0__"]

    def rows() -> Iterator[Row]:
        return enumerate(([as_text(row.get(name)) for name in names] for row in _records(file)), 1)

    def numbers(lines: Sequence[int], rows: Sequence[Sequence[str]]) -> np.ndarray:
        values = []
        for line, row in zip(lines, rows, strict=True):
            try:
                values.append([np.nan if cell.lower() in ABSENT else float(cell) for cell in row])
            except ValueError as error:
                raise UserError(f"{file.url}, row {line}: {error}. Mend the row.") from None
        return np.array(values)

    header = understand(names, [cells for _, cells in islice(rows(), _SAMPLED_ROWS)], file.url)
    return _Table(names, header, rows(), numbers, "row") if header and header.has_labels else None


def _open_text(file: File) -> _Table | None:
    sheet = file.sheet()
    first_rows = list(islice(sheet, _SAMPLED_ROWS))
    for at, (line, names) in enumerate(first_rows[:30]):
        if any(is_number(cell) or is_photo(cell) for cell in names[1:]):
            continue
        header = understand(names, [cells for _, cells in first_rows[at + 1 :]], f"{file.url}, line {line}")
        if header and header.has_labels:
            return _Table(names, header, sheet.body(line), partial(sheet.matrix, gaps=True), "line")
    return None


def _open(file: File) -> _Table | None:
    return _open_text(file) if file.suffix in TEXT_SUFFIXES else _open_records(file)


def _is_detections(file: File) -> bool:
    table = _open(file)
    return table is not None and list(map(column_key, table.names)) == list(map(column_key, DETECTION_COLUMNS))


def _box_lists(place: str, lines: Sequence[int], cells: Sequence[str]) -> list[list[str]]:
    """Cells such as `[10, 20, 30, 40]`."""
    boxes = [re.findall(r"[^\s,;\[\]()]+", cell) if cell.lower() not in ABSENT else [] for cell in cells]
    for line, cell, box in zip(lines, cells, boxes, strict=True):
        if len(box) not in (0, 4):
            raise UserError(f"{place} {line}: {cell[:60]!r} is not one box of four numbers. Give each box a row.")
    return [box or [""] * 4 for box in boxes]


def _add_batch(labels: Labels, table: _Table, batch: Sequence[Row], place: str) -> None:
    header = table.header
    lines = [line for line, _ in batch]
    columns = list(zip(*(cells for _, cells in batch), strict=True))

    def numbers(chosen: Sequence[int]) -> np.ndarray | None:
        return table.numbers(lines, list(zip(*(columns[at] for at in chosen), strict=True))) if chosen else None

    def flags(at: int | None) -> np.ndarray:
        return np.zeros(len(lines), bool) if at is None else np.array([is_true(cell) for cell in columns[at]])

    names = columns[header.image]
    if not all(names):
        raise UserError(f"{place} {lines[names.index('')]}: the row names no photo. Mend or remove it.")
    splits: Sequence[str] | None = None if header.split is None else columns[header.split]
    if header.split_flag:
        splits = [header.split_flag if flag else "train" for flag in flags(header.split)]
    people = None if header.identity is None else [" ".join(cell.split()) for cell in columns[header.identity]]
    photos = labels.add_photos(names, numbers(header.size), splits, people)
    if sum(map(is_photo, names)) >= len(names) / 2:
        for line, name, photo in zip(lines, names, photos.tolist(), strict=True):
            if photo in labels.missing and not is_photo(name) and "." not in name:
                raise UserError(f"{place} {line}: {name[:80]!r} is not a photo's name. Mend or remove the row.")
    if len(header.box) == 1:
        box: np.ndarray | None = table.numbers(lines, _box_lists(place, lines, columns[header.box[0]]))
    else:
        box = numbers(header.box)
    labels.add_boxes(
        photos,
        box,
        numbers(header.landmarks),
        label=None if header.label is None else columns[header.label],
        flaw=np.select([flags(header.crowd), flags(header.invalid)], [CROWD, INVALID], SOUND),
        identity=people,
        attributes={name: columns[at] for name, at in header.attributes.items()},
    )


def read(dataset: Dataset) -> Iterator[Labels]:
    """A row without a box is a photo without faces."""
    for file in dataset.files:
        table = _open(file)
        assert table
        beside = dataset.folder.relative(file.url).rpartition("/")[0]
        # `mtcnn-models detect` names photos as they were typed, so relative to where it ran.
        here = [] if storage.is_remote(file.url) else [storage.normal(os.curdir)]
        folders = [beside, file.stem, f"images/{file.stem}", "", "images", "photos", *here, "..", "../images"]
        labels = dataset.labels(file, table.header.layout, folders=folders)
        labels.role = "" if table.header.box else "landmarks"
        for batch in batched(table.rows, BATCH_ROWS):
            _add_batch(labels, table, batch, f"{file.url}, {table.row_word}")
        if lost := table.header.lost_keypoints:
            labels.lost_keypoints[f"its keypoints ({', '.join(lost[:6])}) lack an eye, the nose or a mouth corner"] += (
                len(labels.boxes)
            )
        yield labels


FORMAT = Format(
    "a table",
    read,
    claims=lambda file: _open(file) is not None,
    suffixes=(*TEXT_SUFFIXES, ".parquet", ".jsonl"),
    gives=("boxes", "people"),
    folders=("annotations",),
    is_output=_is_detections,
)
