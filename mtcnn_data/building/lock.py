"""One build at a time for each dataset."""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_data.store.dataset import Paths

BEAT_SECONDS, STALE_SECONDS = 3, 30


def _busy(paths: Paths) -> UserError:
    return UserError(f"Another build is writing {paths.manifest}. Wait for it, or choose another --out or --name.")


@contextmanager
def locked(paths: Paths) -> Iterator[None]:
    url = f"{paths.staging}.lock"
    if storage.is_remote(url):
        with _lease(url, paths):
            yield
        return
    os.makedirs(storage.parent(url), exist_ok=True)
    try:
        held = FileLock(url).acquire(timeout=1)  # a killed build's workers hold it for a moment
    except Timeout:
        raise _busy(paths) from None
    with held:
        yield


def _note() -> bytes:
    return json.dumps({"host": socket.gethostname(), "pid": os.getpid(), "time": time.time()}).encode()


def _is_abandoned(url: str) -> bool:
    """Whether the holder has died. One on another machine is watched until it beats or goes stale."""
    first = storage.read(url)
    holder = json.loads(first)
    if holder["host"] == socket.gethostname() and os.name == "posix":
        try:
            os.kill(holder["pid"], 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            pass
    log.info("Waiting to see whether the build on %s is still alive.", holder["host"])
    for _ in range(STALE_SECONDS):
        time.sleep(1)
        if storage.read(url) != first:
            return False
    return True


@contextmanager
def _lease(url: str, paths: Paths) -> Iterator[None]:
    """Object stores have no locks, so the holder creates an object and keeps rewriting it."""
    with suppress(FileNotFoundError):
        if not _is_abandoned(url):
            raise _busy(paths)
        storage.remove(url)
    note = _note()
    try:
        storage.remote(url, lambda fs, path: fs.pipe_file(path, note, mode="create"))
    except FileExistsError:
        if storage.read(url) != note:  # equal if only the answer to our first try was lost
            raise _busy(paths) from None
    done = threading.Event()

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            with suppress(OSError):
                storage.write(url, _note())

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        done.set()
        heart.join()
        storage.remove(url)
