"""Pascal VOC: JPEGImages/, Annotations/ with an XML file for each photo, and ImageSets/Main/SPLIT.txt."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mtcnn_data.labelling.writer import FLAW_CLASSES, Contents, Face, Writer, WrittenPhoto, tidy

_PHOTO_FOLDER = "JPEGImages"
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # not even as character references


def _add_texts(parent: Element, **texts: object) -> None:
    for tag, text in texts.items():
        SubElement(parent, tag).text = _NOT_XML.sub(" ", str(text))


def _add_object(parent: Element, face: Face, photo: WrittenPhoto) -> None:
    x1, y1, x2, y2 = tidy(face.box)
    is_truncated = min(x1, y1) < 0 or x2 > photo.width or y2 > photo.height
    element = SubElement(parent, "object")
    # A `difficult` box is still a face to most tools, and to us. So the class tells a crowd or an invalid box.
    is_difficult = face.flaw in FLAW_CLASSES or face.attributes.get("difficult") == 1
    _add_texts(element, name=face.label_or_flaw, pose="Unspecified")
    _add_texts(element, truncated=int(is_truncated), difficult=int(is_difficult))
    _add_texts(SubElement(element, "bndbox"), xmin=x1, ymin=y1, xmax=x2, ymax=y2)
    if attributes := face.attributes_with_identity:
        listed = SubElement(element, "attributes")
        for name, value in attributes.items():
            _add_texts(SubElement(listed, "attribute"), name=name, value=value)


def _annotation(photo: WrittenPhoto) -> bytes:
    root = Element("annotation")
    _add_texts(root, folder=_PHOTO_FOLDER, filename=photo.name)
    _add_texts(SubElement(root, "size"), width=photo.width, height=photo.height, depth=3)
    _add_texts(root, segmented=0)
    for face in photo.faces:
        _add_object(root, face, photo)
    indent(root)
    return f"{tostring(root, 'unicode')}\n".encode()


def write(folder: Path, contents: Contents, photos: Iterator[WrittenPhoto]) -> list[str]:
    """Identities and users' own columns go into each object's `attributes`, as CVAT has them."""
    (folder / "Annotations").mkdir()
    (folder / "ImageSets/Main").mkdir(parents=True)
    flagged = 0
    for split, group in groupby(photos, lambda photo: photo.split):
        with open(folder / f"ImageSets/Main/{split}.txt", "w", encoding="utf-8") as listing:
            for photo in group:
                with open(f"{folder}/Annotations/{photo.stem}.xml", "wb") as file:
                    file.write(_annotation(photo))
                listing.write(f"{photo.stem}\n")
                flagged += sum(face.flaw in FLAW_CLASSES for face in photo.faces)
    notes = ["VOC cannot hold landmarks. The other formats can."] if contents.has_landmarks else []
    if flagged:
        notes.append(f"Crowds and invalid boxes, as `difficult` in the classes `crowd` and `ignore`: {flagged:,}.")
    return notes


WRITER = Writer(write, _PHOTO_FOLDER, allows_spaces=False)  # many programs split the lists of names at any space
