"""A folder, local or remote, in which zip files look unpacked and names match in any letter case."""

import os
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from mtcnn_data import limits, storage
from mtcnn_data.errors import BadPhoto, UserError, log
from mtcnn_data.sources.text import Sheet, is_photo

_IN_ZIP = "\0"  # between an archive and its member: no path can hold it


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
        return read(self.location)

    def sheet(self) -> Sheet:
        return Sheet(self.url, self.read())


@lru_cache(maxsize=8)
def _archive(url: str, size: int, process: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(storage.open_file(url))


def read(location: str) -> bytes:
    if _IN_ZIP not in location:
        return storage.read(location)
    url, size, member = location.split(_IN_ZIP)
    try:
        return _archive(url, int(size), os.getpid()).read(member)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise BadPhoto(f"{member} cannot be unpacked from {storage.basename(url)}: {error}") from None


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class Folder:
    def __init__(self, url: str, above: "Folder | None" = None, real: bool = True) -> None:
        self.url, self._above, self._real = url, above, real
        self._files: dict[str, File] = {}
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
    def files(self) -> dict[str, File]:
        try:
            sizes = storage.listing(self.url) if self._real else {}
        except PermissionError:
            if self._above is None:
                raise
            log.warning("No permission to read %s.", self.url)
            sizes = {}
        for name, size in sizes.items():
            url = f"{self.url.rstrip('/')}/{name}"
            if name.startswith((".", "__MACOSX")):
                continue
            if size == storage.FOLDER:
                self._child(name)._real = True
            elif not name.lower().endswith(".zip"):
                self._files[name] = File(url, url, size)
            elif name[:-4] not in sizes:
                try:
                    self._mount(url, size or storage.size(url) or 0)
                except zipfile.BadZipFile:
                    log.warning("%s is not a whole zip file. Passing over it.", url)
        return self._files

    @cached_property
    def folders(self) -> dict[str, "Folder"]:
        _ = self.files
        return dict(sorted(self._folders.items()))

    def _child(self, name: str) -> "Folder":
        if name not in self._folders:
            self._folders[name] = Folder(f"{self.url.rstrip('/')}/{name}", self, real=False)
        return self._folders[name]

    def _mount(self, url: str, size: int) -> None:
        for member in _archive(url, size, os.getpid()).infolist():
            *folders, name = parts = member.filename.replace("\\", "/").lstrip("/").split("/")
            if name and not any(part.startswith((".", "__MACOSX")) for part in parts):
                folder = self
                for part in folders:
                    folder = folder._child(part)
                location = _IN_ZIP.join((url, str(size), member.filename))
                folder._files.setdefault(name, File(f"{folder.url}/{name}", location, member.file_size))

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """Loosely spelled names, where they fit one entry alone."""
        names: dict[str, str] = {}
        for name in (*self.files, *self.folders):
            names[_key(name)] = "" if _key(name) in names else name
        return names

    def folder(self, path: str) -> "Folder | None":
        if path not in self._visited:
            first, _, rest = path.partition("/")
            if first in ("", ".", ".."):
                step: Folder | None = self.above if first == ".." else self
            else:
                step = self.folders.get(first) or self.folders.get(self._spellings.get(_key(first), ""))
            self._visited[path] = step.folder(rest) if step and rest else step
        return self._visited[path]

    def file(self, path: str) -> File | None:
        if path.startswith("/") or path[1:3] == ":/" or storage.is_remote(path):
            if storage.is_remote(self.url) != storage.is_remote(path):
                return None  # a remote list may not name local files, nor a local list make requests
            path = self.relative(path)
        within, _, name = path.rpartition("/")
        folder = self.folder(within) if path.count("/") < 100 else None
        if folder is None:
            return None
        return folder.files.get(name) or folder.files.get(folder._spellings.get(_key(name), ""))

    def relative(self, url: str) -> str:
        if url.startswith(self.url + "/"):
            return url[len(self.url) + 1 :]
        return os.path.relpath(url, self.url).replace(os.sep, "/")

    def photos(self, depth: int = 32) -> Iterator[File]:
        """The photos here and below, in order of name."""
        yield from (file for name, file in sorted(self.files.items()) if is_photo(name))
        for folder in self.folders.values() if depth else ():
            if not (os.path.islink(folder.url) and self._lies_in(folder.url)):
                yield from folder.photos(depth - 1)

    def _lies_in(self, link: str) -> bool:
        return (os.path.realpath(self.url) + "/").startswith(os.path.realpath(link).rstrip("/") + "/")
