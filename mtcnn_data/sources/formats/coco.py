"""COCO JSON: boxes, and five keypoints where there are any."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from mtcnn_data.core.errors import UserError
from mtcnn_data.io.text import decode
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.formats.yolo import face_classes, five_points
from mtcnn_data.sources.photo import CROWD, SOUND, Face, Format, Photo, Reading, corners


def claims(file: File) -> bool:
    if not file.name.lower().endswith(".json"):
        return False
    text = decode(file.read(), file.url)
    return '"images"' in text and '"annotations"' in text


def _keypoint_order(category: dict[str, Any]) -> list[int] | None:
    """Where the eyes, nose and mouth corners stand among a category's named keypoints."""
    names = [name.lower() for name in category.get("keypoints", [])]
    order = [at for part in ("eye", "nose", "mouth") for at, name in enumerate(names) if part in name]
    return order if len(order) == 5 else None


def _read_file(reading: Reading, file: File) -> Iterator[Photo]:
    document = json.loads(decode(file.read(), file.url))
    categories = {category["id"]: category for category in document.get("categories", [])}
    used = {note.get("category_id") for note in document["annotations"]}
    wanted = face_classes({key: categories.get(key, {}).get("name", "") for key in used}, file.url)
    faces = defaultdict(list)
    for note in document["annotations"]:
        if note.get("category_id") in wanted:
            order = _keypoint_order(categories.get(note.get("category_id"), {}))
            values = [float(value) for value in note.get("keypoints") or []]
            triples = [values[at : at + 3] for at in range(0, len(values), 3)]
            points = five_points([triples[at] for at in order] if order and triples else triples)
            flaw = CROWD if note.get("iscrowd") or note.get("ignore") else SOUND
            faces[str(note["image_id"])].append(Face(corners(*map(float, note["bbox"])), points, flaw))
    split, beside = reading.split_of(file), reading.beside(file)
    named = file.name.rpartition(".")[0].rpartition("_")[2]  # instances_train2017.json -> train2017/
    find = reading.finder(beside, named, f"images/{named}", split, f"images/{split}", "images", "")
    for image in document["images"]:
        yield Photo(image["file_name"], find(image["file_name"]), faces.pop(str(image["id"]), []), split)
    if faces:
        raise UserError(f"{file.url}: annotations refer to image id {next(iter(faces))}, which is not listed.")


def read(reading: Reading) -> Iterator[Photo]:
    for file in reading.files:
        try:
            yield from _read_file(reading, file)
        except UserError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError) as error:
            fault = f"the key {error} is missing" if isinstance(error, KeyError) else error
            raise UserError(f"{file.url} is not COCO JSON: {fault}. Export it again.") from None


FORMAT = Format("", claims, read, folders=("annotations", "train", "val", "valid", "test"), upright=True)
