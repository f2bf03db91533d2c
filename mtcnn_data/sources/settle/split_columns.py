"""Splits that stand in a column of any name, such as a table's `train_test` or an attribute of COCO's boxes."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from mtcnn_data.sources.attributes import AttributeColumns
from mtcnn_data.sources.labels import Labels
from mtcnn_data.sources.settle.splits import UNSTATED, SplitRules
from mtcnn_data.sources.split_names import are_split_words

_MOST_WORDS = 32  # a column with more distinct values is no split


def take_column_splits(label_files: Sequence[Labels], rules: SplitRules, notes: list[str]) -> list[np.ndarray]:
    """For each label file, the split that such a column gives each of its photos, or UNSTATED.

    The column leaves the attributes, and is named in `notes`. A file that states its splits otherwise keeps it.
    Where the boxes of a photo disagree, test beats val and val beats train.
    """
    splits = {labels: np.full(len(labels.photos), UNSTATED, np.int8) for labels in label_files}
    unsplit = [labels for labels in label_files if len(labels.splits) == 1]
    if of_photos := _split_column([labels.photo_fields for labels in unsplit]):
        for labels in unsplit:
            stated = _take(labels.photo_fields, of_photos, labels.path, rules)
            splits[labels][: len(stated)] = stated  # none, in a format without such fields
    elif of_boxes := _split_column([labels.attributes for labels in unsplit]):
        for labels in unsplit:
            photo = np.concatenate([np.empty(0, np.int32), *(rows["photo"].copy() for rows in labels.boxes.chunks())])
            np.maximum.at(splits[labels], photo, _take(labels.attributes, of_boxes, labels.path, rules))
    if name := of_photos or of_boxes:
        notes.append(f"`{name}` holds words such as train and test, so it is taken as the split")
    return list(splits.values())


def _split_column(files: Sequence[AttributeColumns]) -> str:
    """The first column whose values in all the files are splits, or ""."""
    words = defaultdict[str, set[str]](set)
    for columns in files:
        for name, texts in columns.distinct_texts(_MOST_WORDS).items():
            words[name] |= texts
    return next((name for name, texts in words.items() if len(texts) <= _MOST_WORDS and are_split_words(texts)), "")


def _take(columns: AttributeColumns, name: str, path: str, rules: SplitRules) -> np.ndarray:
    return np.fromiter(map(cache(partial(rules.of_word, path=path)), columns.pop_texts(name)), np.int8)
