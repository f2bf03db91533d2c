"""Finds the photos that a label file names."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from urllib.parse import unquote

import numpy as np

from mtcnn_data.core.arrays import TEXT, Lookup, hashes
from mtcnn_data.images.formats import is_photo
from mtcnn_data.sources.folder import NOT_FOUND, Folder, loose, photo_stem
from mtcnn_data.sources.passed_over import folders_in
from mtcnn_data.sources.sheet import plain_id
from mtcnn_data.sources.split_names import certain_split

_SEARCHED_DEPTH, _SEARCHED_FOLDERS = 6, 200_000
_TAIL_LENGTHS = (4, 3, 2, 1)  # how many parts of a stale path are compared
_WHOLE_PATH = 100
_WITNESSES = 200


def _tail_keys(paths: Iterable[str], length: int) -> np.ndarray:
    return hashes(loose("/".join(photo_stem(path).split("/")[-length:])) for path in paths)


def _as_path(name: str) -> str:
    """Tools that serve photos over HTTP export their URLs."""
    path = unquote(name.partition("?")[0]) if "://" in name else name
    return path.replace("\\", "/").removeprefix("./")


class PhotoIndex:
    """Finds names among the paths of some photos by how they end, in any letter case and with any suffix."""

    def __init__(self, paths: np.ndarray) -> None:
        self.paths = paths
        self._lookups: dict[int, Lookup] = {}

    def find(self, names: Sequence[str], length: int) -> tuple[np.ndarray, np.ndarray]:
        """For each name: the first path whose last `length` parts are the name's, or -1; and how many there are."""
        if length not in self._lookups:
            self._lookups[length] = Lookup(_tail_keys(self.paths, length))
        return self._lookups[length].find(_tail_keys(map(_as_path, names), length))

    def find_closest(self, names: Sequence[str]) -> np.ndarray:
        """For each name, the one path that shares the longest end with it, or NOT_FOUND."""
        found = np.full(len(names), NOT_FOUND)
        left = np.arange(len(names))
        for length in (_WHOLE_PATH, *_TAIL_LENGTHS):
            if len(left):
                rows, counts = self.find([names[at] for at in left.tolist()], length)
                found[left[counts == 1]] = rows[counts == 1]
                left = left[counts == 0]
        if floats := [at for at in left.tolist() if plain_id(names[at]) != names[at]]:
            found[floats] = self.find_closest([plain_id(names[at]) for at in floats])
        return found


class PhotosBelow:
    """Every photo of a dataset but those in backups and in our own output. They are listed on first use."""

    def __init__(self, root: Folder) -> None:
        self._root = root

    @cached_property
    def ids(self) -> np.ndarray:
        """Their ids in the `FileTable`."""
        folders = islice(folders_in(self._root, _SEARCHED_DEPTH), _SEARCHED_FOLDERS)
        return np.array([id for folder in folders for id in folder.photo_ids], np.int64)

    @cached_property
    def index(self) -> PhotoIndex:
        """Their paths, in the order of `ids`. Each starts with the name of the dataset's folder."""
        root = self._root
        paths = (f"{root.name}/{root.relative(root.table.url(id))}" for id in self.ids.tolist())
        return PhotoIndex(np.array([path.encode(errors="replace").decode() for path in paths], TEXT))


