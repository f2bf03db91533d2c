"""Recognises the datasets that a SOURCE holds."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeVar

from mtcnn_data.core.console import short
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_data.sources import passed_over, split_lists
from mtcnn_data.sources.folder import File, FileTable, Folder
from mtcnn_data.sources.format import Format, Need
from mtcnn_data.sources.formats import FORMATS, identities, wider
from mtcnn_data.sources.passed_over import PassedOver
from mtcnn_data.sources.split_names import split_in

T = TypeVar("T")
Sources = storage.Location | Sequence[storage.Location] | None

_SUFFIXES = {suffix for format in FORMATS for suffix in format.suffixes}
_UNREAD_SUFFIXES = {".xlsx", ".xls", ".ods", ".mat", ".tfrecord", ".pkl", ".ndjson", ".odgt", ".xml"}
_SIDE_FOLDERS = sorted({path for format in FORMATS for path in format.folders})
_NEVER_LABELS = ("readme", "license", "licence", "requirements")
_OUR_OUTPUT = ("manifests", "shards")
_DEPTH, _BRANCHES = 3, 200
_MANY_FILES = 30  # more files of one suffix than this probably label one photo each
_WHAT_TO_PUT = {
    "boxes": """Put one or more of these there, or name a folder that holds them:
  celeba/     img_celeba/, list_bbox_celeba.txt, list_landmarks_celeba.txt
  facepoint/  lfw_5590/, net_7876/, trainImageList.txt, testImageList.txt
  wider/      WIDER_train/, WIDER_val/, wider_face_split/
  your own    photos with a CSV (image,x1,y1,x2,y2), or the export of a labelling tool
To try the tool on drawn photos: mtcnn-data demo demo && mtcnn-data build demo/data --size 12 --out demo""",
    "people": """Put one of these there, or name a folder that holds it:
  a folder of photos for each person, or cls_train.txt
  CelebA with identity_CelebA.txt, or LFW with pairs.txt
  contest pairs with annos.csv, or a CSV of a,b,label""",
    "pairs": "Name LFW's folder or its pairs.txt, a contest folder with annos.csv, or a CSV of a,b,label.",
}


@dataclass
class Found:
    """A dataset that has been recognised, but not read.

    Attributes:
        files: The label files that the format claimed.
        parts: The folders that the format `holds`.
        top: The folder that the user named, in which this was found.
        is_named: Whether the user named its very folder, or its files.
        by_file: Whether the user named its files.
    """

    format: Format
    folder: Folder
    files: list[File] = field(default_factory=list)
    parts: list[Folder] = field(default_factory=list)
    top: str = ""
    is_named: bool = False
    by_file: bool = False

    @property
    def name(self) -> str:
        """The source's name in the manifest."""
        is_one_file = len(self.files) == 1 and self.format is not identities.LIST
        return self.format.public_name or (self.files[0].stem if is_one_file else self.folder.name)


