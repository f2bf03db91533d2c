"""The labels of whole photos as a user's DataFrame has them."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from mtcnn_data.core.errors import UserError
from mtcnn_data.records.photos.layout import ROLES, FaceLists

if TYPE_CHECKING:
    from mtcnn_data.store.frames import FrameRows


def checked_labels(frame: "FrameRows") -> tuple[pa.Array, pa.Array]:
    """The frame's `role` and `faces`, or the manifest's where it lacks them. Raises UserError for unusable edits."""
    roles, faces = frame.column("role"), frame.column("faces")
    _refuse("role", np.flatnonzero([role not in ROLES for role in roles.to_pylist()]), f"one of {', '.join(ROLES)}")
    _refuse("faces", np.flatnonzero(faces.is_null()), "a list, which is empty for a photo without faces")
    lists = FaceLists.from_column(faces)
    _refuse("faces", lists.owners[lists.is_unsound], "a list of boxes with x1 < x2 and y1 < y2")
    return roles, faces


def _refuse(name: str, wrong_rows: np.ndarray, wanted: str) -> None:
    if len(wrong_rows):
        raise UserError(f"The DataFrame's `{name}` at position {wrong_rows[0]:,} must be {wanted}.")
