"""What the columns of a user's own table mean."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mtcnn_data.core.errors import UserError
from mtcnn_data.images.formats import is_photo
from mtcnn_data.sources.class_names import is_face_class
from mtcnn_data.sources.keypoints import landmark_order
from mtcnn_data.sources.labels import Layout
from mtcnn_data.sources.sheet import NAME_COLUMNS, column_key, find_columns, is_number
from mtcnn_data.sources.split_names import certain_split

WEAK_NAME_COLUMNS = ("name", "url", "imageurl", "frame", "id")


def _both_axes(*spellings: str) -> tuple[list[str], list[str]]:
    """The spellings of a column for x, and of its twin for y."""
    other = {"x": "y", "left": "top", "right": "bottom", "w": "h", "width": "height"}
    twins = [re.sub(r"\{(\w+)\}", lambda found: other[found[1]], spelling) for spelling in spellings]
    return [re.sub("[{}]", "", spelling) for spelling in spellings], twins


_AXES = {
    "near": _both_axes("{x}1", "{x}min", "min{x}", "{left}", "{x}tl", "topleft{x}", "start{x}", "{x}{left}", "{x}"),
    "far": _both_axes("{x}2", "{x}max", "max{x}", "{right}", "{x}br", "bottomright{x}", "end{x}", "{x}{right}"),
    "zero": _both_axes("{x}0"),
    "centre": _both_axes("c{x}", "{x}c", "{x}center", "{x}centre", "center{x}", "centre{x}"),
    "side": _both_axes("box{width}", "box{w}", "{w}", "{width}"),
    "photo": _both_axes(*(f"{word}{{{side}}}" for word in ("image", "img", "photo", "") for side in ("width", "w"))),
}
_BOX_PREFIX = re.compile(r"^(boundingbox|bbox|box|bb|face)(?=[xywhltrbcm])")
_CLASS_COLUMNS = (
    "classname",
    "labelname",
    "categoryname",
    "class",
    "label",
    "category",
    "classid",
    "categoryid",
    "cls",
)
_SPLIT_FLAGS = {"istest": "test", "isholdout": "test", "holdout": "test", "isval": "val", "isvalid": "val"}
_OTHERS = {
    "identity": ("identity", "person"),
    "split": ("split",),
    "list": ("bbox", "box", "boundingbox"),
    "crowd": ("iscrowd", "isgroupof"),
    "invalid": ("ignore", "invalid"),
}


@dataclass
class Header:
    """Each part of a table, by the index of its columns. None, or an empty list, is a part that it lacks.

    Attributes:
        box: Four columns, or one that holds a list of four numbers.
        size: The photo's width and height.
        split_flag: The split of the rows in which the `split` column is true, if that column is a flag.
        attributes: All further columns, by name.
        lost_keypoints: The names of keypoints that do not make up our five landmarks.
    """

    image: int
    box: list[int]
    layout: Layout | None
    size: list[int]
    landmarks: list[int]
    label: int | None
    identity: int | None
    split: int | None
    split_flag: str
    crowd: int | None
    invalid: int | None
    attributes: dict[str, int]
    lost_keypoints: list[str]

    @property
    def has_labels(self) -> bool:
        return bool(self.box or self.landmarks) or self.identity is not None


def understand(names: Sequence[str], sample: Sequence[Sequence[str]], place: str) -> Header | None:
    """The meaning of a header, or None if it names no photo.

    Args:
        names: The header's cells.
        sample: The first rows below it, as text. Some columns are told apart by what they hold.
        place: For messages.
    """
    values = [[row[at] for row in sample if at < len(row) and row[at]] for at in range(len(names))]
    keys = {column_key(name): at for at, name in reversed(list(enumerate(names)))}
    image = _image_column(names, keys, values, place)
    if image is None:
        return None
    known = find_columns(names, _OTHERS, place)
    landmarks, lost = _landmark_columns(names, keys, place)
    box, layout, size = _box_columns(["" if at in landmarks else name for at, name in enumerate(names)], values, place)
    if not box and "list" in known:
        box = [known["list"]]
    label = _class_column(keys, values, image) if box or landmarks else None
    split, split_flag = known.get("split"), ""
    if split is None:
        split, split_flag = _split_column(keys, values)
    parts = [known.get(part) for part in ("identity", "crowd", "invalid")]
    taken = {image, *box, *size, *landmarks, label, split, *parts}
    attributes = {
        name: at for at, name in enumerate(names) if at not in taken and not re.fullmatch(r"(Unnamed: \d+)?", name)
    }
    identity, crowd, invalid = parts
    return Header(
        image, box, layout, size, landmarks, label, identity, split, split_flag, crowd, invalid, attributes, lost
    )


def _image_column(names: Sequence[str], keys: Mapping[str, int], values: Sequence[list[str]], place: str) -> int | None:
    """Of several, such as `image_id` and `file_name`, the first that holds names of photos."""
    candidates = [keys[key] for key in (*NAME_COLUMNS, *WEAK_NAME_COLUMNS) if key in keys]
    if not candidates:
        return None
    chosen = next((at for at in candidates if any(map(is_photo, values[at]))), candidates[0])
    return find_columns(names, {"image": [column_key(names[chosen])]}, place)["image"]


def _landmark_columns(names: Sequence[str], keys: Mapping[str, int], place: str) -> tuple[list[int], list[str]]:
    """The ten columns of our landmarks; or else the names of the keypoints that the table has."""
    if all(f"{axis}{n}" in keys for axis in "xy" for n in range(1, 6)) and not keys.keys() & {"x0", "x6"}:
        return [keys[f"{axis}{n}"] for n in range(1, 6) for axis in "xy"], []
    points: dict[str, dict[str, int]] = {}
    for at, name in enumerate(names):
        found = re.fullmatch(r"(.*(?:eye|nose|mouth|lip|ear|chin|kpt?\d|landmark\d|point\d).*)([xy])", column_key(name))
        if found and found[2] in points.setdefault(found[1], {}):
            raise UserError(f"{place}: two columns are named {name!r}. Remove one.")
        if found:
            points[found[1]][found[2]] = at
    whole = {point: axes for point, axes in points.items() if len(axes) == 2}
    order = landmark_order(tuple(whole))
    if order is not None:
        columns = list(whole.values())
        return [columns[at][axis] for at in order for axis in "xy"], []
    if landmark_order(tuple(points)) is not None:
        lacking = [f"{point}_{'y' if 'x' in axes else 'x'}" for point, axes in points.items() if len(axes) == 1]
        raise UserError(f"{place} lacks the columns {', '.join(lacking)}. Add them to the header.")
    return [], list(whole)


def _pair(names: Sequence[str], part: str, place: str, but: Sequence[int] = ()) -> list[int]:
    """The columns of one part of a box, for x and y. `bbox_x` counts as `x`, and `bbox_width` as `box_width`."""
    plain = [_BOX_PREFIX.sub("box" if part == "side" else "", column_key(name)) for name in names]
    keys = ["" if at in but else key for at, key in enumerate(plain if part != "photo" else map(column_key, names))]
    found = find_columns(keys, dict(zip("xy", _AXES[part], strict=True)), place)
    if len(found) == 1 and part != "photo":
        raise UserError(f"{place} has the column {names[next(iter(found.values()))]!r}, but lacks its twin. Add it.")
    return list(found.values()) if len(found) == 2 else []


def _box_columns(
    names: Sequence[str], values: Sequence[list[str]], place: str
) -> tuple[list[int], Layout | None, list[int]]:
    """The box's four columns and their layout, and the two of the photo's size."""
    keys = set(map(column_key, names))
    if {"x3", "y3"} <= keys:  # numbered points are a polygon, and its first two are not corners
        names = ["" if re.fullmatch(r"[xy]\d+", column_key(name)) else name for name in names]
    zero, near, far, centre = (_pair(names, part, place) for part in ("zero", "near", "far", "centre"))
    if zero and not far:
        near, far = zero, near
    if near and far:
        size = _pair(names, "photo", place)
        return near + far, "corners", [] if _are_sides(size, near, far, values) else size
    if near or centre:
        side = _pair(names, "side", place)
        if not side:
            raise UserError(f"{place} lacks the columns x2 and y2, or w and h. Add them to the header.")
        return (near or centre) + side, "xywh" if near else "centres", _pair(names, "photo", place, but=side)
    return [], None, _pair(names, "photo", place)


def _are_sides(size: list[int], near: list[int], far: list[int], values: Sequence[list[str]]) -> bool:
    """Whether `width` and `height` beside corners are the box's own, and not the photo's."""
    if not size:
        return False
    rows = [
        row for row in zip(values[size[0]], values[near[0]], values[far[0]], strict=False) if all(map(is_number, row))
    ]
    numbers = [[float(cell.replace(",", ".")) for cell in row] for row in rows]
    return sum(abs(width - (right - left)) <= 1 for width, left, right in numbers) > len(rows) / 2


def _class_column(keys: Mapping[str, int], values: Sequence[list[str]], image: int) -> int | None:
    """Names are better than numbers. A column that may mean anything counts only if it says `face` somewhere."""
    candidates = [keys[key] for key in _CLASS_COLUMNS if key in keys]
    vague = [keys[key] for key in ("name", "type", "object", "tag", "kind") if keys.get(key, image) != image]
    with_faces = [at for at in candidates + vague if any(map(is_face_class, values[at]))]
    with_names = [at for at in candidates if not all(map(is_number, values[at]))]
    return next(iter(with_faces + with_names + candidates), None)


def _split_column(keys: Mapping[str, int], values: Sequence[list[str]]) -> tuple[int | None, str]:
    for key in (
        "subset",
        "partition",
        "set",
        "fold",
        "phase",
        "usage",
        "dataset",
        "mode",
        "stage",
        "group",
        "datasplit",
    ):
        if key in keys and (key == "partition" or any(certain_split(value) is not None for value in values[keys[key]])):
            return keys[key], ""
    return next(((keys[key], split) for key, split in _SPLIT_FLAGS.items() if key in keys), (None, ""))
