"""A folder, local or remote, in which zip files look unpacked and names match in any letter case."""

import os
import unicodedata
import zipfile
from collections.abc import Iterator
from functools import cached_property, reduce
from itertools import count
from typing import NamedTuple

from mtcnn_data.core import limits
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.images.formats import is_photo
from mtcnn_data.io import archives, storage
from mtcnn_data.sources.scratch import Scratch, restored, stored
from mtcnn_data.sources.sheet import Sheet

_HIDDEN = (".", "__MACOSX")
_FILES = "files (folder, key, name, photo, size, in_zip, PRIMARY KEY (folder, key, name)) WITHOUT ROWID"
_ADD = "INSERT OR {} INTO files VALUES (?, ?, ?, ?, ?, ?)"  # a real file replaces a zip's member, never the reverse
_Row = tuple[int, bytes, bytes, int, int, bytes | None]
_numbers = count()


class File(NamedTuple):
    url: str  # as if unpacked
    location: str  # for `read`
    size: int

    @property
    def name(self) -> str:
        return storage.basename(self.url)

    def read(self) -> bytes:
        if self.size > limits.ANNOTATION_BYTES:
            raise UserError(f"{self.url} is over {limits.ANNOTATION_BYTES >> 20} MB. Split it into several.")
        return archives.read(self.location)

    def sheet(self) -> Sheet:
        return Sheet(self.url, self.read())


def _key(name: str) -> bytes:
    return stored(unicodedata.normalize("NFC", name).casefold())


class Folder:
    def __init__(self, url: str, above: "Folder | None" = None, real: bool = True) -> None:
        self.url, self._above, self._real, self._number = url, above, real, next(_numbers)
        self._tree: Scratch = above._tree if above else Scratch(_FILES)
        self._folders: dict[str, Folder] = {}
        self._visited: dict[str, Folder | None] = {}

    @classmethod
    def of_zip(cls, url: str, size: int) -> "Folder":
        folder = cls(url, real=False)
        try:
            folder._mount(url, size)
        except zipfile.BadZipFile:
            raise UserError(f"{url} is not a whole zip file. Download it again.") from None
        return folder

    @property
    def name(self) -> str:
        return storage.basename(self.url)

    @cached_property
    def above(self) -> "Folder":
        return self._above or Folder(storage.parent(self.url))

    @cached_property
    def folders(self) -> dict[str, "Folder"]:
        """Asking for these lists the folder, files and all."""
        zips: dict[str, int] = {}
        try:
            self._tree.executemany(_ADD.format("REPLACE"), self._listing(zips) if self._real else ())
        except PermissionError:
            if self._above is None:
                raise
            log.warning("No permission to read %s.", self.url)
        unpacked = {name for name, folder in self._folders.items() if folder._real}
        for name, size in sorted(zips.items()):
            try:
                if name[:-4] not in unpacked:
                    self._mount(self._url(name), size or storage.size(self._url(name)) or 0)
            except zipfile.BadZipFile:
                log.warning("%s is not a whole zip file. Passing over it.", self._url(name))
        return dict(sorted(self._folders.items()))

    def _listing(self, zips: dict[str, int]) -> Iterator[_Row]:
        for name, size, _ in storage.scan(self.url):
            if name.startswith(_HIDDEN):
                continue
            if size == storage.FOLDER:
                self._child(name)._real = True
            elif name.lower().endswith(".zip"):
                zips[name] = size
            else:
                yield self._row(name, size)

    def _mount(self, url: str, size: int) -> None:
        for path, length, location, _ in archives.members(url, size):
            *folders, name = parts = path.replace("\\", "/").lstrip("/").split("/")
            if name and not any(part.startswith(_HIDDEN) for part in parts):
                row = reduce(Folder._child, folders, self)._row(name, length, stored(location))
                self._tree.execute(_ADD.format("IGNORE"), row)

    def _row(self, name: str, size: int, in_zip: bytes | None = None) -> _Row:
        return self._number, _key(name), stored(name), int(is_photo(name)), size, in_zip

    def _url(self, name: str) -> str:
        return f"{self.url.rstrip('/')}/{name}"

    def _child(self, name: str) -> "Folder":
        if name not in self._folders:
            self._folders[name] = Folder(self._url(name), self, real=False)
        return self._folders[name]

    def _files(self, condition: str, *values: bytes) -> Iterator[File]:
        _ = self.folders
        query = f"SELECT name, size, in_zip FROM files WHERE folder = ? AND {condition} ORDER BY key, name"
        for name, size, in_zip in self._tree.execute(query, (self._number, *values)):
            url = self._url(restored(name))
            yield File(url, restored(in_zip) if in_zip else url, size)

    @cached_property
    def _spellings(self) -> dict[bytes, "Folder | None"]:
        """The folders by their loosely spelled names, where those fit one alone."""
        folders: dict[bytes, Folder | None] = {}
        for name, folder in self.folders.items():
            folders[_key(name)] = None if _key(name) in folders else folder
        return folders

    def folder(self, path: str) -> "Folder | None":
        if path not in self._visited:
            first, _, rest = path.partition("/")
            if first in ("", ".", ".."):
                step: Folder | None = self.above if first == ".." else self
            else:
                step = self.folders.get(first) or self._spellings.get(_key(first))
            self._visited[path] = step.folder(rest) if step and rest else step
        return self._visited[path]

    def file(self, path: str) -> File | None:
        if path.startswith("/") or path[1:3] == ":/" or storage.is_remote(path):
            if storage.is_remote(self.url) != storage.is_remote(path):
                return None  # a remote list may not name local files, nor a local list make requests
            path = self.relative(path)
        within, _, name = path.rpartition("/")
        folder = self.folder(within) if path.count("/") < 100 else None
        return _meant(name, list(folder._files("key = ?", _key(name)))) if folder else None

    def photo(self, name: str) -> File | None:
        """The photo of this name, or else the one that differs in its suffix alone."""
        stem = _key(name.rpartition(".")[0] + ".")
        alike = self._files("photo AND key BETWEEN ? AND ?", stem, stem + b"~")
        files = [file for file in alike if b"." not in _key(file.name)[len(stem) :]]
        return _meant(name, files) or next(iter(files), None)

    def others(self) -> Iterator[File]:
        """The files here that are not photos, in order of name."""
        return self._files("NOT photo")

    def relative(self, url: str) -> str:
        if url.startswith(self.url + "/"):
            return url[len(self.url) + 1 :]
        return os.path.relpath(url, self.url).replace(os.sep, "/")

    def photos(self, depth: int = 32) -> Iterator[File]:
        """The photos here and below, in order of name."""
        yield from self._files("photo")
        for folder in self.folders.values() if depth else ():
            if not (os.path.islink(folder.url) and self._lies_in(folder.url)):
                yield from folder.photos(depth - 1)

    def _lies_in(self, link: str) -> bool:
        return (os.path.realpath(self.url) + "/").startswith(os.path.realpath(link).rstrip("/") + "/")


def _meant(name: str, alike: list[File]) -> File | None:
    """Of the files that a name fits loosely, the only one, or the one that it spells exactly."""
    return alike[0] if len(alike) == 1 else next((file for file in alike if file.name == name), None)
