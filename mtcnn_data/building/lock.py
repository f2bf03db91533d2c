"""One build at a time for each dataset: a file lock on disk, or a lease in an object store."""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from filelock import FileLock, Timeout

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import remote, storage
from mtcnn_data.store.dataset import Paths

BEAT_SECONDS = 3  # between a holder's renewals of its lease
STALE_SECONDS = 30  # without a renewal, after which another build may take it
_held: ContextVar[tuple["Lease", ...]] = ContextVar("leases", default=())


def _busy(paths: Paths) -> UserError:
    return UserError(f"Another build is writing {paths.manifest}. Wait for it, or choose another --out or --name.")


@contextmanager
def locked(paths: Paths) -> Iterator[None]:
    """Keeps other builds away from a dataset, or raises UserError if one is at work."""
    url = f"{paths.staging}.lock"
    storage.check_writable(paths.root)
    if storage.is_remote(url):
        with Lease(url, paths).hold():
            yield
        return
    os.makedirs(storage.parent(url), exist_ok=True)
    try:
        held = FileLock(url).acquire(timeout=1)  # a killed build's workers hold it for a moment
    except Timeout:
        raise _busy(paths) from None
    with held:
        yield


def ensure_held(renew: bool = False) -> None:
    """Raises UserError if this thread's build has lost a lease, as it may when it is suspended or cut off.

    Args:
        renew: Ask the server, even if the last renewal is recent. For use before a step that deletes or replaces.
    """
    for lease in _held.get():
        if renew or lease.is_in_doubt():
            lease.renew()


class Lease:
    """Object stores have no locks, so the holder creates an object and keeps rewriting it.

    Each write is conditional on the version that was just read, so of two builds that try at once only one succeeds.
    """

    def __init__(self, url: str, paths: Paths) -> None:
        self._url = url
        self._paths = paths
        self._holder = uuid.uuid4().hex
        self._renewed_at = 0.0
        self._renewing = threading.Lock()

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Takes the lease, renews it in the background, and gives it up unless it has been lost."""
        self._acquire()
        done = threading.Event()
        heart = threading.Thread(target=self._beat, args=(done,), daemon=True)
        heart.start()
        _held.set((*_held.get(), self))
        try:
            yield
        finally:
            _held.set(tuple(lease for lease in _held.get() if lease is not self))
            done.set()
            heart.join()
            with suppress(UserError, OSError):  # a lease that stays behind goes stale
                self.renew()
                storage.remove(self._url)

    def is_in_doubt(self) -> bool:
        """Whether renewals have been failing or missed."""
        return time.time() - self._renewed_at > 3 * BEAT_SECONDS

    def renew(self) -> None:
        """Rewrites the lease, or raises UserError if it is no longer ours."""
        with self._renewing:
            found = remote.read_version(self._url)
            if not (found and self._holder.encode() in found.data and self._write(found.tag)):
                self._renewed_at = 0.0
                raise UserError(
                    f"Another build has taken over {self._paths.manifest}, so this one has stopped. "
                    "Wait for that build, or choose another --out or --name."
                )

    def _acquire(self) -> None:
        found = remote.read_version(self._url)
        if found and not self._is_abandoned(found.data):
            raise _busy(self._paths)
        # The holder may also have finished while it was watched.
        if not ((found and self._write(found.tag)) or self._write(None)):
            raise _busy(self._paths)

    def _write(self, replacing: str | None) -> bool:
        now = time.time()
        note = json.dumps({"host": socket.gethostname(), "pid": os.getpid(), "time": now, "holder": self._holder})
        is_written = remote.write_if_unchanged(self._url, note.encode(), replacing)
        if is_written:
            self._renewed_at = now
        return is_written

    def _beat(self, done: threading.Event) -> None:
        with suppress(UserError):  # the build meets this itself, in `ensure_held`
            while not done.wait(BEAT_SECONDS):
                with suppress(OSError):
                    self.renew()

    def _is_abandoned(self, note: bytes) -> bool:
        """Whether the holder has gone. One on another machine is watched until it renews or goes stale."""
        try:
            holder = json.loads(note)
            host, pid = holder["host"], int(holder["pid"])
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{self._url} is not a build's lease. Move it away, or choose another --out.") from None
        if host == socket.gethostname() and _has_ended(pid):
            return True
        log.info("Waiting to see whether the build on %s is still alive.", host)
        for _ in range(STALE_SECONDS):
            time.sleep(1)
            found = remote.read_version(self._url)
            if found is None or found.data != note:
                return found is None
        return True


def _has_ended(pid: int) -> bool:
    """Whether a process is known to be gone. On Windows `os.kill` cannot ask without harming it."""
    if os.name != "posix":
        return False
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