class PhotoLocator:
    """Looks each name up in some folders, in turn: as it is spelled, and then with any photo suffix.

    A missing photo must never be replaced by its namesake. So a folder is not used if it has other photos under the
    names that were already found, or if it lies outside the dataset and the other photos do not.

    Where the paths are stale, or the photos lie elsewhere in the dataset, a name stands for the photo of `search` whose
    path ends as the name does, if there is just one. That is decided for the whole file, never for single names.

    Args:
        root: The dataset's folder.
        folders: Paths from there, the likeliest first.
        search: Where else the photos may be.
        label_path: The label file's path from `root`.

    Attributes:
        ambiguous: A name that fits several photos of `search`, once one has been met.
    """

    def __init__(self, root: Folder, folders: Iterable[str], search: PhotosBelow | None, label_path: str = "") -> None:
        self._root = root
        self._paths = list(dict.fromkeys(folders))
        self._search = search
        self._label_path = label_path
        self._witnesses: dict[str, int] = {}  # some of the names that were found, with their ids
        self._used: set[Folder] = set()
        self._tail_length = 0  # set once the photos are known to be found by their paths' ends
        self.ambiguous = ""

    def find(self, names: Sequence[str]) -> np.ndarray:
        """The id of each photo in the folder's `FileTable`, or NOT_FOUND."""
        names = [name.replace("\\", "/") for name in names]
        ids = self._in_folders(names)
        if floats := [at for at in np.flatnonzero(ids == NOT_FOUND).tolist() if plain_id(names[at]) != names[at]]:
            for at in floats:
                names[at] = plain_id(names[at])
            ids[floats] = self._in_folders([names[at] for at in floats])
        stale = np.flatnonzero(ids == NOT_FOUND).tolist()
        if self._witnesses:
            stale = [at for at in stale if self._is_from_elsewhere(names[at])]
        if self._search and stale:
            stale_names = [names[at] for at in stale]
            self._tail_length = self._tail_length or self._best_tail_length(self._search, stale_names[:1000], ids)
            if self._tail_length:
                rows = self._by_tail(self._search, stale_names, self._tail_length)
                ids[stale] = np.where(rows == NOT_FOUND, NOT_FOUND, self._search.ids[rows])
        return ids

    def forget(self) -> None:
        """Frees what it knows of the dataset's folders, once every name has been found."""
        self._search = None
        self._used.clear()

    def _in_folders(self, names: Sequence[str]) -> np.ndarray:
        ids = np.full(len(names), NOT_FOUND)
        for any_suffix in (False, True):
            for path in list(self._paths):
                left = np.flatnonzero(ids == NOT_FOUND)
                if len(left) and (place := self._root.folder(path)):
                    self._fill_from(place, names, ids, left, any_suffix)
        return ids

    def _fill_from(
        self, place: Folder, names: Sequence[str], ids: np.ndarray, left: np.ndarray, any_suffix: bool
    ) -> None:
        """Fills in those `ids` at `left` that one folder holds, unless it seems to hold only their namesakes."""
        found = _look_up(place, [names[at] for at in left.tolist()], any_suffix)
        if any_suffix:  # a.jpg is not the a.png that the file names too
            for at in np.flatnonzero(np.isin(found, ids[ids != NOT_FOUND])).tolist():
                found[at] = NOT_FOUND if is_photo(names[left[at]]) else found[at]
        hits = left[found != NOT_FOUND]
        if not len(hits):
            return
        if self._witnesses and place not in self._used and self._may_hold_namesakes(place, any_suffix):
            # If it holds most of the photos, the namesakes were the few that were found before.
            if len(self._witnesses) >= min(len({names[at] for at in hits.tolist()}), _WITNESSES):
                return
            self._paths = [path for path in self._paths if self._root.folder(path) not in self._used]
            self._witnesses.clear()
            left, found = np.arange(len(names)), _look_up(place, names, any_suffix)
        ids[left] = found
        self._used.add(place)
        self._witnesses.update((names[at], ids[at]) for at in hits[: _WITNESSES - len(self._witnesses)].tolist())

    def _may_hold_namesakes(self, place: Folder, any_suffix: bool) -> bool:
        if not f"{place.url}/".startswith(f"{self._root.url}/"):
            return True
        there = _look_up(place, list(self._witnesses), any_suffix)
        return bool(((there != NOT_FOUND) & (there != list(self._witnesses.values()))).any())

    def _is_from_elsewhere(self, name: str) -> bool:
        """Whether a name is an absolute path or a URL, in a folder that is not here."""
        is_absolute = name.startswith("/") or ":/" in name
        return is_absolute and self._root.folder(name.rpartition("/")[0]) is None

    def _best_tail_length(self, search: PhotosBelow, names: Sequence[str], found_ids: np.ndarray) -> int:
        """How many of the last parts of stale paths lead to the photos; 0 if no number does."""
        names = list(dict.fromkeys(names))
        counts = {}
        for length in _TAIL_LENGTHS:
            rows = self._by_tail(search, names, length)
            rows = rows[rows != NOT_FOUND]
            is_one_to_one = len(set(rows.tolist())) == len(rows) and not np.isin(search.ids[rows], found_ids).any()
            counts[length] = len(rows) if is_one_to_one else 0
        # A shorter end always fits more names, so it must fit many more to be believed.
        return next((length for length, count in counts.items() if count > max(counts.values()) / 2), 0)

    def _by_tail(self, search: PhotosBelow, names: Sequence[str], length: int) -> np.ndarray:
        """Each name's row in `search`, or NOT_FOUND. A test photo is never looked for in train/, nor the reverse."""
        rows, counts = search.index.find(names, length)
        if (counts > 1).any():
            self.ambiguous = names[int(counts.argmax())]
        rows[counts != 1] = NOT_FOUND
        split_of_file = _split_of_folders(self._label_path.rpartition(".")[0] + "/")
        for at in np.flatnonzero(rows != NOT_FOUND).tolist():
            stated = _split_of_folders(names[at]) or split_of_file
            real = _split_of_folders(search.index.paths[rows[at]].partition("/")[2])
            if stated and real and stated != real:
                rows[at] = NOT_FOUND
        return rows


def _split_of_folders(path: str) -> set[int]:
    """The split that the two innermost folders of a path name, if any."""
    return {split for name in path.split("/")[-3:-1] if (split := certain_split(name)) is not None}


def _look_up(place: Folder, names: Sequence[str], any_suffix: bool) -> np.ndarray:
    """The id of the photo at each path from a folder, or NOT_FOUND."""
    if "/" not in "".join(names):
        return place.find_photos(names, any_suffix)
    ids = np.full(len(names), NOT_FOUND)
    rows_by_folder = defaultdict(list)
    for row, name in enumerate(names):
        rows_by_folder[name.rpartition("/")[0]].append(row)
    for within, rows in rows_by_folder.items():
        if folder := place.folder(within):
            ids[rows] = folder.find_photos([names[row].rpartition("/")[2] for row in rows], any_suffix)
    return ids
