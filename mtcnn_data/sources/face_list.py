"""Where a source keeps its faces."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mtcnn_data.sources.columns import FACE_WIDTH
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
        is_unfit: (N,) whether the photo has another shape than its labels state, so that they cannot be placed.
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
