"""A build's survey of its photos. Workers read and hash them, and a cache spares those that have not changed."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from mtcnn_data.core.arrays import Lookup, hashes, spans
from mtcnn_data.core.console import progress
from mtcnn_data.io import storage
from mtcnn_data.sources.survey import FACTS, PhotoFiles, Request, read_facts

CACHED_SOURCES = 200
_ENTRY = np.dtype([("key", "<u8"), ("facts", FACTS)])
_TASK_PHOTOS, _TASK_BYTES = 2048, 256 << 20
_REMOTE_TASK_PHOTOS = 256


def _cache_file(files: PhotoFiles) -> Path:
    """One file for each dataset folder and first photo. It lies outside OUT, whose bytes must not depend on times."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "mtcnn-data")
    (name,) = hashes([f"{files.root}/{files.image[0]}"])
    return folder / f"{name:016x}.photos-1"


def _cache_keys(files: PhotoFiles) -> np.ndarray:
    """A uint64 for each photo, from its name, its time of change and its length."""
    spread = np.uint64(0x9E3779B97F4A7C15)  # large and odd, so that changes of time and of length do not cancel
    return hashes(files.image) + files.stamp.view(np.uint64) * spread + files.length.view(np.uint64)


class FactCache:
    """The facts of one source's photos, by name, length and time of change. Losing it costs only time."""

    def __init__(self, files: PhotoFiles) -> None:
        self._files = files
        self._path = _cache_file(files)
        self._keys = _cache_keys(files)
        self._entries = np.empty(0, _ENTRY)
        with suppress(OSError):
            self._entries = np.fromfile(self._path, _ENTRY)

    def recall(self, rows: np.ndarray) -> np.ndarray:
        """Fills in the facts of those rows that have not changed, and returns the others."""
        found, _ = Lookup(self._entries["key"]).find(self._keys[rows])
        self._files.facts[rows[found >= 0]] = self._entries["facts"][found[found >= 0]]
        return rows[found < 0]

    def store(self) -> None:
        """Keeps the facts that are known, but not of files whose changes could not be noticed."""
        files = self._files
        is_known = (files.facts["digest"] != 0) & (files.stamp != 0)
        entries = np.empty(is_known.sum(), _ENTRY)
        entries["key"], entries["facts"] = self._keys[is_known], files.facts[is_known]
        still_true = self._entries[np.isin(self._entries["key"], self._keys[~is_known])]
        with suppress(OSError):
            storage.write(self._path.as_posix(), entries.tobytes() + still_true.tobytes())
            for old in sorted(self._path.parent.glob("*.photos-1"), key=os.path.getmtime)[:-CACHED_SOURCES]:
                old.unlink()


def _batches(files: PhotoFiles, rows: np.ndarray) -> list[np.ndarray]:
    most = _REMOTE_TASK_PHOTOS if storage.is_remote(files.root) else _TASK_PHOTOS
    return spans(rows, np.maximum(files.length[rows], _TASK_BYTES // most), _TASK_BYTES)


def _numbered_facts(number: int, locations: Sequence[str]) -> tuple[int, np.ndarray]:
    return number, read_facts(locations)


def survey_on_workers(requests: Sequence[Request], workers: int | None, scheduler: str | None) -> None:
    """A `Survey` on a build's workers."""
    requests = [request for request in requests if len(request.rows)]
    caches = [FactCache(request.files) for request in requests]
    changed = [cache.recall(request.rows) for cache, request in zip(caches, requests, strict=True)]
    tasks = [
        (files, batch) for (files, _), rows in zip(requests, changed, strict=True) for batch in _batches(files, rows)
    ]
    if not tasks:
        return
    from mtcnn_data.building.workers import run_tasks  # a finished build need not wait for joblib to load

    calls = ((number, files.locations(rows)) for number, (files, rows) in enumerate(tasks))
    needs = [request.files.locations(rows[:1])[0] for request, rows in zip(requests, changed, strict=True) if len(rows)]
    total = sum(map(len, changed))
    is_small = total <= _TASK_PHOTOS and not any(storage.is_remote(files.root) for files, _ in tasks)
    results = run_tasks(_numbered_facts, calls, len(tasks), 1 if is_small else workers, scheduler, needs)
    with progress(0 if is_small else total, "photos hashed") as bar:
        for number, facts in results:
            files, rows = tasks[number]
            files.facts[rows] = facts
            bar.update(len(rows))
    for cache, rows in zip(caches, changed, strict=True):
        if len(rows):
            cache.store()
