"""Reading from web servers. fsspec lends its session; its own calls hide the status that tells a part from a whole."""

import io
from base64 import b64encode
from collections.abc import Awaitable, Callable
from functools import lru_cache
from html.parser import HTMLParser
from typing import IO, TYPE_CHECKING, TypeVar
from urllib.parse import unquote, urljoin, urlsplit

from mtcnn_data.io import remote, urls

if TYPE_CHECKING:
    from aiohttp import ClientResponse
    from fsspec.implementations.http import HTTPFileSystem

T = TypeVar("T")
_PARTIAL_CONTENT, _PAST_THE_END = 206, 416
_WORTH_ANOTHER_TRY = (408, 425, 429)
_QUIET_SECONDS = 60


def _get(url: str, take: Callable[["ClientResponse"], Awaitable[T]], headers: dict[str, str] | None = None) -> T:
    """Requests a URL, and gives what `take` makes of the answer."""
    from aiohttp import ClientTimeout
    from fsspec.asyn import sync

    timeout = ClientTimeout(sock_connect=_QUIET_SECONDS, sock_read=_QUIET_SECONDS)  # a large file may take any time
    sent = {"Accept-Encoding": "identity", **(headers or {})}  # lengths and ranges count the file's own bytes
    if login := urls.http_login(url):  # as a header, it stays out of aiohttp's errors
        sent["Authorization"] = f"Basic {b64encode(login).decode()}"

    async def get(filesystem: "HTTPFileSystem", address: str) -> T:
        session = await filesystem.set_session()
        async with session.get(filesystem.encode_url(address), headers=sent, timeout=timeout) as response:
            _check(response)
            return await take(response)

    return remote.call(url, lambda filesystem, address: sync(filesystem.loop, get, filesystem, address))


def _check(response: "ClientResponse") -> None:
    status, message = response.status, f"the server answers {response.status} {response.reason}"
    if status in (404, 410):
        raise FileNotFoundError(message)
    if status == 403:
        raise PermissionError(message)
    if status >= 500 or status in _WORTH_ANOTHER_TRY:
        raise OSError(message)
    if status >= 400 and status != _PAST_THE_END:
        raise remote.Refused(message)


def read(url: str, start: int = 0, stop: int | None = None) -> bytes:
    """Bytes `start` to `stop` of a file. A server that ignores Range has to send all that lies before them too."""

    async def take(response: "ClientResponse") -> bytes:
        if response.status == _PAST_THE_END:
            return b""
        if response.status == _PARTIAL_CONTENT:
            return await response.read()
        position, kept = 0, io.BytesIO()
        async for chunk in response.content.iter_any():
            kept.write(chunk[max(start - position, 0) : None if stop is None else stop - position])
            position += len(chunk)
            if stop is not None and position >= stop:
                break
        return kept.getvalue()

    is_whole = start == 0 and stop is None
    return _get(url, take, {} if is_whole else {"Range": f"bytes={start}-{'' if stop is None else stop - 1}"})


def download(url: str, file: IO[bytes]) -> None:
    """Copies a whole file into `file`, without holding it in memory."""

    async def take(response: "ClientResponse") -> None:
        file.seek(0)  # this may be a second try
        async for chunk in response.content.iter_any():
            file.write(chunk)
        file.truncate()

    _get(url, take)


@lru_cache(maxsize=4096)
def serves_ranges(url: str) -> bool:
    """Whether the server sends parts of this file."""

    async def take(response: "ClientResponse") -> bool:
        if response.status == _PARTIAL_CONTENT:
            await response.read()  # or the connection could not be used again
        return response.status == _PARTIAL_CONTENT

    return _get(url, take, {"Range": "bytes=0-0"})


def size(url: str) -> int | None:
    """A file's length (0 if the server does not say), or None for an index page, which stands for a folder."""

    async def take(response: "ClientResponse") -> int | None:
        if response.content_type == "text/html" and response.status != _PAST_THE_END:
            return None
        total = response.headers.get("Content-Range", "").rpartition("/")[2]
        if response.status in (_PARTIAL_CONTENT, _PAST_THE_END):
            return int(total) if total.isdecimal() else 0
        return response.content_length or 0

    return _get(url, take, {"Range": "bytes=0-0"})


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)


def index(url: str) -> dict[str, bool]:
    """The names that a folder's index page links to, and whether each is a folder."""

    async def take(response: "ClientResponse") -> str:
        return await response.text(errors="replace") if response.content_type == "text/html" else ""

    links = _Links()
    links.feed(_get(f"{url}/", take))
    address = urls.http_address(f"{url}/")
    folder, names = urlsplit(address), {}
    for target in (urlsplit(urljoin(address, link)) for link in links.targets):
        above, _, name = unquote(target.path).removesuffix("/").rpartition("/")
        is_here = target.hostname == folder.hostname and f"{above}/" == unquote(folder.path)
        if is_here and name not in ("", ".", ".."):
            names[name] = target.path.endswith("/")
    return names
