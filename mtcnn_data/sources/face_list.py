"""Where a source keeps its faces."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from mtcnn_data.sources.columns import FACE_WIDTH, FLAW
from mtcnn_data.sources.photo import OTHER_CLASS
from mtcnn_data.sources.spill import SpilledArray

FACE_ROW = np.dtype([("face", "f8", FACE_WIDTH), ("identity", "i4")])


@dataclass
class FaceList:
    """The settled boxes of a source's N photos.

    Attributes:
        rows: A FACE_ROW for every row of the label files, in their order.
        order: (F,) those of `rows` that have a box, photo after photo. In a photo, unused classes come last.
        count: (N,) how many each photo has.
        face_count: (N,) how many of those are of a class that is used.
        attributes: Users' own columns, with a row for each of `rows`.
        photo_row: (N,) the row that names the photo without giving a box, whose attributes are the photo's; or -1.
        is_unfit: (N,) whether the photo is left out, as when it has another shape than its labels state.
        notes: For the summary.
    """

    rows: SpilledArray
    order: np.ndarray
    count: np.ndarray
    face_count: np.ndarray
    attributes: dict[str, pa.Array]
    photo_row: np.ndarray
    is_unfit: np.ndarray
    notes: list[str]

    @classmethod
    def of(cls, faces: Mapping[int, np.ndarray], photos: int) -> Self:
        """From the (N, FACE_WIDTH) boxes of some photos, by row. The others of the source's `photos` are left out."""
        rows = SpilledArray(FACE_ROW)
        count, face_count = np.zeros((2, photos), np.int32)
        for row in sorted(faces):
            stored = np.zeros(len(faces[row]), FACE_ROW)
            stored["face"] = faces[row]
            rows.append(stored)
            count[row] = len(stored)
            face_count[row] = (faces[row][:, FLAW] != OTHER_CLASS).sum()
        is_left_out = ~np.isin(np.arange(photos), list(faces))
        return cls(rows, np.arange(len(rows)), count, face_count, {}, np.full(photos, -1), is_left_out, [])
