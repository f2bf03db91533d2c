"""What a YOLO dataset says of itself: Ultralytics' YAML, and files of class names."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from mtcnn_data.core.errors import UserError
from mtcnn_data.io.text import decode
from mtcnn_data.sources.folder import File, Folder
from mtcnn_data.sources.formats.sidecars import head_text
from mtcnn_data.sources.formats.yolo_rows import KeypointShape
from mtcnn_data.sources.passed_over import is_backup
from mtcnn_data.sources.split_names import certain_split

_USUAL_STEMS = ("data", "dataset")
_DATASET_KEY = re.compile(
    r"""(^|["'])(names|kpt_shape)["']?\s*:|^train\s*:.*(/|images|\.txt)""", re.MULTILINE | re.IGNORECASE
)
_CLASS_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "_classes.txt")
_NULLS = ("", "~", "null", "None")
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|\w+://")
# Our five landmarks, mirrored. Roboflow writes the keypoints' own order where nobody has said how they mirror.
_OUR_FLIPS: tuple[list[int], ...] = ([], [1, 0, 2, 4, 3], [0, 1, 2, 3, 4])


@dataclass
class Config:
    """A dataset's YAML.

    Attributes:
        folder: The folder that it lies in.
        path: Its `path`, from which the `entries` lead.
        entries: The folders and lists of photos that it names, by split.
        names: Each class's name, by its number.
        keypoint_names: By the class's number or name, or under "" for every class.
    """

    file: File
    folder: Folder
    path: str = ""
    entries: dict[int, list[str]] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    keypoint_shape: KeypointShape | None = None
    keypoint_names: dict[str, list[str]] = field(default_factory=dict)
    flip_order: list[int] = field(default_factory=list)

    @property
    def mirrors_as_ours(self) -> bool:
        """Whether `flip_idx` allows five keypoints to be the eyes, the nose and the mouth corners, in that order."""
        return self.flip_order in _OUR_FLIPS

    def locate(self, entry: str) -> Folder | File | None:
        """The folder or list that one of the `entries` means."""
        places = (self.folder.folder(path) or self.folder.file(path) for path in self._spellings(entry))
        return next(filter(None, places), None)

    def _spellings(self, entry: str) -> Iterator[str]:
        """A dataset that was copied or moved still names its old place, so what lies beside the YAML comes early."""
        whole = entry if _ABSOLUTE.match(entry) else posixpath.join(self.path, entry)
        if self.path and not _ABSOLUTE.match(whole):
            yield whole
        if not _ABSOLUTE.match(entry):
            yield entry.removeprefix("../")  # Roboflow's ../train/images lies beside the YAML
        yield whole
        parts = whole.rstrip("/").split("/")
        splits = [at for at, part in enumerate(parts) if certain_split(part) is not None]
        for start in range(1, splits[-1] + 1 if splits else len(parts)):  # valid/images must not become images
            yield "/".join(parts[start:])
        if not _ABSOLUTE.match(whole):
            yield from (f"datasets/{whole}", f"../{whole}")


def is_config(file: File) -> bool:
    """Whether a file is a dataset's YAML, and not a model's or a training run's."""
    return file.suffix in (".yaml", ".yml") and _DATASET_KEY.search(head_text(file)) is not None


def configs_in(folder: Folder) -> list[File]:
    """The datasets' YAMLs in a folder. One called data.yaml or dataset.yaml hides any others."""
    files = list(filter(is_config, folder.others()))
    files = [file for file in files if not is_backup(file.stem, (other.stem for other in files))]
    return [file for file in files if file.stem.lower() in _USUAL_STEMS][:1] or files


def read_config(file: File, folder: Folder) -> Config:
    """Parses the YAML `file`, which lies in `folder`."""
    import yaml

    try:  # BaseLoader builds only text, lists and mappings, so a class called `no` stays text
        document = yaml.load(decode(file.read(), file.url), yaml.BaseLoader)
        return _config(file, folder, {key.lower(): value for key, value in document.items() if value not in _NULLS})
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{file.url}{line}: this is not YAML: {error.problem}. Mend it.") from None
    except (yaml.YAMLError, ValueError, TypeError, AttributeError, RecursionError):
        raise UserError(
            f"{file.url} is not a YOLO dataset's YAML. Expected paths under `train` and `val`, a list of class "
            "`names`, and perhaps a `kpt_shape` such as [5, 3]. Mend it."
        ) from None


def _texts(value: Any) -> list[str]:
    return [text.strip() for text in ([value] if isinstance(value, str) else value)]


def _config(file: File, folder: Folder, document: dict[str, Any]) -> Config:
    config = Config(file, folder, document.get("path", "").replace("\\", "/"))
    for key, value in document.items():
        if (split := certain_split(key)) is not None and not re.search("label|annot", key):
            config.entries.setdefault(split, []).extend(entry.replace("\\", "/") for entry in _texts(value))
    names = document.get("names", [])
    if isinstance(names, dict):
        config.names = {int(number): name.strip() for number, name in names.items()}
    elif isinstance(names, str) and (listed := folder.file(posixpath.basename(names))):
        config.names = read_class_file(listed)
    else:
        config.names = dict(enumerate(_texts(names)))
    if "kpt_shape" in document:
        config.keypoint_shape = KeypointShape(*map(int, document["kpt_shape"]))
        if config.keypoint_shape.values not in (2, 3):
            raise ValueError("a keypoint has two or three values")
    keypoint_names = document.get("kpt_names", {})
    by_class = keypoint_names if isinstance(keypoint_names, dict) else {"": keypoint_names}
    config.keypoint_names = {key: _texts(value) for key, value in by_class.items()}
    config.flip_order = list(map(int, document.get("flip_idx", ())))
    return config


def class_file_in(folder: Folder) -> File | None:
    """The file that lists a folder's classes, as LabelImg, Darknet, CVAT, Label Studio and Roboflow call it."""
    usual = next(filter(None, map(folder.file, _CLASS_FILES)), None)
    return usual or next((file for file in folder.others() if file.suffix == ".names"), None)


def read_class_file(file: File) -> dict[int, str]:
    """Each class's name, by its number. The file has a name on each line."""
    lines = map(str.strip, decode(file.read(), file.url).splitlines())
    return dict(enumerate(line for line in lines if line and not line.startswith("#")))
