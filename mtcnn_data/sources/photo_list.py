"""Lists whose rows are a photo's name and some numbers, as CelebA and FacePoint have them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mtcnn_data.images.formats import is_photo
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.sheet import NAME_COLUMNS, Piece, Sheet, column_key


class Batch(NamedTuple):
    """N rows of a list."""

    lines: Sequence[int] | np.ndarray
    names: Sequence[str]
    numbers: np.ndarray  # (N, K)


def photo_batches(file: File, columns: Sequence[str]) -> Iterator[Batch]:
    """The rows of a list that has the numbers `columns`, below an optional title, count and header."""
    reader, line = _Reader(columns), 1
    for sheet in file.sheets():
        for piece in sheet.pieces(line):
            line = piece.next_line
            if batch := reader.read_plain(sheet, piece) or reader.read_by_row(sheet, piece):
                reader.found += len(batch.names)
                yield batch
    if not reader.found:
        raise sheet.error(1, f"no row holds a photo's name, then {' '.join(columns)}.")
    sheet.check_count(reader.stated, reader.found)


class _Reader:
    def __init__(self, columns: Sequence[str]) -> None:
        self.found = 0
        self.stated: int | None = None
        self._columns = columns
        self._header: list[str] | None = None
        self._order: list[int] | None = None

    def read_plain(self, sheet: Sheet, piece: Piece) -> Batch | None:
        """A piece of nothing but rows in the usual order, or None. NumPy parses those ten times as fast as Python."""
        text = piece.text
        if not self.found or self._order or sheet.has_decimal_commas or '"' in text or "#" in text or text.isspace():
            return None
        lines = text.splitlines()
        is_whole = text.count(".") == len(lines) and "e-" not in text.lower()  # whole numbers parse six times as fast
        row = np.dtype([("name", object), ("numbers", np.int32 if is_whole else np.float64, (len(self._columns),))])
        try:
            rows = np.loadtxt(lines, row, comments=None, delimiter=sheet.separator.strip(" ") or None, ndmin=1)
        except ValueError:
            return None
        names = rows["name"].tolist() if sheet.separator == " " else list(map(str.strip, rows["name"]))
        if len(names) != len(lines) or not _are_photos(names):
            return None
        return Batch(np.arange(len(names)) + piece.first_line, names, rows["numbers"].copy())

    def read_by_row(self, sheet: Sheet, piece: Piece) -> Batch | None:
        """Any piece, or None if it holds no photo's row."""
        rows: list[tuple[int, str, list[str]]] = []
        for line, cells in piece.rows:
            name, values = self._name_and_values(cells, sheet.separator)
            if is_photo(name) and len(values) == len(self._columns) and name[0] != "#":
                rows.append((line, name, values))
            elif cells[0].startswith("#") or cells == self._header:
                continue
            elif rows or self.found or (is_photo(cells[0]) and len(cells) > 1):
                raise sheet.error(line, f"expected a photo's name, then {' '.join(self._columns)}. Mend the row.")
            elif len(cells) == 1 and cells[0].isdecimal():
                self.stated = int(cells[0])
            else:
                self._header = cells
                self._order = self._order or _column_order(cells, self._columns)
        if not rows:
            return None
        lines, names, numbers = zip(*rows, strict=True)
        return Batch(lines, names, sheet.matrix(lines, numbers))

    def _name_and_values(self, cells: list[str], separator: str) -> tuple[str, list[str]]:
        order, count = self._order, len(self._columns)
        if order and len(cells) > max(order):
            return cells[order[0]], [cells[at] for at in order[1:]]
        if separator == " " and len(cells) != 1 + count and not is_photo(cells[0]):  # a name with spaces
            return " ".join(cells[:-count]), cells[-count:]
        return cells[0], cells[1:]


def _are_photos(names: Sequence[str]) -> bool:
    """`is_photo` for all of them, at a tenth of the cost where they have one suffix."""
    ending = "." + names[0].rpartition(".")[2] + "\n"
    are_alike = "\n".join([*names, ""]).count(ending) == len(names)
    return is_photo(names[0]) if are_alike else all(map(is_photo, names))


def _column_order(header: Sequence[str], columns: Sequence[str]) -> list[int] | None:
    """Where the photo's name and `columns` stand. None if the header lacks one, or has just those, in that order."""
    keys = [column_key(cell) for cell in header]
    wanted = [column_key(column) for column in columns]
    if not set(wanted) <= set(keys):
        return None
    if len(keys) == len(wanted):  # CelebA's landmark header leaves the name column out
        keys.insert(0, "image")
    if keys[1:] == wanted:
        return None
    named = next((keys.index(key) for key in NAME_COLUMNS if key in keys), 0)
    return [named, *map(keys.index, wanted)]
