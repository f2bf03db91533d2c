"""LabelMe: a JSON file for each photo, with its shapes in pixels."""

import math
import re
from collections.abc import Mapping
from typing import Any

from mtcnn_data.sources.folder import File
from mtcnn_data.sources.format import Format
from mtcnn_data.sources.formats.shapes import NO_BOXES, Marks, Region, boxes_with_keypoints, turned_ellipse
from mtcnn_data.sources.formats.sidecars import Sidecars
from mtcnn_data.sources.json_file import JsonFile, malformed_as_error
from mtcnn_data.sources.labels import Box, Photo, bounding_box

_LINES = ("line", "linestrip")


def _attributes(document: Mapping[str, Any], shape: Mapping[str, Any]) -> dict[str, Any]:
    """The photo's flags, and the shape's own. `attributes` and `difficult` are X-AnyLabeling's."""
    further = {key: shape[key] for key in ("description", "difficult") if key in shape}
    return {**(document.get("flags") or {}), **(shape.get("flags") or {}), **(shape.get("attributes") or {}), **further}


def _parse(file: File) -> Photo | str:
    regions: list[Region] = []
    marks: list[Marks] = []
    with malformed_as_error(file, "LabelMe JSON"):
        document = JsonFile(file).document
        for shape in document["shapes"]:
            kind = (shape.get("shape_type") or "polygon").strip().lower()
            label = str(shape["label"]).strip()
            group = None if shape.get("group_id") in (None, "") else str(shape["group_id"])
            points = [(float(x), float(y)) for x, y in shape["points"]]
            if kind in ("point", "points"):
                marks.append(Marks([(label, point) for point in points], group, label if len(points) > 1 else ""))
            elif kind not in _LINES:
                if len(points) < 2:
                    raise ValueError(f"a {kind} has fewer than two points")
                radius = math.dist(*points[:2])  # a circle is its centre and a point on its edge
                corners = turned_ellipse(points[0], (radius, radius)) if kind == "circle" else bounding_box(points)
                regions.append(Region(Box(corners, label, attributes=_attributes(document, shape)), group))
        size = float(document.get("imageWidth") or 0), float(document.get("imageHeight") or 0)
    boxes = boxes_with_keypoints(regions, marks)
    if boxes is None or (document["shapes"] and not boxes):
        return NO_BOXES
    return Photo(str(document.get("imagePath") or ""), boxes, size)


# The embedded photo, `imageData`, may come before the shapes and push them far down.
_FILES = Sidecars(".json", re.compile(r'"imageData"\s*:|"shapes"\s*:\s*\[\s*(\]|\{[^{]*"(label|points)")'), _parse)
FORMAT = Format("LabelMe", _FILES.read, suffixes=(".json",), holds=_FILES.holds, claims_named=_FILES.is_label_file)
