"""Errors that the user can mend, and the log. Neither ever shows a credential."""

import logging
import re


def redact(text: str) -> str:
    """The text without the passwords and signed queries of any URL in it."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", text)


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
        cure = "Run `mtcnn-data verify`, then the build command again to mend it."
        super().__init__(f"{url} {fault}. {cure}" if fault else url)
        self.url, self.fault = redact(url), fault
