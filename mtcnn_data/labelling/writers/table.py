"""Our own table: labels.csv, with a row for each face, for the photos in images/SPLIT/."""

import csv
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from mtcnn_data.core.errors import UserError
from mtcnn_data.core.geometry import POINT_COLUMNS
from mtcnn_data.labelling.writer import Contents, Value, Writer, WrittenPhoto, tidy
from mtcnn_data.sources.formats.table_header import understand
from mtcnn_data.sources.photo import CROWD, INVALID

_BOX_COLUMNS = ("x1", "y1", "x2", "y2")
_FORMULA = re.compile(r"'*[=+\-@]")


def _cell(value: Value) -> Value:
    """Text that a spreadsheet would run gets an apostrophe, which the reader takes off again."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    return f"'{text}" if _FORMULA.match(text) else text


def _are_read_as_own(standard: list[str], own: list[str]) -> bool:
    try:
        header = understand(standard + own, [], "")
    except UserError:
        return False
    return header is not None and list(header.attributes) == own


def _own_headings(standard: list[str], names: list[str]) -> dict[str, str]:
    """A heading for each of the user's columns. One that the reader would give a meaning, such as `x`, gets `own_`."""
    headings: dict[str, str] = {}
    for name in names:
        taken = list(headings.values())
        spellings = (name, f"own_{name}", f"own_{name}_{len(taken) + 1}")
        headings[name] = next((text for text in spellings if _are_read_as_own(standard, [*taken, text])), spellings[-1])
    return headings


def _rows(photo: WrittenPhoto, headings: Mapping[str, str]) -> Iterator[dict[str, Value]]:
    """A row without a box stands for the photo itself."""

    def row(identity: str, attributes: Mapping[str, Value]) -> dict[str, Value]:
        own = {headings[name]: _cell(value) for name, value in attributes.items()}
        return {"image": photo.path, "split": photo.split, "identity": _cell(identity), **own}

    if photo.attributes or not photo.faces:
        yield row(photo.identity, photo.attributes)
    for face in photo.faces:
        numbers = dict(zip(_BOX_COLUMNS + POINT_COLUMNS, tidy(face.box + face.landmarks), strict=False))
        flags = {"iscrowd": int(face.flaw == CROWD), "invalid": int(face.flaw == INVALID)}
        yield {**row(face.identity, face.attributes), **numbers, **flags, "class": _cell(face.label)}


def write(folder: Path, contents: Contents, photos: Iterator[WrittenPhoto]) -> list[str]:
    """It holds everything. The byte order mark makes Excel read UTF-8."""
    standard = ["image", *_BOX_COLUMNS, "split", "class", "iscrowd", "invalid"]
    standard += POINT_COLUMNS if contents.has_landmarks else ()
    standard += ["identity"] if contents.has_identities else []
    headings = _own_headings(standard, contents.attributes)
    columns = [*standard, *headings.values()]
    with open(folder / "labels.csv", "w", newline="", encoding="utf-8-sig") as file:
        table = csv.DictWriter(file, columns, extrasaction="ignore")
        table.writerow({column: _cell(column) for column in columns})
        for photo in photos:
            table.writerows(_rows(photo, headings))
    return [
        f"The column `{name}` is called `{heading}`, since its name means something else in a table."
        for name, heading in headings.items()
        if heading != name
    ]


WRITER = Writer(write, holds_photo_values=True)
