"""Label text as people and spreadsheets save it, split into numbered rows of cells."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.images.formats import is_photo
from mtcnn_data.io.text import decode

Row = tuple[int, list[str]]  # a line's number, and its cells
NAME_COLUMNS = (
    *("image", "imagepath", "imagename", "imagefile", "imagefilename", "photo", "file", "filename", "filepath", "path"),
    *("img", "imgpath", "imgname", "imgfile", "fname", "picture", "photopath", "photoname", "imageid"),
    *("imgid", "imgfilename", "photofile", "imagesrc", "relativepath", "relpath", "fullpath"),
)
ABSENT = frozenset(("", "nan", "na", "n/a", "#n/a", "null", "none", "-"))
BATCH_ROWS = 8192
_SEPARATORS = ("\t", ";", ",", "|", " ")
_SAMPLE_LETTERS = 20_000
_FIRST_PIECE_LETTERS, _PIECE_LETTERS = 1 << 12, 1 << 19
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_WHOLE_AS_FLOAT = re.compile(r"-?(0|[1-9]\d*)[.,]0")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_FAILED_DOWNLOAD = re.compile(r"\s*(<!doctype html|<html|version https://git-lfs)", re.IGNORECASE)


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with a decimal point or a decimal comma."""
    return _NUMBER.fullmatch(cell) is not None


def plain_id(cell: str) -> str:
    """An id without the `.0` that pandas gives whole numbers once their column has a gap. `007` stays as it is."""
    return cell[:-2] if _WHOLE_AS_FLOAT.fullmatch(cell) else cell


def plain_ids(cells: Sequence[str]) -> Sequence[str]:
    """The `plain_id` of each cell, of which few are usually distinct."""
    changed = {cell: plain_id(cell) for cell in set(cells) if cell.endswith((".0", ",0"))}
    return [changed.get(cell, cell) for cell in cells] if changed else cells


def column_key(cell: str) -> str:
    """A header cell without its case, spacing, punctuation and unit."""
    return re.sub(r"\(.*\)|[\W_]", "", cell).lower()


def _pieces(text: str) -> Iterator[str]:
    """Runs of whole lines. The first is short, so that little of a long list is in the same piece as its header."""
    start = 0
    while start < len(text):
        stop = text.find("\n", start + (_PIECE_LETTERS if start else _FIRST_PIECE_LETTERS)) + 1 or len(text)
        yield text[start:stop]
        start = stop


def _lines(text: str) -> Iterator[str]:
    """A piece at a time, since StringIO takes four bytes a letter."""
    return chain.from_iterable(io.StringIO(piece, newline=None) for piece in _pieces(text))


class Piece(NamedTuple):
    """Some whole lines of a `Sheet`."""

    text: str
    first_line: int
    next_line: int  # the number of the line after its last
    rows: Iterator[Row]


