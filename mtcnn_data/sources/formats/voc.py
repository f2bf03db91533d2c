"""Pascal VOC: an XML file for each photo, as LabelImg, VOCdevkit, Roboflow and CVAT have it."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from mtcnn_data.sources.folder import File
from mtcnn_data.sources.format import Dataset, Format
from mtcnn_data.sources.formats.sidecars import Sidecars
from mtcnn_data.sources.formats.xml_file import malformed_xml_as_error, number, text_of, top_elements
from mtcnn_data.sources.labels import Box, Labels, Photo

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = ("difficult", "truncated", "occluded", "pose")
_SAY_NOTHING_MORE = ("labelmap.txt", "ImageSets/Main/trainval.txt", "ImageSets/Main/default.txt")


def _box(element: Element) -> Box:
    """The boxes of an object's `part` elements, such as its hands, are not objects."""
    corners = [text_of(element, f"bndbox/{corner}") for corner in _CORNERS]
    if not all(corners):
        raise ValueError(f"an object has no bndbox with {', '.join(_CORNERS)}")
    attributes = {flag: text for flag in _FLAGS if (text := text_of(element, flag))}
    for attribute in element.iterfind("attributes/attribute"):
        attributes[text_of(attribute, "name")] = text_of(attribute, "value")
    return Box(list(map(number, corners)), text_of(element, "name"), attributes=attributes)


def _parse(file: File) -> Photo:
    with malformed_xml_as_error(file, "Pascal VOC"):
        root = Element("annotation")
        root.extend(list(top_elements(file)))
        if root.find("object") is None and not _FILES.is_label_file(file):
            raise ValueError("its root is not `annotation`")
        width, height = (number(text_of(root, f"size/{side}") or "0") for side in ("width", "height"))
        objects = [*root.iterfind("object"), *root.iterfind("objects/object")]
        return Photo(text_of(root, "filename"), list(map(_box, objects)), (width, height))


_FILES = Sidecars(".xml", re.compile(r"<(\w+:)?annotation[\s>/]", re.IGNORECASE), _parse)


def read(dataset: Dataset) -> Iterator[Labels]:
    """Coordinates are taken as written, though VOC's own count from 1. ImageSets/Main is read as any split lists."""
    dataset.used.update(file.id for file in map(dataset.folder.file, _SAY_NOTHING_MORE) if file)
    return _FILES.read(dataset)


FORMAT = Format("Pascal VOC", read, suffixes=(".xml",), holds=_FILES.holds, claims_named=_FILES.is_label_file)
