"""CelebA: in the wild or aligned, as published, as on Kaggle and as torchvision lays it out."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mtcnn_data.core import arrow
from mtcnn_data.core.arrays import TEXT, Lookup, hashes, slices
from mtcnn_data.core.errors import UserError
from mtcnn_data.sources.folder import File, Folder
from mtcnn_data.sources.format import Dataset, Format
from mtcnn_data.sources.labels import BATCH_ROWS, Labels
from mtcnn_data.sources.photo import SPLITS, Skip
from mtcnn_data.sources.photo_list import photo_batches
from mtcnn_data.sources.sheet import NAME_COLUMNS, Sheet, column_key, is_number

BOXES, WILD, ALIGNED = "list_bbox_celeba", "list_landmarks_celeba", "list_landmarks_align_celeba"
PARTITION, IDENTITY, ATTRIBUTES = "list_eval_partition", "identity_celeba", "list_attr_celeba"
POINTS = [f"{p}_{axis}" for p in ("lefteye", "righteye", "nose", "leftmouth", "rightmouth") for axis in "xy"]
_COLUMNS = {
    BOXES: ["x_1", "y_1", "width", "height"],
    WILD: POINTS,
    ALIGNED: POINTS,
    PARTITION: ["partition"],
    IDENTITY: ["identity"],
    ATTRIBUTES: [],  # as its header names them
}
_PHOTO_FOLDERS = ("img_celeba", "img_align_celeba", "img_align_celeba_png", "images", "")
_ALIGNED_SIZE = (178, 218)


class _List(NamedTuple):
    """The N rows of one of CelebA's lists."""

    columns: list[str]
    names: np.ndarray
    keys: np.ndarray  # by which lists are joined: a hash of the name without its suffix
    values: np.ndarray  # (N, len(columns))


class _Joined(NamedTuple):
    """A list's values, and its row for each of the dataset's photos, or -1."""

    columns: list[str]
    values: np.ndarray
    rows: np.ndarray

    def numbers(self, photos: np.ndarray) -> np.ndarray:
        rows = self.rows[photos]
        return np.where(rows[:, None] >= 0, self.values[rows], np.nan)


def _read_list(file: File, like: _List | None) -> _List:
    """Each photo comes once. If the list has the same names as `like`, as it usually does, it shares its `keys`."""
    kind, sheet = file.stem.lower(), file.first_rows()
    columns = _COLUMNS[kind] or _attribute_names(sheet)
    batches = [
        (np.array(lines, np.int32), np.array(names, TEXT), _narrowed(numbers > 0 if kind == ATTRIBUTES else numbers))
        for lines, names, numbers in photo_batches(file, columns)
    ]
    lines, names, values = map(np.concatenate, zip(*batches, strict=True))
    del batches
    if kind == PARTITION and not (is_split := np.isin(values[:, 0], (0, 1, 2))).all():
        raise sheet.error(lines[is_split.argmin()], "the partition must be 0 (train), 1 (val) or 2 (test).")
    if like and np.array_equal(names, like.names):
        return _List(columns, like.names, like.keys, values)

    keys = hashes(name.rpartition(".")[0].lower() for name in names)
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    if len(first) == len(keys):
        return _List(columns, names, keys, values)
    if (differs := (values != values[first[inverse]]).any(axis=1)).any():
        row = differs.argmax()
        raise sheet.error(lines[row], f"{names[row]} is listed twice, with different values. Remove one row.")
    return _List(columns, names[first], keys[first], values[first])


def _narrowed(numbers: np.ndarray) -> np.ndarray:
    """In the smallest type that holds them all exactly, since the lists stay in memory until they are joined."""
    with np.errstate(invalid="ignore"):
        narrow = (numbers.astype(kind) for kind in (np.int8, np.int16, np.int32))
        return next((each for each in narrow if (each == numbers).all()), numbers)


def _join(other: _List, leading: _List) -> _Joined:
    """By the photo's name, never by line number."""
    is_alike = other.keys is leading.keys
    rows = np.arange(len(leading.keys)) if is_alike else Lookup(other.keys).find(leading.keys)[0]
    return _Joined(other.columns, other.values, rows.astype(np.int32))


def _attribute_names(sheet: Sheet) -> list[str]:
    rows = [cells for _, cells in sheet.head()]
    header = max((cells for cells in rows if not is_number(cells[-1])), key=len, default=[])
    if not header:
        raise sheet.error(1, "expected a header that names the attributes.")
    return [name for name in header if name and column_key(name) not in NAME_COLUMNS]


def _photo_folder(dataset: Dataset, only_aligned: bool) -> tuple[Folder, bool]:
    """Where the photos are, and whether they are the aligned ones. Kaggle has those under the wild ones' name."""
    for name in _PHOTO_FOLDERS[1:] if only_aligned else _PHOTO_FOLDERS:
        for path in (f"Img/{name}/{name}", f"Img/{name}", f"{name}/{name}", name):
            folder = dataset.folder.folder(path)
            if folder and folder.photo_ids:
                sizes = [dataset.photo_size(folder.table.file(id)) for id in folder.photo_ids[:9]]
                return folder, sizes.count(_ALIGNED_SIZE) > len(sizes) / 2 if any(sizes) else "align" in name
    raise UserError(f"{dataset.folder.url} has CelebA's lists but no photos. Unpack img_celeba/ there.")