class Sheet:
    """The rows of a text file, whatever separates its cells. Iterating gives each `Row` that is not blank."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        self._text = decode(data, name)
        if _FAILED_DOWNLOAD.match(self._text):
            raise UserError(
                f"{name} holds a web page or a pointer, not labels: its download failed. Download it again."
            )
        sample = self._text[:_SAMPLE_LETTERS]
        present = [separator for separator in _SEPARATORS if separator in sample] or _SEPARATORS[:1]
        self.separator = present[0] if present == [" "] else max([_SEPARATORS[0], *present], key=self._fit)

    def _fit(self, separator: str) -> tuple[float, float]:
        """Spaces also part the words of names, so they must do clearly better to win."""
        cells = [cell for _, row in islice(self._rows(separator, self._text[:_SAMPLE_LETTERS]), 40) for cell in row]
        weight = 0.75 if separator == " " else 1
        return weight * sum(is_number(cell) or is_photo(cell) for cell in cells), weight * len(cells)

    def _rows(self, separator: str, text: str, strict: bool = False, lines_before: int = 0) -> Iterator[Row]:
        if separator == " ":
            for number, line in enumerate(_lines(text), lines_before + 1):
                words = [w.strip('"') for w in re.findall(r'"[^"]*"|\S+', line)] if '"' in line else line.split()
                if words:
                    yield number, words
            return
        reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                cells = list(map(str.strip, cells))
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    yield lines_before + reader.line_num, cells
        except csv.Error as error:
            if strict:
                raise self.error(
                    lines_before + reader.line_num, f"{error}. Look for an unclosed quotation mark."
                ) from None

    def __iter__(self) -> Iterator[Row]:
        return self._rows(self.separator, self._text, strict=True)

    def pieces(self, first_line: int = 1) -> Iterator[Piece]:
        """The text in runs of lines, for a reader that parses the plain ones at once. No cell may span lines."""
        for text in _pieces(self._text):
            next_line = first_line + text.count("\n") + text.count("\r") - text.count("\r\n")
            yield Piece(text, first_line, next_line, self._rows(self.separator, text, True, first_line - 1))
            first_line = next_line

    def head(self) -> list[Row]:
        """The first rows, by which a format is recognised."""
        return list(islice(self, 30))

    def error(self, line: int, message: str) -> UserError:
        """An error that names the file and a line."""
        return UserError(f"{self.name}, line {line}: {message}")

    def numbers(self, line: int, cells: Sequence[str]) -> list[float]:
        """One row's cells as numbers."""
        if not self.has_decimal_commas:
            try:
                return list(map(float, cells))
            except ValueError:
                pass
        return [self._number(line, cell) for cell in cells]

    def matrix(self, lines: Sequence[int], rows: Sequence[Sequence[str]], gaps: bool = False) -> np.ndarray:
        """N rows of K cells each as an (N, K) array. With `gaps`, a cell such as "" or "n/a" becomes NaN."""
        if not self.has_decimal_commas:
            try:
                return np.fromiter(map(float, chain.from_iterable(rows)), np.float64).reshape(len(rows), -1)
            except ValueError:
                pass
        if gaps:
            rows = [["nan" if cell.lower() in ABSENT else cell for cell in row] for row in rows]
        return np.array([self.numbers(line, row) for line, row in zip(lines, rows, strict=True)])

    def _number(self, line: int, cell: str) -> float:
        if _GROUPED.fullmatch(cell) and ("." if self.has_decimal_commas else ",") in cell:
            raise self.error(line, f"{cell!r} may be thousands or decimals. Save numbers without grouping.")
        try:
            return float(cell.replace("\N{MINUS SIGN}", "-").replace(",", "."))
        except ValueError:
            raise self.error(line, f"{cell[:40]!r} stands where a number should. Mend or remove the row.") from None

    @cached_property
    def has_decimal_commas(self) -> bool:
        """Whether any of its numbers can only be read with a decimal comma."""
        if ("," if self.separator != "," else '"') not in self._text:
            return False
        cells = (cell for _, row in self for cell in row if "," in cell)
        return any(is_number(cell) and not _GROUPED.fullmatch(cell) for cell in cells)

    def check_count(self, stated: int | None, found: int) -> None:
        """Warns if the file states another number of rows than it holds."""
        if stated is not None and stated != found:
            log.warning("%s states %d rows but holds %d. Using the rows.", self.name, stated, found)

    def header(self, aliases: Mapping[str, Sequence[str]], needed: Sequence[str]) -> tuple[int, dict[str, int]]:
        """The line of the first row that names the `needed` columns (0 if none does), and where each known one is."""
        for line, cells in self.head():
            columns = find_columns(cells, aliases, f"{self.name}, line {line}")
            if all(name in columns for name in needed):
                return line, columns
        return 0, {}

    def body(self, header: int) -> Iterator[Row]:
        """The rows below the header's line, each as long as the header. Comments and repeated headers are left out."""
        names: list[str] = []
        for line, cells in self:
            if line == header:
                names = cells
            elif line > header and cells != names and not (cells[0][:1] == "#" and len(cells) < len(names)):
                if len(cells) > len(names):
                    raise self.error(line, "more cells than the header has. Quote text that holds the separator.")
                yield line, cells + [""] * (len(names) - len(cells))


def find_columns(cells: Sequence[str], aliases: Mapping[str, Sequence[str]], place: str) -> dict[str, int]:
    """Where each known column stands in a header, by the first of its spellings that is there."""
    keys = [column_key(cell) for cell in cells]
    columns = {}
    for name, spellings in aliases.items():
        if key := next((spelling for spelling in spellings if spelling in keys), None):
            if keys.count(key) > 1:
                raise UserError(f"{place}: two columns are named {cells[keys.index(key)]!r}. Remove one.")
            columns[name] = keys.index(key)
    return columns
