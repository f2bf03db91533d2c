"""Batches are named tuples of tensors. Here they are made from arrays, and sent between processes."""

from collections.abc import Callable
from typing import TypeVar

import cv2
import numpy as np
import torch

Batch = TypeVar("Batch")
_PIPED_BYTES = 1 << 19


def as_batch(kind: type[Batch], *fields: object) -> Batch:
    """A batch of these fields, with each array as a tensor that shares its memory."""
    return kind(*(torch.from_numpy(field) if isinstance(field, np.ndarray) else field for field in fields))


def through_pipe(batch: tuple[object, ...]) -> tuple[Callable[..., object], tuple[object, ...]]:
    """A batch's `__reduce__`, which sends small tensors as arrays.

    A tensor leaves a DataLoader worker by shared memory, at about 1 ms each, which is longer than a whole batch of
    12 px crops takes to make.
    """
    return as_batch, (type(batch), *map(_small_as_array, batch))


def _small_as_array(field: object) -> object:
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