def _choose_lists(dataset: Dataset) -> tuple[dict[str, File], Folder, bool]:
    """The lists that fit the photos, by kind, whichever of them was named; and `_photo_folder`'s answer."""
    beside = filter(None, map(dataset.folder.folder, ("", *FORMAT.folders)))
    claimed = [file for folder in beside for file in folder.others() if file.suffix in FORMAT.suffixes and claims(file)]
    files = {file.stem.lower(): file for file in claimed + dataset.files}
    named = {file.stem.lower() for file in dataset.files}
    photos, is_aligned = _photo_folder(dataset, only_aligned=ALIGNED in named and not named & {BOXES, WILD})

    fitting = [*([ALIGNED] if is_aligned else [BOXES, WILD]), PARTITION, IDENTITY, ATTRIBUTES]
    chosen = {kind: files[kind] for kind in fitting if kind in files}
    why = f"since the photos are {'' if is_aligned else 'not '}the aligned ones"
    dataset.notes += [f"{file.name} is not used, {why}" for kind, file in files.items() if kind not in chosen]
    dataset.files[:] = chosen.values()
    dataset.used.update(file.id for file in claimed)
    return chosen, photos, is_aligned


def read(dataset: Dataset) -> Iterator[Labels]:
    """The dataset's photos are those of one leading list, and the others add to them."""
    files, photos, is_aligned = _choose_lists(dataset)
    marks = ALIGNED if is_aligned else WILD
    leading_kind = IDENTITY if dataset.need == "people" else BOXES if BOXES in files else marks
    if leading_kind not in files:
        raise UserError(f"{dataset.folder.url}: {_what_is_lacking(dataset, is_aligned)}")

    leading = _read_list(files[leading_kind], None)
    lists, unlisted = {}, set[str]()
    for kind, file in files.items():
        other = leading if kind == leading_kind else _read_list(file, leading)
        lists[WILD if kind == marks else kind] = _join(other, leading)
        if kind in (BOXES, marks) and other.keys is not leading.keys:
            unlisted.update(other.names[~np.isin(other.keys, leading.keys)].tolist())
    _skip(dataset, sorted(unlisted), "no identity listed" if dataset.need == "people" else "no box listed")

    rows = leading.names.argsort(kind="stable")
    if PARTITION in lists:
        is_listed = lists[PARTITION].rows[rows] >= 0
        _skip(dataset, leading.names[rows[~is_listed]].tolist(), "no partition listed")
        rows = rows[is_listed]
    labels = dataset.labels(dataset.folder, "xywh", "pixels", [dataset.folder.relative(photos.url)], only_there=True)
    labels.role = "" if BOXES in lists else "landmarks"
    for span in slices(len(rows), BATCH_ROWS):
        _add(labels, lists, rows[span], leading.names[rows[span]].tolist())
    yield labels


def _skip(dataset: Dataset, names: list[str], reason: str) -> None:
    dataset.skipped += [Skip(dataset.name, name, -1, reason) for name in names]


def _add(labels: Labels, lists: dict[str, _Joined], rows: np.ndarray, names: list[str]) -> None:
    """Adds the photos at some rows of the leading list. In `lists`, either kind of landmarks stands under WILD."""
    splits, people, attributes = None, None, {}
    if PARTITION in lists:
        splits = np.array(SPLITS, object)[lists[PARTITION].numbers(rows)[:, 0].astype(int)].tolist()
    if IDENTITY in lists:
        numbers, inverse = np.unique(lists[IDENTITY].numbers(rows)[:, 0], return_inverse=True)
        people = np.array(["" if math.isnan(n) else f"{n:.0f}" for n in numbers.tolist()], object)[inverse].tolist()
    if ATTRIBUTES in lists:
        columns, values, listed = lists[ATTRIBUTES]
        flags = zip(columns, values[listed[rows]].T, strict=True)
        is_listed = listed[rows] >= 0
        attributes = {name: arrow.array(column, pa.int8(), is_listed) for name, column in flags}
    box, landmarks = (lists[kind].numbers(rows) if kind in lists else None for kind in (BOXES, WILD))
    photos = labels.add_photos(names, split=splits, identity=people)
    labels.add_boxes(photos, box, landmarks, attributes=attributes)


def _what_is_lacking(dataset: Dataset, is_aligned: bool) -> str:
    if dataset.need == "people":
        return "identity_CelebA.txt is missing. Put it beside the other lists."
    if is_aligned:
        return (
            "these are CelebA's aligned 178x218 photos, but its boxes and list_landmarks_celeba.txt describe "
            "the in-the-wild photos. Add img_celeba/, or list_landmarks_align_celeba.txt for landmark crops."
        )
    return "the in-the-wild photos need list_bbox_celeba.txt. Put it beside the other lists."


def claims(file: File) -> bool:
    """CelebA's lists are known by their names."""
    return file.stem.lower() in _COLUMNS


FORMAT = Format(
    "CelebA", read, claims, gives=("boxes", "people"), public_name="celeba", folders=("anno", "eval", "annotations")
)
