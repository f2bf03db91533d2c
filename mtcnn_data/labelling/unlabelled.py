"""The photos in which `mtcnn-models detect` found nothing. Its table has no row for them."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from mtcnn_data.core.console import short
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import archives, storage
from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.folder import File, Folder
from mtcnn_data.sources.formats import table
from mtcnn_data.sources.photo import TRAIN
from mtcnn_data.sources.settle.splits import UNSTATED, SplitRules
from mtcnn_data.sources.settled import Source
from mtcnn_data.views import drawing

# A table does not say which folder was searched. A wider one is believed only if it adds so few photos that the
# detector may well have found nothing in them: up to a quarter more, or up to this many.
_FEW_PHOTOS, _FEW_SHARE = 20, 0.25
_HEADER_BYTES = 1000


class UnlabelledPhoto(NamedTuple):
    """A photo that no source lists."""

    image: str  # its path from the table's folder, or from the folder that the user named
    file: File
    split: int


class Unlabelled(NamedTuple):
    """The photos to add, and the folders that they are from."""

    photos: list[UnlabelledPhoto]
    folders: list[str]


def detection_table(url: str) -> File | None:
    """The file at a URL, if it is a table as `detect` writes it."""
    size = storage.size(url)
    if size in (None, storage.FOLDER):
        return None
    file = File(url, url, size, -1)
    return file if file.suffix in table.FORMAT.suffixes and (is_empty(file) or table.FORMAT.is_output(file)) else None


def is_empty(file: File) -> bool:
    """Whether a table of detections has no rows."""
    if file.suffix == ".parquet":
        import pyarrow.parquet as pq

        with file.open() as stream, suppress(ValueError):  # the reader explains a damaged file
            return not pq.read_metadata(stream).num_rows
    if file.suffix == ".csv":
        return file.size < _HEADER_BYTES and len(file.sheet().head()) == 1 and table.FORMAT.is_output(file)
    return file.suffix == ".jsonl" and not file.size


def find_unlabelled(
    sources: Sequence[Source], tables: Sequence[File], named: Sequence[str], settings: LabelSettings
) -> Unlabelled:
    """The photos that the sources do not list, in the `named` folders, or else in those that `detect` searched.

    Args:
        sources: All the sources.
        tables: The tables of detections among their label files.
        named: The user's `--photos`.
        settings: Names of folders state the splits of these photos, as they do for the others.
    """
    real_folder = cache(lambda url: url if storage.is_remote(url) else os.path.realpath(url))

    def key(url: str) -> tuple[str, str]:
        return real_folder(storage.parent(url)), storage.basename(url)

    seen = {key(url) for source in sources for url in _photo_urls(source)}
    folders = [_named_folder(url) for url in named]
    for source in sources if not named else ():
        if any(file.url.startswith(f"{source.url}/") for file in tables):
            folders += _searched_folders(source)

    photos: list[UnlabelledPhoto] = []
    for folder in folders:
        home = Folder(storage.parent(tables[0].url if tables else folder.url))
        rules = SplitRules(settings.splits, home.url)
        files = [file for file in folder.photos() if key(file.url) not in seen and not _is_our_drawing(file)]
        seen.update(key(file.url) for file in files)
        images = [home.relative(file.url) for file in files]
        splits = rules.of_folders(images, trust=False, skip_last=False).clip(TRAIN)
        if len(tables) == 1 and (stated := rules.of_names([tables[0].stem])) != UNSTATED:
            splits[:] = stated
        photos += map(UnlabelledPhoto, images, files, splits.tolist())
    return Unlabelled(photos, [folder.url for folder in folders])


def _photo_urls(source: Source) -> Iterator[str]:
    """For a photo in a zip file, where it would lie if that were unpacked."""
    locations = source.files.locations(np.arange(len(source)))
    for image, location in zip(source.files.image.tolist(), locations, strict=True):
        yield location if archives.file_of(location) == location else storage.normal(f"{source.url}/{image}")


def _named_folder(url: str) -> Folder:
    size = storage.size(url)
    if size is not None and size != storage.FOLDER and url.lower().endswith(".zip"):
        return Folder.of_zip(url, size)
    if size != storage.FOLDER:
        raise UserError(f"{short(url)} is not a folder. Give --photos the folder that holds the photos.")
    return Folder(url)


def _is_our_drawing(file: File) -> bool:
    """Whether it is a preview, under any name. Those are the only PNG files that we may write over."""
    if file.suffix != ".png" or file.location != file.url:
        return False
    with suppress(UserError, OSError):
        drawing.check_png(file.url)
        return True
    return False


def _holds(folder: str, url: str) -> bool:
    return f"{url}/".startswith(f"{folder.rstrip('/')}/")


def _shared(urls: Iterable[str]) -> str:
    return "/".join(posixpath.commonprefix([url.split("/") for url in urls])) or "/"


def _roots(folders: set[str], homes: Sequence[str]) -> list[str]:
    """The folder that these share. If that is no folder of photos but a project's, or lies above it, each branch's."""
    shared = _shared(folders)
    if shared in folders or not any(_holds(shared, home) for home in homes):
        return [shared]
    branches = defaultdict(set)
    for folder in sorted(folders):
        branches[folder.removeprefix(shared).lstrip("/").partition("/")[0]].add(folder)
    return [root for branch in branches.values() for root in _roots(branch, homes)]


def _searched_folders(source: Source) -> list[Folder]:
    """The folders that `detect` was probably given. It ran in the current folder, or in the table's."""
    home = Folder(source.url)
    homes = [source.url, storage.normal(os.curdir)]
    roots = _roots(set(map(storage.parent, _photo_urls(source))), homes)
    folders = list(filter(None, map(home.folder, roots)))
    count = sum(1 for folder in folders for _ in folder.photos())
    most = count + max(_FEW_PHOTOS, int(_FEW_SHARE * count))

    url = _shared(roots) if len(roots) > 1 else storage.parent(roots[0])
    while any(_holds(top, url) for top in homes) and (url not in homes or len(folders) > 1):
        wider = home.folder(url)
        if wider is None:
            break
        total = sum(1 for _ in islice(wider.photos(), most + 1))
        if total > most:
            log.warning(
                "%s holds many more photos, which are not added. If `detect` searched it all, add --photos %s.",
                short(url),
                short(url),
            )
            break
        if total > count or len(folders) > 1:
            folders, count = [wider], total
        if url in homes:
            break
        url = storage.parent(url)
    return folders
