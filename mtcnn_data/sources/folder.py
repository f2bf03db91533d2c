"""A folder, local or remote, in which zip files look unpacked and names match in any letter case."""

import io
import os
import posixpath
import unicodedata
import zipfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, reduce
from typing import IO, NamedTuple

import numpy as np

from mtcnn_data.core import limits
from mtcnn_data.core.arrays import Lookup, batched, hashes
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.images.formats import is_photo
from mtcnn_data.io import archives, storage
from mtcnn_data.sources.sheet import Sheet

NOT_FOUND = -1
OUTPUT_MARK = ".mtcnn-data-output"  # an empty file in a folder that we wrote, which is a source only when named
PREVIEW_SUFFIX = ".preview.png"  # of the pictures that `preview` writes, which are not a dataset's photos
_HIDDEN = (".", "__MACOSX", "~$")  # the last is a spreadsheet's lock file
BLOCK_BYTES = 16 << 20
_FIRST_BYTES = 1 << 18
_BATCH_NAMES = 1 << 14


class File(NamedTuple):
    """One file of a `Folder`."""

    url: str  # as if unpacked
    location: str  # for `archives.read`
    size: int
    id: int  # its row in the `FileTable`

    @property
    def name(self) -> str:
        """The last part of its URL."""
        return storage.basename(self.url)

    @property
    def stem(self) -> str:
        """The name without its suffix."""
        return posixpath.splitext(self.name)[0]

    @property
    def suffix(self) -> str:
        """In lower case, with its dot."""
        return posixpath.splitext(self.name)[1].lower()

    def open(self) -> IO[bytes]:
        """The file as a stream. One past the limit on annotation files is refused."""
        if self.size > limits.ANNOTATION_BYTES:
            raise UserError(f"{self.url} is over {limits.ANNOTATION_BYTES >> 20} MB. Split it into several.")
        is_plain = self.location == self.url and not storage.is_remote(self.url)
        return storage.open_file(self.url) if is_plain else io.BytesIO(archives.read(self.location))

    def read(self, length: int = -1) -> bytes:
        """Its first `length` bytes, or all of them."""
        with self.open() as stream:
            return stream.read(length)

    def sheet(self) -> Sheet:
        """Its text as rows of cells."""
        return Sheet(self.url, self.read())

    def sheets(self) -> Iterator[Sheet]:
        """Its text in blocks of whole lines, so that a long list is never in memory whole. UTF-16 is one block."""
        with self.open() as stream:
            while True:
                block = stream.read(BLOCK_BYTES)
                block += stream.read() if b"\0" in block else stream.readline()
                yield Sheet(self.url, block)
                if len(block) < BLOCK_BYTES:
                    return

    def start(self) -> bytes:
        """Its first lines, by which its format is recognised."""
        data = self.read(_FIRST_BYTES)
        if len(data) < _FIRST_BYTES or b"\0" in data:  # the length is one at which UTF-16 can be cut too
            return data
        return data[: max(data.rfind(b"\n"), data.rfind(b"\r"))]

    def first_rows(self) -> Sheet:
        """The rows of `start`. The last of them may be cut short."""
        return _cached_sheet(self.url, self.start())


_cached_sheet = lru_cache(maxsize=2)(Sheet)  # every format looks at the same rows in turn


class FileTable:
    """Every file that has been listed, as columns. Folders that share a table know each file by one id."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.parents: list[str] = []  # the folders' URLs
        self.sizes = array("q")
        self.stamps = array("q")  # as in `storage.Entry`
        self.in_zip: dict[int, str] = {}  # the locations of members of archives
        self.folders: dict[str, Folder] = {}

    def add(self, parent: str, name: str, size: int, stamp: int) -> int:
        """Adds a file, and returns its id."""
        self.names.append(name)
        self.parents.append(parent)
        self.sizes.append(size)
        self.stamps.append(stamp)
        return len(self.names) - 1

    def url(self, id: int) -> str:
        """A file's URL, as if any archive were unpacked."""
        return f"{self.parents[id].rstrip('/')}/{self.names[id]}"

    def file(self, id: int) -> File:
        """One file, with all that is known of it."""
        url = self.url(id)
        return File(url, self.in_zip.get(id, url), self.sizes[id], id)

    def folder(self, url: str) -> "Folder":
        """The one `Folder` at a URL, so that none is listed twice."""
        return self.folders.get(url) or Folder(url, self)

    def clear(self) -> None:
        """Frees the names now. Folders and their table refer to each other, so they would wait for the collector."""
        self.names.clear()
        self.parents.clear()
        self.folders.clear()


def loose(name: str) -> str:
    """A name as it is compared: in any letter case, and with accents composed or not."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def _loose_keys(names: Iterable[str]) -> np.ndarray:
    """A hash of each name's `loose` form."""
    keys = [np.empty(0, np.uint64)]
    for batch in batched(names, _BATCH_NAMES):
        keys.append(hashes(map(str.lower if "".join(batch).isascii() else loose, batch)))
    return np.concatenate(keys)


