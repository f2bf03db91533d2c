"""COCO JSON: boxes, keypoints, crowds and attributes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mtcnn_data.core.arrays import batched
from mtcnn_data.core.errors import UserError
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.format import Dataset, Format
from mtcnn_data.sources.json_file import HEAD_BYTES, JsonFile, head, malformed_as_error
from mtcnn_data.sources.keypoints import Keypoints, unlabelled_as_nan
from mtcnn_data.sources.labels import Box, Labels, Photo, bounding_box, is_true
from mtcnn_data.sources.photo import CROWD, INVALID, SOUND, SPLITS
from mtcnn_data.sources.split_names import split_in

_OWN_KEYS = frozenset(
    ("id", "image_id", "category_id", "bbox", "area", "segmentation", "iscrowd", "ignore", "keypoints", "num_keypoints")
)


def claims(file: File) -> bool:
    """A list of images alone labels nothing. In a long file, though, the annotations may start far down."""
    text = head(file)
    has_images = '"images"' in text and '"file_name"' in text and file.size > HEAD_BYTES
    has_annotations = '"annotations"' in text and ('"image_id"' in text or '"images"' in text)
    return text.startswith("{") and (has_images or has_annotations)


def _id(value: Any) -> Any:
    """Tools write one id as 7, 7.0 and "7"."""
    return int(value) if isinstance(value, str) and value.isdecimal() else value


def _keypoints(values: Sequence[Any], names: Sequence[str]) -> Keypoints | None:
    points = unlabelled_as_nan(list(batched(map(float, values), 3)))
    if not any(x == x for x, _ in points):
        return None
    return dict(zip(names, points, strict=True)) if len(set(names)) == len(points) else points


def _box(note: Mapping[str, Any], category: Mapping[str, Any]) -> Box:
    if note.get("bbox") or not isinstance(note.get("segmentation"), list):
        x, y, width, height = map(float, note["bbox"])
    else:
        x, y, right, bottom = bounding_box(batched((float(v) for ring in note["segmentation"] for v in ring), 2))
        width, height = right - x, bottom - y
    attributes = {key: note[key] for key in note if key not in _OWN_KEYS} if note.keys() - _OWN_KEYS else {}
    if isinstance(attributes.get("attributes"), dict):
        attributes |= attributes.pop("attributes")
    return Box(
        (x, y, width, height),
        label=str(category.get("name") or note.get("category_id", "")),
        keypoints=_keypoints(note["keypoints"], category.get("keypoints") or ()) if note.get("keypoints") else None,
        flaw=INVALID if is_true(note.get("ignore")) else CROWD if is_true(note.get("iscrowd")) else SOUND,
        attributes=attributes or None,
    )


def _photo_folders(file: File) -> list[str]:
    """instances_train2017.json has its photos in train2017/, and CVAT's instances_default.json in images/default/."""
    named = split_in(file.stem)
    names = [file.stem.rpartition("_")[2], *([SPLITS[named.split]] if named else [])]
    return [path for name in names for path in (name, f"images/{name}")]


def _read_file(dataset: Dataset, file: File) -> Labels:
    beside = dataset.folder.relative(file.url).rpartition("/")[0]
    labels = dataset.labels(file, "xywh", folders=[beside, *_photo_folders(file)])
    document = JsonFile(file)
    categories = {_id(category["id"]): category for category in document.items("categories")}
    photos: dict[Any, int] = {}
    for image in document.items("images"):
        if _id(image["id"]) in photos:
            raise UserError(f"{file.url}: two images have the id {image['id']}, so their boxes cannot be told apart.")
        size = float(image.get("width") or 0), float(image.get("height") or 0)
        photos[_id(image["id"])] = labels.add(Photo(str(image["file_name"]), size=size))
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
