"""Files that only say which photos are in which split: `val.txt` with a name on each line, or a table of both."""

from collections.abc import Iterator

from mtcnn_data.images.formats import is_photo
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.format import TEXT_SUFFIXES
from mtcnn_data.sources.sheet import NAME_COLUMNS, is_number
from mtcnn_data.sources.split_names import split_in

FOLDERS = ("imagesets", "imagesets/main", "splits", "lists")
SPLIT_COLUMNS = ("split", "subset", "partition", "set")
_COLUMNS = {"image": NAME_COLUMNS, "split": SPLIT_COLUMNS}


def is_split_list(file: File) -> bool:
    """Whether a file that no format claims is such a list."""
    if file.suffix not in TEXT_SUFFIXES:
        return False
    sheet = file.sheet()
    if sheet.header(_COLUMNS, ("image", "split"))[0]:
        return True
    rows = [cells for _, cells in sheet.head()]
    names = [cells for cells in rows if len(cells) == 1 or (is_photo(cells[-1]) and not is_number(cells[0]))]
    return split_in(file.stem) is not None and len(names) > len(rows) / 2


def read_split_list(file: File) -> Iterator[tuple[str, str]]:
    """Each photo's name, and its split in the file's own words; "" where the file's name tells it."""
    sheet = file.sheet()
    header, columns = sheet.header(_COLUMNS, ("image", "split"))
    if header:
        return ((cells[columns["image"]], cells[columns["split"]]) for _, cells in sheet.body(header))
    return ((sheet.separator.join(cells), "") for _, cells in sheet)
