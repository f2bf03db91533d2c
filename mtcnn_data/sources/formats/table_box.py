"""Which columns of a table hold the box, the photo's size and the landmarks."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from mtcnn_data.core.errors import UserError
from mtcnn_data.sources.keypoints import landmark_order
from mtcnn_data.sources.labels import Layout
from mtcnn_data.sources.sheet import column_key, find_columns, is_number

# The parts of a box. Each has the spellings of its column for x, and of its twin for y, the likeliest first.
_NEAR = (
    "x1 xmin minx left xtl topleftx startx xleft xstart x",
    "y1 ymin miny top ytl toplefty starty ytop ystart y",
)
_FAR = (
    "x2 xmax maxx right xbr bottomrightx endx xright xend",
    "y2 ymax maxy bottom ybr bottomrighty endy ybottom yend",
)
_ZERO = ("x0", "y0")
_CENTRE = ("cx xc xcenter xcentre centerx centrex", "cy yc ycenter ycentre centery centrey")
_SIDE = ("boxwidth boxw w width", "boxheight boxh h height")
_PHOTO_SIZE = (
    "imagewidth imagew imgwidth imgw photowidth photow originalwidth framewidth width w",
    "imageheight imageh imgheight imgh photoheight photoh originalheight frameheight height h",
)
# Columns that hold a whole box as a list of four numbers.
_LISTS: dict[str, Layout | None] = {
    **dict.fromkeys(("xyxy", "bboxxyxy", "boxxyxy"), "corners"),
    **dict.fromkeys(("bbox", "box", "boundingbox", "facebox"), None),
}
_BOX_PREFIX = re.compile(r"^(?:face)?(boundingbox|bbox|box|bb|face|rect)(?=[xywhltrbcm])")
_UNIT_SUFFIX = re.compile(r"(?<=.)(px|pixels?|norm|normali[sz]ed|rel|relative|pct|percent)$")
_PERCENT = re.compile(r"%|pct|percent", re.IGNORECASE)
_KEYPOINT = re.compile(r"(?P<axis>[xy])(?P<point>.+)|(?P<point_first>.+)(?P<axis_last>[xy])")
_KEYPOINT_NAME = re.compile(r"eye|nose|mouth|lip|ear|chin|(kpt?|lmk?|landmark|point|pt?)\d")


class BoxColumns(NamedTuple):
    """The columns of a box, by their indices.

    Attributes:
        box: Four columns, one that holds a list of four numbers, or none.
        layout: What those mean, or None if their names do not say.
        size: The photo's width and height, or none.
        is_percent: Whether their names say that they are percent of the photo's size.
        may_be_centres: Whether they are a plain x and y, which some tools write for the centre.
    """

    box: Sequence[int] = ()
    layout: Layout | None = None
    size: Sequence[int] = ()
    is_percent: bool = False
    may_be_centres: bool = False


def box_columns(
    names: Sequence[str], sample: Sequence[Sequence[str]], taken: Collection[int], place: str
) -> BoxColumns:
    """Finds the box in a header.

    Args:
        names: The header's cells.
        sample: The first rows, each as long as the header.
        taken: Columns that are known to mean something else.
        place: For messages.
    """
    keys = ["" if at in taken else column_key(name) for at, name in enumerate(names)]
    if {"x3", "y3"} <= set(keys):  # numbered points are a polygon, and its first two are not corners
        keys = ["" if re.fullmatch(r"[xy]\d+", key) else key for key in keys]
    # `bbox_x_px` counts as `x`, but `bbox_width` must stay apart from the photo's `width`.
    point_keys = [_BOX_PREFIX.sub("", _UNIT_SUFFIX.sub("", key)) for key in keys]
    side_keys = [_BOX_PREFIX.sub("box", _UNIT_SUFFIX.sub("", key)) for key in keys]

    def pair(among: Sequence[str], part: tuple[str, str], needs_both: bool = True) -> list[int]:
        found = list(find_columns(among, {"x": part[0].split(), "y": part[1].split()}, place).values())
        if len(found) == 1 and needs_both:
            raise UserError(f"{place} has the column {names[found[0]]!r}, but lacks its twin. Add it.")
        return found if len(found) == 2 else []

    def size(but: Collection[int] = ()) -> list[int]:
        return pair(["" if at in but else key for at, key in enumerate(keys)], _PHOTO_SIZE, needs_both=False)

    def is_percent(columns: Sequence[int]) -> bool:
        return all(_PERCENT.search(names[at]) for at in columns)

    near, far = pair(point_keys, _NEAR), pair(point_keys, _FAR)
    if not far and (zero := pair(point_keys, _ZERO)):
        near, far = zero, near
    if near and far:
        stated_size = [] if _is_width_of_box(size(), near, far, sample) else size()
        return BoxColumns(near + far, "corners", stated_size, is_percent(near + far))
    if start := near or pair(point_keys, _CENTRE):
        if not (side := pair(side_keys, _SIDE)):
            raise UserError(f"{place} lacks the columns x2 and y2, or w and h. Add them to the header.")
        box, is_plain = start + side, point_keys[start[0]] == "x"
        return BoxColumns(box, "xywh" if near else "centres", size(but=side), is_percent(box), is_plain)
    listed = next((key for key in _LISTS if key in keys), None)
    return BoxColumns([keys.index(listed)], _LISTS[listed], size()) if listed else BoxColumns(size=size())


def _is_width_of_box(size: list[int], near: list[int], far: list[int], sample: Sequence[Sequence[str]]) -> bool:
    """Whether `width` and `height` beside corners are the box's own, and not the photo's."""
    matches = []
    for row in sample if size else ():
        cells = [row[at] for at in size + near + far]
        if all(map(is_number, cells)):
            width, height, x1, y1, x2, y2 = (float(cell.replace(",", ".")) for cell in cells)
            matches.append(abs(width - (x2 - x1)) <= 1.01 and abs(height - (y2 - y1)) <= 1.01)
    return sum(matches) > len(matches) / 2


def landmark_columns(names: Sequence[str], place: str) -> tuple[list[int], list[str]]:
    """The ten columns of our landmarks, or none; and in that case the names of the keypoints that the table has."""
    keys = [column_key(name) for name in names]
    numbered = [f"{axis}{n}" for n in range(1, 6) for axis in "xy"]
    if set(numbered) <= set(keys) and not {"x0", "x6"} & set(keys):
        return list(map(keys.index, numbered)), []

    axes_of: dict[str, dict[str, int]] = {}
    for at, key in enumerate(keys):
        found = _KEYPOINT.fullmatch(key)
        point = found and (found["point"] or found["point_first"])
        if not (found and point and _KEYPOINT_NAME.search(point)):
            continue
        if axes_of.setdefault(point, {}).setdefault(found["axis"] or found["axis_last"], at) != at:
            raise UserError(f"{place}: two columns are named {names[at]!r}. Remove one.")
    whole = {point: axes for point, axes in axes_of.items() if len(axes) == 2}
    if (order := landmark_order(tuple(whole))) is not None:
        points = list(whole.values())
        return [points[at][axis] for at in order for axis in "xy"], []
    if landmark_order(tuple(axes_of)) is not None:
        lacking = [f"{point}_{'y' if 'x' in axes else 'x'}" for point, axes in axes_of.items() if len(axes) == 1]
        raise UserError(f"{place} lacks the columns {', '.join(lacking)}. Add them to the header.")
    return [], list(whole)
