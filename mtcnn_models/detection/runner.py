"""Runs a net on one batch, the quickest way that the device allows.

On a CPU, torch's own PReLU and max-pool take as long as the convolutions. The kernels here give the same values in one
pass, and the one without a pool works in the convolution's own buffer.
"""

import numpy as np
import torch
from numba import float32
from torch import Tensor, nn

from mtcnn_data.images.kernel import compiled
from mtcnn_models.detection.on_device import Pixels
from mtcnn_models.mtcnn.net import Layer, Net, Outputs, normalised


def run_net(net: Net, pixels: Pixels, device: torch.device) -> Outputs:
    """`net.maps` of (N, H, W, 3) uint8 pixels, in float32 even if the caller is inside `torch.autocast`."""
    with torch.inference_mode(), torch.autocast(device.type, enabled=False):
        images = torch.as_tensor(pixels, device=device).permute(0, 3, 1, 2)
        if device.type != "cpu":
            return net.maps(images)
        x = normalised(images)
        for layer in net.layers:
            x = _run_layer(layer, x)  # type: ignore[arg-type]
        return net.outputs(x)


def _run_layer(layer: Layer, x: Tensor) -> Tensor:
    """`layer(x)` on the CPU."""
    mapped = layer.mapped(x)
    if mapped.ndim == 2:  # a linear layer's few values
        return torch.prelu(mapped, layer.slope)
    values = mapped.permute(0, 2, 3, 1).contiguous().numpy()
    count, height, width, channels = values.shape
    slope = layer.slope.numpy()  # one for each channel, or one for all
    slopes = slope[None].repeat(width * channels // len(slope), axis=0).ravel()
    if isinstance(layer.pool, nn.MaxPool2d):
        size = int(layer.pool.kernel_size)  # type: ignore[arg-type]
        rows, columns = ((side - size + int(layer.pool.ceil_mode)) // 2 + 1 for side in (height, width))
        pooled = np.empty((count, rows, columns * channels), np.float32)
        _prelu_and_pool(values.reshape(count, height, -1), slopes, size, channels, pooled)
        values = pooled.reshape(count, rows, columns, channels)
    else:
        _prelu_in_place(values.reshape(count * height, -1), slopes)
    return torch.from_numpy(values).permute(0, 3, 1, 2)


@compiled
def _prelu_in_place(x: np.ndarray, slopes: np.ndarray) -> None:
    """PReLU over (N * H, W * C) values, with a slope for each column."""
    for y in range(len(x)):
        row = x[y]
        for at in range(len(row)):
            # With an `if`, this is four times slower.
            row[at] = max(row[at], float32(0)) + min(row[at], float32(0)) * slopes[at]


@compiled
def _prelu_and_pool(x: np.ndarray, slopes: np.ndarray, size: int, channels: int, out: np.ndarray) -> None:
    """PReLU and a max-pool of side 2 or 3 and stride 2, over (N, H, W * C) values: first down, then across."""
    length, last = x.shape[2], x.shape[1] - 1
    down = np.full(length + 3 * channels, -np.inf, np.float32)  # padded for windows that reach past the edge
    second, third = down[channels:], down[(size - 1) * channels :]
    across = np.empty(length, np.float32)
    for n in range(len(x)):
        for y in range(out.shape[1]):
            a, b, c = x[n, 2 * y], x[n, min(2 * y + 1, last)], x[n, min(2 * y + size - 1, last)]
            for at in range(length):
                high, low, slope = max(a[at], b[at], c[at]), min(a[at], b[at], c[at]), slopes[at]
                # With a negative slope, the lowest value may come out highest.
                down[at] = max(high if high > 0 else high * slope, low if low > float32(0) else low * slope)
            for at in range(length):
                across[at] = max(down[at], second[at], third[at])
            row = out[n, y]
            for column in range(len(row) // channels):
                # Unsigned indices spare Numba its check for negative ones, which would bar vector instructions.
                source, target = np.uint64(2 * column * channels), np.uint64(column * channels)
                for channel in range(channels):
                    row[target + np.uint64(channel)] = across[source + np.uint64(channel)]
