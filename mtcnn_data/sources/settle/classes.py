"""Which classes are faces."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.sources.class_names import class_key, is_face_class, is_unnamed_class
from mtcnn_data.sources.labels import Labels
from mtcnn_data.sources.photo import CROWD, INVALID, OTHER_CLASS, SOUND

ALL = "all"
FLAG_CLASSES = {"crowd": CROWD, "ignore": INVALID}  # formats without flags mark such boxes by their class
_NAMED_CLASSES = 30


def class_counts(label_files: Sequence[Labels]) -> Counter[str]:
    """The number of boxes in each class, but for FLAG_CLASSES."""
    counts = Counter[str]()
    for labels in label_files:
        if len(labels.classes) == 1:
            continue
        boxes = np.zeros(len(labels.classes), np.int64)
        for rows in labels.boxes.chunks():
            has_box = ~(np.isnan(rows["box"]).all(axis=1) & np.isnan(rows["landmarks"]).all(axis=1))
            boxes += np.bincount(rows["label"][has_box], minlength=len(boxes))
        counts.update(dict(zip(labels.classes, boxes.tolist(), strict=True)))
    for name in FLAG_CLASSES:
        del counts[name]
    return +counts


def _listed(counts: Mapping[str, int]) -> str:
    """The largest classes with their numbers of boxes, as text."""
    largest = sorted(Counter(counts).most_common(_NAMED_CLASSES))
    more = f" and {len(counts) - len(largest):,} more" if len(counts) > len(largest) else ""
    return ", ".join(f"{name or 'no class'} ({count:,})" for name, count in largest) + more


def face_classes(counts: Mapping[str, int], chosen: Sequence[str] | None, place: str) -> set[str]:
    """Decides which of a source's classes are faces.

    Args:
        counts: The number of boxes in each class. Boxes without a class, under "", are always faces, and so
            is a lone class without a name.
        chosen: The user's `--classes`, if any.
        place: The source, for messages.
    """
    named = {name for name in counts if name}
    is_unnamed = len(named) <= 1 and all(map(is_unnamed_class, named))
    if chosen:
        wanted = set(map(class_key, chosen))
        faces = {name for name in named if class_key(name) in wanted or ALL in wanted}
    else:
        faces = set(filter(is_face_class, named))
    if is_unnamed:
        return {"", *named}
    if not faces:
        fault = f"none is among --classes {','.join(chosen)}" if chosen else "none is named `face`"
        raise UserError(
            f"{place} has {'several classes' if len(named) > 1 else 'one class'}, and {fault}: {_listed(counts)}. "
            f"Say which are faces with --classes NAME,NAME or --classes {ALL}."
        )
    return {"", *faces}


def lone_unnamed_classes(label_files: Sequence[Labels]) -> set[str]:
    """A class such as YOLO's `0`, if its files have no other. It is `face` in another format, not a rival of that."""
    unnamed = {name for labels in label_files for name in labels.classes if name and is_unnamed_class(name)}
    holders = [labels.classes.keys() - {"", *FLAG_CLASSES} for labels in label_files if unnamed & labels.classes.keys()]
    return unnamed if len(unnamed) == 1 and all(classes == unnamed for classes in holders) else set()


def class_flaws(names: Sequence[str], faces: set[str]) -> np.ndarray:
    """The flaw that each class gives its boxes: SOUND for faces."""
    return np.array([FLAG_CLASSES.get(name, SOUND if name in faces else OTHER_CLASS) for name in names])


def report_classes(counts: Mapping[str, int], faces: set[str], chosen: Sequence[str] | None, place: str) -> list[str]:
    """Warns of classes that are left out without the user's word, and returns the summary's notes on them all."""
    used = {name: count for name, count in counts.items() if name in faces}
    unused = {name: count for name, count in counts.items() if name not in faces}
    notes = [f"classes used as faces: {_listed(used)}"] if used else []
    if unused:
        why = "--classes does not name them" if chosen else "they are not named `face`"
        notes.append(f"classes left out, since {why}: {_listed(unused)}")
    if unused and not chosen:
        log.warning("%s: leaving out the classes %s. To use any as faces, give --classes.", place, _listed(unused))
    return notes


def check_chosen(chosen: Sequence[str] | None, present: set[str]) -> None:
    """Refuses a class in `--classes` that no source has, since a slip would drop faces."""
    known = {ALL, *map(class_key, present)}
    unknown = [name for name in chosen or () if class_key(name) not in known]
    if unknown:
        held = ", ".join(sorted(present - {""})) or "none"
        raise UserError(f"No box has the class {unknown[0]!r} that --classes names. The classes are: {held}.")
