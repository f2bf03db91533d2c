"""Where a YOLO dataset keeps its label files, and how one is recognised."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.sources.folder import NOT_FOUND, File, Folder
from mtcnn_data.sources.formats.sidecars import files_in, head_text, split_folders
from mtcnn_data.sources.formats.yolo_config import class_file_in, configs_in, read_config
from mtcnn_data.sources.split_names import certain_split

_PHOTO_FOLDERS = ("images", "jpegimages", "imgs", "img", "photos")
LABEL_FOLDERS = ("labels", "annotations")
_ROW = re.compile(r"""^\W*\d+(\.0*)?(["\s,;|]+[-+]?[\d.][\d.e+-]*){4}""", re.MULTILINE | re.IGNORECASE)
_TRIED = 20  # files of a folder, or folders of a dataset, that are looked at to recognise it


def _outside(folder: Folder) -> Folder | None:
    """The folder above, unless that would mean asking a server for more than the user named."""
    is_known = storage.parent(folder.url) in folder.table.folders
    return folder.above if is_known or not storage.is_remote(folder.url) else None


def label_folders_of(photos: Folder, root: Folder) -> list[Folder]:
    """Where a folder's label files may lie: at its path with the last `images` made `labels`, or else in it."""
    below: list[str] = []
    folder: Folder | None = photos
    while folder and (len(below) < 2 or folder.url.startswith(root.url)):
        above = _outside(folder)
        if above and folder.name.lower() in _PHOTO_FOLDERS:
            usual, other = (above.folder("/".join([name, *below])) for name in LABEL_FOLDERS)
            return list(filter(None, [usual, photos, other, photos.folder("labels")]))
        below.insert(0, folder.name)
        folder = above if above is not folder else None
    return list(filter(None, [photos, photos.folder("labels")]))


def has_rows(file: File) -> bool:
    """Whether a text file has a row of a class's number and at least four more."""
    return _ROW.search(head_text(file)) is not None


def label_file(photo: File, folders: Iterable[Folder]) -> File | None:
    """A photo's label file, in the first of some folders that has one."""
    name = f"{photo.stem}.txt"
    return next(filter(None, (folder.file(name) for folder in folders)), None)


def _has_labels(photos: Folder, root: Folder) -> bool:
    """Whether the text files of a folder's photos hold YOLO's rows, and not captions."""
    for folder in label_folders_of(photos, root) if photos.photo_ids else ():
        texts = files_in(folder, ".txt")
        written = [file for file in texts if file.size and not file.url.endswith("/classes.txt")]
        tried = filter(has_rows, written[:: 1 + len(written) // _TRIED]) if written else texts[:_TRIED]
        stems = [file.stem for file in tried]
        if stems and (photos.find_photos(stems, any_suffix=True) != NOT_FOUND).any():
            return True
    return False


def _has_layout(folder: Folder) -> bool:
    """Whether the photos directly in a folder have labels, or those in and below its images/."""
    tops = [folder] if folder.name.lower() in _PHOTO_FOLDERS else filter(None, map(folder.folder, _PHOTO_FOLDERS))
    return _has_labels(folder, folder) or any(_has_labels(below, folder) for top in tops for below in top.walk())


def holds(folder: Folder) -> bool:
    """Whether there are labelled photos in a folder, in its images/ or its splits, or where its YAML says."""
    if _has_layout(folder) or any(map(_has_layout, split_folders(folder))):
        return True
    files = configs_in(folder)
    if (files or class_file_in(folder)) and any(map(_has_layout, islice(folder.walk(2), _TRIED))):
        return True
    for file in files:
        with suppress(UserError):  # it may have nothing to do with the dataset
            config = read_config(file, folder)
            for place in (config.locate(entry) for entries in config.entries.values() for entry in entries):
                if isinstance(place, File) or (place and any(_has_labels(below, folder) for below in place.walk())):
                    return True
    return False


def folders_above(folder: Folder) -> Iterator[Folder]:
    """The next folder up, and further ones for as long as they are inner folders of a dataset, as in train/images."""
    while (above := _outside(folder)) and above is not folder:
        yield above
        if above.name.lower() not in (*_PHOTO_FOLDERS, "labels") and certain_split(above.name) is None:
            return
        folder = above
