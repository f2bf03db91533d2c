"""Label Studio's JSON and JSON-MIN exports: a list of tasks, with regions as percentages of the photo."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from mtcnn_data.images.formats import is_photo
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.format import Dataset, Format
from mtcnn_data.sources.formats.shapes import (
    NO_BOXES,
    Corners,
    Marks,
    Region,
    boxes_with_keypoints,
    turned_ellipse,
    turned_rectangle,
)
from mtcnn_data.sources.json_file import JsonFile, head, malformed_as_error
from mtcnn_data.sources.labels import Box, Labels, Photo, bounding_box, is_true
from mtcnn_data.sources.photo import Skip

Json = Mapping[str, Any]
_FULL = re.compile(r'"(annotations|completions)"\s*:\s*\[')
_UPLOAD = re.compile(r"(/data/)?upload/(\d+/)?")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_GEOMETRY = ("x", "y", "width", "height", "radiusX", "radiusY", "rotation", "points", "rle")
_NOT_ANNOTATED = "task without an annotation"


@dataclass
class _Shape:
    """A region, gathered from the results that share its id."""

    value: dict[str, Any] = field(default_factory=dict)
    parent: Hashable = None
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """The first of its `rectanglelabels`, `labels` or the like."""
        names = [name for key, listed in self.value.items() if key.endswith("labels") for name in listed or ()]
        return str(names[0]).strip() if names else ""


class _Annotation(NamedTuple):
    """One person's labels of one photo."""

    rank: tuple[bool, str]  # ground truth beats all others, and then the latest wins
    photo: Photo | None  # None if its shapes give no box


def claims(file: File) -> bool:
    """JSON-MIN has no `annotations`, but each of its regions states the photo's size."""
    text = head(file)
    is_full = _FULL.search(text) is not None and ('"data"' in text or '"from_name"' in text)
    return not text.startswith("{") and (is_full or '"original_width"' in text)


def _photo_name(data: Json) -> str:
    """The task's photo, without the address that Label Studio serves it at."""
    for text in (value for value in (data.get("image"), *data.values()) if isinstance(value, str)):
        if "/local-files" in text and (served := parse_qs(urlsplit(text).query).get("d")):
            return served[0]
        path = unquote(urlsplit(text).path) if "://" in text else text
        if upload := _UPLOAD.match(path):
            return unquote(path[upload.end() :])
        if is_photo(path):
            return text
    raise ValueError("a task names no photo")


def _corners(value: Json) -> Corners:
    """As 0..1. A rectangle turns about its top left corner, and an ellipse about its centre, both in pixels."""
    if "points" in value:
        return bounding_box((float(x) / 100, float(y) / 100) for x, y in value["points"])
    degrees = float(value.get("rotation") or 0)
    aspect = max(float(value["original_width"]), 1) / max(float(value["original_height"]), 1) if degrees else 1
    x, y = float(value["x"]) * aspect, float(value["y"])
    if "radiusX" in value:
        corners = turned_ellipse((x, y), (float(value["radiusX"]) * aspect, float(value["radiusY"])), degrees)
    else:
        far_x, far_y = x + float(value["width"]) * aspect, y + float(value["height"])
        corners = turned_rectangle(bounding_box([(x, y), (far_x, far_y)]), degrees, (x, y))
    left, top, right, bottom = corners
    return left / aspect / 100, top / 100, right / aspect / 100, bottom / 100


def _photo(name: str, shapes: Mapping[Hashable, _Shape], data: Json) -> Photo | None:
    """Choices that belong to no region, and the task's further `data`, are attributes of every box."""
    shared = {key: value for key, value in data.items() if isinstance(value, str | int | float)}
    shared = {key: value for key, value in shared.items() if key != "image" and not is_photo(str(value))}
    split = str(shared.pop("split", "") or shared.pop("subset", ""))
    drawn = {id: shape for id, shape in shapes.items() if shape.value.keys() & {"x", "points", "rle"}}
    shared |= {key: value for id in shapes if id not in drawn for key, value in shapes[id].attributes.items()}
    regions: list[Region] = []
    marks: list[Marks] = []
    size = 0.0, 0.0
    for id, shape in drawn.items():
        value = shape.value
        size = float(value.get("original_width") or 0), float(value.get("original_height") or 0)
        if "rle" in value:  # a brush mask
            return None
        if value.keys() & {"height", "radiusX", "points"}:
            regions.append(Region(Box(_corners(value), shape.label, attributes=shared | shape.attributes), id))
        else:
            marks.append(Marks([(shape.label, (float(value["x"]) / 100, float(value["y"]) / 100))], shape.parent))
    boxes = boxes_with_keypoints(regions, marks)
    return None if boxes is None else Photo(name, boxes, size, split)


