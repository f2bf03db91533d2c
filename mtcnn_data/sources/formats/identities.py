"""Photos by person: a folder each, or `cls_train.txt` with `class;path` rows. And photos without any labels."""

from collections.abc import Iterator
from itertools import islice

from mtcnn_data.images.formats import is_photo, is_undecodable_photo
from mtcnn_data.sources.folder import Folder
from mtcnn_data.sources.format import Dataset, Format
from mtcnn_data.sources.labels import Labels, Photo
from mtcnn_data.sources.passed_over import folder_reason
from mtcnn_data.sources.photo import Skip


def holds_people(folder: Folder) -> bool:
    """Whether the folders here hold photos themselves."""
    sample = list(islice(folder.folders.values(), 20))
    return sum(bool(person.photo_ids) for person in sample) > len(sample) / 2


def _add_photos(dataset: Dataset, labels: Labels, folder: Folder, identity: str) -> None:
    for file in folder.photos():
        labels.add(Photo(file, identity=identity))
    unread = (file for below in folder.walk() for file in below.others() if is_undecodable_photo(file.name))
    reason = "photo in a format that is not read"
    dataset.skipped += [Skip(dataset.name, dataset.folder.relative(file.url), -1, reason) for file in unread]


def _read_folders(dataset: Dataset) -> Iterator[Labels]:
    for part in dataset.parts:
        labels = dataset.labels(part)
        for name, person in part.folders.items():
            if person not in dataset.parts and not folder_reason(person, ()):
                _add_photos(dataset, labels, person, name)
        reason = "in no person's folder"
        dataset.skipped += [Skip(dataset.name, dataset.folder.relative(f.url), -1, reason) for f in part.photos(0)]
        yield labels


def _read_loose(dataset: Dataset) -> Iterator[Labels]:
    for part in dataset.parts:
        labels = dataset.labels(part)
        _add_photos(dataset, labels, part, "")
        yield labels


def _read_list(dataset: Dataset) -> Iterator[Labels]:
    for file in dataset.files:
        labels, sheet = dataset.labels(file, folders=("", "datasets")), file.sheet()
        has_started = False
        for line, (person, *rest) in sheet:
            path = " ".join(rest).replace("\\", "/")
            if is_photo(path) and person[:1] not in "#":
                has_started = True
                # These lists usually hold absolute paths from the machine that made them.
                labels.add(Photo(path, identity=person, other_name="/".join(path.split("/")[-2:])))
            elif is_photo(path) or (has_started and not person.startswith("#")):
                raise sheet.error(line, "expected `class;path`. Mend the row.")
        yield labels


FOLDERS = Format("a folder for each person", _read_folders, gives=("people",))
LOOSE_PHOTOS = Format("photos without labels", _read_loose, gives=("people",))
LIST = Format("a list of classes", _read_list, lambda file: file.name.lower().startswith("cls_"), gives=("people",))
