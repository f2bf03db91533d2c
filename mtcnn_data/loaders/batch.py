"""Batches are named tuples of tensors. Here they are made from arrays, and sent between processes."""

from collections import namedtuple
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

import cv2
import numpy as np
import torch

Batch = TypeVar("Batch")
_PIPED_BYTES = 1 << 19


def as_batch(kind: type[Batch], *fields: object) -> Batch:
    """A batch of these fields, with each array as a tensor that shares its memory."""
    return kind(*map(_as_tensor, fields))


def _as_tensor(field: object) -> object:
    if isinstance(field, dict):
        return {name: _as_tensor(value) for name, value in field.items()}
    return torch.from_numpy(field) if isinstance(field, np.ndarray) else field


def with_columns(batch: Any, columns: Mapping[str, object]) -> Any:
    """The batch with one more field, `columns`, at its end. Arrays among the columns become tensors."""
    return as_batch(_kind_with_columns(batch.__class__), *batch, columns)


@cache
def _kind_with_columns(kind: Any) -> type:
    def by_parts(batch: Any) -> tuple[Callable[..., object], tuple[object, ...]]:
        """Pickle cannot import this class by its name, so the batch travels as a plain one and its columns."""
        return with_columns, (kind(*batch[:-1]), _small_as_array(batch.columns))

    fields = namedtuple("fields", [*kind._fields, "columns"])  # type: ignore[misc]
    return type(f"{kind.__name__}WithColumns", (fields,), {"__slots__": (), "__reduce__": by_parts})


def through_pipe(batch: tuple[object, ...]) -> tuple[Callable[..., object], tuple[object, ...]]:
    """A batch's `__reduce__`, which sends small tensors as arrays.

    A tensor leaves a DataLoader worker by shared memory, at about 1 ms each, which is longer than a whole batch of
    12 px crops takes to make.
    """
    return as_batch, (type(batch), *map(_small_as_array, batch))


def _small_as_array(field: object) -> object:
    if isinstance(field, dict):
        return {name: _small_as_array(value) for name, value in field.items()}
    if not isinstance(field, torch.Tensor) or field.nbytes >= _PIPED_BYTES:
        return field
    try:
        return field.numpy()
    except (TypeError, RuntimeError):  # a collate function's bfloat16, a GPU's tensor, or one that needs a gradient
        return field


def channels_first(pixels: np.ndarray) -> np.ndarray:
    """(N, S, S, 3) as a new, contiguous (N, 3, S, S) array. NumPy's own transpose is ten times slower."""
    count, size = pixels.shape[:2]
    planes = np.empty((count, 3, size * size), np.uint8)
    cv2.split(pixels.reshape(count, -1, 3), [planes[:, channel] for channel in range(3)])
    return planes.reshape(count, 3, size, size)