def _shapes(results: list[Json]) -> dict[Hashable, _Shape]:
    shapes: dict[Hashable, _Shape] = {}
    for at, result in enumerate(results):
        if "value" not in result:  # a relation
            continue
        shape, kind = shapes.setdefault(result.get("id", at), _Shape()), result.get("type")
        shape.value |= result["value"] | {key: result[key] for key in result if key.startswith("original_")}
        shape.parent = result.get("parentID") or shape.parent
        if kind in ("choices", "textarea", "rating", "number"):
            answer = result["value"]["text" if kind == "textarea" else kind]
            shape.attributes[result["from_name"]] = ", ".join(answer) if isinstance(answer, list) else answer
    return shapes


def _minimal_shapes(row: Json) -> dict[Hashable, _Shape]:
    """JSON-MIN drops the ids, so a region and its separate `labels` are matched by their geometry."""
    shapes: dict[Hashable, _Shape] = {}
    for value in (value for values in row.values() if isinstance(values, list) for value in values):
        if isinstance(value, dict):
            shapes.setdefault(str([value.get(key) for key in _GEOMETRY]), _Shape()).value.update(value)
    return shapes


def _annotations(name: str, task: Json) -> Iterator[_Annotation]:
    """Predictions are not labels. In JSON-MIN, a row without regions may be a task that was skipped."""
    if "data" not in task:
        if shapes := _minimal_shapes(task):
            # Its other columns mix the task's data with choices whose region is no longer known.
            data = {key: task[key] for key in ("split", "subset") if key in task}
            yield _Annotation((False, str(task.get("updated_at") or "")), _photo(name, shapes, data))
        return
    for annotation in task.get("annotations") or task.get("completions") or ():
        if not (is_true(annotation.get("was_cancelled")) or is_true(annotation.get("skipped"))):
            rank = is_true(annotation.get("ground_truth")), str(annotation.get("updated_at") or "")
            yield _Annotation(rank, _photo(name, _shapes(annotation["result"]), task["data"]))


def _read_file(dataset: Dataset, file: File) -> Labels:
    best: dict[str, _Annotation | None] = {}
    repeated: set[str] = set()
    for task in JsonFile(file).items():
        name = _photo_name(task.get("data", task))
        best.setdefault(name, None)
        for annotation in _annotations(name, task):
            if earlier := best[name]:
                repeated.add(name)
            if not earlier or annotation.rank >= earlier.rank:
                best[name] = annotation
    if repeated:
        dataset.notes.append(
            f"{file.name}: {len(repeated):,} photos have several annotations; the ground truth is used, or the latest"
        )

    labels = dataset.labels(file, "corners", "fractions")
    originals = Counter(_UPLOAD_PREFIX.sub("", name) for name in best)
    for name, chosen in best.items():
        if chosen and chosen.photo:
            original = _UPLOAD_PREFIX.sub("", name)  # two uploads of one name may be different photos
            labels.add(chosen.photo._replace(other_name=original if originals[original] == 1 else ""))
        else:
            dataset.skipped.append(Skip(dataset.name, name, -1, NO_BOXES if chosen else _NOT_ANNOTATED))
    return labels


def read(dataset: Dataset) -> Iterator[Labels]:
    """A submitted annotation without regions is a photo without faces. A task without one is left out."""
    for file in dataset.files:
        with malformed_as_error(file, "Label Studio's JSON"):
            labels = _read_file(dataset, file)
        yield labels


FORMAT = Format("Label Studio", read, claims, (".json",), folders=("annotations",))
