"""The photos that `detect` is given. Each is read, or else named with the reason."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from mtcnn_data.core.console import progress, short
from mtcnn_data.core.errors import BadPhoto, UserError, log
from mtcnn_data.images.formats import is_photo, is_undecodable_photo
from mtcnn_data.images.header import read_header
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.sources.folder import Folder

_HEADER_BYTES = 1 << 18  # enough to get past a JPEG's EXIF data and colour profile


class _Input(NamedTuple):
    name: str  # as typed, or below a folder as typed, but without a URL's password or query
    location: str  # for `LazyImage.fetch`


class Inputs:
    """The photos in some files and folders. Making one lists the folders, and reads no photo.

    Args:
        paths: Paths or URLs of photos, and of folders to search with all their subfolders.

    Attributes:
        done: How many photos `read` has given so far.
        failed: How many photos and folders were named in a warning because they cannot be read.

    Raises:
        UserError: There is no photo to read.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        self.done = 0
        self.failed = 0
        self._photos: list[_Input] = []
        for path in dict.fromkeys(paths):
            try:
                self._add(short(path), storage.normal(path))
            except PermissionError:
                self._fail(short(path), "no permission to read it")
            except OSError as error:
                if storage.is_remote(path):
                    raise  # the network is failing, so the other photos would fail too
                self._fail(short(path), str(error.strerror))
        self._photos = list(dict.fromkeys(self._photos))
        if not self._photos:
            raise UserError("There is no photo to read. Name photos, or folders that hold some.")

    def read(self, check: Callable[[LazyImage], object]) -> Iterator[tuple[str, LazyImage]]:
        """Each readable photo's name and upright pixels. `check` may refuse one by raising `BadPhoto`."""
        fetches = storage.read_ahead([photo.location for photo in self._photos], LazyImage.fetch)
        with progress(len(self._photos) if len(self._photos) > 1 else 0, "photos") as bar:
            for photo, fetch in zip(self._photos, fetches, strict=True):
                try:
                    picture = LazyImage(fetch())
                    check(picture)
                    picture.decode_whole()
                except BadPhoto as error:
                    self._fail(photo.name, str(error))
                else:
                    self.done += 1
                    yield photo.name, picture
                bar.update()

    def _add(self, name: str, url: str) -> None:
        size = storage.size(url)
        if size is None:
            self._fail(name, "it does not exist")
        elif size != storage.FOLDER:
            self._photos.append(_Input(name, url))
        else:
            folder, prefix = Folder(url), name.rstrip("/")
            photos = [_Input(short(f"{prefix}/{folder.relative(file.url)}"), file.location) for file in folder.photos()]
            self._photos += photos
            for passed_over, reason in _passed_over(folder, set()):
                self._fail(f"{prefix}/{folder.relative(passed_over)}", reason)
            if not photos:
                self._fail(name, "it holds no photos that can be read")

    def _fail(self, name: str, reason: str) -> None:
        self.failed += 1
        log.warning("%s cannot be read: %s.", name, reason)


def _passed_over(folder: Folder, seen: set[str]) -> Iterator[tuple[str, str]]:
    """The URL of each thing in and below a folder that may be a photo, but that `Folder.photos` leaves out, and why."""
    is_local = not storage.is_remote(folder.url)
    real_url = os.path.realpath(folder.url) if is_local else folder.url
    if real_url in seen:  # links can form a loop
        return
    seen.add(real_url)
    for file in folder.others():
        if is_undecodable_photo(file.name):
            yield file.url, "its format is not supported. Convert it to JPEG or PNG"
        elif is_local and _holds_photo(file.url):
            yield file.url, "its name is not a photo's. Rename it, or name the file itself"
    if is_local:
        yield from _out_of_reach(folder.url)
    for subfolder in folder.folders.values():
        yield from _passed_over(subfolder, seen)


def _holds_photo(path: str) -> bool:
    with suppress(BadPhoto, OSError):
        return os.path.isfile(path) and bool(read_header(storage.read(path, 0, _HEADER_BYTES)))
    return False


def _out_of_reach(path: str) -> Iterator[tuple[str, str]]:
    """A local folder itself if it is locked, or else its broken links that may stand for photos or folders."""
    if not os.path.isdir(path):  # it lies in a zip
        return
    if not os.access(path, os.R_OK | os.X_OK):
        yield path, "no permission to read it"
        return
    with os.scandir(path) as entries:
        links = sorted(entry.name for entry in entries if entry.is_symlink() and not entry.name.startswith("."))
    for name in links:
        if (is_photo(name) or is_undecodable_photo(name) or "." not in name) and not os.path.exists(f"{path}/{name}"):
            yield f"{path}/{name}", "it is a link that cannot be followed"
