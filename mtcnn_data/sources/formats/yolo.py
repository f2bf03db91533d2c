"""YOLO: a text file for each photo, with `class cx cy w h` and optional keypoints, all as 0..1."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from mtcnn_data.core.errors import UserError
from mtcnn_data.images.picture import photo_size
from mtcnn_data.io.text import decode
from mtcnn_data.sources.folder import File, Folder
from mtcnn_data.sources.photo import Face, Format, Photo, Reading, Skip, corners
from mtcnn_data.sources.sheet import is_number

_CLASS_FILES = ("data.yaml", "dataset.yaml", "data.yml", "classes.txt", "labels/classes.txt", "obj.names")


def face_classes(names: Mapping[Any, str], place: str) -> set[Any]:
    """Which of the classes in use are faces."""
    faces = {key for key, name in names.items() if "face" in str(name).lower()}
    if not faces and len(names) > 1:
        raise UserError(f"{place} has several classes, and none is named `face`. Name the one that is.")
    return faces or set(names)


def five_points(points: Sequence[Sequence[float]]) -> list[float] | None:
    """Eyes, nose and mouth corners, each as x, y and perhaps a flag, with "left" as the picture's left."""
    if len(points) != 5 or any(min(point[:2]) < 0 or 0 in point[2:] or not any(point) for point in points):
        return None
    eye, other_eye, nose, corner, other_corner = (point[:2] for point in points)
    down = [corner[axis] + other_corner[axis] - eye[axis] - other_eye[axis] for axis in (0, 1)]
    if (other_eye[0] - eye[0]) * down[1] < (other_eye[1] - eye[1]) * down[0]:  # labelled by the person's left
        eye, other_eye, corner, other_corner = other_eye, eye, other_corner, corner
    return [*eye, *other_eye, *nose, *corner, *other_corner]


def _labels(folder: Folder, photo: File) -> File | None:
    path = "/" + folder.relative(photo.url).rpartition(".")[0] + ".txt"
    at = path.lower().rfind("/images/")
    return (at >= 0 and folder.file(f"{path[:at]}/labels/{path[at + 8 :]}"[1:])) or folder.file(path[1:])


def holds_labels(folder: Folder) -> bool:
    places = [place for path in ("images", "train/images") if (place := folder.folder(path))]
    photos = places[0].photos() if places else folder.photos(depth=0)
    return any(_labels(folder, photo) for photo in islice(photos, 200))


def _class_names(folder: Folder) -> dict[float, str]:
    import yaml

    file = next(filter(None, map(folder.file, _CLASS_FILES)), None)
    if file is None:
        return {}
    text = decode(file.read(), file.url)
    try:
        names = yaml.safe_load(text)["names"] if "ml" in file.name[-2:] else text.strip().splitlines()
        return dict(names if isinstance(names, dict) else enumerate(names))
    except (yaml.YAMLError, KeyError, TypeError):
        raise UserError(f"{file.url} has no list of class `names` that can be read. Mend it.") from None


def _rows(file: File) -> list[list[float]]:
    sheet, rows = file.sheet(), list[list[float]]()
    for line, cells in sheet:
        if cells[0].startswith("#") or not (rows or is_number(cells[0])):
            continue
        row = sheet.numbers(line, cells)
        if len(row) not in (5, 6, 15, 20) or not all(-0.5 <= value <= 1.5 for value in row[1:5]):
            raise sheet.error(line, "expected `class cx cy w h` as 0..1, with five keypoints or none.")
        rows.append(row)
    return rows


def _face(row: list[float], width: int, height: int) -> Face:
    _, cx, cy, w, h, *rest = row
    step = max(len(rest) // 5, 2)
    points = [
        [rest[at] * width, rest[at + 1] * height, *rest[at + 2 : at + step]] for at in range(0, len(rest) - 1, step)
    ]
    return Face(corners((cx - w / 2) * width, (cy - h / 2) * height, w * width, h * height), five_points(points))


def read(reading: Reading) -> Iterator[Photo]:
    names, place = _class_names(reading.folder), f"{reading.folder.url} (see classes.txt or data.yaml)"
    wanted = face_classes(names, place)
    for photo in reading.folder.photos():
        if not (labels := _labels(reading.folder, photo)):
            reading.skipped.append(Skip(reading.name, reading.folder.relative(photo.url), -1, "no label file"))
            continue
        rows = _rows(labels)
        if unnamed := {row[0]: "" for row in rows if row[0] not in names}:
            wanted = face_classes(names := names | unnamed, place)
        size = photo_size(photo.location, upright=True) or (0, 0)
        split = reading.split_of(photo._replace(url=photo.url.rpartition("/")[0] + "/"))
        yield Photo(photo.name, photo, [_face(row, *size) for row in rows if row[0] in wanted], split)


FORMAT = Format("", lambda file: False, read, upright=True)
