"""Finds the photos that a label file names."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from urllib.parse import unquote

import numpy as np

from mtcnn_data.core.arrays import Lookup, hashes
from mtcnn_data.sources.folder import NOT_FOUND, Folder, loose, photo_stem

_SEARCHED_DEPTH, _SEARCHED_FOLDERS = 6, 200_000
_LONGEST_TAIL = 4  # parts of a stale path that are compared


class PhotoLocator:
    """Looks each name up in some folders, in turn: as it is spelled, and then with any photo suffix.

    If those hold none of the first names, the paths are stale, or the photos lie elsewhere in the dataset. A name then
    stands for the photo below `search` whose path ends as the name does, if there is just one. That is never done for
    single names, since a missing photo would take the place of its namesake in another folder.

    Attributes:
        ambiguous: A name that fits several photos below `search`, once one has been met.
    """

    def __init__(self, root: Folder, folders: Iterable[str], search: Folder | None) -> None:
        self._root, self._paths, self._search = root, list(dict.fromkeys(folders)), search
        self._tail_length = 0  # set once the photos are known to be found by their paths' ends
        self._has_found = False
        self._tails: dict[int, Lookup] = {}
        self.ambiguous = ""

    def find(self, names: Sequence[str]) -> np.ndarray:
        """The id of each photo in the folder's `FileTable`, or NOT_FOUND."""
        names = [name.replace("\\", "/") for name in names]
        ids = self._in_folders(names)
        self._has_found |= bool((ids != NOT_FOUND).any())
        if self._search and names and not self._has_found and not self._tail_length:
            lengths = range(_LONGEST_TAIL, 0, -1)
            found = [(self._by_tail(names[:1000], length) != NOT_FOUND).sum() for length in lengths]
            # A shorter end always fits more names, so it must fit many more to be believed.
            enough = [length for length, count in zip(lengths, found, strict=True) if count > max(found) / 2]
            self._tail_length = enough[0] if enough else 0
        if self._tail_length:
            ids = np.where(ids == NOT_FOUND, self._by_tail(names, self._tail_length), ids)
        return ids

    def _in_folders(self, names: Sequence[str]) -> np.ndarray:
        ids = np.full(len(names), NOT_FOUND)
        for any_suffix in (False, True):
            for path in self._paths:
                left = np.flatnonzero(ids == NOT_FOUND).tolist()
                if not left:
                    return ids
                if (start := self._root.folder(path)) is None:
                    continue
                rows_by_folder = defaultdict(list)
                for row in left:
                    rows_by_folder[names[row].rpartition("/")[0]].append(row)
                for within, rows in rows_by_folder.items():
                    if folder := start.folder(within):
                        ids[rows] = folder.find_photos([names[row].rpartition("/")[2] for row in rows], any_suffix)
        return ids

    @cached_property
    def _searched_ids(self) -> np.ndarray:
        assert self._search
        folders = islice(self._search.walk(_SEARCHED_DEPTH), _SEARCHED_FOLDERS)
        return np.array([id for folder in folders for id in folder.photo_ids], np.int64)

    def _by_tail(self, names: Sequence[str], length: int) -> np.ndarray:
        ids = self._searched_ids
        if not len(ids):
            return np.full(len(names), NOT_FOUND)
        if length not in self._tails:
            self._tails[length] = Lookup(_tail_keys(map(self._root.table.url, ids.tolist()), length))
        # Tools that serve photos over HTTP export their URLs.
        paths = [unquote(name.partition("?")[0]) if "://" in name else name for name in names]
        rows, counts = self._tails[length].find(_tail_keys(paths, length))
        if (counts > 1).any():
            self.ambiguous = names[int(counts.argmax())]
        return np.where(counts == 1, ids[rows], NOT_FOUND)


def _tail_keys(paths: Iterable[str], length: int) -> np.ndarray:
    return hashes(loose("/".join(photo_stem(path).split("/")[-length:])) for path in paths)
