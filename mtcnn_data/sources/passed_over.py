"""Files and folders that are not read as labels, and how the user is told of them."""

import re
from collections.abc import Collection, Iterable, Iterator

from mtcnn_data.core.console import short
from mtcnn_data.core.errors import log
from mtcnn_data.sources.folder import File, Folder, loose

UNKNOWN = "not labels of a known kind"
EMPTY = "empty"
BACKUP = "a backup, going by its name"
OUTPUT = "output of ours, which is a source only when it is named"
_BACKUP_WORDS = re.compile(
    r"^(copy of|backup of|backup|old)[ _-]+|[ _.-]+\(?(copy|backup|bak|old|orig|original)([ _-]?\(?\d+\)?)?\)?$"
)
_BACKUP_FOLDERS = ("backup", "backups", "bak", "old")
_OTHER_AGES = re.compile(r"young|youth|adult|child|kid|teen|middle|baby")  # beside these, "old" is an age too
_NAMED = 8  # files for each reason


def is_backup(name: str, beside: Iterable[str]) -> bool:
    """Whether a name, such as `labels (copy)`, marks a copy of one of the names beside it."""
    original = _BACKUP_WORDS.sub("", loose(name))
    return original != loose(name) and original in map(loose, beside)


def folder_reason(folder: Folder, beside: Collection[str]) -> str:
    """Why a folder that a search meets is not looked into, or ""."""
    if loose(folder.name) == "old" and any(_OTHER_AGES.match(loose(name)) for name in beside):
        return ""
    if (loose(folder.name) in _BACKUP_FOLDERS and len(beside) > 1) or is_backup(folder.name, beside):
        return BACKUP
    has_only_sizes = folder.name == "export" and bool(folder.folders) and all(map(str.isdecimal, folder.folders))
    return OUTPUT if folder.is_output or has_only_sizes else ""


def folders_in(top: Folder, depth: int = 32) -> Iterator[Folder]:
    """A folder and those up to `depth` levels below it, but for backups and our own output."""
    yield top
    for child in top.children() if depth else ():
        if not folder_reason(child, top.folders):
            yield from folders_in(child, depth - 1)


class PassedOver:
    """What a search has left out, with the reasons."""

    def __init__(self) -> None:
        self._reasons: dict[int | str, str] = {}  # by a file's id, or a folder's URL
        self._urls: dict[int | str, str] = {}

    def add(self, thing: File | Folder, reason: str) -> None:
        """Notes a file or a folder. A later reason replaces an earlier one."""
        key = thing.id if isinstance(thing, File) else thing.url
        self._reasons[key] = reason
        self._urls[key] = thing.url

    def add_if_new(self, file: File, reason: str) -> None:
        """Notes a file, unless it has a reason already."""
        self.add(file, self._reasons.get(file.id, reason))

    def forget(self, used: Iterable[int | str]) -> None:
        """Forgets the files, by id, and the folders, by URL, that were read after all."""
        for key in used:
            self._reasons.pop(key, None)

    def forget_companions(self, folder: Folder, pattern: str) -> None:
        """Forgets the unknown files below a folder whose paths from there, in lower case, match a pattern."""
        prefix = f"{folder.url}/"
        for key, url in self._urls.items():
            is_unknown = self._reasons.get(key) in (UNKNOWN, EMPTY) and url.startswith(prefix)
            if is_unknown and re.fullmatch(pattern, url.removeprefix(prefix).lower()):
                del self._reasons[key]

    def lines(self) -> list[str]:
        """A sentence for each reason."""
        by_reason: dict[str, list[str]] = {}
        for key, reason in self._reasons.items():
            by_reason.setdefault(reason, []).append(self._urls[key])
        lines = []
        for reason, urls in by_reason.items():
            more = f" and {len(urls) - _NAMED:,} more" if len(urls) > _NAMED else ""
            lines.append(f"Passing over {', '.join(map(short, urls[:_NAMED]))}{more}: {reason.rstrip('.')}.")
        return lines

    def report(self) -> None:
        """Warns of them all."""
        for line in self.lines():
            log.warning("%s", line)
