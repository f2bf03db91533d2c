"""COCO JSON: annotations/instances_SPLIT.json, for the photos in images/SPLIT/."""

import json
from collections.abc import Iterable, Iterator
from itertools import count, groupby
from pathlib import Path
from typing import IO

from mtcnn_data.core.geometry import POINTS
from mtcnn_data.labelling.writer import Contents, Face, Writer, WrittenPhoto, tidy
from mtcnn_data.sources.photo import CROWD, INVALID

_VISIBLE = 2


def _categories(contents: Contents) -> list[dict[str, object]]:
    keypoints = {"keypoints": POINTS, "skeleton": []} if contents.has_landmarks else {}
    return [{"id": id, "name": name, "supercategory": "", **keypoints} for id, name in enumerate(contents.classes, 1)]


def _annotation(face: Face, contents: Contents) -> dict[str, object]:
    x1, y1, x2, y2 = face.box
    *bbox, area = tidy([x1, y1, x2 - x1, y2 - y1, max(x2 - x1, 0) * max(y2 - y1, 0)])
    annotation: dict[str, object] = {
        "category_id": contents.classes.index(face.label) + 1,
        "bbox": bbox,
        "area": area,
        "segmentation": [],
        "iscrowd": int(face.flaw in (CROWD, INVALID)),  # the only flag that COCO's evaluation heeds
    }
    if face.flaw == INVALID:
        annotation["ignore"] = 1
    if contents.has_landmarks:
        values = tidy(face.landmarks)
        points = [(x, y, _VISIBLE) for x, y in zip(values[::2], values[1::2], strict=True)]
        annotation["keypoints"] = [value for point in points for value in point] or [0, 0, 0] * len(POINTS)
        annotation["num_keypoints"] = len(points)
    if attributes := face.attributes_with_identity:
        annotation["attributes"] = attributes
    return annotation


def _write_split(file: IO[str], contents: Contents, photos: Iterable[WrittenPhoto], ids: Iterator[int]) -> None:
    """The annotations go straight into the file, so that only the list of images is held in memory."""
    file.write('{"info":{},"licenses":[],\n"categories":' + json.dumps(_categories(contents)) + ',\n"annotations":[')
    images = []
    separator = "\n"
    for photo in photos:
        image_id = next(ids)
        images.append({"id": image_id, "file_name": photo.name, "width": photo.width, "height": photo.height})
        for face in photo.faces:
            file.write(separator + json.dumps({"id": next(ids), "image_id": image_id, **_annotation(face, contents)}))
            separator = ",\n"
    file.write('],\n"images":[\n' + ",\n".join(map(json.dumps, images)) + "]}\n")


def write(folder: Path, contents: Contents, photos: Iterator[WrittenPhoto]) -> list[str]:
    """Identities and users' own columns go into each annotation's `attributes`, as CVAT has them."""
    (folder / "annotations").mkdir()
    ids = count(1)
    for split, group in groupby(photos, lambda photo: photo.split):
        with open(folder / f"annotations/instances_{split}.json", "w", encoding="ascii") as file:
            _write_split(file, contents, group, ids)
    return []


WRITER = Writer(write)
