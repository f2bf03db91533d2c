"""From manifest rows to their pictures, by offset."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.records.kind import Pictures
from mtcnn_data.store.reader import Reader, Shards
from mtcnn_data.store.selection import Condition, is_frame, open_rows

if TYPE_CHECKING:
    import pandas as pd


def read_images(rows: "pd.DataFrame | pd.Series", root: storage.Location = ".") -> Pictures:
    """The pictures of some manifest rows, in their order.

    Args:
        rows: A DataFrame of manifest rows, or one row of it.
        root: The folder that holds `manifests` and `shards`.

    Returns:
        uint8 (N, S, S, 3), RGB. Whole photos differ in shape, so they come as a list of N arrays (H, W, 3).

    Raises:
        UserError: If the rows were read before their dataset was rebuilt.
    """
    frame = rows.to_frame().T if hasattr(rows, "to_frame") else rows
    if not is_frame(frame):
        raise UserError(f"read_images needs a pandas DataFrame of manifest rows, not a {type(rows).__name__}.")
    if not len(frame):
        return np.empty((0, 0, 0, 3), np.uint8)
    shards, checked = open_rows(frame, None, root)
    assert checked is not None
    with Reader(shards) as reader:
        return shards.kind.read_images(reader, checked.positions)


def images_at(shards: Shards, positions: np.ndarray) -> Iterator[np.ndarray]:
    """The picture at each position in turn, as uint8 (H, W, 3)."""
    with Reader(shards) as reader:
        yield from shards.kind.each_image(reader, positions)


def filters(texts: Sequence[str], schema: pa.Schema) -> list[Condition]:
    """pyarrow filters from texts such as `kind=positive` and `iou>0.7`."""
    return [_condition(text, schema) for text in texts]


def _condition(text: str, schema: pa.Schema) -> Condition:
    # A user's column may have any character in its name, so the names are tried in turn, the longest first.
    # Letter case counts only where two names differ by nothing else.
    names = sorted(schema.names, key=len, reverse=True)
    for flags in (re.NOFLAG, re.IGNORECASE):
        for name in names:
            if found := re.fullmatch(rf"\s*{re.escape(name)}\s*(==|!=|<=|>=|=|<|>)\s*(.*?)\s*", text, flags):
                operator, value = found.groups()
                kind = schema.field(name).type
                try:
                    return name, operator, pa.scalar(value.strip("'\"")).cast(kind).as_py()
                except pa.ArrowException:
                    raise UserError(f"In the filter {text!r}, {name} needs a value of type {kind}.") from None
    raise UserError(f"Write the filter {text!r} like kind=positive. The columns: {', '.join(schema.names)}.")