class Search:
    """Looks through the SOURCEs of one command.

    Attributes:
        table: Every file that has been listed.
        passed_over: What might have been labels, but is not read.
    """

    def __init__(self) -> None:
        self.table = FileTable()
        self.passed_over = PassedOver()
        self._claimed: dict[str, dict[Format, list[File]]] = {}

    def datasets(self, sources: Sources, need: Need, loose: bool = False) -> list[Found]:
        """The datasets that can give what is needed, each once. `loose` also admits photos without labels."""
        named = sources if isinstance(sources, list | tuple) else [sources] if sources else []
        datasets: dict[tuple[str, Format], Found] = {}
        for url in map(storage.normal, named or ["data"]):  # type: ignore[arg-type]
            found = self._at(url, loose)
            fitting = [dataset for dataset in found if loose or need in dataset.format.gives]
            if need == "people" and not fitting:  # boxes of one's own give faces, though no names
                fitting = [dataset for dataset in found if dataset.format.is_own]
            if not fitting:
                raise self._nothing_at(url, need, bool(found))
            for dataset in found:
                if dataset not in fitting:
                    log.info("Passing over %s: it names no %s.", short(dataset.folder.url), need)
                    continue
                dataset.top = url if dataset.folder.url.startswith(url + "/") else dataset.folder.url
                dataset.is_named = dataset.top == dataset.folder.url
                known = datasets.setdefault((dataset.folder.url, dataset.format), dataset)
                known.files += [file for file in dataset.files if file not in known.files]
        joined = _with_splits_joined(list(datasets.values()))
        return sorted(joined, key=lambda dataset: (dataset.name, dataset.folder.url))

    def split_lists(self, folder: Folder) -> list[File]:
        """The files of a dataset that only say which photos are in which split."""
        lists = []
        for place in filter(None, map(folder.folder, ("", "annotations", *split_lists.FOLDERS))):
            claimed = [file for files in self._label_files(place).values() for file in files]
            for file in place.others():
                could_be = split_in(file.stem) or re.search("split|subset|partition", file.name, re.IGNORECASE)
                if could_be and file not in claimed and self._test(split_lists.is_split_list, file):
                    lists.append(file)
        return lists

    def _at(self, url: str, loose: bool) -> list[Found]:
        size = storage.size(url)
        if size is None:
            return []
        if size == storage.FOLDER or url.lower().endswith(".zip"):
            folder = self.table.folder(url) if size == storage.FOLDER else Folder.of_zip(url, size, self.table)
            found = self._search(folder, 0, ())
            if not found and loose and _has_photos(folder):
                return [Found(identities.LOOSE_PHOTOS, folder, parts=[folder])]
            return found
        folder, name = self.table.folder(storage.parent(url)), storage.basename(url)
        file = folder.file(name) or self.table.file(self.table.add(folder.url, name, size, 0))
        format = _format_of(file) or (wider.FORMAT if wider.is_list(file) else None)
        if format is None:
            raise UserError(
                f"{url} is not an annotation file of a known kind. A table of your own needs a header "
                "such as image,x1,y1,x2,y2 (faces) or a,b,label (pairs)."
            )
        return [Found(format, folder.above if folder.name.lower() in format.folders else folder, [file], by_file=True)]

    def _search(self, folder: Folder, depth: int, owned: Sequence[Format]) -> list[Found]:
        """The datasets in and below a folder. The formats in `owned` already have a dataset that it is part of."""
        files: dict[Format, list[File]] = {}
        for path in ("", *_SIDE_FOLDERS):
            side = folder.folder(path)
            for format, claimed in self._label_files(side).items() if side else ():
                if (not path or path in format.folders) and format not in owned:
                    files.setdefault(format, []).extend(claimed)
        found = [Found(format, folder, listed) for format, listed in files.items()]
        held = [format for format in FORMATS if format not in (*owned, *files) and format.holds(folder)]
        found += [Found(format, folder, parts=[folder]) for format in held]

        below: list[Found] = []
        children = {name: child for name, child in folder.folders.items() if name.lower() not in _OUR_OUTPUT}
        if depth < _DEPTH and len(children) <= _BRANCHES:
            beside = [*children, *(file.name for dataset in found for file in dataset.files)]
            for name, child in children.items():
                if reason := passed_over.folder_reason(child, beside):
                    self.passed_over.add(child, reason)
                    continue
                owners = [format for format in files if name.lower() in format.folders]
                below += self._search(child, depth + 1, [*owned, *held, *owners])
        if found:  # bare photos below belong to these labels
            return found + [dataset for dataset in below if dataset.format is not identities.FOLDERS]
        if not below and identities.holds_people(folder):
            return [Found(identities.FOLDERS, folder, parts=[folder])]
        return below

    def _label_files(self, folder: Folder) -> dict[Format, list[File]]:
        """The label files directly in a folder, by format. All others that might be labels are noted as passed over."""
        if folder.url not in self._claimed:
            claimed = self._claimed[folder.url] = {}
            candidates = [file for file in folder.others() if not file.name.lower().startswith(_NEVER_LABELS)]
            for file, format in self._recognised(candidates):
                if passed_over.is_backup(file.stem, (other.stem for other in candidates)):
                    self.passed_over.add(file, passed_over.BACKUP)
                elif format.is_output(file):
                    self.passed_over.add(file, passed_over.OUTPUT)
                else:
                    claimed.setdefault(format, []).append(file)
        return self._claimed[folder.url]

    def _recognised(self, candidates: list[File]) -> Iterator[tuple[File, Format]]:
        for suffix, group in groupby(sorted(candidates, key=lambda file: file.suffix), lambda file: file.suffix):
            files = list(group) if suffix in _SUFFIXES | _UNREAD_SUFFIXES else []
            for file in files:
                self.passed_over.add(file, passed_over.UNKNOWN)
            if len(files) > _MANY_FILES and not any(self._test(_format_of, file) for file in files[:3]):
                files = [file for file in files if not re.search(r"\d", file.stem) or split_in(file.stem)]
                files = sorted(files, key=lambda file: -file.size)[:_MANY_FILES]
            yield from ((file, format) for file in files if (format := self._test(_format_of, file)))

    def _test(self, test: Callable[[File], T], file: File) -> T | None:
        try:
            return test(file)
        except (UserError, PermissionError) as error:  # the file may have nothing to do with the dataset
            self.passed_over.add(file, str(error).replace(file.url, "it"))
            return None

    def _nothing_at(self, url: str, need: Need, has_others: bool) -> UserError:
        size = storage.size(url)
        if size is None:
            hint = " For several sizes, repeat --size." if storage.basename(url).isdecimal() else ""
            return UserError(f"{url} does not exist.{hint or ' ' + _WHAT_TO_PUT[need]}")
        message = f"There is no dataset with {need} in {url}. {_WHAT_TO_PUT[need]}"
        if need == "boxes" and (has_others or (size == storage.FOLDER and _has_photos(self.table.folder(url)))):
            message = (
                f"{url} has photos but no face boxes. If their lists lie in a folder above, name that. "
                "For LFW, get the landmark lists (trainImageList.txt, with lfw_5590/ and net_7876/). "
                "For face comparison, run `mtcnn-data build-faces`. "
                "To label photos with the detector, run `mtcnn-models detect`."
            )
        return UserError("\n".join([message, *self.passed_over.lines()]))


def _format_of(file: File) -> Format | None:
    return next((format for format in FORMATS if file.suffix in format.suffixes and format.claims(file)), None)


def _has_photos(folder: Folder) -> bool:
    return any(below.photo_ids for below in folder.walk())


def _with_splits_joined(datasets: list[Found]) -> list[Found]:
    """Makes one dataset of those that lie in sibling folders such as train/, valid/ and test/."""
    siblings: dict[tuple[str, Format], list[Found]] = {}
    for dataset in datasets:
        if dataset.format.is_own and split_in(dataset.folder.name):
            siblings.setdefault((dataset.folder.above.url, dataset.format), []).append(dataset)
    for (url, format), group in siblings.items():
        whole = next((dataset for dataset in datasets if (dataset.folder.url, dataset.format) == (url, format)), None)
        if whole is None and len(group) == 1:
            continue
        if whole is None:
            top = group[0].top if url.startswith(group[0].top) else url
            whole = Found(format, group[0].folder.above, top=top, is_named=True)
            datasets.append(whole)
        for dataset in group:
            whole.files += [file for file in dataset.files if file not in whole.files]
            whole.parts += dataset.parts
            datasets.remove(dataset)
    return datasets
