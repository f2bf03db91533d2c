"""COCO JSON: boxes, keypoints, crowds and attributes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mtcnn_data.core.arrays import batched
from mtcnn_data.core.errors import UserError
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.format import Dataset, Format
from mtcnn_data.sources.json_file import HEAD_BYTES, JsonFile, head, malformed_as_error
from mtcnn_data.sources.keypoints import Keypoints, unlabelled_as_nan
from mtcnn_data.sources.labels import NO_BOX, Box, Labels, Photo, bounding_box, is_true
from mtcnn_data.sources.photo import CROWD, INVALID, SOUND, SPLITS
from mtcnn_data.sources.sheet import plain_id
from mtcnn_data.sources.split_names import split_in

_OWN_KEYS = frozenset(
    ("id", "image_id", "category_id", "bbox", "area", "segmentation", "iscrowd", "ignore", "keypoints", "num_keypoints")
)
_IMAGE_KEYS = frozenset(("id", "file_name", "width", "height", "license", "coco_url", "flickr_url", "date_captured"))


def claims(file: File) -> bool:
    """A list of images alone labels nothing. In a long file, though, the annotations may start far down."""
    text = head(file)
    if file.name.lower().startswith("captions") or ('"caption"' in text and '"bbox"' not in text):
        return False
    has_images = '"images"' in text and '"file_name"' in text and file.size > HEAD_BYTES
    has_annotations = '"annotations"' in text and ('"image_id"' in text or '"images"' in text)
    return text.startswith("{") and (has_images or has_annotations)


def _id(value: Any) -> Any:
    """Tools write one id as 7, 7.0 and "7"."""
    return int(plain_id(value)) if isinstance(value, str) and plain_id(value).isdecimal() else value


def _keypoints(values: Sequence[Any], names: Sequence[str]) -> Keypoints | None:
    has_flags = len(values) != 2 * (len(names) or 5)
    points = unlabelled_as_nan(list(batched(map(float, values), 3 if has_flags else 2)))
    if all(math.isnan(point[0]) for point in points):
        return None
    return dict(zip(names, points, strict=True)) if len(set(names)) == len(points) else points


def _extent(note: Mapping[str, Any]) -> Sequence[float]:
    """An annotation's x y w h: its own, or else its outline's. Keypoints alone get a box when they are settled."""
    if note.get("bbox"):
        try:
            x, y, width, height = map(float, note["bbox"])
        except (TypeError, ValueError):
            raise ValueError(f"image id {note['image_id']} has the bbox {note['bbox']!s:.60}, not 4 numbers") from None
        return x, y, width, height
    outline = note.get("segmentation")
    if isinstance(outline, dict) and isinstance(outline.get("counts"), list):
        left, top, right, bottom = _mask_extent(outline["counts"], height=outline["size"][0])
    elif isinstance(outline, list) and outline:
        left, top, right, bottom = bounding_box(batched((float(value) for ring in outline for value in ring), 2))
    elif note.get("keypoints"):
        return NO_BOX
    else:
        raise KeyError("bbox")
    return left, top, right - left, bottom - top


def _mask_extent(counts: Sequence[int], height: int) -> tuple[float, float, float, float]:
    """The corners of a mask given as the lengths of its runs, which go down the columns and start outside it."""
    ends = np.cumsum(counts)
    last = ends[1::2] - 1
    first = ends[::2][: len(last)]
    if (first // height != last // height).any():
        return first[0] // height, 0, last[-1] // height + 1, height
    return first[0] // height, (first % height).min(), last[-1] // height + 1, (last % height).max() + 1


def _box(note: Mapping[str, Any], category: Mapping[str, Any]) -> Box:
    attributes = None
    if not _OWN_KEYS.issuperset(note):
        attributes = {key: value for key, value in note.items() if key not in _OWN_KEYS}
        if isinstance(attributes.get("attributes"), dict):
            attributes |= attributes.pop("attributes")
    label = str(category.get("name") or note.get("category_id", ""))
    keypoints = _keypoints(note["keypoints"], category.get("keypoints") or ()) if note.get("keypoints") else None
    flaw = INVALID if is_true(note.get("ignore")) else CROWD if is_true(note.get("iscrowd")) else SOUND
    return Box(_extent(note), label, keypoints, flaw, attributes)


def _photo_folders(file: File, beside: str) -> list[str]:
    """instances_train2017.json has its photos in train2017/, and CVAT's instances_default.json in images/default/."""
    named = split_in(file.stem) or split_in(beside)
    names = [file.stem.rpartition("_")[2], *([SPLITS[named.split]] if named else [])]
    return [path for name in names for path in (name, f"images/{name}")]


def _split(image: Mapping[str, Any]) -> str:
    """COCO has no field for it, but people add one."""
    return str(image.get("split") or image.get("subset") or "")


def _further_texts(image: Mapping[str, Any]) -> dict[str, str]:
    fields = {**image, **image["attributes"]} if isinstance(image.get("attributes"), dict) else image
    return {key: value for key, value in fields.items() if key not in _IMAGE_KEYS and isinstance(value, str)}


def _read_file(dataset: Dataset, file: File) -> Labels:
    beside = dataset.folder.relative(file.url).rpartition("/")[0]
    labels = dataset.labels(file, "xywh", folders=[beside, *_photo_folders(file, beside)])
    document = JsonFile(file)
    categories = {_id(category["id"]): category for category in document.items("categories")}
    photos: dict[Any, int] = {}
    fields = []
    for image in document.items("images"):
        if _id(image["id"]) in photos:
            raise UserError(f"{file.url}: two images have the id {image['id']}, so their boxes cannot be told apart.")
        size = float(image.get("width") or 0), float(image.get("height") or 0)
        photos[_id(image["id"])] = labels.add(Photo(str(image["file_name"]), size=size, split=_split(image)))
        fields.append(_further_texts(image))
    names = labels.photo_fields.admit(dict.fromkeys(name for each in fields for name in each))
    labels.photo_fields.append(len(fields), {name: [each.get(name) for each in fields] for name in names})
    for note in document.items("annotations"):
        photo = photos.get(_id(note["image_id"]))
        if photo is None:
            raise UserError(f"{file.url}: annotations refer to image id {note['image_id']}, which is not listed.")
        labels.add_box(photo, _box(note, categories.get(_id(note.get("category_id")), {})))
    if not labels.has_boxes and '"annotations"' not in head(file):
        raise UserError(f"{file.url} lists images, but has no annotations. Move it away, or name the other files.")
    return labels


def read(dataset: Dataset) -> Iterator[Labels]:
    """A box is x y w h. An image without annotations is a photo without faces."""
    for file in dataset.files:
        with malformed_as_error(file, "COCO JSON"):
            labels = _read_file(dataset, file)
        yield labels


FORMAT = Format("COCO", read, claims, (".json",), folders=("annotations", "train", "val", "valid", "test"))
