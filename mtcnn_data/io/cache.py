"""A local, size-bounded copy of pieces of remote shards, shared safely by workers and ranks."""

import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from io import FileIO
from pathlib import Path

from filelock import FileLock
from xxhash import xxh3_128_hexdigest

from mtcnn_data.io import storage

DEFAULT_BYTES = 2 << 30
_SUFFIX = ".extent"


def _remove_if_owner(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class Cache:
    """Without a folder it uses a temporary one, which goes when this object does."""

    def __init__(self, folder: storage.Location | None, limit: int) -> None:
        self.limit = limit
        self.folder = Path(storage.normal(folder or tempfile.mkdtemp(prefix="mtcnn-cache-")))
        if folder is None:
            weakref.finalize(self, _remove_if_owner, str(self.folder), os.getpid())

    def _path(self, url: str, seal: int, start: int) -> Path:
        return self.folder / (xxh3_128_hexdigest(f"{url} {seal} {start}".encode()) + _SUFFIX)

    def _lock(self, name: str) -> FileLock:
        (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "locks" / name)

    def open(self, url: str, seal: int, start: int, stop: int) -> FileIO:
        """The piece as an open file, which stays readable if it is evicted."""
        path = self._path(url, seal, start)
        with self._lock(path.name[:3]).acquire(poll_interval=0.005):
            with suppress(FileNotFoundError):
                os.utime(path)
                return FileIO(path)
            data, unfinished = storage.read(url, start, stop), path.with_suffix(f".part{_SUFFIX}")
            with self._lock("usage").acquire(poll_interval=0.001):
                self._make_room(len(data))
                (file := FileIO(unfinished, "w+")).truncate(len(data))  # claims the room; the slow part needs no lock
            file.write(data)
            with self._lock("usage").acquire(poll_interval=0.001), suppress(FileNotFoundError):
                unfinished.replace(path)
            return file

    def forget(self, url: str, seal: int, start: int) -> None:
        self._path(url, seal, start).unlink(missing_ok=True)

    def _make_room(self, length: int) -> None:
        usage = self.folder / "locks" / "bytes"
        used = length + (int(usage.read_text() or self.limit) if usage.exists() else self.limit)
        if used > self.limit:
            pieces = sorted((s.st_mtime, s.st_size, p) for p in self.folder.glob(f"*{_SUFFIX}") for s in [p.stat()])
            used = length + sum(size for _, size, _ in pieces)
            for _, size, path in pieces:
                if used > 0.9 * self.limit:
                    path.unlink(missing_ok=True)
                    used -= size
        usage.write_text(str(used))
