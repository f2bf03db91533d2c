"""WIDER FACE: the official lists, RetinaFace's with landmarks, and the one-line lists of other trainers."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mtcnn_data.core.arrays import batched
from mtcnn_data.images.formats import is_photo
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.format import TEXT_SUFFIXES, Dataset, Format
from mtcnn_data.sources.keypoints import NO_LANDMARKS
from mtcnn_data.sources.labels import Labels
from mtcnn_data.sources.photo import INVALID, SOUND, SPLITS, TRAIN
from mtcnn_data.sources.sheet import Row, Sheet, is_number
from mtcnn_data.sources.split_names import split_in

_SPELLINGS = ("retinaface", "official", "one-line")  # the one with the most in it first
_FLAGS = ("blur", "expression", "illumination", "invalid", "occlusion", "pose")
_NO_FLAGS = (-1,) * len(_FLAGS)


class _Entry(NamedTuple):
    name: str
    faces: list[list[float]]  # each is a box, ten landmark values and the six flags


def _spelling(sheet: Sheet) -> str | None:
    rows = [cells for _, cells in sheet.head()]
    for cells, below in pairwise([*rows, [""]]):
        if is_photo(cells[-1]) and cells[0].startswith("#") and len(below) >= 4 and is_number(below[0]):
            return "retinaface"
        if is_photo(cells[-1]) and len(below) == 1 and is_number(below[0]):
            return "official"
        is_named = is_photo(cells[0]) or "/" in cells[0] or "\\" in cells[0]
        if is_named and len(cells) % 4 == 1 and len(cells) > 1 and all(map(is_number, cells[1:])):
            return "one-line"
    return None


def is_list(file: File) -> bool:
    """Whether a file is spelled as one of WIDER's lists, whatever its name."""
    return file.suffix in TEXT_SUFFIXES and _spelling(file.sheet()) is not None


def claims(file: File) -> bool:
    """A one-line list looks like many other files, so it must have `wider` in its name."""
    name = file.name.lower()
    if "bbx_gt" in name or "filelist" in name:
        return "bbx_gt" in name
    spelling = _spelling(file.sheet())
    return spelling is not None and ("wider" in name or spelling != "one-line")


def _blocks(sheet: Sheet, commented: bool) -> Iterator[tuple[int, str, list[Row]]]:
    """Each row that names a photo, as a comment or not, with the rows below it."""
    block: tuple[int, str, list[Row]] | None = None
    for line, cells in sheet:
        is_comment = cells[0].startswith("#")
        if is_comment == commented and is_photo(cells[-1]):
            if block:
                yield block
            block = line, " ".join(cells).lstrip("# "), []
        elif block and not is_comment:
            block[2].append((line, cells))
    if block:
        yield block


def _official(sheet: Sheet) -> Iterator[_Entry]:
    miscounted = None
    for first, name, block in _blocks(sheet, commented=False):
        rows: list[list[float]] = []
        for line, cells in block:
            if len(cells) not in ((4, 10) if rows else (1,)):
                expected = "x y w h and six flags" if rows else "the number of faces"
                raise sheet.error(line, f"expected {expected}. Mend the row.")
            rows.append(sheet.numbers(line, cells))
        if not rows or (len(rows) == 1 and rows[0][0] != 0):
            raise sheet.error(first, f"{name} lacks its count or its faces. Is the file cut short?")
        (stated,), *rows = rows
        if len(rows) == 1 and not any(rows[0][:4]):  # how the lists spell a photo without faces
            rows = []
        elif stated != len(rows):
            miscounted = miscounted or (int(stated), len(rows))
        yield _Entry(name, [[*row[:4], *NO_LANDMARKS, *(row[4:] or _NO_FLAGS)] for row in rows])
    if miscounted:
        sheet.check_count(*miscounted)


def _retinaface(sheet: Sheet) -> Iterator[_Entry]:
    for _, name, block in _blocks(sheet, commented=True):
        faces = []
        for line, cells in block:
            if len(cells) not in (4, 19, 20):
                raise sheet.error(line, "expected x y w h, alone or with five x y flag triples. Mend the row.")
            row = sheet.numbers(line, cells)
            points = [value for at in range(4, len(row) - 2, 3) for value in row[at : at + 2]]
            if any(row[:4]):
                faces.append([*row[:4], *(points if points and row[6] >= 0 else NO_LANDMARKS), *_NO_FLAGS])
        yield _Entry(name, faces)


