"""Users' own labels: a CSV, Parquet or JSON table with a row for each face."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from mtcnn_data.core.arrays import batched
from mtcnn_data.core.errors import UserError
from mtcnn_data.core.geometry import POINT_COLUMNS
from mtcnn_data.images.formats import is_photo
from mtcnn_data.io import storage
from mtcnn_data.sources.attributes import as_text
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.format import TEXT_SUFFIXES, Dataset, Format
from mtcnn_data.sources.formats import table_records
from mtcnn_data.sources.formats.table_header import Header, understand
from mtcnn_data.sources.formats.table_records import Record
from mtcnn_data.sources.labels import Labels, is_true
from mtcnn_data.sources.photo import CROWD, INVALID, SOUND, SPLITS, TEST, TRAIN
from mtcnn_data.sources.sheet import ABSENT, BATCH_ROWS, Row, Sheet, column_key, is_number
from mtcnn_data.sources.split_names import split_in

DETECTION_COLUMNS = ("image", "x1", "y1", "x2", "y2", "score", *POINT_COLUMNS)  # as `mtcnn-models detect` writes them
_RETINANET_COLUMNS = ("image", "x1", "y1", "x2", "y2", "class")  # of the one common CSV that has no header
_SAMPLED_ROWS, _TITLE_ROWS = 2000, 30
_GUARD = re.compile(r"^'(?='*[=+\-@])")  # keeps a spreadsheet from running the cell as a formula


class _Table(NamedTuple):
    names: Sequence[str]
    header: Header
    rows: Iterator[Row]
    numbers: Callable[[Sequence[int], Sequence[Sequence[str]]], np.ndarray]  # as `Sheet.matrix`, with gaps
    place: str  # of a row, but for its number
    is_text: bool = False


def _open_records(file: File, records: Callable[[], Iterator[Record]], only_start: bool) -> _Table | None:
    naming = islice(records(), _SAMPLED_ROWS if only_start else None)  # any row may bring a new column
    names = list(dict.fromkeys(name for record in naming for name in record))

    def rows() -> Iterator[Row]:
        return enumerate(([as_text(record.get(name)) for name in names] for record in records()), 1)

    def numbers(lines: Sequence[int], rows: Sequence[Sequence[str]]) -> np.ndarray:
        values = []
        for line, row in zip(lines, rows, strict=True):
            try:
                values.append([np.nan if cell.lower() in ABSENT else float(cell) for cell in row])
            except ValueError as error:
                raise UserError(f"{file.url}, row {line}: {error}. Mend the row.") from None
        return np.array(values)

    sample = [cells for _, cells in islice(rows(), _SAMPLED_ROWS)] if names else []
    header = understand(names, sample, file.url)
    if header is None or not header.has_labels:
        return None
    if file.suffix == ".json" and not any(is_photo(cells[header.image]) for cells in sample):
        return None  # such as a detector's results in COCO's form
    return _Table(names, header, rows(), numbers, f"{file.url}, row")


def _open_text(file: File, only_start: bool) -> _Table | None:
    sheet = file.first_rows() if only_start else file.sheet()
    first_rows = list(islice(file.first_rows(), _SAMPLED_ROWS))
    sample = [cells for _, cells in first_rows]
    numbers = partial(sheet.matrix, gaps=True)
    for at, (line, names) in enumerate(first_rows[:_TITLE_ROWS]):
        if table_records.VIA_COLUMN in names:
            return _open_records(file, partial(table_records.via_csv_rows, file, sheet), only_start)
        if any(is_number(cell) or is_photo(cell) for cell in names[1:]):
            continue
        header = understand(names, sample[at + 1 :], f"{file.url}, line {line}")
        if header and header.has_labels:
            return _Table(names, header, sheet.body(line), numbers, f"{file.url}, line", is_text=True)
    if _is_retinanet(sample[:-1] or sample) and (header := understand(_RETINANET_COLUMNS, sample, file.url)):
        return _Table(_RETINANET_COLUMNS, header, _retinanet_rows(sheet), numbers, f"{file.url}, line", is_text=True)
    return None


def _is_retinanet(rows: Sequence[Sequence[str]]) -> bool:
    """Whether each row is a photo, alone or with a box that can be corners and a class that is no number."""
    boxes = []
    for name, *cells in rows:
        has_box = len(cells) == 5 and all(map(is_number, cells[:4])) and not is_number(cells[4])
        if not is_photo(name) or (cells and not has_box):
            return False
        if cells:
            boxes.append([float(cell.replace(",", ".")) for cell in cells[:4]])
    return bool(boxes) and sum(x2 < x1 or y2 < y1 for x1, y1, x2, y2 in boxes) <= len(boxes) / 100


def _retinanet_rows(sheet: Sheet) -> Iterator[Row]:
    for line, cells in sheet:
        if len(cells) not in (1, len(_RETINANET_COLUMNS)):
            raise sheet.error(line, f"expected {','.join(_RETINANET_COLUMNS)}. Mend the row.")
        yield line, cells + [""] * (len(_RETINANET_COLUMNS) - len(cells))


def _open(file: File, only_start: bool = False) -> _Table | None:
    """The table in a file, or None if it holds none. With `only_start`, only enough is read to tell."""
    if file.suffix in TEXT_SUFFIXES:
        return _open_text(file, only_start)
    return _open_records(file, partial(table_records.flat_rows, file, only_start), only_start)


def _is_detections(file: File) -> bool:
    table = _open(file, only_start=True)
    return table is not None and list(map(column_key, table.names)) == list(map(column_key, DETECTION_COLUMNS))


def _box_lists(place: str, lines: Sequence[int], cells: Sequence[str]) -> list[list[str]]:
    """Cells such as `[10, 20, 30, 40]`."""
    boxes = [re.findall(r"[^\s,;\[\]()]+", cell) if cell.lower() not in ABSENT else [] for cell in cells]
    for line, cell, box in zip(lines, cells, boxes, strict=True):
        if len(box) not in (0, 4):
            raise UserError(f"{place} {line}: {cell[:60]!r} is not one box of four numbers. Give each box a row.")
    return [box or [""] * 4 for box in boxes]


def _splits_by_flags(flags: dict[int, Sequence[str]]) -> list[str]:
    """From columns such as `is_test`, by their split. A row that is marked as not for training is for testing."""
    splits = []
    for cells in zip(*flags.values(), strict=True):
        marked = [split for split, cell in zip(flags, cells, strict=True) if is_true(cell)]
        unmarked = TEST if TRAIN in flags else TRAIN
        splits.append(SPLITS[max(marked, default=unmarked)] if any(cells) else "")
    return splits


def _add_batch(labels: Labels, table: _Table, batch: Sequence[Row]) -> None:
    header, place = table.header, table.place
    lines = [line for line, _ in batch]
    columns = list(zip(*(cells for _, cells in batch), strict=True))

    def numbers(chosen: Sequence[int]) -> np.ndarray | None:
        return table.numbers(lines, list(zip(*(columns[at] for at in chosen), strict=True))) if chosen else None

    def flags(at: int | None) -> np.ndarray:
        return np.zeros(len(lines), bool) if at is None else np.array([is_true(cell) for cell in columns[at]])

    def texts(at: int) -> Sequence[str]:
        is_guarded = table.is_text and "'" in "".join(columns[at])
        return [_GUARD.sub("", cell) for cell in columns[at]] if is_guarded else columns[at]

    names = columns[header.image]
    if not all(names):
        raise UserError(f"{place} {lines[names.index('')]}: the row names no photo. Mend or remove it.")
    splits: Sequence[str] | None = None if header.split is None else columns[header.split]
    if header.split_flags:
        splits = _splits_by_flags({split: columns[at] for split, at in header.split_flags.items()})
    people = None if header.identity is None else [" ".join(cell.split()) for cell in texts(header.identity)]
    photos = labels.add_photos(names, numbers(header.box.size), splits, people)
    if labels.missing and sum(map(is_photo, names)) >= len(names) / 2:
        for line, name, photo in zip(lines, names, photos.tolist(), strict=True):
            if photo in labels.missing and "." not in name:
                raise UserError(f"{place} {line}: {name[:80]!r} is not a photo's name. Mend or remove the row.")

    box = header.box.box
    labels.add_boxes(
        photos,
        table.numbers(lines, _box_lists(place, lines, columns[box[0]])) if len(box) == 1 else numbers(box),
        numbers(header.landmarks),
        label=None if header.label is None else texts(header.label),
        flaw=np.select([flags(header.invalid), flags(header.crowd)], [INVALID, CROWD], SOUND),
        identity=people,
        attributes={
            _GUARD.sub("", name) if table.is_text else name: texts(at) for name, at in header.attributes.items()
        },
    )


def _photo_folders(dataset: Dataset, file: File) -> list[str]:
    beside = dataset.folder.relative(file.url).rpartition("/")[0]
    own = [f"{beside or '.'}/{name}" for name in (file.stem, f"images/{file.stem}")]
    if beside and split_in(beside):  # train/images/ comes before any folder that all the splits share
        own.append(f"{beside}/images")
    # `mtcnn-models detect` names photos as they were typed, so relative to where it ran.
    working = [] if storage.is_remote(file.url) else [storage.normal(os.curdir)]
    return [beside, *own, file.stem, f"images/{file.stem}", "", "images", "photos", *working, "..", "../images"]


def read(dataset: Dataset) -> Iterator[Labels]:
    """A row without a box is a photo without faces."""
    for file in dataset.files:
        if (table := _open(file)) is None:
            raise UserError(f"{file.url} has changed while it was read. Try again.")
        box = table.header.box
        labels = dataset.labels(file, box.layout, "percent" if box.is_percent else None, _photo_folders(dataset, file))
        labels.may_be_centres = box.may_be_centres
        labels.split_column = "" if table.header.split is None else table.names[table.header.split]
        if not box.box:
            labels.layout, labels.role = "corners", "landmarks"
        for batch in batched(table.rows, BATCH_ROWS):
            _add_batch(labels, table, batch)
        if lost := table.header.lost_keypoints:
            reason = f"its keypoints ({', '.join(lost[:6])}) lack an eye, the nose or a mouth corner"
            labels.lost_keypoints[reason] += len(labels.boxes)
        yield labels


FORMAT = Format(
    "a table",
    read,
    claims=lambda file: _open(file, only_start=True) is not None,
    suffixes=(*TEXT_SUFFIXES, *table_records.SUFFIXES),
    gives=("boxes", "people"),
    folders=("annotations",),
    is_output=_is_detections,
)
