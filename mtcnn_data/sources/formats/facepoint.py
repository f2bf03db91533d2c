"""LFW and web photos with five landmarks, from CUHK's FacePoint."""

import re
from collections.abc import Iterator

from mtcnn_data.core.geometry import POINT_COLUMNS
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.format import Dataset, Format
from mtcnn_data.sources.labels import Labels
from mtcnn_data.sources.photo_list import photo_batches

_LFW_NAME = re.compile(r"lfw_5590/([^/]+)_\d{4}\.\w+$")


def claims(file: File) -> bool:
    """The two lists are known by their names."""
    return file.stem.lower() in ("trainimagelist", "testimagelist")


def _person(image: str) -> str:
    found = _LFW_NAME.search(image)
    return found[1] if found else ""


def read(dataset: Dataset) -> Iterator[Labels]:
    """A row is a path, the box's left, right, top and bottom, and five points."""
    for file in dataset.files:
        labels = dataset.labels(file, "corners", "pixels", ("", "train"))
        labels.identity_of = _person
        split = "test" if file.name.lower().startswith("test") else "train"
        for _, names, numbers in photo_batches(file, ("left", "right", "top", "bottom", *POINT_COLUMNS)):
            photos = labels.add_photos(names, split=[split] * len(names))
            labels.add_boxes(photos, box=numbers[:, [0, 2, 1, 3]], landmarks=numbers[:, 4:])
        yield labels


FORMAT = Format("FacePoint", read, claims, public_name="facepoint", role="landmarks")
