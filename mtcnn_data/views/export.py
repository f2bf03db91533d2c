"""The folders of JPEG files and text lists that other trainers read."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import simplejpeg

from mtcnn_data.core.console import progress
from mtcnn_data.core.errors import UserError
from mtcnn_data.core.geometry import LANDMARK, NEGATIVE, PART, POSITIVE
from mtcnn_data.io import storage
from mtcnn_data.store.manifest import TARGET_COLUMNS
from mtcnn_data.store.reader import Shards
from mtcnn_data.store.selection import select
from mtcnn_data.views.images import filters, rows_at

# By our label: the folder, the list's name and the label that it uses.
_LISTS = {
    NEGATIVE: ("negative", "neg_{}.txt", 0),
    POSITIVE: ("positive", "pos_{}.txt", 1),
    PART: ("part", "part_{}.txt", -1),
    LANDMARK: ("landmark", "landmark_{}_aug.txt", -2),
}
_MIX = {NEGATIVE: 3, POSITIVE: 1, PART: 1}


def _numbers(values: Sequence[float]) -> str:
    return " %.6f" * len(values) % tuple(values)


class _Folder:
    """An export in the making, under a hidden name until it is whole."""

    def __init__(self, path: Path, files: ExitStack) -> None:
        self.path, self.counts, self._files, self._lists = path, Counter[str](), files, dict[str, IO[str]]()

    def picture(self, folder: str, pixels: np.ndarray) -> str:
        if not self.counts[folder]:
            (self.path / folder).mkdir()
        name = f"{self.counts[folder]}.jpg"
        self.counts[folder] += 1
        with open(f"{self.path}/{folder}/{name}", "wb", buffering=0) as file:
            file.write(simplejpeg.encode_jpeg(pixels, 100))
        return name

    def line(self, name: str, text: str = "") -> None:
        if name not in self._lists:
            self._lists[name] = self._files.enter_context(open(self.path / name, "w", encoding="utf-8"))  # noqa: SIM115
        self._lists[name].write(text and text + "\n")


def _rows(shards: Shards, positions: np.ndarray) -> Iterator[tuple[Any, ...]]:
    columns = ["label", *TARGET_COLUMNS] if shards.crops else ["source", "identity"]
    with progress(len(positions), "pictures") as bar:
        for chunk in np.split(positions, np.flatnonzero(np.diff(shards.shard_of(positions))) + 1):
            table, pixels = rows_at(shards, chunk, columns)
            yield from zip(pixels, *(table[name].to_pylist() for name in columns), strict=True)
            bar.update(len(chunk))


def _folders(rows: Iterator[tuple[Any, ...]], out: _Folder) -> None:
    """Both lists of a kind have a line for each picture. Landmark crops, having no box, get their own folder."""
    for kind, _, _ in list(_LISTS.values())[:LANDMARK]:
        out.line(f"{kind}.txt")
        out.line(f"{kind}_landmark.txt")
    for pixels, label, *values in rows:
        kind, values = _LISTS[label][0], [0.0 if value != value else value for value in values]
        name = out.picture(kind, pixels)
        if label != LANDMARK:
            out.line(f"{kind}.txt", f"{name} {label}{_numbers(values[:4])}")
        out.line(f"{kind}_landmark.txt", name + _numbers(values[4:]))


def _lists(rows: Iterator[tuple[Any, ...]], out: _Folder, size: int) -> None:
    lines: dict[int, list[str]] = {label: [] for label in _LISTS}
    for pixels, label, *values in rows:
        kind, _, code = _LISTS[label]
        targets = values[4:] if label == LANDMARK else [] if label == NEGATIVE else values[:4]
        lines[label].append(f"{size}/{kind}/{out.picture(kind, pixels)} {code}{_numbers(targets)}")
    rng, merged = np.random.default_rng(0), list(lines[LANDMARK])
    base = min((len(lines[label]) // share for label, share in _MIX.items() if lines[label]), default=0)
    for label, share in _MIX.items():
        merged += [lines[label][at] for at in rng.permutation(len(lines[label]))[: base * share]]
    for label, (_, name, _) in _LISTS.items():
        out.line(name.format(size), "\n".join(lines[label]))
    out.line(f"train_{size}.txt", "\n".join(merged[at] for at in rng.permutation(len(merged))))


def _people(rows: Iterator[tuple[Any, ...]], out: _Folder) -> None:
    """Folders are numbered, so that no name from an annotation file becomes a path."""
    numbers: dict[tuple[str, str], int] = {}
    for pixels, source, identity in rows:
        number = identity and numbers.setdefault((source, identity), len(numbers))
        name = out.picture(folder := f"{number:07d}" if identity else "unknown", pixels)
        out.line("cls_train.txt", f"{number};{folder}/{name}" if identity else "")


def export(
    manifest: storage.Location, out: str, layout: str, split: str | None, where: Sequence[str]
) -> tuple[str, int]:
    """Writes OUT/SIZE, and gives that folder and the number of pictures."""
    shards = Shards.open(manifest, None, None)
    positions = select(shards, None, split, filters(where, shards.datasets[0].schema)).listed(shards).astype(np.int64)
    target = f"{storage.normal(out)}/{shards.size}"
    if storage.is_remote(out) or storage.size(target) is not None:
        raise UserError(f"{target} exists or is not local, and nothing is ever written over. Choose another --out.")
    unfinished = Path(f"{storage.normal(out)}/.{shards.size}-{os.getpid()}.tmp")
    unfinished.mkdir(parents=True)
    try:
        with ExitStack() as files:
            rows, folder = _rows(shards, positions), _Folder(unfinished, files)
            if not shards.crops:
                _people(rows, folder)
            elif layout == "folders":
                _folders(rows, folder)
            else:
                _lists(rows, folder, shards.size)
        unfinished.rename(target)
    finally:
        storage.remove_tree(str(unfinished))
    return target, len(positions)
