"""What the columns of a user's own table mean."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mtcnn_data.images.formats import is_photo
from mtcnn_data.sources.class_names import is_face_class
from mtcnn_data.sources.formats.table_box import BoxColumns, box_columns, landmark_columns
from mtcnn_data.sources.sheet import NAME_COLUMNS, column_key, find_columns, is_number
from mtcnn_data.sources.split_names import EVERYDAY_WORDS, certain_split

# Each "vague" list holds names that may mean anything. Such a column counts only if its values show what it is.
_VAGUE_PHOTO = ("name", "url", "imageurl", "frame", "id", "sourceref", "uri", "link")
_CLASS = ("classname", "labelname", "categoryname", "class", "label", "category", "classid", "categoryid", "cls")
_VAGUE_CLASS = ("name", "type", "object", "tag", "kind", "labels", "classes", "objecttype", "objectclass")
_LIKELY_SPLIT = ("subset", "set", "fold", "datasplit")
_VAGUE_SPLIT = ("phase", "usage", "dataset", "mode", "stage", "group", "purpose")
_SPLIT_FLAG = re.compile(r"(?:is|in|usefor|for)?(.+)")
_FLAG_VALUES = {"0", "1", "0.0", "1.0", "true", "false", "yes", "no"}
_BY_NAME = {
    "identity": ("identity", "person"),
    "split": ("split", "partition"),
    "crowd": ("iscrowd", "isgroupof"),
    "invalid": ("ignore", "invalid"),
}
_FULL_NAME = re.compile(r"[^\W\d_a-z][^\s_]*([ _][^\W\d_a-z][^\s_]*)+")  # Ada Lovelace, or Ada_Lovelace
_NAMELESS = re.compile(r"(Unnamed: \d+)?")  # the index that pandas writes


@dataclass
class Header:
    """Each part of a table, by the index of its columns. None, or an empty list, is a part that it lacks.

    Attributes:
        label: The class.
        split: The split as a word.
        split_flags: Columns such as `is_train`, by the index in SPLITS of the split that each marks.
        attributes: All further columns, by name.
        lost_keypoints: The names of keypoints that do not make up our five landmarks.
    """

    image: int
    box: BoxColumns
    landmarks: list[int]
    label: int | None
    identity: int | None
    split: int | None
    split_flags: dict[int, int]
    crowd: int | None
    invalid: int | None
    attributes: dict[str, int]
    lost_keypoints: list[str]

    @property
    def has_labels(self) -> bool:
        """Whether the table has boxes, landmarks or people."""
        return bool(self.box.box or self.landmarks) or self.identity is not None


@dataclass
class _Column:
    at: int
    values: set[str]  # those of the first rows, without the empty one


def understand(names: Sequence[str], sample: Sequence[Sequence[str]], place: str) -> Header | None:
    """The meaning of a header, or None if it names no photo.

    Args:
        names: The header's cells.
        sample: The first rows below it, as text. Some columns are told apart by what they hold.
        place: For messages.
    """
    keys = [column_key(name) for name in names]
    if not set(keys) & {*NAME_COLUMNS, *_VAGUE_PHOTO}:
        return None
    sample = [[*row, *[""] * (len(names) - len(row))] for row in sample]
    columns = {key: _Column(at, {row[at] for row in sample} - {""}) for at, key in reversed(list(enumerate(keys)))}
    by_name = find_columns(names, _BY_NAME, place)
    landmarks, lost_keypoints = landmark_columns(names, place)
    box = box_columns(names, sample, landmarks, place)
    image = _image_column(names, columns, bool(box.box), place)
    if image is None:
        return None
    del columns[keys[image]]
    label = _class_column(columns) if box.box or landmarks else None
    split = by_name.get("split", _vague_split_column(columns))
    split_flags = _split_flags(columns) if split is None else {}

    taken = {image, *box.box, *box.size, *landmarks, label, split, *split_flags.values(), *by_name.values()}
    return Header(
        image=image,
        box=box,
        landmarks=landmarks,
        label=label,
        identity=by_name.get("identity"),
        split=split,
        split_flags=split_flags,
        crowd=by_name.get("crowd"),
        invalid=by_name.get("invalid"),
        attributes={name: at for at, name in enumerate(names) if at not in taken and not _NAMELESS.fullmatch(name)},
        lost_keypoints=lost_keypoints,
    )


def _present(columns: Mapping[str, _Column], keys: Sequence[str]) -> list[_Column]:
    return [columns[key] for key in keys if key in columns]


def _image_column(names: Sequence[str], columns: Mapping[str, _Column], has_box: bool, place: str) -> int | None:
    """Of several, such as `image_id` and `file_name`, the first that holds names of photos."""
    candidates = _present(columns, (*NAME_COLUMNS, *_VAGUE_PHOTO))
    with_photos = [column for column in candidates if any(is_photo(name.partition("?")[0]) for name in column.values)]
    chosen = next(iter(with_photos + (candidates if has_box else _present(columns, NAME_COLUMNS))), None)
    if chosen is None:
        return None
    return find_columns(names, {"image": [column_key(names[chosen.at])]}, place)["image"]  # refuses a second one


def _class_column(columns: Mapping[str, _Column]) -> int | None:
    """One that says `face` somewhere is best, and names are better than numbers. People's names are no classes."""
    named = _present(columns, _CLASS)
    with_faces = [
        column for column in named + _present(columns, _VAGUE_CLASS) if any(map(is_face_class, column.values))
    ]
    named = [column for column in named if not (column is columns.get("label") and _are_people(column.values))]
    with_words = [column for column in named if not all(map(is_number, column.values))]
    return next((column.at for column in with_faces + with_words + named), None)


def _are_people(values: set[str]) -> bool:
    return len(values) > 1 and all(map(_FULL_NAME.fullmatch, values))


def _vague_split_column(columns: Mapping[str, _Column]) -> int | None:
    """One whose name and first rows show it. Other columns are judged by all their values, in `settle`."""
    for keys, unconvincing in ((_LIKELY_SPLIT, set[str]()), (_VAGUE_SPLIT, EVERYDAY_WORDS)):
        for column in _present(columns, keys):
            if any(certain_split(value) is not None for value in column.values if value.lower() not in unconvincing):
                return column.at
    return None


def _split_flags(columns: Mapping[str, _Column]) -> dict[int, int]:
    flags = {}
    for key, column in columns.items():
        # A bare `valid` says whether a box is sound, not whether it is for validation.
        found = _SPLIT_FLAG.fullmatch(key) if key not in ("valid", "eval", "dev") else None
        split = certain_split(found[1]) if found else None
        if split is not None and {value.lower() for value in column.values} <= _FLAG_VALUES:
            flags[split] = column.at
    return flags
