"""LFW and web photos with five landmarks, from CUHK's FacePoint."""

import re
from collections.abc import Iterator

from mtcnn_data.core.geometry import POINT_COLUMNS
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.photo import Face, Format, Photo, Reading

_LFW_NAME = re.compile(r"lfw_5590/([^/]+)_\d{4}\.\w+$")


def claims(file: File) -> bool:
    return file.name.lower().rpartition(".")[0] in ("trainimagelist", "testimagelist")


def read(reading: Reading) -> Iterator[Photo]:
    find = reading.finder("", "train")
    for file in reading.files:
        sheet = file.sheet()
        split = "test" if file.name.lower().startswith("test") else "train"
        for line, name, cells in sheet.photo_rows(("left", "right", "top", "bottom", *POINT_COLUMNS)):
            left, right, top, bottom, *landmarks = sheet.numbers(line, cells)
            photo = find(name)
            person = photo and _LFW_NAME.search(photo.url)
            face = Face((left, top, right, bottom), landmarks)
            yield Photo(name, photo, [face], split, person[1] if person else "")


FORMAT = Format("facepoint", claims, read, role="landmarks")
