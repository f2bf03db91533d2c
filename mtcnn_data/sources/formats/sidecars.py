"""What the formats with one label file a photo share: finding those files, and the photo of each."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from mtcnn_data.core.errors import UserError
from mtcnn_data.sources.folder import NOT_FOUND, File, Folder, loose, photo_stem
from mtcnn_data.sources.format import Dataset
from mtcnn_data.sources.labels import Labels, Photo
from mtcnn_data.sources.locate import PhotoLocator
from mtcnn_data.sources.passed_over import folders_in, is_backup
from mtcnn_data.sources.photo import Skip
from mtcnn_data.sources.split_names import certain_split

NO_LABEL_FILE = "no label file"
_LABEL_WORD = re.compile(r"annotations?|annots?|annos?|\banns?\b|labelme|labels?|xmls?|jsons?", re.IGNORECASE)
_PHOTO_WORDS = ("JPEGImages", "images", "image", "imgs", "img", "photos")
_HEAD_BYTES = 1 << 14
_MANY_FOLDERS = 200  # more than these are people or scenes, and no splits
_TRIED = 20  # files of a folder, or folders in it, that are looked at to recognise a dataset


def head_text(file: File) -> str:
    """The ASCII letters at the start of a file, in whichever encoding. They are enough to recognise its format."""
    try:
        return file.read(_HEAD_BYTES).replace(b"\0", b"").decode("ascii", "ignore").replace("\r", "\n")
    except (UserError, PermissionError):  # the search tells the user of such files
        return ""


def files_in(folder: Folder, suffix: str) -> list[File]:
    """A folder's files that have a suffix, in any letter case."""
    return [file for file in folder.others() if file.url.lower().endswith(suffix)]


def split_folders(folder: Folder) -> list[Folder]:
    """The folders in one that are named as splits."""
    children = folder.folders.items() if len(folder.folders) <= _MANY_FOLDERS else ()
    return [child for name, child in children if certain_split(name) is not None]


def leave_out(dataset: Dataset, photos: Iterable[File], reason: str) -> None:
    """Lists photos among what was left out."""
    dataset.skipped.extend(Skip(dataset.name, dataset.folder.relative(photo.url), -1, reason) for photo in photos)


def _has_photos(folder: Folder) -> bool:
    return any(below.photo_ids for below in folder.walk())


def _photo_paths(folder: Folder, root: Folder) -> list[str]:
    """Where the photos of a folder of labels may lie, as paths from `root`. Annotations/val has JPEGImages/val."""
    parts = [root.name, *folder.url.removeprefix(root.url).split("/")[1:]]
    paths = [""]
    for at in reversed(range(1 if _has_photos(root) else 0, len(parts))):
        if _LABEL_WORD.search(parts[at]):
            up, below = "../" * (len(parts) - at), "/".join(parts[at + 1 :])
            twins = [*(_LABEL_WORD.sub(word, parts[at]) for word in _PHOTO_WORDS), *_PHOTO_WORDS, "."]
            paths += [f"{up}{twin}/{below}" for twin in twins]
    return [posixpath.normpath(posixpath.join(*parts[1:], path)) for path in (*paths, *_PHOTO_WORDS)]


@dataclass(frozen=True)
class Sidecars:
    """A format whose label files each state one photo's boxes, as corners in pixels.

    Attributes:
        suffix: That of its files.
        mark: Found near the start of each of them.
        parse: Reads one. In place of the photo, it may give the reason to leave that out.
    """

    suffix: str
    mark: re.Pattern[str]
    parse: Callable[[File], Photo | str]

    def is_label_file(self, file: File) -> bool:
        """Whether a file is of this format."""
        return file.suffix == self.suffix and self.mark.search(head_text(file)) is not None

    def holds(self, folder: Folder) -> bool:
        """Whether a folder, or one of its splits, has label files: directly, or in a folder that has no photos."""
        for part in (folder, *split_folders(folder)):
            named = enumerate(part.folders.items())
            children = [child for at, (name, child) in named if at < _TRIED or _LABEL_WORD.search(name)]
            apart = (below for child in children if not _has_photos(child) for below in islice(child.walk(2), _TRIED))
            if self._has_label_files(part) or (_has_photos(part) and any(map(self._has_label_files, apart))):
                return True
        return False

    def read(self, dataset: Dataset) -> Iterator[Labels]:
        """Photos without a label file have not been labelled, so they are left out."""
        root = dataset.folder
        folders = [folder for part in dataset.parts for folder in folders_in(part)]
        if folders and not any(folder.photo_ids for folder in folders):
            raise UserError(f"{root.url} has label files but no photos. Name the folder that holds both.")
        label_folders = {folder: files_in(folder, self.suffix) for folder in folders if self._has_label_files(folder)}
        label_folders = label_folders or {root: dataset.files}
        labels = dataset.labels(root, "corners", "pixels", only_there=True)
        taken: set[int] = set()
        for folder, files in label_folders.items():
            # With several label folders, a search could find a missing photo's namesake in another split.
            paths = _photo_paths(folder, root)
            locator = dataset.labels(folder, folders=paths, only_there=len(label_folders) > 1).locator
            ids = locator.find([file.stem for file in files]).tolist()
            if not taken.isdisjoint(ids):  # as separate label files, their repeats count once
                yield labels
                labels = dataset.labels(folder, "corners", "pixels", only_there=True)
            taken.update(id for id in ids if id != NOT_FOUND)
            for file, id in zip(files, ids, strict=True):
                if id == NOT_FOUND and not self._is_orphan(file, files):
                    continue
                dataset.used.add(file.id)
                photo = self.parse(file)
                if isinstance(photo, str):
                    dataset.skipped.append(Skip(dataset.name, root.relative(file.url), -1, photo))
                    continue
                id = _stated_photo(str(photo.name), file, id, locator, taken, root)
                labels.add(photo._replace(name=root.relative(file.url) if id == NOT_FOUND else root.table.file(id)))
        for folder in folders:
            if not folder.name.startswith("Segmentation"):  # VOCdevkit's masks
                leave_out(dataset, (photo for photo in folder.photos(depth=0) if photo.id not in taken), NO_LABEL_FILE)
        yield labels

    def _has_label_files(self, folder: Folder) -> bool:
        return any(map(self.is_label_file, files_in(folder, self.suffix)[:_TRIED]))

    def _is_orphan(self, file: File, beside: list[File]) -> bool:
        """Whether a file that is named after no photo is a label file all the same."""
        return self.is_label_file(file) and not is_backup(file.stem, (other.stem for other in beside))


def _stated_photo(stated: str, file: File, id: int, locator: PhotoLocator, taken: set[int], root: Folder) -> int:
    """The photo of a label file, given the `id` of the one that has its stem.

    The name stated inside is often stale. It only tells a.jpg from a.png, or finds a photo that no other file has
    `taken`.
    """
    name = posixpath.basename(stated.replace("\\", "/"))
    is_other_suffix = id != NOT_FOUND and name != root.table.names[id] and loose(photo_stem(name)) == loose(file.stem)
    if not name or not (id == NOT_FOUND or is_other_suffix):
        return id
    for spelling in (name,) if is_other_suffix else (stated, name):
        (found,) = locator.find([spelling]).tolist()
        if found != NOT_FOUND and found not in taken:
            taken.discard(id)
            taken.add(found)
            return int(found)
    return id
