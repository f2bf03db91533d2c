"""Recognises the datasets that a SOURCE holds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_data.sources.folder import File, Folder
from mtcnn_data.sources.formats import celeba, coco, facepoint, identities, pairs, table, wider, yolo
from mtcnn_data.sources.photo import Format, Need, Photo, Reading

Sources = storage.Location | Sequence[storage.Location] | None

# Those known by name come first, so that their files are read once.
FORMATS = (
    celeba.FORMAT,
    facepoint.FORMAT,
    pairs.CONTEST,
    identities.LIST,
    pairs.TABLE,
    pairs.LFW,
    wider.FORMAT,
    table.FORMAT,
    coco.FORMAT,
)
_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".parquet")
_SIDE_FOLDERS = sorted({path for format in FORMATS for path in format.folders})
_OUR_OUTPUT = ("manifests", "shards")
_DEPTH, _BRANCHES = 3, 200
_WHAT_TO_PUT = {
    "boxes": """Put one or more of these there, or name a folder that holds them:
  celeba/     img_celeba/, list_bbox_celeba.txt, list_landmarks_celeba.txt
  facepoint/  lfw_5590/, net_7876/, trainImageList.txt, testImageList.txt
  wider/      WIDER_train/, WIDER_val/, wider_face_split/
  your own    photos with a CSV (image,x1,y1,x2,y2), COCO JSON or YOLO labels
To try the tool on drawn photos: mtcnn-data demo demo && mtcnn-data build demo/data --size 12 --out demo""",
    "people": """Put one of these there, or name a folder that holds it:
  a folder of photos for each person, or cls_train.txt
  CelebA with identity_CelebA.txt, or LFW with pairs.txt
  contest pairs with annos.csv, or a CSV of a,b,label""",
    "pairs": "Name LFW's folder or its pairs.txt, a contest folder with annos.csv, or a CSV of a,b,label.",
}


class Found(NamedTuple):
    format: Format
    folder: Folder
    files: list[File]

    @property
    def name(self) -> str:
        alone = len(self.files) == 1 and self.format is not identities.LIST
        return self.format.name or (self.files[0].name.rpartition(".")[0] if alone else self.folder.name)


def _read_loose(reading: Reading) -> Iterator[Photo]:
    return (Photo(file.name, file) for file in reading.folder.photos())


LOOSE_PHOTOS = Format("", lambda file: False, _read_loose, gives=("people",), upright=True)


def _format(file: File) -> Format | None:
    if not file.name.lower().endswith(_SUFFIXES) or file.name.lower().startswith(("list_attr", "readme")):
        return None
    return next((format for format in FORMATS if format.claims(file)), None)


def _candidates(folder: Folder) -> list[File]:
    """The files that may be annotations, less those that label one photo each."""
    files = (file for file in folder.others() if file.name.lower().endswith(_SUFFIXES))
    return [file for file in files if not folder.photo(file.name)]


def _annotated(folder: Folder) -> list[Found]:
    files: dict[Format, list[File]] = {}
    for path in ("", *_SIDE_FOLDERS):
        for file in _candidates(side) if (side := folder.folder(path)) else ():
            try:
                format = _format(file)
            except UserError as error:  # it may have nothing to do with the dataset
                log.warning("Passing over a file: %s", error)
                continue
            if format and (not path or path in format.folders):
                files.setdefault(format, []).append(file)
    return [Found(format, folder, listed) for format, listed in files.items()]


def _search(folder: Folder, depth: int) -> list[Found]:
    found = _annotated(folder)
    if not found and yolo.holds_labels(folder):
        return [Found(yolo.FORMAT, folder, [])]
    below, taken = [], {*_OUR_OUTPUT, *(path for dataset in found for path in dataset.format.folders)}
    if depth < _DEPTH and len(folder.folders) <= _BRANCHES:
        for name, child in folder.folders.items():
            if name.lower() not in taken:
                below += _search(child, _DEPTH if found else depth + 1)
    if found:  # bare photos below belong to these labels
        return found + [dataset for dataset in below if dataset.files]
    return below or ([Found(identities.FOLDERS, folder, [])] if identities.holds_people(folder) else [])


def _at(url: str, loose: bool) -> list[Found]:
    size = storage.size(url)
    if size is None:
        return []
    if size == storage.FOLDER or url.lower().endswith(".zip"):
        folder = Folder(url) if size == storage.FOLDER else Folder.of_zip(url, size)
        found = _search(folder, 0)
        return found or ([Found(LOOSE_PHOTOS, folder, [])] if loose and any(folder.photos()) else [])
    file, folder = File(url, url, size), Folder(storage.parent(url))
    if file.name.lower().endswith((".yaml", ".yml")):
        return _search(folder, _DEPTH)
    format = _format(file) or (wider.FORMAT if wider.is_list(file) else None)
    if format is None:
        raise UserError(
            f"{url} is not an annotation file of a known kind. A table of your own needs a header "
            "such as image,x1,y1,x2,y2 (faces) or a,b,label (pairs)."
        )
    return [Found(format, folder.above if folder.name.lower() in format.folders else folder, [file])]


def _nothing_at(url: str, need: Need, others: bool) -> UserError:
    size = storage.size(url)
    if size is None:
        hint = " For several sizes, repeat --size." if storage.basename(url).isdecimal() else ""
        return UserError(f"{url} does not exist.{hint or ' ' + _WHAT_TO_PUT[need]}")
    if need == "boxes" and (others or (size == storage.FOLDER and any(Folder(url).photos(_DEPTH)))):
        return UserError(
            f"{url} has photos but no face boxes. If their lists lie in a folder above, name that. "
            "For LFW, get the landmark lists (trainImageList.txt, with lfw_5590/ and net_7876/). "
            "For face comparison, run `mtcnn-data build-faces`. "
            "To label photos with the detector, run `mtcnn-models detect`."
        )
    return UserError(f"There is no dataset with {need} in {url}. {_WHAT_TO_PUT[need]}")


def discover(sources: Sources, need: Need, loose: bool = False) -> list[Found]:
    """The datasets that can give what is needed, each once. `loose` also admits photos without labels."""
    if not isinstance(sources, list | tuple):
        sources = [sources] if sources else []  # type: ignore[list-item]
    datasets: dict[tuple[str, Format], Found] = {}
    for url in map(storage.normal, sources or ["data"]):
        found = _at(url, loose)
        fitting = [dataset for dataset in found if loose or need in dataset.format.gives]
        if not fitting:
            raise _nothing_at(url, need, bool(found))
        for dataset in found:
            if dataset not in fitting:
                log.info("Passing over %s: it names no %s.", dataset.folder.url, need)
                continue
            known = datasets.setdefault((dataset.folder.url, dataset.format), dataset)
            known.files.extend([file for file in dataset.files if file not in known.files])
    return sorted(datasets.values(), key=lambda dataset: (dataset.name, dataset.folder.url))
