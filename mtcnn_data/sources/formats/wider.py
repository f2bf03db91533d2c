"""WIDER FACE: the official lists, RetinaFace's and SCRFD's with landmarks, and other trainers' one-line lists."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mtcnn_data.core.arrays import batched
from mtcnn_data.images.formats import is_photo
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.format import TEXT_SUFFIXES, Dataset, Format
from mtcnn_data.sources.formats import scrfd
from mtcnn_data.sources.keypoints import NO_LANDMARKS
from mtcnn_data.sources.labels import Labels, Layout
from mtcnn_data.sources.photo import INVALID, SOUND, SPLITS, TRAIN
from mtcnn_data.sources.sheet import Row, Sheet, is_number
from mtcnn_data.sources.split_names import certain_split, split_in

# The one with the most in it comes first. Only train has landmarks, so elsewhere SCRFD's list just lacks the flags.
_TRAIN_SPELLINGS = ("retinaface", "scrfd", "official", "one-line")
_OTHER_SPELLINGS = ("retinaface", "official", "scrfd", "one-line")
_FLAGS = ("blur", "expression", "illumination", "invalid", "occlusion", "pose")
_NO_FLAGS = (-1,) * len(_FLAGS)
_BATCH_PHOTOS = 1024


class _Face(NamedTuple):
    box: Sequence[float]
    landmarks: Sequence[float] = NO_LANDMARKS
    flags: Sequence[float] = _NO_FLAGS


class _Entry(NamedTuple):
    name: str
    faces: list[_Face]


def _spelling(sheet: Sheet) -> str | None:
    rows = [cells for _, cells in sheet.head()]
    for cells, below in pairwise([*rows, [""]]):
        if scrfd.is_header(cells):
            return "scrfd"
        if is_photo(cells[-1]) and cells[0].startswith("#") and len(below) >= 4 and is_number(below[0]):
            return "retinaface"
        if is_photo(cells[-1]) and len(below) == 1 and is_number(below[0]):
            return "official"
        is_named = is_photo(cells[0]) or "/" in cells[0] or "\\" in cells[0]
        if is_named and len(cells) % 4 == 1 and len(cells) > 1 and all(map(is_number, cells[1:])):
            return "one-line"
    return None


def _is_list(file: File) -> bool:
    """Whether a file is spelled as one of WIDER's lists, whatever its name."""
    return file.suffix in TEXT_SUFFIXES and _spelling(file.first_rows()) is not None


def claims(file: File) -> bool:
    """A one-line list looks like many other files, so it must have `wider` in its name."""
    name = file.name.lower()
    if "bbx_gt" in name or "filelist" in name:
        return "bbx_gt" in name
    spelling = _spelling(file.first_rows())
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
        yield _Entry(name, [_Face(row[:4], flags=row[4:] or _NO_FLAGS) for row in rows])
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
                faces.append(_Face(row[:4], points if points and row[6] >= 0 else NO_LANDMARKS))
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
        yield _Entry(name if is_photo(name) else f"{name}.jpg", list(map(_Face, boxes)))


_PARSERS = {"retinaface": _retinaface, "official": _official, "one-line": _one_line}
_LAYOUTS: dict[str, Layout | None] = {"retinaface": "xywh", "official": "xywh", "scrfd": "corners", "one-line": None}


def _split_of(dataset: Dataset, file: File) -> int:
    """By the innermost name that holds a split. That of the dataset's own folder must leave no doubt."""
    for name in reversed(dataset.folder.relative(file.url).split("/")):
        if named := split_in(name):
            return named.split
    return certain_split(dataset.folder.name) or TRAIN


def _with_official_flags(entry: _Entry, official: dict[str, _Entry]) -> _Entry:
    """RetinaFace's list has the official boxes, and landmarks in place of their flags."""
    if entry.name not in official:
        return entry
    flags = {tuple(face.box): face.flags for face in official[entry.name].faces}
    faces = [_Face(face.box, face.landmarks, flags.get(tuple(face.box), _NO_FLAGS)) for face in entry.faces]
    return _Entry(entry.name, faces)


def _add(labels: Labels, entries: list[_Entry], split: str, heeds_invalid: bool) -> None:
    photos = labels.add_photos([entry.name for entry in entries], split=[split] * len(entries))
    faces = [face for entry in entries for face in entry.faces]
    if not faces:
        return
    boxes, landmarks, flags = map(np.array, zip(*faces, strict=True))
    columns = dict(zip(_FLAGS, np.ma.masked_less(flags.clip(-1, 127).astype(np.int8), 0).T, strict=True))
    is_invalid = columns.pop("invalid").filled(0) > 0
    labels.add_boxes(
        np.repeat(photos, [len(entry.faces) for entry in entries]),
        boxes,
        landmarks,
        flaw=np.where(is_invalid & heeds_invalid, INVALID, SOUND),
        attributes=columns,
    )


def _read_split(dataset: Dataset, split: int, lists: dict[str, list[File]]) -> Iterator[Labels]:
    """`lists` holds the split's files by their spelling."""
    best = min(lists, key=(_TRAIN_SPELLINGS if split == TRAIN else _OTHER_SPELLINGS).index)
    with_flags = lists.get("official", []) if best == "retinaface" else []
    for file in {file for files in lists.values() for file in files} - {*lists[best], *with_flags}:
        dataset.files.remove(file)
        dataset.used.add(file.id)
        dataset.notes.append(f"{file.name} is not used, since {lists[best][0].name} holds more")
    dataset.notes.sort()
    official = {entry.name: entry for file in with_flags for entry in _official(file.sheet())}

    images = f"WIDER_{SPLITS[split]}"
    folders = (f"{images}/images", f"{images}/{images}/images", f"../{images}/images")
    our_split = "train" if split == TRAIN else "test"
    first_listed_in: dict[str, File] = {}

    def is_new(name: object, file: File) -> bool:  # a folder may hold one list twice
        return first_listed_in.setdefault(str(name).replace("\\", "/"), file) == file

    for file in lists[best]:
        labels = dataset.labels(file, _LAYOUTS[best], "pixels", folders)
        if best == "scrfd":
            for photo in scrfd.photos(file.sheet()):
                if is_new(photo.name, file):
                    labels.add(photo._replace(split=our_split))
        else:
            entries = (entry for entry in _PARSERS[best](file.sheet()) if is_new(entry.name, file))
            for batch in batched((_with_official_flags(entry, official) for entry in entries), _BATCH_PHOTOS):
                _add(labels, batch, our_split, heeds_invalid=best == "official")
        yield labels


def read(dataset: Dataset) -> Iterator[Labels]:
    """If a split's labels are there in several spellings, the one with landmarks is used. WIDER's val is our test."""
    lists: dict[int, dict[str, list[File]]] = {}
    for file in dataset.files:
        sheet = file.first_rows()
        if (spelling := _spelling(sheet)) is None:
            raise sheet.error(1, "expected a photo's name, its number of faces, and a row for each face.")
        lists.setdefault(_split_of(dataset, file), {}).setdefault(spelling, []).append(file)
    for split, by_spelling in lists.items():
        yield from _read_split(dataset, split, by_spelling)


FORMAT = Format(
    "WIDER FACE",
    read,
    claims,
    claims_named=_is_list,
    public_name="wider",
    role="complete",
    folders=("wider_face_split", "wider_face_split/wider_face_split", "train", "val", "wider_train", "wider_val"),
    companions=r".*(\.mat|filelist\.txt|wider_val\.txt)|(eval_tools|submission_example)/.*|test/label\.txt",
)
