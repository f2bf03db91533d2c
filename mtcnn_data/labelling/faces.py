"""From a source's columns to the plain records that writers take."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mtcnn_data.labelling.writer import DIGITS, Contents, Face, Value
from mtcnn_data.sources.columns import BOX, FLAW, LANDMARKS, AnnotatedPhotos
from mtcnn_data.sources.photo import INVALID, OTHER_CLASS, OUT_OF_RANGE
from mtcnn_data.sources.settle.faces import CLASS_COLUMN
from mtcnn_data.sources.settled import Source, attribute_types

FACE = "face"  # the class of a source that has only one


class PhotoLabels(NamedTuple):
    """One photo's labels, as in `WrittenPhoto`."""

    faces: list[Face]
    identity: str
    attributes: dict[str, Value]


def class_names(photos: AnnotatedPhotos) -> list[str]:
    """Each face's class."""
    count = len(photos.faces)
    stated = photos.attributes[CLASS_COLUMN][:count].to_pylist() if CLASS_COLUMN in photos.attributes else [""] * count
    return [str(name or FACE) for name in stated]


def contents_of(sources: Sequence[Source], landmarks: bool) -> tuple[Contents, int]:
    """What the sources hold, and how many of their boxes have coordinates that are out of range."""
    face_classes, other_classes = Counter[str](), Counter[str]()
    has_landmarks, out_of_range = False, 0
    for source in sources:
        for _, photos in source.batches(source.sample(0)):
            labels, flaws = np.array(class_names(photos), object), photos.faces[:, FLAW]
            face_classes.update(labels[flaws != OTHER_CLASS].tolist())
            other_classes.update(labels[flaws == OTHER_CLASS].tolist())
            has_landmarks |= bool(np.isfinite(photos.faces[:, LANDMARKS.start]).any())
            out_of_range += int((flaws == OUT_OF_RANGE).sum())
    contents = Contents(
        face_classes=sorted(face_classes) or [FACE],
        other_classes=sorted(other_classes.keys() - face_classes.keys()),
        has_landmarks=has_landmarks and landmarks,
        has_identities=any(len(source.people) > 1 for source in sources),
        attributes=[name for name in attribute_types(sources) if name != CLASS_COLUMN],
    )
    return contents, out_of_range


def _attribute_rows(photos: AnnotatedPhotos) -> list[dict[str, Value]]:
    """The values of the user's own columns, for each face and then each photo."""
    rows: list[dict[str, Value]] = [{} for _ in range(len(photos.faces) + len(photos))]
    for name, column in photos.attributes.items():
        for row, value in zip(rows, column.to_pylist(), strict=True) if name != CLASS_COLUMN else ():
            if value is not None and not (isinstance(value, float) and not math.isfinite(value)):
                row[name] = value
    return rows


def photo_labels(photos: AnnotatedPhotos, contents: Contents) -> Iterator[PhotoLabels]:
    """The labels of each photo of a batch."""
    attributes = _attribute_rows(photos)
    faces = []
    columns = zip(
        photos.faces.round(DIGITS).tolist(),
        class_names(photos),
        photos.face_identity.tolist(),
        attributes,
        strict=False,
    )
    for row, label, identity, own in columns:
        landmarks = row[LANDMARKS] if contents.has_landmarks and math.isfinite(row[LANDMARKS.start]) else []
        flaw = int(row[FLAW])
        # The first stays as an empty box, or its photo might come back as one without faces. The second has a class
        # that another source uses for faces.
        if flaw == OUT_OF_RANGE or (flaw == OTHER_CLASS and label in contents.face_classes):
            flaw = INVALID
        faces.append(Face(row[BOX], landmarks, label, flaw, identity, own))
    for at, (first, count) in enumerate(zip(photos.first.tolist(), photos.count.tolist(), strict=True)):
        yield PhotoLabels(faces[first : first + count], photos.identity[at], attributes[len(faces) + at])
