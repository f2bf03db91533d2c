"""Runs a net on many small batches, the quickest way that the device allows."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from numba import float32
from torch import Tensor, nn

from mtcnn_data.core.memory import keep_freed_memory
from mtcnn_data.images.kernel import compiled
from mtcnn_models.mtcnn.net import Layer, Net, Outputs, normalised

T = TypeVar("T")


@compiled
def _activate_and_pool(x: np.ndarray, slopes: np.ndarray, size: int, channels: int, out: np.ndarray) -> None:
    """PReLU and a max-pool of stride 2 in one pass, over (N, H, W * C) values."""
    length = x.shape[2]
    line, wide = np.full(length + 3 * channels, -np.inf, np.float32), np.empty(length, np.float32)
    second, third = line[channels:], line[(size - 1) * channels :]
    for n in range(len(x)):
        for y in range(out.shape[1]):
            a, b, c = x[n, 2 * y], x[n, min(2 * y + 1, x.shape[1] - 1)], x[n, min(2 * y + size - 1, x.shape[1] - 1)]
            for at in range(length):
                high, low, slope = max(a[at], b[at], c[at]), min(a[at], b[at], c[at]), slopes[at]
                # With a negative slope, the lowest value may come out highest.
                line[at] = max(high if high > 0 else high * slope, low if low > float32(0) else low * slope)
            for at in range(length):
                wide[at] = max(line[at], second[at], third[at])
            row = out[n, y]
            for column in range(len(row) // channels):
                source, target = np.uint64(2 * column * channels), np.uint64(column * channels)
                for channel in range(channels):
                    row[target + np.uint64(channel)] = wide[source + np.uint64(channel)]


def _fused(layer: Layer, x: Tensor) -> Tensor:
    """`layer(x)`. On the CPU, torch's own PReLU and pooling take as long as the convolutions."""
    pool = layer.pool
    if not isinstance(pool, nn.MaxPool2d):
        return layer(x)
    values = layer.mapped(x).permute(0, 2, 3, 1).contiguous().numpy()
    (count, height, width, channels), size = values.shape, int(pool.kernel_size)  # type: ignore[arg-type]
    rows, columns = ((side - size + pool.ceil_mode) // 2 + 1 for side in (height, width))
    out = np.empty((count, rows, columns * channels), np.float32)
    slopes = np.tile(layer.slope.numpy(), width * channels // len(layer.slope))
    _activate_and_pool(values.reshape(count, height, -1), slopes, size, channels, out)
    return torch.from_numpy(out.reshape(count, rows, columns, channels)).permute(0, 3, 1, 2)


def run(net: Net, pixels: np.ndarray | Tensor, device: torch.device) -> Outputs:
    """The net's maps for (N, H, W, 3) pixels."""
    with torch.inference_mode():
        images = torch.as_tensor(pixels, device=device).permute(0, 3, 1, 2)
        if device.type != "cpu":
            return net.maps(images)
        x = normalised(images)
        for layer in net.layers:
            x = _fused(layer, x)  # type: ignore[arg-type]
        return net.outputs(x)


def share(total: int, most: int, multiple: int = 1) -> int:
    """The size of an even number of like parts, so that a small photo keeps two threads busy too."""
    parts = 2 * max(1, -(-total // (2 * most)))
    return multiple * max(1, -(-total // (parts * multiple)))


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    def alone() -> None:
        torch.get_num_threads()  # first, or torch would later put the process-wide number back
        torch.set_num_threads(1)

    return ThreadPoolExecutor(threads, initializer=alone)


def spread(function: Callable[..., T], items: Iterable[object], device: torch.device) -> list[T]:
    """`map` on torch's number of threads. Whole batches share out far better than single small operations."""
    keep_freed_memory()
    threads = torch.get_num_threads()
    if device.type != "cpu" or threads == 1:
        return list(map(function, items))
    try:
        return list(_pool(threads, os.getpid()).map(function, items))
    finally:
        torch.set_num_threads(threads)  # the default for new threads, which `alone` has changed
