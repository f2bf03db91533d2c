"""Recognises the label files in one folder."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

from mtcnn_data.core.errors import UserError
from mtcnn_data.sources import passed_over
from mtcnn_data.sources.folder import File, Folder
from mtcnn_data.sources.format import Format
from mtcnn_data.sources.formats import FORMATS
from mtcnn_data.sources.passed_over import PassedOver
from mtcnn_data.sources.split_names import split_in

T = TypeVar("T")

_READ_SUFFIXES = {suffix for format in FORMATS for suffix in format.suffixes}
_UNREAD_SUFFIXES = {".xlsx", ".xls", ".ods", ".mat", ".tfrecord", ".record", ".pkl", ".odgt", ".xml", ".feather"}
_NEVER_LABELS = ("readme", "license", "licence", "requirements")
_WEIGHTS_SUFFIXES = (".safetensors", ".onnx", ".pt", ".pth")
_MANY_FILES = 30  # more files of one suffix than this probably label one photo each
_PROBES = 6


def format_of(file: File) -> Format | None:
    """The first format that claims a file."""
    return next((format for format in FORMATS if file.suffix in format.suffixes and format.claims(file)), None)


class LabelFiles:
    """Tries the formats on each folder's files once, and notes in `left_out` every one that might be labels.

    Those that a reader goes on to use are taken out of `left_out` afterwards.
    """

    def __init__(self, left_out: PassedOver) -> None:
        self._left_out = left_out
        self._claimed: dict[str, dict[Format, list[File]]] = {}

    def in_folder(self, folder: Folder) -> dict[Format, list[File]]:
        """The label files directly in a folder, by format, without backups and our own output."""
        if folder.url not in self._claimed:
            self._claimed[folder.url] = self._recognise(folder)
        return self._claimed[folder.url]

    def test(self, test: Callable[[File], T], file: File) -> T | None:
        """`test(file)`. A file that cannot be read is passed over, since it may have nothing to do with the dataset."""
        try:
            return test(file)
        except (UserError, PermissionError) as error:
            self._left_out.add(file, str(error).replace(file.url, "it"))
            return None

    def _recognise(self, folder: Folder) -> dict[Format, list[File]]:
        by_suffix = defaultdict(list)
        for file in folder.others():
            if not file.name.lower().startswith(_NEVER_LABELS):
                by_suffix[file.suffix].append(file)
        is_a_models_folder = any(suffix in by_suffix for suffix in _WEIGHTS_SUFFIXES) and not folder.folders
        groups = [files for suffix, files in by_suffix.items() if suffix in _READ_SUFFIXES | _UNREAD_SUFFIXES]
        candidates = [file for files in groups for file in files]
        if folder.photo_ids or not is_a_models_folder:
            for file in candidates:
                is_empty = not file.size and "://" not in file.url  # a web server's index states no sizes
                self._left_out.add(file, passed_over.EMPTY if is_empty else passed_over.UNKNOWN)

        claimed = defaultdict(list)
        stems = {file.stem for file in candidates}
        tried = [file for files in groups for file in self._worth_trying(files)]
        for file in sorted(tried, key=lambda file: (file.name.lower(), file.name)):
            if (format := self.test(format_of, file)) is None:
                continue
            if passed_over.is_backup(file.stem, stems):
                self._left_out.add(file, passed_over.BACKUP)
            elif format.is_output(file):
                self._left_out.add(file, passed_over.OUTPUT)
            else:
                claimed[format].append(file)
        return dict(claimed)

    def _worth_trying(self, files: list[File]) -> list[File]:
        """All of some files of one suffix, unless they seem to label one photo each; then the few that stand out."""
        if len(files) <= _MANY_FILES or any(self.test(format_of, file) for file in files[:: len(files) // _PROBES]):
            return files
        unnumbered = [file for file in files if not re.search(r"\d", file.stem) or split_in(file.stem)]
        largest = [sorted(some, key=lambda file: -file.size) for some in (unnumbered, files)]
        return list({*largest[0][:_MANY_FILES], *largest[1][:_PROBES]})
