"""CelebA: in the wild or aligned, as published, as on Kaggle and as torchvision lays it out."""

import sqlite3
from array import array
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from mtcnn_data.core.errors import UserError
from mtcnn_data.images.picture import photo_size
from mtcnn_data.sources.folder import Folder
from mtcnn_data.sources.photo import SPLITS, Face, Format, Photo, Reading, Skip, box_around, corners
from mtcnn_data.sources.scratch import Scratch
from mtcnn_data.sources.sheet import Sheet

BOXES, WILD, ALIGNED = "list_bbox_celeba", "list_landmarks_celeba", "list_landmarks_align_celeba"
PARTITION, IDENTITY = "list_eval_partition", "identity_celeba"
POINTS = [f"{p}_{axis}" for p in ("lefteye", "righteye", "nose", "leftmouth", "rightmouth") for axis in "xy"]
_COLUMNS = {
    BOXES: ["x_1", "y_1", "width", "height"],
    WILD: POINTS,
    ALIGNED: POINTS,
    PARTITION: ["partition"],
    IDENTITY: ["identity"],
}
_PHOTO_FOLDERS = ("img_celeba", "img_align_celeba", "img_align_celeba_png", "images", "")
_ALIGNED_SIZE = (178, 218)


def _stem(name: str) -> str:
    return name.rpartition(".")[0].lower()


def _store(lists: Scratch, kind: str, sheet: Sheet) -> None:
    """Keeps a list's rows by the photo's name."""
    line, name = 0, ""

    def rows() -> Iterator[tuple[str, str, bytes]]:
        nonlocal line, name
        for line, name, cells in sheet.photo_rows(_COLUMNS[kind]):
            values = sheet.numbers(line, cells)
            if kind == PARTITION and values[0] not in (0, 1, 2):
                raise sheet.error(line, "the partition must be 0 (train), 1 (val) or 2 (test).")
            yield _stem(name), name, array("d", values).tobytes()

    same_again = "ON CONFLICT (stem) DO UPDATE SET numbers = NULL WHERE numbers != excluded.numbers"
    try:
        lists.executemany(f"INSERT INTO {kind} VALUES (?, ?, ?) {same_again}", rows())
    except sqlite3.IntegrityError:
        raise sheet.error(line, f"{name} is listed twice, with different values. Remove one row.") from None


def _joined(lists: Scratch, leading: str, kinds: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """Each name of the leading list, and its numbers in each list. Never joined by line number."""
    joins = " ".join(f"LEFT JOIN {kind} USING (stem)" for kind in kinds if kind != leading)
    columns = ", ".join(f"{kind}.numbers" for kind in kinds)
    for name, *rows in lists.execute(f"SELECT {leading}.name, {columns} FROM {leading} {joins} ORDER BY stem"):
        yield name, *[row and array("d", row) for row in rows]


def _photo_folder(reading: Reading, only_aligned: bool) -> tuple[Folder, bool]:
    """Where the photos are, and whether they are the aligned ones."""
    for name in _PHOTO_FOLDERS[only_aligned:]:
        for prefix in (f"Img/{name}/{name}", f"Img/{name}", f"{name}/{name}", name):
            folder = reading.folder.folder(prefix)
            if folder and (sizes := [photo_size(file.location) for file in islice(folder.photos(depth=0), 9)]):
                return folder, sizes.count(_ALIGNED_SIZE) > len(sizes) / 2
    raise UserError(f"{reading.folder.url} has CelebA's lists but no photos. Unpack img_celeba/ there.")


def read(reading: Reading) -> Iterator[Photo]:
    beside = [folder for prefix in ("", *FORMAT.folders) if (folder := reading.folder.folder(prefix))]
    claimed = [file for folder in beside for file in folder.others() if FORMAT.claims(file)]
    files = {_stem(file.name): file for file in claimed + reading.files}
    named = {_stem(file.name) for file in reading.files}
    photos, aligned = _photo_folder(reading, only_aligned=ALIGNED in named and not named & {BOXES, WILD})
    marks = ALIGNED if aligned else WILD
    kinds = (BOXES, marks, PARTITION, IDENTITY)
    lists = Scratch(*(f"{kind} (stem PRIMARY KEY, name, numbers NOT NULL) WITHOUT ROWID" for kind in kinds))
    held = [kind for kind in kinds if kind in files and not (aligned and kind == BOXES)]
    for kind in held:
        _store(lists, kind, files[kind].sheet())
    leading = IDENTITY if reading.need == "people" else BOXES if BOXES in held else marks
    if leading not in held:
        raise UserError(f"{reading.folder.url}: {_lack(reading, aligned)}")
    if BOXES not in held:
        reading.role = "landmarks"
    either = f"(SELECT stem, name FROM {BOXES} UNION ALL SELECT stem, name FROM {marks})"
    lacking = f"SELECT min(name) FROM {either} WHERE stem NOT IN (SELECT stem FROM {leading}) GROUP BY stem"
    reason = "no identity listed" if reading.need == "people" else "no box listed"
    reading.skipped += [Skip(reading.name, name, -1, reason) for (name,) in lists.execute(lacking)]
    for name, box, landmarks, partition, identity in _joined(lists, leading, kinds):
        if PARTITION in held and not partition:
            reading.skipped.append(Skip(reading.name, name, -1, "no partition listed"))
            continue
        box = corners(*box) if box else landmarks and box_around(landmarks)
        split, person = SPLITS[int(partition[0])] if partition else "train", f"{identity[0]:.0f}" if identity else ""
        yield Photo(name, photos.photo(name), [Face(box, landmarks)] if box else [], split, person)


def _lack(reading: Reading, aligned: bool) -> str:
    if reading.need == "people":
        return "identity_CelebA.txt is missing. Put it beside the other lists."
    if aligned:
        return (
            "these are CelebA's aligned 178x218 photos, but its boxes and list_landmarks_celeba.txt describe "
            "the in-the-wild photos. Add img_celeba/, or list_landmarks_align_celeba.txt for landmark crops."
        )
    return "the in-the-wild photos need list_bbox_celeba.txt. Put it beside the other lists."


FORMAT = Format(
    "celeba",
    claims=lambda file: _stem(file.name) in _COLUMNS,
    read=read,
    gives=("boxes", "people"),
    folders=("anno", "eval", "annotations"),
)
