"""Files by path or URL. Writes appear whole or not at all, remote calls are retried, and no path is a pattern.

Every function takes a path or URL as `normal` spells it.
"""

import errno
import io
import os
import shutil
import tempfile
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple, TypeVar

from xxhash import xxh3_64_intdigest

from mtcnn_data.core.errors import UserError, log, redact
from mtcnn_data.io import http, remote
from mtcnn_data.io.urls import Location as Location
from mtcnn_data.io.urls import basename as basename
from mtcnn_data.io.urls import is_http as is_http
from mtcnn_data.io.urls import is_remote as is_remote
from mtcnn_data.io.urls import normal as normal
from mtcnn_data.io.urls import parent as parent

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

T = TypeVar("T")
FOLDER = -1  # the size of a folder
REQUESTS = 8  # remote requests in flight at once
_REMOTE_BUFFER_BYTES = 1 << 18


class Entry(NamedTuple):
    """One thing in a folder."""

    name: str
    size: int  # in bytes, or FOLDER
    stamp: int  # an int64 that changes whenever the content may have; 0 where nothing is known


def each(action: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """`map` with several requests in flight."""
    with ThreadPoolExecutor(REQUESTS) as pool:
        return list(pool.map(action, items))


def read_ahead(urls: Sequence[str], fetch: Callable[[str], T]) -> Iterator[Callable[[], T]]:
    """For each URL, a call that gives `fetch(url)`. Remote ones are requested a few places ahead."""
    if not any(map(is_remote, urls)):
        yield from (partial(fetch, url) for url in urls)
        return
    with ThreadPoolExecutor(REQUESTS) as pool:
        waiting = deque(pool.submit(fetch, url) for url in urls[:REQUESTS])
        for at in range(len(urls)):
            waiting.extend(pool.submit(fetch, url) for url in urls[at + REQUESTS : at + REQUESTS + 1])
            yield waiting.popleft().result


def read(url: str, start: int = 0, stop: int | None = None) -> bytes:
    """A file's bytes from `start` up to `stop`, or to its end if that comes first."""
    if not is_remote(url):
        with open(url, "rb", buffering=0) as file:
            if start:
                file.seek(start)
            return file.read(-1 if stop is None else stop - start)
    if is_http(url):
        return http.read(url, start, stop)
    if stop is None:
        return remote.call(url, lambda fs, path: fs.cat_file(path))[start:]
    return remote.call(url, lambda fs, path: fs.cat_file(path, start=start, end=stop))


def serves_parts(url: str) -> bool:
    """Whether part of a file can be read without fetching what lies before it. Some web servers cannot do that."""
    return not is_http(url) or http.serves_ranges(url)


class _RemoteFile(io.RawIOBase):
    """A file object over `read`. fsspec's own would neither retry nor keep credentials out of its errors."""

    def __init__(self, url: str, length: int) -> None:
        self._url = url
        self._length = length
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._length}[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "A position before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        stop = min(self._position + len(view), self._length)
        data = read(self._url, self._position, stop) if stop > self._position else b""
        view[: len(data)] = data
        self._position += len(data)
        return len(data)


def open_file(url: str) -> IO[bytes]:
    """A file for reading and seeking. From a server that sends no parts, it is a temporary copy."""
    if not is_remote(url):
        return open(url, "rb")
    if not serves_parts(url):
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        http.download(url, copy)
        copy.seek(0)
        return copy
    length = size(url)
    if length is None:
        raise FileNotFoundError(f"{redact(url)} does not exist")
    return io.BufferedReader(_RemoteFile(url, length), _REMOTE_BUFFER_BYTES)


def write(url: str, data: Any, scratch: str | None = None) -> None:
    """Writes a file whole or not at all, and makes its folder.

    Args:
        url: The file, which is replaced if it exists.
        data: Anything with the buffer protocol, such as bytes or an array, or an iterator of those.
        scratch: The local folder that holds the unfinished file, on the same disk. By default the file's own.
    """
    chunks = data if isinstance(data, Iterator) else [data]
    if is_remote(url):
        check_writable(url)
        whole = b"".join(bytes(chunk) for chunk in chunks)
        remote.call(url, lambda fs, path: fs.pipe_file(path, whole))
        return
    unfinished = f"{scratch or parent(url)}/.{uuid.uuid4().hex}.tmp"
    for path in (url, unfinished):
        os.makedirs(parent(path), exist_ok=True)
    try:
        with open(unfinished, "wb") as file:
            file.writelines(chunks)
        os.replace(unfinished, url)
    except OSError as error:
        if error.errno is None or error.filename not in (None, unfinished):  # raised in making the data
            raise
        raise OSError(error.errno, error.strerror, url) from None
    finally:
        Path(unfinished).unlink(missing_ok=True)


def check_writable(url: str) -> None:
    """Refuses a place that can only be read."""
    if is_http(url):
        raise UserError(f"{url} is on a web server, which can only be read. Write to a folder or to S3.")


def size(url: str) -> int | None:
    """A file's length, FOLDER for a folder, or None where there is nothing."""
    try:
        if is_http(url):
            length = http.size(url)
            return FOLDER if length is None else length
        if is_remote(url):
            return _size(remote.call(url, lambda fs, path: fs.info(path)))
        return FOLDER if os.path.isdir(url) else os.path.getsize(url)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _size(info: dict[str, Any]) -> int:
    return FOLDER if info["type"] == "directory" else info["size"] or 0


def scan(url: str) -> Iterator[Entry]:
    """Everything in a folder, in no particular order. Links are followed. An absent folder is empty."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if url.startswith("s3://"):
            yield from _scan_s3(url)
        elif is_http(url):
            yield from (Entry(name, FOLDER if is_folder else 0, 0) for name, is_folder in http.index(url).items())
        elif is_remote(url):
            for info in remote.call(url, lambda fs, path: fs.ls(path + "/", detail=True)):
                yield Entry(basename(info["name"].rstrip("/")), _size(info), 0)
        else:
            yield from _scan_local(url)


def _scan_local(path: str) -> Iterator[Entry]:
    broken_links = []
    with os.scandir(path) as found:
        for entry in found:
            try:
                if entry.is_dir():
                    yield Entry(entry.name, FOLDER, 0)
                else:
                    # Tools can set the modification time back, but not the change time.
                    status = entry.stat()
                    yield Entry(entry.name, status.st_size, hash((status.st_mtime_ns, status.st_ctime_ns)))
            except OSError as error:
                if entry.is_symlink():
                    broken_links.append(entry.name)
                elif not isinstance(error, FileNotFoundError):  # else it was deleted just now
                    raise
    if broken_links:
        log.warning("Links in %s that cannot be followed: %d, such as %s.", path, len(broken_links), min(broken_links))


def _scan_s3(url: str) -> Iterator[Entry]:
    """A page at a time: s3fs would gather a kilobyte for each object first."""
    bucket, _, prefix = f"{url.removeprefix('s3://')}/".partition("/")
    request = {"Bucket": bucket, "Prefix": prefix, "Delimiter": "/"}
    while True:
        page = remote.call(url, lambda fs, _: fs.call_s3("list_objects_v2", **request))
        for folder in page.get("CommonPrefixes", ()):
            yield Entry(basename(folder["Prefix"][:-1]), FOLDER, 0)
        for file in page.get("Contents", ()):
            if file["Key"] != prefix:
                stamp = xxh3_64_intdigest(file["ETag"].encode()) >> 1 if file.get("ETag") else 0
                yield Entry(basename(file["Key"]), file["Size"], stamp)
        if not page.get("IsTruncated"):
            return
        request["ContinuationToken"] = page["NextContinuationToken"]


def listing(url: str) -> dict[str, int]:
    """The size of each thing in a folder, by name."""
    return {entry.name: entry.size for entry in scan(url)}


def move(source: str, target: str) -> None:
    """Moves a file over `target`, which at any moment is the old file or the whole new one."""
    if is_remote(source):
        target_path = remote.resolve(target)[1]
        remote.call(source, lambda fs, path: fs.cp_file(path, target_path))
        remove(source)
        return
    os.makedirs(parent(target), exist_ok=True)
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy_to_other_disk(source, target)
        remove(source)


def _copy_to_other_disk(source: str, target: str) -> None:
    unfinished = f"{parent(target)}/.{basename(target)}.moving"  # a fixed name: a rerun clears what a kill left
    try:
        shutil.copyfile(source, unfinished)
        os.replace(unfinished, target)
    finally:
        remove(unfinished)


def remove(url: str) -> None:
    """Deletes one file, if it exists."""
    with suppress(FileNotFoundError):
        if is_remote(url):
            remote.call(url, lambda fs, path: fs.rm_file(path))
        else:
            os.remove(url)


def remove_tree(url: str) -> None:
    """Deletes a folder and all in it, if it exists. Links in it are not followed."""
    if not is_remote(url):
        with suppress(FileNotFoundError):
            shutil.rmtree(url)
        return
    found = listing(url)
    each(remove, [f"{url}/{name}" for name, length in found.items() if length != FOLDER])
    for name, length in found.items():
        if length == FOLDER:
            remove_tree(f"{url}/{name}")


def check_output(path: Location, suffixes: Sequence[str], overwrite: bool) -> None:
    """Refuses an output file that has none of the suffixes, or that exists when it may not be overwritten."""
    url = normal(path)
    check_writable(url)
    if not url.lower().endswith(tuple(suffixes)):
        raise UserError(f"{path} must end in {' or '.join(suffixes)}.")
    if not overwrite and size(url) is not None:
        raise UserError(f"{path} exists. Add --overwrite to replace it, or choose another name.")


def free_bytes(url: str) -> int | None:
    """The room on the disk where this path is or would be made. None for a URL."""
    return None if is_remote(url) else shutil.disk_usage(_nearest_existing(url)).free


def on_same_disk(first: str, second: str) -> bool:
    """Whether moving a file between two folders, which need not exist yet, is quick. On one server it is."""
    return is_remote(first) or _nearest_existing(first).stat().st_dev == _nearest_existing(second).stat().st_dev


def _nearest_existing(path: str) -> Path:
    return next(place for place in (Path(path), *Path(path).parents) if place.exists())
