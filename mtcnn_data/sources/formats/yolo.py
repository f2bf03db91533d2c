"""YOLO: a text file for each photo, with `class cx cy w h` and optional keypoints, all as 0..1."""

from collections.abc import Iterator
from itertools import islice

from mtcnn_data.core.arrays import batched
from mtcnn_data.core.errors import UserError
from mtcnn_data.io.text import decode
from mtcnn_data.sources.folder import File, Folder
from mtcnn_data.sources.format import Dataset, Format
from mtcnn_data.sources.keypoints import unlabelled_as_nan
from mtcnn_data.sources.labels import Box, Labels, Photo
from mtcnn_data.sources.photo import Skip
from mtcnn_data.sources.sheet import is_number

_CLASS_FILES = ("data.yaml", "dataset.yaml", "data.yml", "classes.txt", "labels/classes.txt", "obj.names")


def _label_file(folder: Folder, photo: File) -> File | None:
    path = "/" + folder.relative(photo.url).rpartition(".")[0] + ".txt"
    at = path.lower().rfind("/images/")
    return (at >= 0 and folder.file(f"{path[:at]}/labels/{path[at + 8 :]}"[1:])) or folder.file(path[1:])


def holds(folder: Folder) -> bool:
    """Whether some of the first photos have a label file."""
    places = [place for path in ("images", "train/images") if (place := folder.folder(path))]
    photos = places[0].photos() if places else folder.photos(depth=0) if any(folder.others()) else iter(())
    return any(_label_file(folder, photo) for photo in islice(photos, 200))


def _class_names(dataset: Dataset) -> dict[float, str]:
    import yaml

    file = next(filter(None, map(dataset.folder.file, _CLASS_FILES)), None)
    if file is None:
        return {}
    dataset.used.add(file.id)
    text = decode(file.read(), file.url)
    try:
        names = yaml.safe_load(text)["names"] if "ml" in file.name[-2:] else text.strip().splitlines()
        return dict(names if isinstance(names, dict) else enumerate(names))
    except (yaml.YAMLError, KeyError, TypeError):
        raise UserError(f"{file.url} has no list of class `names` that can be read. Mend it.") from None


def _boxes(file: File, names: dict[float, str]) -> list[Box]:
    sheet, boxes = file.sheet(), list[Box]()
    for line, cells in sheet:
        if cells[0].startswith("#") or not (boxes or is_number(cells[0])):
            continue
        row = sheet.numbers(line, cells)
        if len(row) not in (5, 6, 15, 20) or not all(-0.5 <= value <= 1.5 for value in row[1:5]):
            raise sheet.error(line, "expected `class cx cy w h` as 0..1, with five keypoints or none.")
        keypoints = unlabelled_as_nan(list(batched(row[5:], len(row) // 5 - 1))) if len(row) > 6 else None
        boxes.append(Box(row[1:5], str(names.get(row[0], f"{row[0]:g}")), keypoints))
    return boxes


def read(dataset: Dataset) -> Iterator[Labels]:
    """Every photo in the folder is looked up."""
    names = _class_names(dataset)
    for part in dataset.parts or [dataset.folder]:
        labels = dataset.labels(part, "centres", "fractions")
        for photo in part.photos():
            if file := _label_file(part, photo):
                dataset.used.add(file.id)
                labels.add(Photo(photo, _boxes(file, names)))
            else:
                dataset.skipped.append(Skip(dataset.name, dataset.folder.relative(photo.url), -1, "no label file"))
        yield labels


FORMAT = Format("YOLO", read, lambda file: holds(Folder(file.url.rpartition("/")[0])), (".yaml", ".yml"), holds)