def photo_stem(name: str) -> str:
    """A name without its suffix, if that is a photo's."""
    return name.rpartition(".")[0] if is_photo(name) else name


class Folder:
    """A folder that is listed when it is first looked into."""

    def __init__(self, url: str, table: FileTable | None = None) -> None:
        self.url = url
        self.table = table or FileTable()
        self.table.folders[url] = self
        self._on_disk = True  # or only inside an archive
        self._is_named = True  # by the user, so that it must be readable
        self._is_output = False
        self._children: dict[str, Folder] = {}
        self._members: dict[str, archives.Member] = {}
        self._visited: dict[str, Folder | None] = {}
        self._photos = array("i")
        self._others = array("i")

    @classmethod
    def of_zip(cls, url: str, size: int, table: FileTable | None = None) -> "Folder":
        """The top folder of a zip archive of `size` bytes."""
        folder = cls(url, table)
        folder._on_disk = False
        try:
            folder._mount(url, size)
        except zipfile.BadZipFile:
            raise UserError(f"{url} is not a whole zip file. Download it again.") from None
        return folder

    @property
    def name(self) -> str:
        """The last part of its URL."""
        return storage.basename(self.url)

    @property
    def above(self) -> "Folder":
        """The folder that holds this one."""
        url = storage.parent(self.url)
        if url not in self.table.folders:
            Folder(url, self.table)._is_named = False
        return self.table.folders[url]

    @property
    def is_output(self) -> bool:
        """Whether one of our own commands wrote it."""
        _ = self.folders
        return self._is_output

    @cached_property
    def folders(self) -> dict[str, "Folder"]:
        """The folders in this one, in order of name. Asking for them lists the files too."""
        zips: dict[str, int] = {}
        try:
            for name, size, stamp in storage.scan(self.url) if self._on_disk else ():
                if name.startswith(_HIDDEN) or name.endswith(PREVIEW_SUFFIX):
                    self._is_output |= name == OUTPUT_MARK
                elif size == storage.FOLDER:
                    self._child(name)._on_disk = True
                elif name.lower().endswith(".zip"):
                    zips[name] = size
                else:
                    self._add(name, size, stamp)
        except PermissionError:
            if self._is_named:
                raise
            log.warning("No permission to read %s.", self.url)
        self._unpack(zips)
        return dict(sorted(self._children.items()))

    def _add(self, name: str, size: int, stamp: int) -> int:
        id = self.table.add(self.url, name, size, stamp)
        (self._photos if is_photo(name) else self._others).append(id)
        return id

    def _unpack(self, zips: dict[str, int]) -> None:
        """Adds what archives hold. A real file or folder always wins over a member of the same name."""
        unpacked = {name for name, folder in self._children.items() if folder._on_disk}
        for name, size in sorted(zips.items()):
            url = self._url(name)
            try:
                if name[:-4] not in unpacked:
                    self._mount(url, size or storage.size(url) or 0)
            except zipfile.BadZipFile:
                log.warning("%s is not a whole zip file. Passing over it.", url)
        real = {self.table.names[id] for id in self._photos + self._others} if self._members else set()
        for name, member in self._members.items():
            if name not in real:
                self.table.in_zip[self._add(name, member.size, member.stamp)] = member.location
        self._members.clear()

    def _mount(self, url: str, size: int) -> None:
        for member in archives.members(url, size):
            *folders, name = parts = member.path.replace("\\", "/").lstrip("/").split("/")
            if name and not any(part.startswith(_HIDDEN) for part in parts):
                reduce(Folder._child, folders, self)._members.setdefault(name, member)

    def _url(self, name: str) -> str:
        return f"{self.url.rstrip('/')}/{name}"

    def _child(self, name: str) -> "Folder":
        if name not in self._children:
            is_new = self._url(name) not in self.table.folders
            child = self._children[name] = self.table.folder(self._url(name))
            if is_new:
                child._on_disk = child._is_named = False
        return self._children[name]

    @cached_property
    def _folders_by_loose_name(self) -> dict[str, "Folder | None"]:
        """None stands for a name that fits several."""
        folders: dict[str, Folder | None] = {}
        for name, folder in self.folders.items():
            folders[loose(name)] = None if loose(name) in folders else folder
        return folders

    def folder(self, path: str) -> "Folder | None":
        """The folder at a path from here, or at an absolute path or URL."""
        if path not in self._visited:
            self._visited[path] = self._walk(path)
        return self._visited[path]

    def _walk(self, path: str) -> "Folder | None":
        if path.startswith("/") or path[1:3] == ":/" or storage.is_remote(path):
            if _drive(path) != _drive(self.url):
                # A remote list may not name local files or other hosts, nor a local list make requests.
                on_another_disk = path[1:3] == self.url[1:3] == ":/"
                return self.table.folder(path) if on_another_disk else None
            path = self.relative(storage.normal(path) if storage.is_remote(path) else path)
        folder: Folder | None = self
        for name in path.split("/"):
            if folder is None or name in ("", "."):
                continue
            if name == "..":
                folder = folder.above
            else:
                folder = folder.folders.get(name) or folder._folders_by_loose_name.get(loose(name))
        return folder

    def relative(self, url: str) -> str:
        """The path that leads from here to `url`. One on another drive stays whole."""
        if url.startswith(self.url + "/"):
            return url[len(self.url) + 1 :]
        if _drive(url) != _drive(self.url):
            return url
        return posixpath.relpath(f"/{url}", f"/{self.url}")

    @property
    def photo_ids(self) -> Sequence[int]:
        """The photos here, in no particular order."""
        _ = self.folders
        return self._photos

    def _names(self, ids: Iterable[int]) -> Iterator[str]:
        return map(self.table.names.__getitem__, ids)

    @cached_property
    def _photos_by_name(self) -> Lookup:
        return Lookup(_loose_keys(self._names(self.photo_ids)))

    @cached_property
    def _photos_by_stem(self) -> Lookup:
        return Lookup(_loose_keys(map(photo_stem, self._names(self.photo_ids))))

    def find_photos(self, names: Sequence[str], any_suffix: bool = False) -> np.ndarray:
        """The ids of the photos here that have these names, or NOT_FOUND.

        Where several differ only in letter case, a name must spell one exactly. With `any_suffix`, `a.jpg` and `a` also
        find `a.png`.
        """
        if not self.photo_ids:
            return np.full(len(names), NOT_FOUND)
        lookup = self._photos_by_stem if any_suffix else self._photos_by_name
        keys = _loose_keys(map(photo_stem, names) if any_suffix else names)
        ids = np.frombuffer(self._photos, np.int32)
        rows, counts = lookup.find(keys)
        found = np.where(counts == 1, ids[rows], NOT_FOUND)
        for at in np.flatnonzero(counts > 1).tolist():
            alike = {self.table.names[id]: id for id in ids[lookup.rows(keys[at])].tolist()}
            spelled = [name for name in sorted(alike) if photo_stem(name) == photo_stem(names[at])]
            exact = spelled[0] if any_suffix and spelled else names[at]
            found[at] = alike.get(exact, NOT_FOUND)
        return found

    @cached_property
    def _others_by_loose_name(self) -> dict[str, list[int]]:
        _ = self.folders
        ids: dict[str, list[int]] = {}
        for id in self._others:
            ids.setdefault(loose(self.table.names[id]), []).append(id)
        return ids

    def file(self, path: str) -> File | None:
        """The file at a path from here. Where several differ only in letter case, it must spell one exactly."""
        within, _, name = path.rpartition("/")
        folder = self.folder(within)
        if folder is None:
            return None
        if is_photo(name):
            ids = [id for id in folder.find_photos([name]).tolist() if id != NOT_FOUND]
        else:
            ids = folder._others_by_loose_name.get(loose(name), [])
        meant = ids if len(ids) == 1 else [id for id in ids if self.table.names[id] == name]
        return self.table.file(meant[0]) if meant else None

    def _in_order(self, ids: Iterable[int]) -> Iterator[File]:
        names = self.table.names
        return map(self.table.file, sorted(ids, key=lambda id: (loose(names[id]), names[id])))

    def others(self) -> Iterator[File]:
        """The files here that are not photos, in order of name."""
        _ = self.folders
        return self._in_order(self._others)

    def children(self) -> Iterator["Folder"]:
        """The folders in this one, but for our own output and links that lead back up."""
        for folder in self.folders.values():
            if not (os.path.islink(folder.url) and self._lies_in(folder.url)) and not folder.is_output:
                yield folder

    def walk(self, depth: int = 32) -> Iterator["Folder"]:
        """This folder and its `children` up to `depth` levels below it, in order of name."""
        yield self
        for folder in self.children() if depth else ():
            yield from folder.walk(depth - 1)

    def photos(self, depth: int = 32) -> Iterator[File]:
        """The photos here and up to `depth` levels below, in order of name."""
        for folder in self.walk(depth):
            yield from self._in_order(folder.photo_ids)

    def _lies_in(self, link: str) -> bool:
        return (os.path.realpath(self.url) + "/").startswith(os.path.realpath(link).rstrip("/") + "/")


def _drive(url: str) -> str:
    """A URL's scheme and host, a Windows path's drive, or nothing."""
    if storage.is_remote(url):
        return "/".join(storage.normal(url).split("/")[:3])
    return url[:2].upper() if url[1:3] == ":/" else ""
