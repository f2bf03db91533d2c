"""The cascade's stages, as detection and mining both run them: P-Net scans, and R-Net and O-Net refine."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from mtcnn_data.core import geometry
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.windows.overlap import nms, paired_box_iou
from mtcnn_models.core.devices import pick_device
from mtcnn_models.detection import pyramid
from mtcnn_models.detection.faces import Faces
from mtcnn_models.detection.gpus import worker_device
from mtcnn_models.detection.on_device import AnyImage, DeviceImage, Pixels
from mtcnn_models.detection.pyramid import Candidates
from mtcnn_models.detection.runner import run_net
from mtcnn_models.detection.threads import even_batch_size, map_batches
from mtcnn_models.mtcnn.net import Net
from mtcnn_models.mtcnn.settings import Scoring

PNET, RNET, ONET = range(3)
MAX_PROPOSALS = 30_000  # that reach R-Net from one photo; the lowest scores give way
_NMS_IOU_IN_LEVEL = 0.5
_NMS_IOU = 0.7
_VOTE_IOU = 0.5
_SMALL_SIDE = 48  # windows under this many pixels lose score, by `Scoring.small`
_HELD_CROPS = 4096  # cut before the net runs
# A CPU is fastest on what fits its cache, a GPU on as much as possible.
_CPU_BATCH_PIXELS = 64 * 24 * 24
_GPU_BATCH_PIXELS = 1 << 22


class _Predictions(NamedTuple):
    """What R-Net or O-Net says of some windows, relative to each window."""

    log_odds: np.ndarray  # (N,)
    offsets: np.ndarray  # (N, 4)
    landmarks: np.ndarray  # (N, 10)


class Stages:
    """The first one, two or three nets of a cascade, ready to run.

    The nets stay on the CPU, and a GPU gets copies when it first runs them. So a pickled `Stages` holds no GPU memory,
    and each worker that receives one picks its own GPU.

    Args:
        nets: P-Net, and then R-Net and O-Net as far as they are needed.
        scoring: How to read each net.
        device: A torch device's name, or None for a GPU where there is one.
    """

    def __init__(self, nets: Sequence[Net], scoring: Sequence[Scoring], device: str | None) -> None:
        self.nets = nets
        self.scoring = scoring
        self._device_name = device

    def __getstate__(self) -> tuple[Sequence[Net], Sequence[Scoring], str | None]:
        return self.nets, self.scoring, self._device_name

    def __setstate__(self, state: tuple[Sequence[Net], Sequence[Scoring], str | None]) -> None:
        self.nets, self.scoring, device = state
        self._device_name = worker_device(device)

    @cached_property
    def device(self) -> torch.device:
        """Where the nets run. Asking for a GPU opens a CUDA context on it."""
        return pick_device(self._device_name)

    @cached_property
    def _nets_on_device(self) -> Sequence[Net]:
        return self.nets if self.device.type == "cpu" else [copy.deepcopy(net).to(self.device) for net in self.nets]

    def to_device(self, pictures: Sequence[LazyImage]) -> Sequence[AnyImage]:
        """The pictures as `scan` and `refine` take them."""
        return pictures if self.device.type == "cpu" else [DeviceImage(picture, self.device) for picture in pictures]

    def scan(self, pictures: Sequence[AnyImage], min_faces: Sequence[float], factor: float) -> list[Candidates]:
        """The windows that P-Net accepts in each picture, down to that picture's smallest face in pixels."""
        pyramids = [pyramid.scales(picture, side, factor) for picture, side in zip(pictures, min_faces, strict=True)]
        scoring = self.scoring[PNET]
        least_log_odds = torch.tensor(scoring.threshold, device="cpu").logit().item()

        def accept(tile: Pixels) -> pyramid.Cells:
            outputs = run_net(self._nets_on_device[PNET], tile[None], self.device)
            log_odds = outputs.log_odds[0] + scoring.bias
            rows, columns = (log_odds >= least_log_odds).nonzero().T
            cells = rows, columns, log_odds[rows, columns].sigmoid(), outputs.boxes[0, :, rows, columns].T
            return pyramid.Cells(*(values.cpu().numpy() for values in cells))

        return pyramid.scan(pictures, pyramids, accept, self.device)

    def refine(self, stage: int, pictures: Sequence[AnyImage], proposals: Sequence[Faces]) -> list[Faces]:
        """What `RNET` or `ONET` keeps of each picture's proposals, with new boxes and scores, best first."""
        return self.refine_at([self.scoring[stage].threshold], stage, pictures, proposals)[0]

    def refine_at(
        self, thresholds: Sequence[float], stage: int, pictures: Sequence[AnyImage], proposals: Sequence[Faces]
    ) -> list[list[Faces]]:
        """`refine` at each of several thresholds, as `result[threshold][picture]`. The net runs once."""
        windows = [geometry.squares(faces.boxes) for faces in proposals]
        predictions = self._predict(self._nets_on_device[stage], pictures, windows)
        by_picture = list(zip(proposals, windows, predictions, strict=True))
        return [[self._select(stage, threshold, *of_one) for of_one in by_picture] for threshold in thresholds]

    def _predict(self, net: Net, pictures: Sequence[AnyImage], windows: Sequence[np.ndarray]) -> list[_Predictions]:
        """The net's predictions for each picture's windows. Batches run across pictures."""

        def predict(crops: Pixels) -> _Predictions:
            outputs = run_net(net, crops, self.device)
            return _Predictions(*(x.cpu().numpy() for x in (outputs.log_odds, outputs.boxes, outputs.landmarks)))

        most = (_CPU_BATCH_PIXELS if self.device.type == "cpu" else _GPU_BATCH_PIXELS) // net.size**2
        batches = [_Predictions(*(np.empty(shape, np.float32) for shape in (0, (0, 4), (0, 10))))]
        for crops in _cut(pictures, windows, net.size):
            step = even_batch_size(len(crops), most)
            batches += map_batches(predict, [crops[at : at + step] for at in range(0, len(crops), step)], self.device)
        ends = np.cumsum([len(of_one) for of_one in windows])[:-1]
        columns = [np.split(np.concatenate(column), ends) for column in zip(*batches, strict=True)]
        return [_Predictions(*of_one) for of_one in zip(*columns, strict=True)]

    def _select(
        self, stage: int, threshold: float, proposals: Faces, windows: np.ndarray, predictions: _Predictions
    ) -> Faces:
        """Scores one picture's windows, and keeps those that pass the threshold and suppression."""
        scoring = self.scoring[stage]
        # A photo has far more small windows than large ones, which a net trained on balanced crops cannot know.
        smallness = np.log((_SMALL_SIDE / geometry.sides(windows)[:, 0]).clip(1))
        log_odds = predictions.log_odds + scoring.bias - scoring.small * smallness
        if stage == ONET:
            log_odds += scoring.blend * (np.log(_odds(proposals.scores)) - log_odds)
        scores = np.exp(-np.logaddexp(0, -log_odds))  # a sigmoid that cannot overflow
        boxes = geometry.decode_boxes(predictions.offsets, windows)
        passed = (scores >= threshold) & _is_valid(boxes)
        faces = Faces.without_landmarks(boxes[passed], scores[passed])
        if stage == RNET:
            kept, _ = nms(windows[passed], faces.scores, _NMS_IOU)
            return faces[kept]
        if self.nets[ONET].has_landmarks:
            landmarks = geometry.decode_points(predictions.landmarks[passed].reshape(-1, 5, 2), windows[passed])
            faces = Faces(faces.boxes, faces.scores, landmarks)
        kept, winners = nms(faces.boxes, faces.scores, _NMS_IOU, of_smaller=True)
        return (_box_voting(faces, winners) if scoring.vote else faces)[kept]


