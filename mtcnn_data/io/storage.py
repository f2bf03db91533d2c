"""Files by path or fsspec URL. Writes appear whole or not at all; remote calls are retried."""

import os
import shutil
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from xxhash import xxh3_64_intdigest

from mtcnn_data.core.errors import UserError, log, redact

T = TypeVar("T")
Location = str | os.PathLike[str]
FOLDER = -1  # the size that `listing` gives a folder
ATTEMPTS = 5
REQUESTS = 8
_in_use: dict[int, Any] = {}  # a forked child that collected its parent's client would hang trying to close it


class Entry(NamedTuple):
    """One thing in a folder."""

    name: str
    size: int  # in bytes, or FOLDER
    stamp: int  # an int64 that changes whenever the content may have; 0 where nothing is known


def is_remote(url: str) -> bool:
    return "://" in url


def normal(location: Location) -> str:
    """A URL, or an absolute path with forward slashes; neither ends in a slash."""
    url = os.fspath(location).removeprefix("file://")
    return url.rstrip("/") if is_remote(url) else Path(os.path.abspath(os.path.expanduser(url))).as_posix()


def parent(url: str) -> str:
    return url.rpartition("/")[0] or "/"


def basename(url: str) -> str:
    return url.rpartition("/")[2]


def remote(url: str, action: Callable[[Any, str], T]) -> T:
    """Runs `action(filesystem, path)`. The filesystem is looked up each time: none survives a fork."""
    import fsspec

    try:
        filesystem, path = fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise UserError(f"{url}: {error}. S3 needs the `s3` extra: pip install 'mtcnn-data[s3]'") from None
    _in_use[id(filesystem)] = filesystem
    for attempt in range(1, ATTEMPTS + 1):
        try:
            return action(filesystem, path)
        except (FileNotFoundError, FileExistsError) as error:
            raise type(error)(redact(url)) from None
        except Exception as error:  # each backend has exception types of its own
            failure = f"{url}: {type(error).__name__}: {error}"
            denied = isinstance(error, PermissionError)
            if denied or attempt == ATTEMPTS:
                break
            time.sleep(0.05 * 2**attempt)
    raise (PermissionError if denied else OSError)(redact(failure))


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
    if not is_remote(url):
        with open(url, "rb", buffering=0) as file:
            if start:
                file.seek(start)
            return file.read(-1 if stop is None else stop - start)
    if stop is None:
        return remote(url, lambda fs, path: fs.cat_file(path))[start:]
    data = remote(url, lambda fs, path: fs.cat_file(path, start=start, end=stop))
    return data[start:stop] if len(data) > stop - start else data  # some HTTP servers ignore Range


def open_file(url: str) -> IO[bytes]:
    if is_remote(url):
        return remote(url, lambda fs, path: fs.open(path, "rb", block_size=1 << 18))
    return open(url, "rb")


def write(url: str, data: Any, scratch: str | None = None) -> None:
    """Writes bytes or an iterator of them. `scratch` is the local folder that holds the unfinished file."""
    chunks = data if hasattr(data, "__next__") else [data]
    if is_remote(url):
        whole = b"".join(bytes(chunk) for chunk in chunks)
        remote(url, lambda fs, path: fs.pipe_file(path, whole))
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


def size(url: str) -> int | None:
    """A file's length, FOLDER for a folder, or None where there is nothing."""
    try:
        if is_remote(url):
            return _size(remote(url, lambda fs, path: fs.info(path)))
        return FOLDER if os.path.isdir(url) else os.path.getsize(url)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _size(info: dict[str, Any]) -> int:
    is_index_page = info.get("mimetype") == "text/html"
    return FOLDER if info["type"] == "directory" or is_index_page else info["size"] or 0


def scan(url: str) -> Iterator[Entry]:
    """Everything in a folder, in no particular order. Links are followed. An absent folder is empty."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if url.startswith("s3://"):
            yield from _scan_s3(url)
        elif is_remote(url):
            for info in remote(url, lambda fs, path: fs.ls(path + "/", detail=True)):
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
        page = remote(url, lambda fs, _: fs.call_s3("list_objects_v2", **request))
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
    """Moves a file, or locally a folder, over `target`."""
    if is_remote(source):
        remote(source, lambda fs, path: fs.cp_file(path, target))
        remove(source)
    else:
        os.makedirs(parent(target), exist_ok=True)
        os.replace(source, target)


def remove(url: str) -> None:
    with suppress(FileNotFoundError):
        if is_remote(url):
            remote(url, lambda fs, path: fs.rm_file(path))
        else:
            os.remove(url)


def remove_tree(url: str) -> None:
    with suppress(FileNotFoundError):
        if is_remote(url):
            remote(url, lambda fs, path: fs.rm(path, recursive=True))
        else:
            shutil.rmtree(url)


def check_output(path: Location, suffixes: Sequence[str], overwrite: bool) -> None:
    if not os.fspath(path).lower().endswith(tuple(suffixes)):
        raise UserError(f"{path} must end in {' or '.join(suffixes)}.")
    if not overwrite and size(normal(path)) is not None:
        raise UserError(f"{path} exists. Add --overwrite to replace it, or choose another name.")


def free_bytes(url: str) -> int | None:
    if is_remote(url):
        return None
    return shutil.disk_usage(next(p for p in (Path(url), *Path(url).parents) if p.exists())).free
