"""Crops as the JPEG files and text lists that other MTCNN trainers read."""

from collections.abc import Iterable, Sequence
from math import isnan
from typing import NamedTuple

import numpy as np

from mtcnn_data.core.geometry import BOX_COLUMNS, KINDS, LANDMARK, NEGATIVE, PART, POINT_COLUMNS, POSITIVE
from mtcnn_data.records.export_folder import ExportFolder
from mtcnn_data.records.kind import Row

Pictures = Iterable[tuple[np.ndarray, Row]]


class _List(NamedTuple):
    name: str  # with a place for the size
    label: int  # as those trainers number it
    columns: Sequence[str]


_LISTS = {
    NEGATIVE: _List("neg_{}.txt", 0, ()),
    POSITIVE: _List("pos_{}.txt", 1, BOX_COLUMNS),
    PART: _List("part_{}.txt", -1, BOX_COLUMNS),
    LANDMARK: _List("landmark_{}_aug.txt", -2, POINT_COLUMNS),
}
_MIX = {NEGATIVE: 3, POSITIVE: 1, PART: 1}


def _numbers(row: Row, columns: Sequence[str]) -> str:
    """An absent target is written as 0."""
    return " %.6f" * len(columns) % tuple(0.0 if isnan(row[name]) else row[name] for name in columns)


def as_folders(pictures: Pictures, folder: ExportFolder) -> None:
    """A folder for each kind, with a list of boxes and one of landmarks. Landmark crops have only the second."""
    for label in _MIX:
        folder.add_line(f"{KINDS[label]}.txt")
        folder.add_line(f"{KINDS[label]}_landmark.txt")
    for pixels, row in pictures:
        kind = KINDS[row["label"]]
        name = folder.add_picture(kind, pixels)
        if row["label"] != LANDMARK:
            folder.add_line(f"{kind}.txt", f"{name} {row['label']}{_numbers(row, BOX_COLUMNS)}")
        folder.add_line(f"{kind}_landmark.txt", name + _numbers(row, POINT_COLUMNS))


def as_lists(pictures: Pictures, folder: ExportFolder) -> None:
    """A list for each kind, and a shuffled one that mixes them."""
    lines: dict[int, list[str]] = {label: [] for label in _LISTS}
    for pixels, row in pictures:
        kind, listed = KINDS[row["label"]], _LISTS[row["label"]]
        path = f"{folder.size}/{kind}/{folder.add_picture(kind, pixels)}"
        lines[row["label"]].append(f"{path} {listed.label}{_numbers(row, listed.columns)}")
    for label, listed in _LISTS.items():
        folder.add_line(listed.name.format(folder.size), "\n".join(lines[label]))

    rng = np.random.default_rng(0)
    rounds = min((len(lines[label]) // share for label, share in _MIX.items() if lines[label]), default=0)
    mixed = list(lines[LANDMARK])
    for label, share in _MIX.items():
        mixed += [lines[label][at] for at in rng.permutation(len(lines[label]))[: rounds * share]]
    folder.add_line(f"train_{folder.size}.txt", "\n".join(mixed[at] for at in rng.permutation(len(mixed))))


LAYOUTS = {"folders": as_folders, "lists": as_lists}
