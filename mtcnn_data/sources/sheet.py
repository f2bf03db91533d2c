"""Annotation text as people and spreadsheets save it, split into numbered rows of cells."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.images.formats import is_photo
from mtcnn_data.io.text import decode

Row = tuple[int, list[str]]
NAME_COLUMNS = ("image", "imageid", "imagepath", "imagename", "photo", "file", "filename", "filepath", "path")
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def column_key(cell: str) -> str:
    """A header cell without its case, spacing, punctuation and unit."""
    return re.sub(r"\(.*\)|[\W_]", "", cell).lower()


class Sheet:
    """The rows of a text file, whatever separates its cells. Blank rows are passed over."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name, self._utf8 = name, decode(data, name).encode()  # StringIO would take four bytes a letter
        self.separator = max(["\t", ";", ",", "|", " "], key=self._fit)

    def _fit(self, separator: str) -> tuple[float, float]:
        """Spaces also part the words of names, so they must do clearly better to win."""
        cells = [cell for _, row in islice(self._rows(separator, self._utf8[:20_000]), 40) for cell in row]
        weight = 0.75 if separator == " " else 1
        return weight * sum(is_number(cell) or is_photo(cell) for cell in cells), weight * len(cells)

    def _rows(self, separator: str, text: bytes, strict: bool = False) -> Iterator[Row]:
        lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", errors="ignore")  # a sample may end within a letter
        if separator == " ":
            for number, line in enumerate(lines, 1):
                words = [w.strip('"') for w in re.findall(r'"[^"]*"|\S+', line)] if '"' in line else line.split()
                if words:
                    yield number, words
            return
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                cells = [cell.strip() for cell in cells]
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    yield reader.line_num, cells
        except csv.Error as error:
            if strict:
                raise self.error(reader.line_num, f"{error}. Look for an unclosed quotation mark.") from None

    def __iter__(self) -> Iterator[Row]:
        return self._rows(self.separator, self._utf8, strict=True)

    def head(self) -> list[Row]:
        return list(islice(self, 30))

    def error(self, line: int, message: str) -> UserError:
        return UserError(f"{self.name}, line {line}: {message}")

    def numbers(self, line: int, cells: Sequence[str]) -> list[float]:
        if not self._has_decimal_commas:
            try:
                return list(map(float, cells))
            except ValueError:
                pass
        return [self._number(line, cell) for cell in cells]

    def _number(self, line: int, cell: str) -> float:
        if _GROUPED.fullmatch(cell) and ("." if self._has_decimal_commas else ",") in cell:
            raise self.error(line, f"{cell!r} may be thousands or decimals. Save numbers without grouping.")
        try:
            return float(cell.replace("\N{MINUS SIGN}", "-").replace(",", "."))
        except ValueError:
            raise self.error(line, f"{cell[:40]!r} stands where a number should. Mend or remove the row.") from None

    @cached_property
    def _has_decimal_commas(self) -> bool:
        if (b"," if self.separator != "," else b'"') not in self._utf8:
            return False
        cells = (cell for _, row in self for cell in row if "," in cell)
        return any(is_number(cell) and not _GROUPED.fullmatch(cell) for cell in cells)

    def check_count(self, stated: int | None, found: int) -> None:
        if stated is not None and stated != found:
            log.warning("%s states %d rows but holds %d. Using the rows.", self.name, stated, found)

    def photo_rows(self, columns: Sequence[str]) -> Iterator[tuple[int, str, list[str]]]:
        """Rows of a photo's name and `columns`, below an optional title, count and header."""
        stated, found, order, header = None, 0, None, None
        for line, cells in self:
            if order and len(cells) > max(order):
                named, values = cells[order[0]], [cells[index] for index in order[1:]]
            elif self.separator == " " and not is_photo(cells[0]):  # a name with spaces
                named, values = " ".join(cells[: -len(columns)]), cells[-len(columns) :]
            else:
                named, values = cells[0], cells[1:]
            if is_photo(named) and len(values) == len(columns) and named[0] != "#":
                found += 1
                yield line, named, values
            elif cells[0].startswith("#") or cells == header:
                continue
            elif found or (is_photo(cells[0]) and len(cells) > 1):
                raise self.error(line, f"expected a photo's name, then {' '.join(columns)}. Mend the row.")
            elif len(cells) == 1 and cells[0].isdecimal():
                stated = int(cells[0])
            else:
                header, order = cells, order or _order(cells, columns)
        if not found:
            raise self.error(1, f"no row holds a photo's name, then {' '.join(columns)}.")
        self.check_count(stated, found)

    def header(self, aliases: Mapping[str, Sequence[str]], needed: Sequence[str]) -> tuple[int, dict[str, int]]:
        """The line of the first row that names the `needed` columns, and where each known column is."""
        for line, cells in self.head():
            columns = find_columns(cells, aliases, f"{self.name}, line {line}")
            if all(name in columns for name in needed):
                return line, columns
        return 0, {}

    def records(self, header: int, columns: Mapping[str, int]) -> Iterator[tuple[int, dict[str, str]]]:
        """The rows below the header, by column name."""
        names: list[str] = []
        for line, cells in self:
            if line == header:
                names = cells
            elif line > header and cells != names and not (cells[0][:1] == "#" and len(cells) < len(names)):
                if len(cells) > len(names):
                    raise self.error(line, "more cells than the header has. Quote text that holds the separator.")
                yield line, {name: cells[at] if at < len(cells) else "" for name, at in columns.items()}


def find_columns(cells: Sequence[str], aliases: Mapping[str, Sequence[str]], place: str) -> dict[str, int]:
    keys = [column_key(cell) for cell in cells]
    columns = {}
    for name, spellings in aliases.items():
        if key := next((spelling for spelling in spellings if spelling in keys), None):
            if keys.count(key) > 1:
                raise UserError(f"{place}: two columns are named {cells[keys.index(key)]!r}. Remove one.")
            columns[name] = keys.index(key)
    return columns


def _order(header: Sequence[str], columns: Sequence[str]) -> list[int] | None:
    keys = [column_key(cell) for cell in header]
    wanted = [column_key(column) for column in columns]
    if not set(wanted) <= set(keys):
        return None
    if len(keys) == len(wanted):  # CelebA's landmark header leaves the name column out
        keys.insert(0, "image")
    named = next((keys.index(key) for key in NAME_COLUMNS if key in keys), 0)
    return [named, *map(keys.index, wanted)]
