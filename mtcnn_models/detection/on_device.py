"""A photo on a GPU, scaled and cut there as `LazyImage` does it on the CPU."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mtcnn_data.images.kernel import level_for
from mtcnn_data.images.picture import LazyImage


class OnDevice:
    """Uploads the photo once. Only windows go up after that, and only scores and boxes come back."""

    def __init__(self, picture: LazyImage, device: torch.device) -> None:
        self.width, self.height = picture.width, picture.height
        self._levels = [torch.from_numpy(picture.pixels).to(device)[None, ..., :3].permute(0, 3, 1, 2).float()]

    def _sample(self, level: int, x: Tensor, y: Tensor) -> Tensor:
        """(N, H, W, 3) pixels at the photo's coordinates x (N, W) and y (N, H)."""
        while len(self._levels) <= level:
            self._levels.append(F.avg_pool2d(self._levels[-1], 2, ceil_mode=True))
        pixels = self._levels[level]
        x, y = (2 * at / (length << level) - 1 for at, length in ((x, pixels.shape[3]), (y, pixels.shape[2])))
        grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), dim=3)
        sampled = F.grid_sample(pixels, grid.flatten(0, 1)[None], padding_mode="border", align_corners=False)
        return sampled[0].permute(1, 2, 0).unflatten(0, grid.shape[:2]).round().to(torch.uint8)

    def _centres(self, count: int) -> Tensor:
        return torch.arange(count, device=self._levels[0].device)[None] + 0.5

    def scaled(self, scales: Sequence[float]) -> Iterator[Tensor]:
        for scale in scales:
            x, y = (self._centres(round(length * scale)) / scale for length in (self.width, self.height))
            yield self._sample(level_for(1 / scale, 1), x, y)[0]

    def cut(self, windows: np.ndarray, size: int) -> Tensor:
        """Upright windows only, as detection has them."""
        levels = np.array([level_for(side, size) for side in windows[:, 2] - windows[:, 0]])
        crops = self._levels[0].new_empty((len(windows), size, size, 3), dtype=torch.uint8)
        for level in np.unique(levels).tolist():
            rows = np.flatnonzero(levels == level)
            left, top, right = self._levels[0].new_tensor(windows[rows, :3]).T[..., None]
            steps = self._centres(size) * (right - left) / size
            crops[torch.from_numpy(rows)] = self._sample(level, left + steps, top + steps)
        return crops
