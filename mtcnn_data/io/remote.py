"""Calls to fsspec's file systems, with retries, and with errors that show no credential.

fsspec reads patterns into the paths of its bulk calls (`rm`, `cp`, `mv`, `cat`, `get`, `put`, `glob`), so that
`run[1]` means `run1`. Use only the calls on one file: `cat_file`, `pipe_file`, `cp_file`, `rm_file`, `info` and `ls`.
"""

import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from mtcnn_data.core.errors import UserError, redact
from mtcnn_data.io import urls

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

T = TypeVar("T")
ATTEMPTS = 5
# Of S3's refusals, these concern one object. The others, such as an expired token, would meet every request.
_DENIED_OBJECT = ("AccessDenied", "403", "InvalidObjectState")
_LOST_RACE = ("PreconditionFailed", "412")
# A forked child that garbage-collected its parent's client would hang trying to close it, so all are kept.
_in_use: dict[int, "AbstractFileSystem"] = {}


class Refused(OSError):
    """The server has turned a request down, and would do so again."""


def resolve(url: str) -> tuple["AbstractFileSystem", str]:
    """A URL's file system, and its path there. It is looked up for each call, since no client survives a fork."""
    import fsspec

    scheme, credentials, host, path = urls.split(url)
    if urls.is_http(url):
        filesystem, path = fsspec.filesystem("http", encoded=True), urls.http_address(url)
    elif re.search(r"\?versionId=|::\w+://", path):  # s3fs would cut the key short, and so act on another object
        raise UserError(f"{url}: a path cannot hold ?versionId= or a second URL. Name a plain file or folder.")
    else:
        root = f"{scheme}://{credentials}@{host}" if credentials else f"{scheme}://{host}"
        try:  # only the root goes through fsspec's parser, which would split a name at `::`
            filesystem, root_path = fsspec.url_to_fs(root, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise UserError(f"{url}: {error}. S3 needs the `s3` extra: pip install 'mtcnn-data[s3]'") from None
        path = f"{root_path.rstrip('/')}/{path}" if path else root_path
    _in_use[id(filesystem)] = filesystem
    return filesystem, path


def call(url: str, action: Callable[["AbstractFileSystem", str], T]) -> T:
    """Gives `action(filesystem, path)`, and tries again after a fault that may pass.

    Raises:
        FileNotFoundError: There is no such file.
        FileExistsError: The condition of a conditional write did not hold.
        PermissionError: Access to this one file is denied.
        OSError: Anything else.
    """
    filesystem, path = resolve(url)
    for attempt in range(1, ATTEMPTS + 1):
        try:
            return action(filesystem, path)
        except Exception as error:  # each backend has exception types of its own
            failure = _translate(url, error)
        if type(failure) is not OSError or attempt == ATTEMPTS:
            break
        time.sleep(0.05 * 2**attempt)
    raise failure  # outside the handler, so that no traceback shows the backend's error with the whole URL


def _translate(url: str, error: Exception) -> OSError:
    """The error as one of a few types. A plain OSError is worth another try."""
    response = getattr(error.__cause__, "response", None)
    code = response.get("Error", {}).get("Code") if isinstance(response, dict) else None
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(f"{redact(url)} does not exist")
    if isinstance(error, FileExistsError) or code in _LOST_RACE:
        return FileExistsError(f"{redact(url)} was written by someone else")
    message = f"{redact(url)}: {redact(str(error)) or type(error).__name__}"
    if isinstance(error, PermissionError) and code in (None, *_DENIED_OBJECT):
        return PermissionError(message)
    return Refused(message) if isinstance(error, PermissionError | Refused) else OSError(message)


class Version(NamedTuple):
    """A small file's content, and a tag that is different once it has been rewritten."""

    data: bytes
    tag: str


def read_version(url: str) -> Version | None:
    """A file as it is now, for `write_if_unchanged`. None if there is no such file."""
    try:
        # The tag comes first: if the file changes in between, a write on the condition of this tag fails.
        etag = call(url, lambda fs, path: fs.info(path)).get("ETag")
        data = call(url, lambda fs, path: fs.cat_file(path))
    except FileNotFoundError:
        return None
    return Version(data, etag or data.hex())


def write_if_unchanged(url: str, data: bytes, tag: str | None) -> bool:
    """Writes a file only if it still has this tag, or for None only if it is absent. Gives whether it did.

    `data` must be unique to this call. S3 tests and writes in one step; elsewhere a replacement takes two.
    """
    if tag is None:
        condition = {"mode": "create"}
    elif url.startswith(("s3://", "s3a://")):
        condition = {"IfMatch": tag}
    elif (found := read_version(url)) and found.tag == tag:
        condition = {}
    else:
        return False
    try:
        call(url, lambda fs, path: fs.pipe_file(path, data, **condition))
    except (FileExistsError, FileNotFoundError):
        found = read_version(url)
        if found is None and tag is None:  # not a lost race: there is no such bucket
            raise
        return found is not None and found.data == data  # equal if only the answer to our first try was lost
    return True
