"""Photos by person: a folder each, or `cls_train.txt` with `class;path` rows."""

from collections.abc import Iterator
from itertools import islice

from mtcnn_data.images.formats import is_photo
from mtcnn_data.sources.folder import Folder
from mtcnn_data.sources.photo import Format, Photo, Reading, split_named


def holds_people(folder: Folder) -> bool:
    """Whether the folders here hold photos themselves."""
    sample = list(islice(folder.folders.values(), 20))
    return sum(any(person.photos(depth=0)) for person in sample) > len(sample) / 2


def _read_folders(reading: Reading) -> Iterator[Photo]:
    split = split_named(reading.folder.name.lower()) or "train"
    for name, person in reading.folder.folders.items():
        for file in person.photos():
            yield Photo(file.name, file, (), split, name)


def _read_list(reading: Reading) -> Iterator[Photo]:
    find = reading.finder("", "datasets")
    for file in reading.files:
        sheet, started = file.sheet(), False
        for line, (person, *rest) in sheet:
            path = " ".join(rest).replace("\\", "/")
            if is_photo(path) and person[:1] not in "#":
                started = True
                # These lists usually hold absolute paths from the machine that made them.
                photo = find(path) or find("/".join(path.split("/")[-2:]))
                yield Photo(path, photo, (), reading.split_of(file), person)
            elif is_photo(path) or (started and not person.startswith("#")):
                raise sheet.error(line, "expected `class;path`. Mend the row.")


FOLDERS = Format("", lambda file: False, _read_folders, gives=("people",), upright=True)
LIST = Format("", lambda file: file.name.lower().startswith("cls_"), _read_list, ("people",), upright=True)
