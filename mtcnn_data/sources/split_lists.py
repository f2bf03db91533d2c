"""Files that only say which photos are in which split: `val.txt` with a name on each line, or a table of both."""

import json
import re
from collections.abc import Iterator

from mtcnn_data.images.formats import is_photo
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.format import TEXT_SUFFIXES
from mtcnn_data.sources.json_file import JsonFile, head, malformed_as_error
from mtcnn_data.sources.sheet import NAME_COLUMNS, is_number
from mtcnn_data.sources.split_names import certain_split, split_in

FOLDERS = ("", "annotations", "imagesets", "imagesets/main", "splits", "split", "lists")
_COLUMNS = {"image": (*NAME_COLUMNS, "name", "id"), "split": ("split", "subset", "partition", "set")}
_LIST_NAME = re.compile("split|subset|partition", re.IGNORECASE)
_FIRST_LIST_OF_NAMES = re.compile(r'\{\s*"(\w+)"\s*:\s*\[\s*"')


def is_split_list(file: File) -> bool:
    """Whether a file that no format claims is such a list."""
    has_split_name = split_in(file.stem) is not None
    if not (has_split_name or _LIST_NAME.search(file.stem)):
        return False
    if file.suffix == ".json":  # {"train": ["a.jpg"], "val": ["b.jpg"]}
        start = _FIRST_LIST_OF_NAMES.match(head(file))
        return start is not None and certain_split(start[1]) is not None
    if file.suffix not in TEXT_SUFFIXES:
        return False
    sheet = file.first_rows()
    if sheet.header(_COLUMNS, ("image",) if has_split_name else ("image", "split"))[0]:
        return True
    rows = [cells for _, cells in sheet.head()]
    return has_split_name and sum(map(_starts_with_a_name, rows)) > len(rows) / 2


def _starts_with_a_name(cells: list[str]) -> bool:
    return len(cells) == 1 or is_photo(cells[0]) or (is_photo(cells[-1]) and not is_number(cells[0]))


def read_split_list(file: File) -> Iterator[tuple[str, str]]:
    """Each photo's name, and its split in the file's own words; "" where the file's name tells it."""
    if file.suffix == ".json":
        with malformed_as_error(file, "a JSON object with a list of photos for each split"):
            for word, names in JsonFile(file).document.items():
                if isinstance(names, list):
                    yield from ((name if isinstance(name, str) else json.dumps(name), word) for name in names)
        return
    sheet = file.sheet()
    header, columns = sheet.header(_COLUMNS, ("image",))
    if header:
        for _, cells in sheet.body(header):
            yield cells[columns["image"]], cells[columns["split"]] if "split" in columns else ""
        return
    for _, cells in sheet:
        if not cells[0].startswith("#"):
            yield cells[0] if is_photo(cells[0]) else sheet.separator.join(cells), ""
