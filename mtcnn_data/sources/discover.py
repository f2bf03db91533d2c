"""Recognises the datasets that a SOURCE holds."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from mtcnn_data.core.console import short
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_data.sources import split_lists
from mtcnn_data.sources.folder import File, FileTable, Folder
from mtcnn_data.sources.format import Format, Need
from mtcnn_data.sources.formats import FORMATS, identities, verification
from mtcnn_data.sources.label_files import LabelFiles, format_of
from mtcnn_data.sources.passed_over import UNKNOWN, PassedOver, folder_reason, is_backup
from mtcnn_data.sources.split_names import certain_split, split_in

Sources = storage.Location | Sequence[storage.Location] | None

_SIDE_FOLDERS = sorted({path for format in FORMATS for path in format.folders})
_OUR_OUTPUT = ("manifests", "shards")
_STOCK_NAMES = ("annotations.xml", "train.rec", "train.idx")
_DEPTH = 3
_MANY_FOLDERS = 200  # more than this are probably people's, and are searched only if some of them hold labels
_PROBES = 10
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
  contest pairs with annos.csv, or a CSV of a,b,label
  InsightFace's train.rec with train.idx, or its lfw.bin""",
    "pairs": "Name LFW's folder or its pairs.txt, a contest folder with annos.csv, a CSV of a,b,label, or lfw.bin.",
}


@dataclass(eq=False)
class Found:
    """A dataset that has been recognised, but not read.

    Attributes:
        files: The label files that the format claimed.
        parts: The folders that the format `holds`.
        top: The folder that the user named, in which this was found.
        by_file: Whether the user named its files.
        has_neighbours: Whether another dataset was found in the folder above it.
    """

    format: Format
    folder: Folder
    files: list[File] = field(default_factory=list)
    parts: list[Folder] = field(default_factory=list)
    top: str = ""
    by_file: bool = False
    has_neighbours: bool = False

    @property
    def is_named(self) -> bool:
        """Whether the user named its very folder, or its files."""
        return self.top == self.folder.url

    def add(self, other: "Found") -> None:
        """Takes over the files and parts of another find of this dataset."""
        self.files = list(dict.fromkeys(self.files + other.files))
        self.parts = list(dict.fromkeys(self.parts + other.parts))

    @property
    def name(self) -> str:
        """The source's name in the manifest."""
        if self.format.public_name:
            return self.format.public_name
        if len(self.files) != 1 or self.format is identities.LIST:
            return self.folder.name
        (file,) = self.files
        has_a_stock_name = file.suffix in (".yaml", ".yml") or file.name.lower() in _STOCK_NAMES
        return self.folder.name if has_a_stock_name else file.stem


