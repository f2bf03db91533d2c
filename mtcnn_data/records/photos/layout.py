"""How a photo's faces are stored: as a list in its row of the manifest, and again in its record's JSON."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mtcnn_data.core import arrow
from mtcnn_data.core.geometry import POINT_COLUMNS, sides
from mtcnn_data.records.jpeg import JPEG_COLUMNS
from mtcnn_data.store import manifest

COMPLETE, PARTIAL, LANDMARKS_ONLY = ROLES = ("complete", "partial", "landmarks")
CORNERS = ("x1", "y1", "x2", "y2")
COORDINATES = (*CORNERS, *POINT_COLUMNS)
FACES = pa.list_(pa.struct([*((name, pa.float32()) for name in COORDINATES), ("ignore", pa.bool_())]))
SCHEMA = manifest.schema(
    *JPEG_COLUMNS,
    ("width height image_width image_height face_count", pa.int32()),
    ("role", pa.string()),
    ("faces", FACES),
)
JSON_COLUMNS = ("width", "height", "role", "faces")  # those that `json_fields` needs


class FaceLists(NamedTuple):
    """The F labelled boxes of N photos, photo after photo, in the pixels of the stored photos."""

    counts: np.ndarray  # (N,)
    boxes: np.ndarray  # float32 (F, 4)
    landmarks: np.ndarray  # float32 (F, 5, 2), NaN where absent
    ignore: np.ndarray  # bool (F,): the boxes that are neither a face to learn nor background

    @classmethod
    def from_column(cls, column: pa.Array) -> "FaceLists":
        """From a column of the type FACES. A null number becomes NaN, and a null flag False."""
        faces = column.flatten()
        coordinates = np.column_stack([faces.field(name).to_numpy(zero_copy_only=False) for name in COORDINATES])
        counts = np.diff(np.from_dlpack(column.offsets)).astype(np.int64)
        ignore = faces.field("ignore").to_numpy(zero_copy_only=False).astype(bool)
        return cls(counts, coordinates[:, :4], coordinates[:, 4:].reshape(-1, 5, 2), ignore)

    def to_column(self) -> pa.Array:
        """As a column of the type FACES."""
        coordinates = np.hstack([self.boxes, self.landmarks.reshape(-1, 10)])
        fields = [arrow.array(values, pa.float32()) for values in coordinates.T]
        fields.append(arrow.array(self.ignore, pa.bool_()))
        faces = pa.StructArray.from_arrays(fields, fields=list(FACES.value_type))
        return pa.ListArray.from_arrays(arrow.array(np.cumsum([0, *self.counts]), pa.int32()), faces)

    @property
    def owners(self) -> np.ndarray:
        """(F,) each box's photo."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @property
    def is_unsound(self) -> np.ndarray:
        """(F,) the boxes that are not finite, or that have no area and yet are to be learnt."""
        has_area = (sides(self.boxes) > 0).all(axis=1)
        return ~(np.isfinite(self.boxes).all(axis=1) & (has_area | self.ignore))

    def count_usable(self) -> np.ndarray:
        """(N,) each photo's faces that are not to be ignored."""
        return np.bincount(self.owners[~self.ignore], minlength=len(self.counts))


def coordinates_of(faces: list[dict[str, Any]]) -> np.ndarray:
    """float64 (F, 14): the COORDINATES in one row's `faces`, with NaN where absent."""
    return np.array([[face[name] for name in COORDINATES] for face in faces], float).reshape(-1, len(COORDINATES))


def json_fields(rows: pa.Table) -> list[dict[str, Any]]:
    """What each record's JSON says of its photo, from the JSON_COLUMNS of its row.

    Hugging Face `datasets` takes the types from the first five records, and can tell none from a null or an empty list.
    So absent landmarks are `0.0`s, and a photo without boxes has one of no area, to be ignored.
    """
    records = rows.select(JSON_COLUMNS).to_pylist()
    for record in records:
        faces = record.pop("faces") or [dict.fromkeys(CORNERS, 0.0) | dict.fromkeys(POINT_COLUMNS) | {"ignore": True}]
        coordinates = coordinates_of(faces).round(3)
        has_landmarks = np.isfinite(coordinates[:, 4:]).all(axis=1)
        record["boxes"] = coordinates[:, :4].tolist()
        record["landmarks"] = np.where(has_landmarks[:, None], coordinates[:, 4:], 0.0).tolist()
        record["has_landmarks"] = has_landmarks.tolist()
        record["ignore"] = [bool(face["ignore"]) for face in faces]
    return records
