"""Errors that the user can mend, and the log. Neither ever shows a credential."""

import logging
import re

# All before a URL's host. The second form is a password with a slash in it, as opposed to a port and a path.
_CREDENTIALS = re.compile(r"(?<=://)(?:[^/\s]*|[^/\s:\[]*:(?!\d*/)\S*)@")
# The query of an HTTP URL, or a `?name=value` anywhere after the start of a URL, whose path may hold spaces.
_QUERY = re.compile(r"(https?://[^\s?]*|://[^?\n]*(?=\?[\w.%-]+=))\?[^\s'\"]*")


def redact(text: str) -> str:
    """The text without the passwords and queries of any URL in it."""
    if "://" not in text:
        return text
    return _QUERY.sub(r"\1", _CREDENTIALS.sub("", text))


def _without_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), ()
    return True


log = logging.getLogger("mtcnn")
log.addFilter(_without_secrets)


class UserError(ValueError):
    """Input or settings that cannot work. The message names the place and the cure."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class BadPhoto(UserError):
    """A photo that is missing, damaged or past a limit."""


class DamagedShard(UserError):
    """A shard or manifest part that is missing, cut or altered."""

    def __init__(self, url: str, fault: str = "") -> None:
        # Without a fault, `url` is the whole message: that is how pickle and DataLoader make their copies.
        cure = "Run `mtcnn-data verify`, then the build command again to repair it."
        super().__init__(f"{url} {fault}. {cure}" if fault else url)
        self.url, self.fault = redact(url), fault