def _one_line(sheet: Sheet) -> Iterator[_Entry]:
    has_started = False
    for line, (name, *cells) in sheet:
        if name.startswith("#") or not (has_started or is_photo(name) or (cells and all(map(is_number, cells)))):
            continue
        if len(cells) % 4:
            raise sheet.error(line, "expected a photo's name and four numbers a face. Mend the row.")
        has_started = True
        boxes = [box for box in batched(sheet.numbers(line, cells), 4) if any(box)]
        yield _Entry(name if is_photo(name) else f"{name}.jpg", [[*box, *NO_LANDMARKS, *_NO_FLAGS] for box in boxes])


_PARSERS = {"retinaface": _retinaface, "official": _official, "one-line": _one_line}


def _split_of(dataset: Dataset, file: File) -> int:
    names = [dataset.folder.name, *dataset.folder.relative(file.url).split("/")]
    named = [found for at, name in enumerate(names) if (found := split_in(name)) and (at or found.is_certain)]
    return named[-1].split if named else TRAIN


def _with_official_flags(entry: _Entry, official: dict[str, _Entry]) -> _Entry:
    """RetinaFace's list has the official boxes, and landmarks in place of their flags."""
    flags = {tuple(face[:4]): face[14:] for face in official[entry.name].faces} if entry.name in official else {}
    return _Entry(entry.name, [[*face[:14], *flags.get(tuple(face[:4]), _NO_FLAGS)] for face in entry.faces])


def _add(labels: Labels, entries: list[_Entry], split: str, heeds_invalid: bool) -> None:
    photos = labels.add_photos([entry.name for entry in entries], split=[split] * len(entries))
    faces = np.array([face for entry in entries for face in entry.faces]).reshape(-1, 14 + len(_FLAGS))
    flags = dict(zip(_FLAGS, np.ma.masked_less(faces[:, 14:].clip(-1, 127).astype(np.int8), 0).T, strict=True))
    is_invalid = flags.pop("invalid").filled(0) > 0
    labels.add_boxes(
        np.repeat(photos, [len(entry.faces) for entry in entries]),
        box=faces[:, :4],
        landmarks=faces[:, 4:14],
        flaw=np.where(is_invalid & heeds_invalid, INVALID, SOUND),
        attributes=flags,
    )


def read(dataset: Dataset) -> Iterator[Labels]:
    """If a split's labels are there in several spellings, the one with landmarks is used. WIDER's val is our test."""
    lists: dict[int, dict[str, list[File]]] = {}
    for file in dataset.files:
        sheet = file.sheet()
        if (spelling := _spelling(sheet)) is None:
            raise sheet.error(1, "expected a photo's name, its number of faces, and a row for each face.")
        lists.setdefault(_split_of(dataset, file), {}).setdefault(spelling, []).append(file)
    for split, by_spelling in lists.items():
        best = min(by_spelling, key=_SPELLINGS.index)
        flagged = by_spelling.get("official", []) if best == "retinaface" else []
        official = {entry.name: entry for file in flagged for entry in _official(file.sheet())}
        for file in (file for files in by_spelling.values() for file in files):
            if file not in by_spelling[best] + flagged:
                dataset.files.remove(file)
                dataset.used.add(file.id)
                dataset.notes.append(f"{file.name} is not used, since {by_spelling[best][0].name} holds more")
        seen: set[str] = set()  # a folder may hold one list twice
        images = f"WIDER_{SPLITS[split]}"
        for file in by_spelling[best]:
            folders = (f"{images}/images", f"{images}/{images}/images", f"../{images}/images")
            labels = dataset.labels(file, None if best == "one-line" else "xywh", "pixels", folders)
            earlier = set(seen)
            for batch in batched(_PARSERS[best](file.sheet()), 1024):
                names = [entry.name.replace("\\", "/") for entry in batch]
                entries = [entry for entry, name in zip(batch, names, strict=True) if name not in earlier]
                entries = [_with_official_flags(entry, official) for entry in entries] if official else entries
                seen.update(names)
                _add(labels, entries, "train" if split == TRAIN else "test", heeds_invalid=best == "official")
            yield labels


FORMAT = Format(
    "WIDER FACE",
    read,
    claims,
    public_name="wider",
    role="complete",
    folders=("wider_face_split", "wider_face_split/wider_face_split", "train", "val", "wider_train", "wider_val"),
)
