"""From the shapes that people draw in labelling tools to boxes with keypoints."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from mtcnn_data.sources.class_names import is_face_class
from mtcnn_data.sources.keypoints import Keypoints, five_landmarks
from mtcnn_data.sources.labels import Box, bounding_box

NO_BOXES = "shapes that give no box"
Point = tuple[float, float]
Corners = tuple[float, float, float, float]
_MARGIN = 0.1  # of a box's sides, by which its keypoints may lie outside it


class Region(NamedTuple):
    """A box as corners, and the tool's id that ties keypoints to it."""

    box: Box
    group: Hashable = None


class Marks(NamedTuple):
    """One keypoint, or several that were drawn as one shape.

    Attributes:
        points: Each one's name, and its x and y, which are NaN if it is not labelled.
        label: The class of a shape of several points, which is the face's if it has no box.
    """

    points: Sequence[tuple[str, Point]]
    group: Hashable = None
    label: str = ""


def turned_rectangle(corners: Corners, degrees: float, pivot: Point) -> Corners:
    """The box around a rectangle that is turned clockwise about a pivot. Its units must be alike on both axes."""
    if not degrees:
        return corners
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    centre = complex(*pivot)
    turned = [centre + (complex(x, y) - centre) * turn for x in corners[::2] for y in corners[1::2]]
    return bounding_box((point.real, point.imag) for point in turned)


def turned_ellipse(centre: Point, radii: Point, degrees: float = 0) -> Corners:
    """The box around an ellipse that is turned about its centre."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    across = math.hypot(radii[0] * cos, radii[1] * sin)
    down = math.hypot(radii[0] * sin, radii[1] * cos)
    return centre[0] - across, centre[1] - down, centre[0] + across, centre[1] + down


def _offset(marks: Marks, box: Box) -> float:
    """How far the middle of some marks lies from a box's, in that box's sides. Its edge is at 0.5."""
    points = [point for _, point in marks.points if not math.isnan(point[0])]
    left, top, right, bottom = box.box
    if not points or right <= left or bottom <= top:
        return math.inf
    x, y = (sum(axis) / len(points) for axis in zip(*points, strict=True))
    return max(abs((x - left) / (right - left) - 0.5), abs((y - top) / (bottom - top) - 0.5))


def _area(box: Box) -> float:
    left, top, right, bottom = box.box
    return (right - left) * (bottom - top)


def _owner(marks: Marks, regions: Sequence[Region]) -> int | None:
    """The region of their group, or else one that they lie in: a face first, and then a small one near its centre."""
    grouped = [at for at, region in enumerate(regions) if marks.group is not None and region.group == marks.group]
    candidates = grouped or range(len(regions))
    candidates = [at for at in candidates if is_face_class(regions[at].box.label)] or candidates
    offsets = {at: _offset(marks, regions[at].box) for at in candidates}
    around = [at for at in candidates if grouped or offsets[at] <= 0.5 + _MARGIN]
    return min(around, key=lambda at: offsets[at] * _area(regions[at].box), default=None)


def _keypoints(marks: Sequence[Marks]) -> Keypoints:
    """Points that all have one name are known by their order. Two that share a name, such as `eye`, are numbered."""
    points = [point for each in marks for point in each.points]
    counts = Counter(name for name, _ in points)
    if len(counts) == 1:
        return [point for _, point in points]
    return {name if counts[name] == 1 else f"{name} {at}": point for at, (name, point) in enumerate(points)}


def boxes_with_keypoints(regions: Sequence[Region], marks: Sequence[Marks]) -> list[Box] | None:
    """One photo's boxes, each with its keypoints, and then the keypoints that lie in no box.

    Returns:
        None if there are keypoints but nothing that places a face. Such a photo must not pass for one without faces.
    """
    owned: dict[int, list[Marks]] = {}
    unowned: dict[Hashable, list[Marks]] = {}
    for at, each in enumerate(marks):
        if (owner := _owner(each, regions)) is not None:
            owned.setdefault(owner, []).append(each)
        else:
            is_whole_face = len(each.points) >= 5
            unowned.setdefault(("shape", at) if is_whole_face else each.group, []).append(each)
    boxes = [region.box for region in regions]
    for owner, its_marks in owned.items():
        boxes[owner] = boxes[owner]._replace(keypoints=_keypoints(its_marks))
    unboxed = [Box(label=group[0].label, keypoints=_keypoints(group)) for group in unowned.values()]
    if not regions and not all(map(_places_a_face, unboxed)):
        return None
    return boxes + unboxed


def _places_a_face(box: Box) -> bool:
    landmarks = five_landmarks(box.keypoints or ())
    return landmarks is not None and all(map(math.isfinite, landmarks))