class Search:
    """Looks through the SOURCEs of one command.

    Attributes:
        table: Every file that has been listed.
        passed_over: What might have been labels, but is not read.
    """

    def __init__(self) -> None:
        self.table = FileTable()
        self.passed_over = PassedOver()
        self._label_files = LabelFiles(self.passed_over)

    def datasets(self, sources: Sources, need: Need, loose: bool = False) -> list[Found]:
        """The datasets that can give what is needed, each once. `loose` also admits photos without labels."""
        named = sources if isinstance(sources, list | tuple) else [sources] if sources else []
        datasets: dict[tuple[str, Format], Found] = {}
        for url in map(storage.normal, named or ["data"]):  # type: ignore[arg-type]
            for dataset in self._fitting(url, need, loose):
                dataset.top = url if dataset.folder.url.startswith(url + "/") else dataset.folder.url
                datasets.setdefault((dataset.folder.url, dataset.format), dataset).add(dataset)
        _join_splits(datasets)
        _mark_neighbours(datasets.values())
        apart = [each for dataset in datasets.values() for each in _packs_apart(dataset)]
        return sorted(apart, key=lambda dataset: (dataset.name, dataset.folder.url))

    def split_lists(self, dataset: Found) -> list[File]:
        """The files of a dataset that only say which photos are in which split.

        Files that are named like those, but cannot be read, are passed over. Nothing is said of the other neighbours
        of a label file that the user named.
        """
        label_files = LabelFiles(PassedOver()) if dataset.by_file else self._label_files
        lists = []
        for place in filter(None, map(dataset.folder.folder, split_lists.FOLDERS)):
            claimed = {file for files in label_files.in_folder(place).values() for file in files}
            stems = {file.stem for file in claimed}
            for file in place.others():
                if file in claimed or is_backup(file.stem, stems):
                    continue
                if label_files.test(split_lists.is_split_list, file):
                    lists.append(file)
                elif split_lists.is_named_as_list(file):
                    self.passed_over.add_if_new(file, UNKNOWN)
        return lists

    def _fitting(self, url: str, need: Need, loose: bool) -> list[Found]:
        """The datasets of one SOURCE that can give what is needed. There is at least one."""
        found = self._at(url, loose)
        for dataset in found:
            if dataset.format.companions:
                self.passed_over.forget_companions(dataset.folder, dataset.format.companions)
        fitting = [dataset for dataset in found if loose or need in dataset.format.gives]
        if need == "people" and not fitting:  # boxes of one's own give faces, though no names
            fitting = [dataset for dataset in found if dataset.format.is_own]
        for dataset in sorted(set(found) - set(fitting), key=lambda dataset: dataset.folder.url):
            self.passed_over.forget(file.id for file in dataset.files)
            if fitting:
                place = dataset.files[0] if dataset.format.packs_faces else dataset.folder
                log.info("Passing over %s: it names no %s.", short(place.url), need)
        if not fitting:
            raise self._nothing_at(url, need, bool(found))
        return fitting

    def _at(self, url: str, loose: bool) -> list[Found]:
        size = storage.size(url)
        if size is None:
            return []
        if size != storage.FOLDER and not url.lower().endswith(".zip"):
            return [self._of_file(url, size)]
        folder = self.table.folder(url) if size == storage.FOLDER else Folder.of_zip(url, size, self.table)
        found = self._search(folder, depth=0, taken=())
        if not found and loose and _has_photos(folder):
            return [Found(identities.LOOSE_PHOTOS, folder, parts=[folder])]
        return found

    def _of_file(self, url: str, size: int) -> Found:
        folder, name = self.table.folder(storage.parent(url)), storage.basename(url)
        file = folder.file(name) or self.table.file(self.table.add(folder.url, name, size, 0))
        format = format_of(file) or next((format for format in FORMATS if format.claims_named(file)), None)
        if format is None:
            fault = "is not an annotation file of a known kind" if size else "is empty"
            raise UserError(
                f"{url} {fault}. A table of your own needs a header such as image,x1,y1,x2,y2 (faces) or a,b,label "
                "(pairs), and must be CSV, TSV, Parquet or JSON. If it labels one photo, name the dataset's folder."
            )
        return Found(format, folder.above if folder.name.lower() in format.folders else folder, [file], by_file=True)

    def _search(self, folder: Folder, depth: int, taken: Sequence[Format]) -> list[Found]:
        """The datasets in and below a folder. The formats in `taken` already have a dataset that it is part of."""
        here = self._datasets_in(folder, taken)
        below: list[Found] = []
        for child in self._children_to_search(folder, here) if depth < _DEPTH else ():
            owners = [each.format for each in here if each.parts or child.name.lower() in each.format.folders]
            below += self._search(child, depth + 1, [*taken, *owners])

        people_below = [dataset for dataset in below if dataset.format is identities.FOLDERS]
        # Bare photos below belong to these labels. A verification set names none, and often lies beside people's.
        if any(dataset.format is not verification.FORMAT for dataset in here):
            return here + [dataset for dataset in below if dataset.format is not identities.FOLDERS]
        # Among many people, a few may have their photos in subfolders. Only a folder such as test/ is no person's.
        is_few = len(people_below) == len(below) <= len(folder.folders) / 4
        if is_few and identities.holds_people(folder):
            splits = [dataset for dataset in below if certain_split(dataset.folder.name) is not None]
            return [Found(identities.FOLDERS, folder, parts=[folder]), *splits, *here]
        return here + below

    def _datasets_in(self, folder: Folder, taken: Sequence[Format]) -> list[Found]:
        """The datasets whose own folder this is."""
        files = defaultdict[Format, list[File]](list)
        for path in ("", *_SIDE_FOLDERS):
            side = folder.folder(path)
            for format, claimed in self._label_files.in_folder(side).items() if side else ():
                if (not path or path in format.folders) and format not in taken:
                    files[format] += claimed
        held = [format for format in FORMATS if format not in (*taken, *files) and format.holds(folder)]
        by_files = [Found(format, folder, claimed) for format, claimed in files.items()]
        return by_files + [Found(format, folder, parts=[folder]) for format in held]

    def _children_to_search(self, folder: Folder, here: Sequence[Found]) -> list[Folder]:
        children = [child for name, child in folder.folders.items() if name.lower() not in _OUR_OUTPUT]
        if len(children) > _MANY_FOLDERS:
            probes = children[:: len(children) // _PROBES]
            if not any(map(self._label_files.in_folder, probes)):
                children = [child for child in children if certain_split(child.name) is not None]
        beside = [*folder.folders, *(file.name for dataset in here for file in dataset.files)]
        searched = []
        for child in children:
            if reason := folder_reason(child, beside):
                self.passed_over.add(child, reason)
            else:
                searched.append(child)
        return searched

    def _nothing_at(self, url: str, need: Need, has_others: bool) -> UserError:
        size = storage.size(url)
        if size is None:
            hint = " For several sizes, repeat --size." if storage.basename(url).isdecimal() else ""
            return UserError(f"{url} does not exist.{hint or ' ' + _WHAT_TO_PUT[need]}")
        message = f"There is no dataset with {need} in {url}. {_WHAT_TO_PUT[need]}"
        if storage.basename(url).lower() in ("labels", "annotations"):
            message = f"{url} holds no whole dataset. Name the folder that has both these labels and the photos."
        elif need == "boxes" and (has_others or (size == storage.FOLDER and _has_photos(self.table.folder(url)))):
            message = (
                f"{url} has photos but no face boxes. If their lists lie in a folder above, name that. "
                "For LFW, get the landmark lists (trainImageList.txt, with lfw_5590/ and net_7876/). "
                "For face comparison, run `mtcnn-data build-faces`. "
                "To label photos with the detector, run `mtcnn-models detect`."
            )
        return UserError("\n".join([message, *self.passed_over.lines()]))


def _packs_apart(dataset: Found) -> list[Found]:
    """A dataset for each file that holds its own pictures, since each numbers its people and its folds anew."""
    if not dataset.format.packs_faces:
        return [dataset]
    by_stem = {file.stem: file for file in dataset.files}  # train.rec and train.idx may both be named
    return [replace(dataset, files=[file]) for file in by_stem.values()]


def _has_photos(folder: Folder) -> bool:
    return any(below.photo_ids for below in folder.walk())


def _join_splits(datasets: dict[tuple[str, Format], Found]) -> None:
    """Makes one dataset of those that lie in sibling folders such as train/, valid/ and test/."""
    siblings = defaultdict(list)
    for dataset in datasets.values():
        if dataset.format.is_own and not dataset.format.packs_faces and split_in(dataset.folder.name):
            siblings[dataset.folder.above.url, dataset.format].append(dataset)
    for (url, format), group in sorted(siblings.items(), key=lambda item: -len(item[0][0])):  # the innermost first
        if (url, format) not in datasets and len(group) == 1:
            continue
        top = group[0].top if url.startswith(group[0].top) else url
        whole = datasets.setdefault((url, format), Found(format, group[0].folder.above, top=top))
        for dataset in group:
            whole.add(datasets.pop((dataset.folder.url, format)))


def _mark_neighbours(datasets: Collection[Found]) -> None:
    folders = {dataset.folder.url for dataset in datasets}
    ancestors = (accumulate(url.split("/")[:-1], "{}/{}".format) for url in folders)
    datasets_below = Counter(ancestor for of_one in ancestors for ancestor in of_one)
    for dataset in datasets:
        dataset.has_neighbours = datasets_below[dataset.folder.url.rpartition("/")[0]] > 1
