"""Files that only say which photos are in which split: `val.txt` with a name on each line, or a table of both."""

import re
from typing import NamedTuple

from mtcnn_data.images.formats import is_photo
from mtcnn_data.sources.attributes import as_text
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.format import TEXT_SUFFIXES
from mtcnn_data.sources.json_file import JsonFile, head, malformed_as_error
from mtcnn_data.sources.sheet import NAME_COLUMNS, Sheet, is_number
from mtcnn_data.sources.split_names import are_split_words, certain_split, split_in

FOLDERS = ("", "annotations", "imagesets", "imagesets/main", "splits", "split", "lists")
_COLUMNS = {"image": (*NAME_COLUMNS, "name", "id"), "split": ("split", "subset", "partition", "set")}
_SUFFIXES = (*TEXT_SUFFIXES, ".json", ".lst", ".list", ".ids", "")
_LIST_NAME = re.compile("split|subset|partition", re.IGNORECASE)
_FIRST_LIST_OF_NAMES = re.compile(r'\{\s*"(\w+)"\s*:\s*\[\s*"')


class SplitList(NamedTuple):
    """What one such file says."""

    column: str  # the name of the column that holds the splits, or ""
    entries: list[tuple[str, str]]  # a photo's name, and its split in the file's words; "" where the file's name tells


def is_named_as_list(file: File) -> bool:
    """Whether its name and suffix are such a list's, whatever it holds."""
    has_list_name = split_in(file.stem) is not None or _LIST_NAME.search(file.stem) is not None
    return has_list_name and file.suffix in _SUFFIXES


def is_split_list(file: File) -> bool:
    """Whether a file that no format claims is such a list. A table with a column of splits may have any name."""
    if not is_named_as_list(file) and file.suffix not in (".csv", ".tsv"):
        return False
    if file.suffix == ".json":  # {"train": ["a.jpg"], "val": ["b.jpg"]}
        start = _FIRST_LIST_OF_NAMES.match(head(file))
        return start is not None and certain_split(start[1]) is not None
    sheet, has_split_name = file.first_rows(), split_in(file.stem) is not None
    if sheet.header(_COLUMNS, ("image",))[0]:
        if has_split_name:
            return True
        column, entries = read_split_list(file)
        return bool(column) and (is_named_as_list(file) or are_split_words(word for _, word in entries))
    rows = [cells for _, cells in sheet.head()]
    return has_split_name and sum(map(_starts_with_a_name, rows)) > len(rows) / 2


def _starts_with_a_name(cells: list[str]) -> bool:
    return len(cells) == 1 or is_photo(cells[0]) or (is_photo(cells[-1]) and not is_number(cells[0]))


def read_split_list(file: File) -> SplitList:
    """The contents of a file that `is_split_list`."""
    if file.suffix == ".json":
        with malformed_as_error(file, "a JSON object with a list of photos for each split"):
            lists = {word: names for word, names in JsonFile(file).document.items() if isinstance(names, list)}
        return SplitList("", [(as_text(name), word) for word, names in lists.items() for name in names])
    sheet = file.sheet()
    if (table := _read_table(sheet)) is not None:
        return table
    rows = (cells for _, cells in sheet if not cells[0].startswith("#"))
    return SplitList("", [(cells[0] if is_photo(cells[0]) else sheet.separator.join(cells), "") for cells in rows])


def _read_table(sheet: Sheet) -> SplitList | None:
    """None if no header names the photos. The split is the column that is named so, or else holds such words."""
    header, columns = sheet.header(_COLUMNS, ("image",))
    if not header:
        return None
    names, image = dict(sheet.head())[header], columns["image"]
    others = (at for at in range(len(names)) if at != image)
    split = columns.get("split")
    if split is None:
        split = next((at for at in others if are_split_words(cells[at] for _, cells in sheet.body(header))), None)
    entries = [(cells[image], "" if split is None else cells[split]) for _, cells in sheet.body(header)]
    return SplitList("" if split is None else names[split], entries)
