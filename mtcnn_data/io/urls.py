"""The one spelling of paths and URLs that the rest of the package builds on.

After `normal`, all that follows the host is a literal path: `f"{url}/{name}"` names a file in a folder, whatever
characters the name holds. So that this holds for HTTP too, escapes such as %20 are undone, and the query moves in
front of the host, beside the password. There `redact` hides both, and each request puts them back.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, unquote_to_bytes

from mtcnn_data.core.errors import UserError

Location = str | os.PathLike[str]
_SLASH = "%2F"  # stays escaped, since some servers tell it from a real slash


class Parts(NamedTuple):
    """A URL as scheme://credentials@host/path."""

    scheme: str
    credentials: str
    host: str
    path: str  # without its leading slash


def split(url: str) -> Parts:
    """Unlike `urlsplit`, this gives no meaning to `?` and `#`."""
    scheme, _, rest = url.partition("://")
    authority, _, path = rest.partition("/")
    credentials, _, host = authority.rpartition("@")
    return Parts(scheme, credentials, host, path)


def is_remote(url: str) -> bool:
    """Whether this is a URL, and not a local path."""
    return "://" in url


def is_http(url: str) -> bool:
    """Whether this is on a web server, which we only read."""
    return url.startswith(("http://", "https://"))


def normal(location: Location) -> str:
    """What a user typed, as a URL or an absolute path with forward slashes. Neither ends in a slash."""
    url = os.fspath(location).removeprefix("file://")
    if not is_remote(url):
        return Path(os.path.abspath(os.path.expanduser(url))).as_posix()
    if re.match(r"s3a?://[^/]*[:@]", url) and not url.startswith(("s3://arn:", "s3a://arn:")):
        raise UserError("An S3 URL takes no keys. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead.")
    if not is_http(url):
        return url.rstrip("/")
    scheme, credentials, host, path = split(url)
    if not re.fullmatch(r"(\[[\w:.%]+\]|[^\s:?#\[\]]+)(:\d*)?", host):
        raise UserError(
            f"This {scheme} URL has no valid host. Write it as {scheme}://HOST/PATH, and a / in a password as %2F."
        )
    path, _, query = path.partition("?")
    if query:
        credentials += f"?{quote(query, safe='')}"
    path = _SLASH.join(map(unquote, re.split(_SLASH, path, flags=re.IGNORECASE)))
    authority = f"{credentials}@{host}" if credentials else host
    return f"{scheme}://{authority}/{path}".rstrip("/")


def http_address(url: str) -> str:
    """A normal HTTP URL as it is sent to the server: escaped, with its query, and without its login."""
    scheme, credentials, host, path = split(url)
    query = credentials.partition("?")[2]
    path = _SLASH.join(quote(part, errors="surrogateescape") for part in path.split(_SLASH))
    query = quote(unquote(query), safe="%!$&'()*+,/:;=?@[]")  # as typed, since a signature may cover it
    return f"{scheme}://{host}/{path}?{query}" if query else f"{scheme}://{host}/{path}"


def http_login(url: str) -> bytes | None:
    """A normal HTTP URL's `user:password`, if it has one."""
    user, _, password = split(url).credentials.partition("?")[0].partition(":")
    return unquote_to_bytes(f"{user}:{password}") if user or password else None


def parent(url: str) -> str:
    """The folder above. A root, such as a host or a bucket, is its own parent."""
    if is_remote(url) and not split(url).path:
        return url
    return url.rpartition("/")[0] or "/"


def basename(url: str) -> str:
    """The last name in a path. For a root it is the host, without any credentials."""
    if is_remote(url) and not split(url).path:
        return split(url).host
    return url.rpartition("/")[2]