def nms_candidates(candidates: Candidates) -> Candidates:
    """Suppresses within each pyramid level and then across them. Gives up to `MAX_PROPOSALS`, best first."""
    # Set side by side, the levels cannot touch, so one pass suppresses within each.
    apart = candidates.windows + candidates.levels[:, None] * [1e6, 0, 1e6, 0]
    kept, _ = nms(apart, candidates.scores, _NMS_IOU_IN_LEVEL)
    candidates = candidates.take(np.sort(kept))
    kept, _ = nms(candidates.windows, candidates.scores, _NMS_IOU)
    return candidates.take(kept[:MAX_PROPOSALS])


def candidate_windows(candidates: Candidates) -> np.ndarray:
    """The candidates as `geometry`'s windows."""
    return geometry.windows_at(geometry.centres(candidates.windows), geometry.sides(candidates.windows)[:, 0])


def regress_boxes(candidates: Candidates) -> Faces:
    """P-Net's proposals: each window moved by its regressed offsets."""
    boxes = geometry.decode_boxes(candidates.offsets, candidate_windows(candidates))
    return Faces.without_landmarks(boxes, candidates.scores)[_is_valid(boxes)]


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


def _odds(scores: np.ndarray) -> np.ndarray:
    return scores.clip(1e-9) / (1 - scores).clip(1e-9)


def _is_valid(boxes: np.ndarray) -> np.ndarray:
    """A poorly trained net can turn a box inside out, or send it to infinity."""
    return (geometry.sides(boxes) >= 1).all(axis=1) & (np.abs(boxes) < 1e7).all(axis=1)


def _box_voting(faces: Faces, winners: np.ndarray) -> Faces:
    """Each winner of suppression becomes the mean of the boxes that agree with it, weighted by their odds."""
    agrees = paired_box_iou(faces.boxes, faces.boxes[winners]) > _VOTE_IOU
    weights = np.where(agrees, _odds(faces.scores.clip(max=0.995)), 0)
    totals = np.bincount(winners, weights, len(faces))

    def mean(values: np.ndarray) -> np.ndarray:
        sums = np.zeros(values.shape)
        np.add.at(sums, winners, weights[:, None] * values)
        return sums[winners] / totals[winners, None]

    return Faces(mean(faces.boxes), faces.scores, mean(faces.landmarks.reshape(-1, 10)).reshape(-1, 5, 2))
