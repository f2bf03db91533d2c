"""CelebA: in the wild or aligned, as published, as on Kaggle and as torchvision lays it out."""

from collections.abc import Iterator, Sequence

import numpy as np

from mtcnn_data.core.arrays import TEXT, Lookup, hashes, slices
from mtcnn_data.core.errors import UserError
from mtcnn_data.sources.folder import File, Folder
from mtcnn_data.sources.format import Dataset, Format
from mtcnn_data.sources.labels import BATCH_ROWS, Labels
from mtcnn_data.sources.photo import SPLITS, Skip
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


class _List:
    """One of CelebA's lists, as columns. Lists are joined by the photo's name, never by line number."""

    def __init__(self, file: File) -> None:
        kind, sheet = file.stem.lower(), file.sheet()
        self.columns = _COLUMNS[kind] or _attribute_names(sheet)
        lines, names, keys, values = [], [], [], []
        for batch_lines, batch_names, numbers in sheet.photo_batches(self.columns):
            lines.append(np.array(batch_lines, np.int32))
            names.append(np.array(batch_names, TEXT))
            keys.append(hashes(name.rpartition(".")[0].lower() for name in batch_names))
            values.append((numbers > 0).view(np.int8) if kind == ATTRIBUTES else numbers)
        self.names, self.keys, self.values = np.concatenate(names), np.concatenate(keys), np.concatenate(values)
        self._lookup = Lookup(self.keys)
        first = self.rows_of(self.keys)
        self.is_first = first == np.arange(len(first))
        line = np.concatenate(lines)
        for row in np.flatnonzero(~self.is_first):
            if (self.values[row] != self.values[first[row]]).any():
                raise sheet.error(
                    line[row], f"{self.names[row]} is listed twice, with different values. Remove one row."
                )
        if kind == PARTITION and not (is_split := np.isin(self.values[:, 0], (0, 1, 2))).all():
            raise sheet.error(line[is_split.argmin()], "the partition must be 0 (train), 1 (val) or 2 (test).")

    def rows_of(self, keys: np.ndarray) -> np.ndarray:
        """The row of each photo, or -1."""
        return self._lookup.find(keys)[0]

    def values_of(self, keys: np.ndarray) -> np.ndarray:
        """Each photo's numbers, or NaN."""
        rows = self.rows_of(keys)
        return np.where(rows[:, None] >= 0, self.values[rows], np.nan)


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


def read(dataset: Dataset) -> Iterator[Labels]:
    """All the lists in the dataset's folder are read, whichever of them was named."""
    beside = filter(None, map(dataset.folder.folder, ("", *FORMAT.folders)))
    claimed = [file for folder in beside for file in folder.others() if file.suffix in FORMAT.suffixes and claims(file)]
    files = {file.stem.lower(): file for file in claimed + dataset.files}
    named = {file.stem.lower() for file in dataset.files}
    photos, is_aligned = _photo_folder(dataset, only_aligned=ALIGNED in named and not named & {BOXES, WILD})
    marks = ALIGNED if is_aligned else WILD
    wanted = [marks, PARTITION, IDENTITY, ATTRIBUTES] if is_aligned else [BOXES, marks, PARTITION, IDENTITY, ATTRIBUTES]
    lists = {kind: _List(files[kind]) for kind in wanted if kind in files}
    dataset.files[:] = [files[kind] for kind in lists]
    dataset.notes += [
        f"{file.name} is not used, since the photos are {'' if is_aligned else 'not '}the aligned ones"
        for kind, file in files.items()
        if kind not in lists
    ]
    dataset.used.update(file.id for file in claimed)

    leading = IDENTITY if dataset.need == "people" else BOXES if BOXES in lists else marks
    if leading not in lists:
        raise UserError(f"{dataset.folder.url}: {_what_is_lacking(dataset, is_aligned)}")
    _skip_unlisted(dataset, lists[leading], [lists[kind] for kind in (BOXES, marks) if kind in lists])
    labels = dataset.labels(dataset.folder, "xywh", "pixels", [dataset.folder.relative(photos.url)], only_there=True)
    labels.role = "" if BOXES in lists else "landmarks"
    rows = np.flatnonzero(lists[leading].is_first)
    rows = rows[lists[leading].names[rows].argsort(kind="stable")]
    for span in slices(len(rows), BATCH_ROWS):
        _add(dataset, labels, lists, marks, lists[leading].names[rows[span]], lists[leading].keys[rows[span]])
    yield labels


def _skip_unlisted(dataset: Dataset, leading: _List, others: Sequence[_List]) -> None:
    reason = "no identity listed" if dataset.need == "people" else "no box listed"
    lacking = {name for other in others for name in other.names[leading.rows_of(other.keys) < 0].tolist()}
    dataset.skipped += [Skip(dataset.name, name, -1, reason) for name in sorted(lacking)]


def _add(
    dataset: Dataset, labels: Labels, lists: dict[str, _List], marks: str, names: np.ndarray, keys: np.ndarray
) -> None:
    splits, people, attributes = None, None, {}
    if PARTITION in lists:
        is_listed = lists[PARTITION].rows_of(keys) >= 0
        dataset.skipped += [Skip(dataset.name, name, -1, "no partition listed") for name in names[~is_listed].tolist()]
        names, keys = names[is_listed], keys[is_listed]
        splits = [SPLITS[int(number)] for number in lists[PARTITION].values_of(keys)[:, 0].tolist()]
    if IDENTITY in lists:
        people = [f"{n:.0f}" if n == n else "" for n in lists[IDENTITY].values_of(keys)[:, 0].tolist()]
    if ATTRIBUTES in lists:
        rows = lists[ATTRIBUTES].rows_of(keys)
        flags = zip(lists[ATTRIBUTES].columns, lists[ATTRIBUTES].values[rows].T, strict=True)
        attributes = {name: np.ma.array(values, mask=rows < 0) for name, values in flags}
    box, landmarks = (lists[kind].values_of(keys) if kind in lists else None for kind in (BOXES, marks))
    photos = labels.add_photos(names.tolist(), split=splits, identity=people)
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
