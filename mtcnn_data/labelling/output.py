"""A folder that is filled whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from mtcnn_data.core.console import readable, short
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.sources.folder import OUTPUT_MARK

_UNFINISHED = ".mtcnn-data-unfinished"  # hidden, so that nothing takes what lies in it for a dataset


def check_new(url: str, needed_bytes: int = 0) -> None:
    """Refuses all but a new or empty local folder, on a disk with room. What a killed run left does not count."""
    if storage.is_remote(url):
        raise UserError(f"{url} is not on this machine. Give --out a local folder, and upload that afterwards.")
    if storage.size(url) not in (None, storage.FOLDER):
        raise UserError(f"{short(url)} is a file. Give --out a new folder.")
    if storage.listing(url).keys() - {_UNFINISHED, OUTPUT_MARK}:
        raise UserError(f"{short(url)} is not empty, and nothing is ever written over. Give --out a new folder.")
    if needed_bytes > (free := storage.free_bytes(url) or 0):
        raise UserError(
            f"The photos take {readable(needed_bytes)}, and only {readable(free)} are free for {short(url)}. "
            "Give --out a folder on another disk."
        )


@contextmanager
def filling(url: str, last: str, needed_bytes: int) -> Iterator[Path]:
    """A hidden folder inside `url` to write into. If the block ends well, its contents move up into `url`.

    Args:
        url: A new or empty folder.
        last: The entry that moves last. Without it, the others must not look like a whole dataset.
        needed_bytes: About how much will be written.
    """
    check_new(url)
    folder = Path(url)
    is_new = not folder.exists()
    work = folder / _UNFINISHED / "files"
    work.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(work.parent / "lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"Another run is writing {short(url)}. Wait for it, or give --out another folder.") from None
    try:
        storage.remove_tree(str(work))
        check_new(url, needed_bytes)
        work.mkdir()
        yield work
        check_new(url)  # something may have been put there meanwhile
        (folder / OUTPUT_MARK).touch()
        for entry in sorted(work.iterdir(), key=lambda entry: entry.name == last):
            entry.rename(folder / entry.name)
    finally:
        shutil.rmtree(work, ignore_errors=True)
        lock.release()
        shutil.rmtree(work.parent, ignore_errors=True)
        if is_new:
            with suppress(OSError):  # which it raises unless the folder is empty
                folder.rmdir()
