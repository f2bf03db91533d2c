"""YOLO as Ultralytics has it: data.yaml, and labels/SPLIT/ with a text file for each photo in images/SPLIT/."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml

from mtcnn_data.core.geometry import POINTS
from mtcnn_data.labelling.writer import FLAW_CLASSES, Contents, Face, Writer, WrittenPhoto
from mtcnn_data.sources.photo import INVALID, SOUND
from mtcnn_data.sources.usable import mostly_outside

_DIGITS = 8
_VISIBLE = 2
_FLAGGED = "Crowds and invalid boxes, which YOLO cannot flag, and which are in the classes `crowd` and `ignore`"
_CLIPPED = "Boxes cut to their photos, since YOLO's numbers must lie in 0..1"
_OUTSIDE = "Boxes mostly outside their photos, of which the rest is in the class `ignore`"
_DROPPED = "Boxes left out, since they cover no part of their photos"
_EMPTIED = "Photos that have no box left, and so now mean `no faces`"
_UNMARKED = "Faces without their landmarks, since one of those lies outside the photo"


def _fractions(box: list[float], width: int, height: int) -> list[float]:
    x1, y1, x2, y2 = box
    return [(x1 + x2) / 2 / width, (y1 + y2) / 2 / height, (x2 - x1) / width, (y2 - y1) / height]


def _fit(values: list[float]) -> bool:
    """Ultralytics drops a whole photo for one number outside 0..1."""
    return min(values) >= 0 and max(values) <= 1


def _fitted(face: Face, photo: WrittenPhoto, changes: Counter[str]) -> Face | None:
    """The face as YOLO can hold it, or None. A box may overhang as long as its centre and sides fit."""
    size = (photo.width, photo.height)
    x1, y1, x2, y2 = clipped = [min(max(value, 0), side) for value, side in zip(face.box, size * 2, strict=True)]
    if x2 <= x1 or y2 <= y1:
        changes[_DROPPED] += 1
        return None
    if face.flaw in FLAW_CLASSES:
        changes[_FLAGGED] += 1
    if _fit(_fractions(face.box, *size)):
        return face
    if face.flaw == SOUND and mostly_outside(np.array([face.box]), np.array(size))[0]:
        changes[_OUTSIDE] += 1
        return face._replace(box=clipped, flaw=INVALID)  # once cut, it would pass for a whole face
    changes[_CLIPPED] += 1
    return face._replace(box=clipped)


def _box_text(face: Face, photo: WrittenPhoto) -> str:
    x, y, *sides = _fractions(face.box, photo.width, photo.height)
    # Sides are rounded up, or a face of just the smallest size could come back as too small.
    return " ".join(f"{value:.{_DIGITS}f}" for value in (x, y, *(min(side + 10**-_DIGITS, 1) for side in sides)))


def _keypoint_text(face: Face, photo: WrittenPhoto, changes: Counter[str]) -> str:
    xs = [x / photo.width for x in face.landmarks[::2]]
    ys = [y / photo.height for y in face.landmarks[1::2]]
    if face.landmarks and _fit(xs + ys):
        return "".join(f" {x:.{_DIGITS}f} {y:.{_DIGITS}f} {_VISIBLE}" for x, y in zip(xs, ys, strict=True))
    if face.landmarks:
        changes[_UNMARKED] += 1
    return " 0 0 0" * len(POINTS)


def _write_description(folder: Path, splits: list[str], classes: list[str], has_landmarks: bool) -> None:
    """Ultralytics needs `train` and `val`. Without a `path`, it starts from this file's folder."""
    (folder / "images/train").mkdir(parents=True, exist_ok=True)
    description: dict[str, object] = {"train": "images/train", "val": "images/train"}
    description |= {split: f"images/{split}" for split in splits}
    description |= {"nc": len(classes), "names": dict(enumerate(classes))}
    if has_landmarks:
        description |= {"kpt_shape": [len(POINTS), 3], "flip_idx": [1, 0, 2, 4, 3]}
    (folder / "data.yaml").write_text(yaml.safe_dump(description, sort_keys=False, allow_unicode=True), "utf-8")


def write(folder: Path, contents: Contents, photos: Iterator[WrittenPhoto]) -> list[str]:
    """Landmarks make it a pose dataset. A photo without faces gets an empty file."""
    classes = {name: number for number, name in enumerate(contents.classes)}
    splits: list[str] = []
    changes = Counter[str]()
    for photo in photos:
        if photo.split not in splits:
            splits.append(photo.split)
            (folder / "labels" / photo.split).mkdir(parents=True)
        lines = []
        for face in filter(None, (_fitted(face, photo, changes) for face in photo.faces)):
            keypoints = _keypoint_text(face, photo, changes) if contents.has_landmarks else ""
            number = classes.setdefault(face.label_or_flaw, len(classes))
            lines.append(f"{number} {_box_text(face, photo)}{keypoints}\n")
        if photo.faces and not lines:
            changes[_EMPTIED] += 1
        with open(f"{folder}/labels/{photo.split}/{photo.stem}.txt", "wb") as file:
            file.write("".join(lines).encode())
    _write_description(folder, splits, list(classes), contents.has_landmarks)

    notes = [f"{change}: {count:,}." for change, count in changes.items()]
    if contents.has_identities:
        notes.append("YOLO cannot hold identities. The other formats can.")
    if contents.attributes:
        notes.append(f"YOLO cannot hold further columns: {', '.join(contents.attributes)}.")
    if "val" not in splits:
        notes.append("No photo is in `val`, which Ultralytics needs, so data.yaml names the train photos for it.")
    return notes


WRITER = Writer(write)
