"""LFW's lists of pairs, as published and as on Kaggle."""

from collections.abc import Iterator
from itertools import groupby

from mtcnn_data.io import storage
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.format import Dataset, Format
from mtcnn_data.sources.labels import Labels, Photo
from mtcnn_data.sources.sheet import Row, Sheet, is_number

# One list is read, the first of these that is there. Kaggle cuts each development list in two.
_LISTS = (
    ("pairs",),
    ("pairsdevtest",),
    ("matchpairsdevtest", "mismatchpairsdevtest"),
    ("pairsdevtrain",),
    ("matchpairsdevtrain", "mismatchpairsdevtrain"),
)
_PHOTO_FOLDERS = ("lfw/lfw", "lfw", "lfw_funneled", "lfw-deepfunneled/lfw-deepfunneled", "lfw-deepfunneled", "")


def _is_pair(cells: list[str]) -> bool:
    return len(cells) in (3, 4) and is_number(cells[1]) and is_number(cells[-1])


def claims(file: File) -> bool:
    """LFW's lists are known by their names."""
    return any(file.stem.lower() in names for names in _LISTS)


def _pairs(sheet: Sheet) -> tuple[list[Row], int]:
    """The rows of pairs, and the number of folds that they make."""
    rows: list[Row] = []
    folds, stated = None, None
    for line, cells in sheet:
        if _is_pair(cells):
            rows.append((line, cells))
        elif cells[0].startswith("#"):
            continue
        elif rows:
            raise sheet.error(line, "expected `name n1 n2` or `name1 n1 name2 n2`. Mend the row.")
        elif len(cells) <= 2 and all(cell.isdecimal() for cell in cells):
            folds = max(int(cells[0]), 1) if len(cells) == 2 else 1
            stated = 2 * folds * int(cells[-1])
    sheet.check_count(stated, len(rows))
    if folds is None:  # Kaggle drops that line. A fold is a run of matching pairs, and as many others.
        runs = [len(list(run)) for _, run in groupby(len(cells) for _, cells in rows)]
        folds = len(runs) // 2 if len(set(runs)) == 1 and len(runs) % 2 == 0 else 1
    return rows, folds


def _photo(sheet: Sheet, line: int, person: str, number: str) -> Photo:
    return Photo(f"{person}/{person}_{sheet.numbers(line, [number])[0]:04.0f}.jpg", split="test")


def read(dataset: Dataset) -> Iterator[Labels]:
    """A row is `name n1 n2` for one person, or `name1 n1 name2 n2` for two."""
    named = {file.stem.lower(): file for file in dataset.files}
    stems = next(stems for stems in _LISTS if named.keys() & stems)
    suffix = next(named[stem].suffix for stem in stems if stem in named)
    chosen = list(filter(None, (named.get(stem) or dataset.folder.file(stem + suffix) for stem in stems)))
    dataset.notes += [f"{file.name} is read only when it is named" for file in dataset.files if file not in chosen]
    dataset.used.update(file.id for file in dataset.files)
    dataset.files[:] = chosen
    for file in chosen:
        labels, sheet = dataset.labels(file, folders=_PHOTO_FOLDERS), file.sheet()
        labels.identity_of = lambda image: storage.basename(storage.parent(image))
        rows, folds = _pairs(sheet)
        for index, (line, cells) in enumerate(rows):
            same = len(cells) == 3
            a, b = _photo(sheet, line, cells[0], cells[1]), _photo(sheet, line, cells[0 if same else 2], cells[-1])
            labels.add_pair(a, b, same, fold=index * folds // len(rows))
        yield labels


FORMAT = Format(
    "LFW", read, claims, gives=("people", "pairs"), public_name="lfw", companions=r".*(people|names|readme|pairs)[^/]*"
)
