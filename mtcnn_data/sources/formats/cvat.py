"""CVAT's own XML: "CVAT for images", and "CVAT for video" beside its frames."""

import math
import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from mtcnn_data.core.errors import UserError
from mtcnn_data.sources.folder import NOT_FOUND, File
from mtcnn_data.sources.format import Dataset, Format
from mtcnn_data.sources.formats.shapes import (
    NO_BOXES,
    Corners,
    Marks,
    Point,
    Region,
    boxes_with_keypoints,
    turned_ellipse,
    turned_rectangle,
)
from mtcnn_data.sources.formats.sidecars import head_text
from mtcnn_data.sources.formats.xml_file import malformed_xml_as_error, number, text_of, top_elements
from mtcnn_data.sources.labels import Box, Labels, Photo, bounding_box, is_true
from mtcnn_data.sources.photo import Skip

_ROOT = re.compile(r"<(\w+:)?annotations[\s>].*<(\w+:)?(version|meta|image|track)[\s>]", re.DOTALL | re.IGNORECASE)


def claims(file: File) -> bool:
    """Its root is `annotations`, where Pascal VOC's is `annotation`."""
    return _ROOT.search(head_text(file)) is not None


def _numbers(shape: Element, *names: str) -> list[float]:
    return [number(shape.attrib[name]) for name in names]


def _points(shape: Element) -> list[Point]:
    pairs = (pair.split(",") for pair in shape.attrib["points"].split(";") if pair.strip())
    return [(float(x), float(y)) for x, y in pairs]


def _corners(shape: Element) -> Corners | None:
    """None for a shape that encloses nothing."""
    degrees = number(shape.get("rotation") or "0")
    if shape.tag == "box":
        left, top, right, bottom = _numbers(shape, "xtl", "ytl", "xbr", "ybr")
        return turned_rectangle((left, top, right, bottom), degrees, ((left + right) / 2, (top + bottom) / 2))
    if shape.tag == "ellipse":
        x, y, across, down = _numbers(shape, "cx", "cy", "rx", "ry")
        return turned_ellipse((x, y), (across, down), degrees)
    if shape.tag == "mask":
        left, top, width, height = _numbers(shape, "left", "top", "width", "height")
        return left, top, left + width, top + height
    return bounding_box(_points(shape)) if shape.tag == "polygon" else None


def _joints(skeleton: Element) -> Iterator[tuple[str, Point]]:
    for joint in skeleton.iterfind("points"):
        yield joint.get("label", ""), (math.nan, math.nan) if is_true(joint.get("outside")) else _points(joint)[0]


def _boxes(shapes: Iterable[Element]) -> list[Box] | None:
    """None if the shapes mark something, but give no box."""
    regions: list[Region] = []
    marks: list[Marks] = []
    drawn = [shape for shape in shapes if shape.tag != "tag"]
    for shape in drawn:
        label = shape.get("label", "").strip()
        group = None if shape.get("group_id", "0") == "0" else shape.get("group_id")
        if shape.tag == "skeleton":
            marks.append(Marks(list(_joints(shape)), group, label))
        elif shape.tag == "points":
            points = [(label, point) for point in _points(shape)]
            marks.append(Marks(points, group, label if len(points) > 1 else ""))
        elif corners := _corners(shape):
            own = {each.attrib["name"]: each.text for each in shape.iterfind("attribute")}
            regions.append(Region(Box(corners, label, attributes={"occluded": shape.get("occluded"), **own}), group))
    boxes = boxes_with_keypoints(regions, marks)
    return None if drawn and not boxes else boxes


def _add(dataset: Dataset, labels: Labels, name: str, shapes: Iterable[Element], size: Point, subset: str) -> None:
    """A project's export has its photos in images/SUBSET/, and a task's in images/."""
    boxes = _boxes(shapes)
    if boxes is None:
        dataset.skipped.append(Skip(dataset.name, name, -1, NO_BOXES))
        return
    split = "" if subset.lower() == "default" else subset
    labels.add(Photo(f"{subset}/{name}" if subset else name, boxes, size, split, other_name=name))


def _add_tracks(dataset: Dataset, labels: Labels, tracks: list[Element], size: Point, subset: str) -> None:
    """CVAT writes a track's shape on every frame. Frames without one may never have been looked at."""
    place = f"{dataset.folder.url}/{labels.path}"
    if len({track.get("task_id") for track in tracks}) > 1:
        raise UserError(f'{place} has the tracks of several videos. Export it as "CVAT for images".')
    frames: dict[int, list[Element]] = {}
    for track in tracks:
        for shape in track:
            if "frame" in shape.attrib and not is_true(shape.get("outside")):
                shape.attrib.update(label=track.get("label", ""), group_id=track.get("group_id", "0"))
                frames.setdefault(int(shape.attrib["frame"]), []).append(shape)
    names = {frame: f"frame_{frame:06}" for frame in sorted(frames)}
    if (labels.locator.find(list(names.values())) == NOT_FOUND).all():
        raise UserError(
            f"{place} labels a video, but its frames, such as images/frame_000000.png, are not there. "
            'Export it again with "Save images" on.'
        )
    for frame, name in names.items():
        _add(dataset, labels, name, frames[frame], size, tracks[0].get("subset", subset))


def _read_file(dataset: Dataset, file: File) -> Labels:
    labels = dataset.labels(file, "corners", "pixels")
    tracks: list[Element] = []
    meta = Element("meta")
    for element in top_elements(file):
        if element.tag == "meta":
            meta = element
        elif element.tag == "track":
            tracks.append(element)
        elif element.tag == "image":
            size = number(element.get("width") or "0"), number(element.get("height") or "0")
            subset = element.get("subset", text_of(meta, "*/subset")).strip()
            _add(dataset, labels, element.attrib["name"].strip(), element, size, subset)
    if tracks:
        width, height = (number(text_of(meta, f".//original_size/{side}") or "0") for side in ("width", "height"))
        _add_tracks(dataset, labels, tracks, (width, height), text_of(meta, "*/subset"))
    return labels


def read(dataset: Dataset) -> Iterator[Labels]:
    """An image without shapes is a photo without faces. The subset `default` is no split."""
    for file in dataset.files:
        with malformed_xml_as_error(file, "CVAT's XML"):
            labels = _read_file(dataset, file)
        yield labels


FORMAT = Format("CVAT", read, claims, (".xml",), folders=("annotations",))
