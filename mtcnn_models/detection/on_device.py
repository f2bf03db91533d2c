"""A photo on a GPU, scaled and cut there as `LazyImage` does it on the CPU."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mtcnn_data.images.kernel import level_for
from mtcnn_data.images.picture import LazyImage

_SAMPLES_AT_ONCE = 1 << 22  # each takes about 40 bytes while it is computed


class DeviceImage:
    """Uploads the photo once. Only windows go up after that, and only scores and boxes come back."""

    def __init__(self, picture: LazyImage, device: torch.device) -> None:
        self.width, self.height = picture.width, picture.height
        self._device = device
        pixels = torch.from_numpy(picture.pixels).to(device)
        self._levels = [pixels[None, ..., :3].permute(0, 3, 1, 2).float()]  # level n is the photo halved n times

    def scaled(self, scales: Sequence[float]) -> Iterator[Tensor]:
        """The photo at each scale, as (H, W, 3) uint8."""
        for scale in scales:
            x = self._pixel_centres(round(self.width * scale)) / scale
            y = self._pixel_centres(round(self.height * scale)) / scale
            bands = y.split(max(_SAMPLES_AT_ONCE // x.shape[1], 1), dim=1)
            yield torch.cat([self._sample(level_for(1 / scale, 1), x, band)[0] for band in bands])

    def cut(self, windows: np.ndarray, size: int) -> Tensor:
        """(N, size, size, 3) uint8 crops. The windows must be upright and not mirrored, as detection has them."""
        levels = np.array([level_for(side, size) for side in windows[:, 2] - windows[:, 0]])
        crops = torch.empty((len(windows), size, size, 3), dtype=torch.uint8, device=self._device)
        for level in np.unique(levels).tolist():
            rows = np.flatnonzero(levels == level)
            left, top, right = self._levels[0].new_tensor(windows[rows, :3]).T[..., None]
            steps = self._pixel_centres(size) * (right - left) / size
            crops[torch.from_numpy(rows)] = self._sample(level, left + steps, top + steps)
        return crops

    def _pixel_centres(self, count: int) -> Tensor:
        return torch.arange(count, device=self._device)[None] + 0.5

    def _sample(self, level: int, x: Tensor, y: Tensor) -> Tensor:
        """(N, H, W, 3) pixels at the photo's coordinates x (N, W) and y (N, H)."""
        while len(self._levels) <= level:
            self._levels.append(F.avg_pool2d(self._levels[-1], 2, ceil_mode=True))
        pixels = self._levels[level]
        # `grid_sample` counts from -1 to 1 across the picture.
        x = 2 * x / (pixels.shape[3] << level) - 1
        y = 2 * y / (pixels.shape[2] << level) - 1
        grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), dim=3)
        sampled = F.grid_sample(pixels, grid.flatten(0, 1)[None], padding_mode="border", align_corners=False)
        return sampled[0].permute(1, 2, 0).unflatten(0, grid.shape[:2]).round().to(torch.uint8)


# The stages run alike on both: arrays from a `LazyImage` on the CPU, tensors from a `DeviceImage` elsewhere.
AnyImage = LazyImage | DeviceImage
Pixels = np.ndarray | Tensor
