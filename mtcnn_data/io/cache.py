"""A local, size-bounded copy of pieces of remote shards, shared safely by workers and ranks."""

import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from io import FileIO
from pathlib import Path

from filelock import FileLock
from xxhash import xxh3_128_hexdigest

from mtcnn_data.core.errors import UserError, redact
from mtcnn_data.io import storage

DEFAULT_BYTES = 2 << 30
_OUR_FILES = "[0-9a-f]" * 32 + "*.extent"  # the folder may hold the user's files too
_WHOLE_SHARD = -1  # in place of a piece's start
_SHARE_AFTER_EVICTION = 0.9  # of the limit, so that the folder is not listed for every piece


def _remove_if_owner(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class Cache:
    """Drops the pieces that were used longest ago. No open file is renamed, since Windows forbids that.

    Args:
        folder: Where the pieces lie. Without one, a temporary folder is used, which goes when this object does.
        limit: The most bytes to keep.
    """

    def __init__(self, folder: storage.Location | None, limit: int) -> None:
        self.limit = limit
        path = storage.normal(folder or tempfile.mkdtemp(prefix="mtcnn-cache-"))
        if storage.is_remote(path):
            raise UserError(f"The cache must be a local folder, not {path}.")
        self.folder = Path(path)
        if not folder:
            weakref.finalize(self, _remove_if_owner, path, os.getpid())

    def open(self, url: str, digest: int, start: int, stop: int) -> FileIO:
        """Bytes `start` to `stop` of a shard as an open file, which stays readable if it is evicted.

        `digest` identifies the shard's content, so that a rebuilt shard is fetched anew.
        """

        def fetch() -> bytes:
            if storage.serves_parts(url):
                return storage.read(url, start, stop)
            with self._open(self._path(url, digest, _WHOLE_SHARD), "whole-", lambda: storage.read(url)) as whole:
                whole.seek(start)
                return whole.read(stop - start)

        return self._open(self._path(url, digest, start), "", fetch)

    def forget(self, url: str, digest: int, start: int) -> None:
        """Drops a piece that has failed its checksum."""
        for at in (start, _WHOLE_SHARD):
            _delete(self._path(url, digest, at))

    def _path(self, url: str, digest: int, start: int) -> Path:
        key = f"{redact(url)} {digest} {start}"  # a renewed token must not empty the cache
        return self.folder / f"{xxh3_128_hexdigest(key.encode())}.extent"

    def _locked(self, name: str) -> AbstractContextManager[object]:
        (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "locks" / name).acquire(poll_interval=0.001 if name == "usage" else 0.005)

    def _open(self, path: Path, lock_prefix: str, fetch: Callable[[], bytes]) -> FileIO:
        """Opens a piece, which one process fetches while the others wait. Pieces share 4,096 locks for each prefix."""
        with self._locked(lock_prefix + path.name[:3]):
            with suppress(FileNotFoundError):
                os.utime(path)
                return FileIO(path)
            return self._store(path, fetch())

    def _store(self, path: Path, data: bytes) -> FileIO:
        unfinished = path.with_suffix(".part.extent")
        with self._locked("usage"):
            self._make_room(len(data))
            with open(unfinished, "wb") as file:
                file.truncate(len(data))  # claims the room, so that the slow part needs no lock
        with open(unfinished, "r+b") as file:
            file.write(data)
        with self._locked("usage"):
            unfinished.replace(path)
            return FileIO(path)

    def _make_room(self, length: int) -> None:
        """Evicts until `length` more bytes fit. A running total spares most calls a listing of the folder."""
        total_file = self.folder / "locks" / "bytes"
        noted = total_file.read_text() if total_file.exists() else ""
        used = length + (int(noted) if noted else self.limit)
        if used > self.limit:
            pieces = {}
            for path in self.folder.glob(_OUR_FILES):
                with suppress(FileNotFoundError):
                    pieces[path] = path.stat()
            used = length + sum(status.st_size for status in pieces.values())
            for path in sorted(pieces, key=lambda path: pieces[path].st_mtime):
                if used <= _SHARE_AFTER_EVICTION * self.limit:
                    break
                if not _is_being_written(path, pieces[path].st_mtime) and _delete(path):
                    used -= pieces[path].st_size
        total_file.write_text(str(used))


def _is_being_written(path: Path, modified: float) -> bool:
    """An unfinished piece that is older than ten minutes was left by a killed process."""
    return path.name.endswith(".part.extent") and time.time() - modified < 600


def _delete(path: Path) -> bool:
    """Whether the file is gone. Windows refuses while a reader has it open."""
    try:
        path.unlink(missing_ok=True)
    except PermissionError:
        return False
    return True
