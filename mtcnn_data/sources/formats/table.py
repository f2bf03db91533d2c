"""Users' own labels: a CSV, Parquet or JSON Lines table with a row for each face."""

import io
import json
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from mtcnn_data.core.errors import UserError
from mtcnn_data.core.geometry import POINT_COLUMNS
from mtcnn_data.images.formats import is_photo
from mtcnn_data.io import storage
from mtcnn_data.io.text import decode
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.photo import Face, Format, Photo, Reading, box_around, corners, split_named
from mtcnn_data.sources.sheet import NAME_COLUMNS, column_key, find_columns

_COLUMNS: dict[str, Sequence[str]] = {
    "image": sorted(NAME_COLUMNS, key=lambda name: name == "imageid"),
    "x1": ("x1", "xmin", "left", "x"),
    "y1": ("y1", "ymin", "top", "y"),
    "x2": ("x2", "xmax", "right"),
    "y2": ("y2", "ymax", "bottom"),
    "w": ("w", "width"),
    "h": ("h", "height"),
    "identity": ("identity", "person"),
    "split": ("split",),
} | {name: (column_key(name),) for name in POINT_COLUMNS}
_ABSENT = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
_BATCH_ROWS = 4096
Numbers = Callable[[int, Sequence[str]], list[float]]
Records = Iterator[tuple[int, dict[str, str]]]


def _structured(file: File) -> Iterator[dict[str, Any]]:
    try:
        if file.name.lower().endswith(".parquet"):
            import pyarrow.parquet as pq

            for batch in pq.ParquetFile(io.BytesIO(file.read())).iter_batches(_BATCH_ROWS):
                yield from batch.to_pylist()
        else:
            yield from (dict(json.loads(row[0])) for row in re.finditer(r"\S[^\r\n]*", decode(file.read(), file.url)))
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"{file.url} cannot be read: {error}. Write it again.") from None


def _open(file: File) -> tuple[set[str], Records, Numbers]:
    """The known columns, the rows as text, and how to read that text's numbers."""
    if file.name.lower().endswith((".csv", ".tsv", ".txt")):
        sheet = file.sheet()
        header, columns = sheet.header(_COLUMNS, ["image"])
        return set(columns), sheet.records(header, columns), sheet.numbers
    # Every row of Parquet has every column. In JSON Lines, any row may bring a new one.
    named = islice(_structured(file), 1 if file.name.lower().endswith(".parquet") else None)
    rows, names = _structured(file), list(dict.fromkeys(name for row in named for name in row))
    keys = {name: names[at] for name, at in find_columns(names, _COLUMNS, file.url).items()}

    def numbers(line: int, cells: Sequence[str]) -> list[float]:
        try:
            return list(map(float, cells))
        except ValueError as error:
            raise UserError(f"{file.url}, row {line}: {error}. Mend the row.") from None

    texts = ({name: "" if row.get(key) is None else str(row[key]) for name, key in keys.items()} for row in rows)
    return set(keys), enumerate(texts, 1), numbers


def claims(file: File) -> bool:
    if not file.name.lower().endswith((".csv", ".tsv", ".txt", ".parquet", ".jsonl")):
        return False
    columns = _open(file)[0]
    return "image" in columns and bool(columns & {"x1", "identity", POINT_COLUMNS[0]})


def _read_file(reading: Reading, file: File) -> Iterator[Photo]:
    columns, records, numbers = _open(file)
    box_columns = ("x1", "y1", "x2", "y2") if columns & {"x2", "y2"} else ("x1", "y1", "w", "h")
    for group in (box_columns if "x1" in columns else (), POINT_COLUMNS):
        if columns & set(group) and (lacking := [name for name in group if name not in columns]):
            raise UserError(f"{file.url} lacks the columns {', '.join(lacking)}. Add them to the header.")
    if "x1" not in columns:
        reading.role = "landmarks"
    beside = reading.beside(file)
    # `mtcnn-models detect` names photos as they were typed, so relative to where it ran.
    here = [] if storage.is_remote(file.url) else [reading.folder.relative(storage.normal(os.curdir))]
    find = reading.finder(beside, "", "images", "photos", f"{beside}/images", *here, "..")

    def values(line: int, row: dict[str, str], names: Sequence[str]) -> list[float] | None:
        cells = [row.get(name, "") for name in names]
        absent = [cell.lower() in _ABSENT for cell in cells]
        if all(absent):
            return None
        return numbers(line, ["nan" if gap else cell for cell, gap in zip(cells, absent, strict=True)])

    default_split = reading.split_of(file)
    for line, row in records:
        split = split_named(row["split"].lower()) if row.get("split") else default_split
        if split is None or not row["image"]:
            fault = "names no photo" if split else f"has the split {row['split']!r}, not train, val or test"
            raise UserError(f"{file.url}, line {line}: the row {fault}. Mend or remove it.")
        points = values(line, row, POINT_COLUMNS)
        if points and (not all(map(math.isfinite, points)) or len(set(points)) == 1):
            points = None  # gaps, or a placeholder such as all -1
        box: Sequence[float] | None = values(line, row, box_columns) if "x1" in columns else None
        if box and "w" in box_columns:
            box = corners(*box)
        if not box and points:
            box = box_around(points)
        faces = [Face(box, points)] if box else []
        name = row["image"]
        photo = find(name) or (None if is_photo(name) else find(f"{name}.jpg") or find(f"{name}.png"))
        if not (photo or is_photo(name)):
            raise UserError(f"{file.url}, line {line}: {name[:80]!r} is not a photo's name. Mend or remove the row.")
        yield Photo(name, photo, faces, split, " ".join(row.get("identity", "").split()))


def read(reading: Reading) -> Iterator[Photo]:
    for file in reading.files:
        yield from _read_file(reading, file)


FORMAT = Format("", claims, read, gives=("boxes", "people"), folders=("annotations",), upright=True)
