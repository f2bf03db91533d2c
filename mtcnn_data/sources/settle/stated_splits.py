"""Each photo's split, from all the places in which a dataset can state it."""

from functools import cache

import numpy as np

from mtcnn_data.core.errors import log
from mtcnn_data.io import storage
from mtcnn_data.sources.discover import Found, Search
from mtcnn_data.sources.folder import NOT_FOUND
from mtcnn_data.sources.labels import Labels
from mtcnn_data.sources.locate import PhotoIndex
from mtcnn_data.sources.parsed import Parsed
from mtcnn_data.sources.photo import TRAIN
from mtcnn_data.sources.settle.photos import PhotoList
from mtcnn_data.sources.settle.split_columns import take_column_splits
from mtcnn_data.sources.settle.splits import UNSTATED, SplitRules
from mtcnn_data.sources.split_lists import read_split_list


def stated_splits(parsed: Parsed, photos: PhotoList, search: Search, rules: SplitRules) -> np.ndarray:
    """(N,) int8 indices into SPLITS.

    The first of these that states a split decides: the photo's own row, a list of photos, the name of its label file,
    the names of its folders, and the name of the dataset's folder. A public dataset's reader states them all itself.
    Where a photo is listed in several splits, test beats val and val beats train.
    """
    found = parsed.found
    listed = _listed_splits(parsed, photos, search, rules) if found.format.is_own else None
    split_of_dataset = cache(lambda: _split_of_dataset(found, rules))

    def of_file(labels: Labels, rows: np.ndarray, stated: np.ndarray) -> np.ndarray:
        if listed is None:
            return stated
        stated = np.where(stated == UNSTATED, listed[rows], stated)
        if (unstated := stated == UNSTATED).any():
            stated[unstated] = rules.of_names(labels.names)
        if (unstated := stated == UNSTATED).any():
            images = photos.files.image[rows[unstated]]
            stated[unstated] = rules.of_folders(images, not found.files, bool(labels.pairs), labels.people)
        if (unstated := stated == UNSTATED).any():
            stated[unstated] = split_of_dataset()
        return stated

    latest = np.full(len(photos.ids), UNSTATED, np.int8)
    earliest = np.full(len(photos.ids), np.iinfo(np.int8).max, np.int8)
    in_rows = [rules.of_words(labels) for labels in parsed.label_files]
    if found.format.is_own and not found.format.packs_faces:
        in_columns = take_column_splits(parsed.label_files, rules, parsed.dataset.notes)
        in_rows = list(map(np.maximum, in_rows, in_columns))
    for labels, all_rows, in_row in zip(parsed.label_files, photos.rows, in_rows, strict=True):
        rows = all_rows[all_rows >= 0]
        stated = of_file(labels, rows, in_row[all_rows >= 0])
        np.maximum.at(latest, rows, stated)
        np.minimum.at(earliest, rows[stated != UNSTATED], stated[stated != UNSTATED])
    _report_conflicts(found, photos, earliest < latest)
    return latest.clip(TRAIN)


def _report_conflicts(found: Found, photos: PhotoList, is_in_two: np.ndarray) -> None:
    if is_in_two.any():
        log.warning(
            "%s: %d photos are listed in two splits, such as %s. Test beats val, and val beats train.",
            found.folder.url,
            is_in_two.sum(),
            photos.files.image[is_in_two.argmax()],
        )


def _split_of_dataset(found: Found, rules: SplitRules) -> int:
    """By the names from the SOURCE down to the dataset. A doubtful one counts if another dataset lies beside it."""
    below_source = found.folder.url.removeprefix(found.top).split("/")[1:]
    split = rules.of_names(below_source, trust=found.has_neighbours)
    if split == UNSTATED:
        split = rules.of_names([storage.basename(found.top)], trust=found.has_neighbours and not below_source)
    if split == UNSTATED:
        split = rules.of_unlikely_name(storage.basename(storage.parent(found.top)))
    return split


def _listed_splits(parsed: Parsed, photos: PhotoList, search: Search, rules: SplitRules) -> np.ndarray:
    """Each photo's split by the dataset's lists of photos, or UNSTATED. The lists join the dataset's files."""
    dataset = parsed.dataset
    listed = np.full(len(photos.ids), UNSTATED, np.int8)
    if parsed.found.format.packs_faces:  # no list can name its pictures
        return listed
    index = PhotoIndex(photos.files.image)
    for file in search.split_lists(parsed.found):
        if file.id in dataset.used:  # its reader has stated those splits already
            continue
        column, entries = read_split_list(file)
        rows = index.find_closest([name for name, _ in entries])
        is_found = rows != NOT_FOUND
        if not is_found.any():
            search.passed_over.add(file, "a list of photos, but of none that is labelled")
            continue
        words = [word for (_, word), found in zip(entries, is_found, strict=True) if found]
        distinct = sorted(set(words))
        meanings = dict(zip(distinct, rules.of_column(column, distinct, file.name), strict=True))
        if "" in meanings:
            meanings[""] = rules.of_names([file.stem])
        splits = np.array([meanings[word] for word in words], np.int8)
        earlier = listed[rows[is_found]]
        if "trainval" not in file.stem.lower():  # Pascal VOC's list of both
            is_in_two = np.zeros(len(listed), bool)
            is_in_two[rows[is_found]] = (earlier != UNSTATED) & (splits != UNSTATED) & (earlier != splits)
            _report_conflicts(parsed.found, photos, is_in_two)
            np.maximum.at(listed, rows[is_found], splits)
        dataset.files.append(file)
        if not is_found.all():
            example = entries[is_found.argmin()][0]
            dataset.notes.append(
                f"{file.name}: {(~is_found).sum():,} names, such as {example}, fit no labelled photo, or several"
            )
    return listed
