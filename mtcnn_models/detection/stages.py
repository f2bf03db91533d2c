"""What both detectors share: earlier nets propose boxes, and O-Net judges a crop of each."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from mtcnn_data.core import geometry
from mtcnn_data.images.picture import LazyImage
from mtcnn_models.core.devices import pick_device
from mtcnn_models.core.weights import Model
from mtcnn_models.detection.faces import Faces
from mtcnn_models.detection.gpus import worker_device
from mtcnn_models.detection.levels import stretch_levels
from mtcnn_models.detection.on_device import AnyImage, DeviceImage, Pixels
from mtcnn_models.detection.runner import run_net
from mtcnn_models.detection.threads import Batch, Result, even_batch_size, map_batches
from mtcnn_models.mtcnn.net import Net
from mtcnn_models.mtcnn.settings import Scoring

SMALL_SIDE = 48  # windows under this many pixels lose score, by `Scoring.small`
_HELD_CROPS = 4096  # cut before the net runs
# A CPU is fastest on what fits its cache, a GPU on as much as possible.
_CPU_BATCH_PIXELS = 64 * 24 * 24
_GPU_BATCH_PIXELS = 1 << 22


class CropPredictions(NamedTuple):
    """What R-Net or O-Net says of some windows, relative to each window."""

    log_odds: np.ndarray  # (N,)
    offsets: np.ndarray  # (N, 4)
    landmarks: np.ndarray  # (N, 10)


class Stages(ABC):
    """A detector's nets, or for mining its first ones, ready to run.

    The nets stay on the CPU, and a GPU gets copies when it first runs them. So a pickled `Stages` holds no GPU memory,
    and each worker that receives one picks its own GPU.

    Args:
        nets: In the order in which they run.
        scoring: How to read each net. Every entry has a `threshold`, and the first has `stretch`.
        device: A torch device's name, or None for a GPU where there is one.
    """

    def __init__(self, nets: Sequence[Model], scoring: Sequence[Any], device: str | None) -> None:
        self.nets = nets
        self.scoring = scoring
        self._device_name = device

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("device", "running_nets")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._device_name = worker_device(self._device_name)

    @cached_property
    def device(self) -> torch.device:
        """Where the nets run. Asking for a GPU opens a CUDA context on it."""
        return pick_device(self._device_name)

    @cached_property
    def running_nets(self) -> Sequence[Any]:
        """The nets on the device."""
        return self.nets if self.device.type == "cpu" else [copy.deepcopy(net).to(self.device) for net in self.nets]

    def prepare(self, pictures: Sequence[LazyImage]) -> Sequence[AnyImage]:
        """The pictures as `propose` and `finish` take them."""
        if self.scoring[0].stretch:
            pictures = [stretch_levels(picture) for picture in pictures]
        return pictures if self.device.type == "cpu" else [DeviceImage(picture, self.device) for picture in pictures]

    @abstractmethod
    def check_size(self, picture: LazyImage, min_face: float) -> None:
        """Raises BadPhoto if the picture is too large to be searched for faces that small."""

    @abstractmethod
    def propose(self, pictures: Sequence[AnyImage], min_faces: Sequence[float]) -> list[list[Faces]]:
        """The faces after each net before O-Net, as `result[net][picture]`, down to each picture's smallest face."""

    @abstractmethod
    def finish(
        self, thresholds: Sequence[float], pictures: Sequence[AnyImage], proposals: Sequence[Faces]
    ) -> list[list[Faces]]:
        """The final faces at each of several thresholds, as `result[threshold][picture]`. O-Net runs once."""

    def run_batches(
        self, function: Callable[[Batch], Result], batches: Sequence[Batch], pictures: Sequence[AnyImage]
    ) -> list[Result]:
        """`function` of each batch of the work on some pictures."""
        return map_batches(function, batches, self.device)

    def predict_crops(
        self, net: Net, pictures: Sequence[AnyImage], windows: Sequence[np.ndarray]
    ) -> list[CropPredictions]:
        """The net's predictions for each picture's windows. Batches run across pictures."""

        def predict(crops: Pixels) -> CropPredictions:
            outputs = run_net(net, crops, self.device)
            return CropPredictions(*(x.cpu().numpy() for x in (outputs.log_odds, outputs.boxes, outputs.landmarks)))

        most = (_CPU_BATCH_PIXELS if self.device.type == "cpu" else _GPU_BATCH_PIXELS) // net.size**2
        batches = [CropPredictions(*(np.empty(shape, np.float32) for shape in (0, (0, 4), (0, 10))))]
        for crops in _cut(pictures, windows, net.size):
            step = even_batch_size(len(crops), most)
            batches += self.run_batches(predict, [crops[at : at + step] for at in range(0, len(crops), step)], pictures)
        ends = np.cumsum([len(of_one) for of_one in windows])[:-1]
        columns = [np.split(np.concatenate(column), ends) for column in zip(*batches, strict=True)]
        return [CropPredictions(*of_one) for of_one in zip(*columns, strict=True)]


def window_log_odds(predictions: CropPredictions, windows: np.ndarray, scoring: Scoring) -> np.ndarray:
    """(N,) log-odds that R-Net's or O-Net's windows are faces."""
    # A photo has far more small windows than large ones, which a net trained on balanced crops cannot know.
    smallness = np.log((SMALL_SIDE / geometry.sides(windows)[:, 0]).clip(1))
    return predictions.log_odds + scoring.bias - scoring.small * smallness


def _cut(pictures: Sequence[AnyImage], windows: Sequence[np.ndarray], size: int) -> Iterator[Pixels]:
    """The crops of all the pictures' windows in order, a few thousand at a time."""
    held: list[Pixels] = []
    for picture, of_one in zip(pictures, windows, strict=True):
        for start in range(0, len(of_one), _HELD_CROPS):
            held.append(picture.cut(of_one[start : start + _HELD_CROPS], size))
            if sum(map(len, held)) >= _HELD_CROPS:
                yield _concatenate(held)
                held = []
    if held:
        yield _concatenate(held)


def _concatenate(parts: list[Pixels]) -> Pixels:
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else torch.cat(parts)  # type: ignore[arg-type]
