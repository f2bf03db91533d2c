"""The cascade's stages, as detection and mining both run them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from mtcnn_data.core import geometry
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.windows.overlap import nms, paired_box_iou
from mtcnn_models.detection import pyramid
from mtcnn_models.detection.faces import Faces
from mtcnn_models.detection.on_device import OnDevice
from mtcnn_models.detection.pyramid import Placed
from mtcnn_models.detection.runner import run, share, spread
from mtcnn_models.mtcnn.net import Net
from mtcnn_models.mtcnn.settings import Scoring

MOST_HITS = 100_000  # of P-Net in one photo; the lowest scores give way
MOST_PROPOSALS = 30_000
_NMS_IN_LEVEL, _NMS = 0.5, 0.7
_VOTE_IOU = 0.5
_FULL_SIDE = 48
_HELD_CROPS = 4096


class Stages:
    def __init__(self, nets: Sequence[Net], scoring: Sequence[Scoring], device: torch.device) -> None:
        self.nets, self.scoring, self.device = [net.to(device) for net in nets], scoring, device
        # A CPU is fastest on what fits its cache, a GPU on as much as possible.
        self._tile_rows, self._batch_pixels = (192, 64 * 24 * 24) if device.type == "cpu" else (8192, 1 << 22)

    def place(self, pictures: Sequence[LazyImage]) -> Sequence[Placed]:
        return pictures if self.device.type == "cpu" else [OnDevice(picture, self.device) for picture in pictures]

    def _accepted(self, tile: Any) -> pyramid.Accepted:
        outputs, threshold = run(self.nets[0], tile[None], self.device), torch.tensor(self.scoring[0].threshold)
        log_odds = outputs.log_odds[0] + self.scoring[0].bias
        rows, columns = (places := (log_odds >= threshold.logit().item()).nonzero()).T
        found = places, log_odds[rows, columns].sigmoid(), outputs.boxes[0, :, rows, columns].T
        return tuple(column.cpu().numpy() for column in found)  # type: ignore[return-value]

    def scan(self, pictures: Sequence[Placed], smallest: Sequence[float], factor: float) -> list[pyramid.Hits]:
        """Every window that P-Net accepts, down to each picture's smallest face."""
        levels = [pyramid.scales(*pair, factor) for pair in zip(pictures, smallest, strict=True)]
        return pyramid.scan(pictures, levels, lambda tiles: spread(self._accepted, tiles, self.device), self._tile_rows)

    def refine(self, stage: int, pictures: Sequence[Placed], proposals: Sequence[Faces]) -> list[Faces]:
        """R-Net's (stage 1) or O-Net's (stage 2) verdict on the earlier stage's boxes."""
        windows = [geometry.squares(faces.boxes) for faces in proposals]
        results = np.split(self._judge(stage, pictures, windows), np.cumsum([len(w) for w in windows])[:-1])
        return [self._survivors(stage, *parts) for parts in zip(proposals, windows, results, strict=True)]

    def _judge(self, stage: int, pictures: Sequence[Placed], windows: Sequence[np.ndarray]) -> np.ndarray:
        """The log-odds, a box and landmarks for each window. Batches run across photos."""
        net, results = self.nets[stage], [np.empty((0, 15), np.float32)]
        most = self._batch_pixels // net.size**2

        def judge(crops: Any) -> np.ndarray:
            outputs = run(net, crops, self.device)
            return torch.cat([outputs.log_odds[:, None], *outputs[1:]], dim=1).cpu().numpy()

        held: list[Any] = []
        parts = [
            (p, w[at : at + _HELD_CROPS])
            for p, w in zip(pictures, windows, strict=True)
            for at in range(0, len(w), _HELD_CROPS)
        ]
        for at, (picture, part) in enumerate(parts, 1):
            held.append(picture.cut(part, net.size))
            if at == len(parts) or sum(map(len, held)) >= _HELD_CROPS:
                crops, held = np.concatenate(held) if isinstance(picture, LazyImage) else torch.cat(held), []
                step = share(len(crops), most)
                results += spread(judge, [crops[at : at + step] for at in range(0, len(crops), step)], self.device)
        return np.concatenate(results)

    def _survivors(self, stage: int, proposals: Faces, windows: np.ndarray, results: np.ndarray) -> Faces:
        scoring, boxes = self.scoring[stage], geometry.decode_boxes(results[:, 1:5], windows)
        # A photo has far more small windows than large ones, which a net trained on balanced crops cannot know.
        smallness = np.log((_FULL_SIDE / geometry.sides(windows)[:, 0]).clip(1))
        log_odds = results[:, 0] + scoring.bias - scoring.small * smallness
        if stage == 2:
            log_odds += scoring.blend * (np.log(_odds(proposals.scores)) - log_odds)
        scores = np.exp(-np.logaddexp(0, -log_odds))
        passed = (scores >= scoring.threshold) & _is_sound(boxes)
        windows, results, boxes, scores = windows[passed], results[passed], boxes[passed], scores[passed]
        if stage == 1:
            return Faces.without_landmarks(boxes, scores)[nms(windows, scores, _NMS)[0]]
        faces = Faces(boxes, scores, geometry.decode_points(results[:, 5:].reshape(-1, 5, 2), windows))
        kept, winner = nms(boxes, scores, _NMS, of_smaller=True)
        return (_voted(faces, winner) if scoring.vote else faces)[kept]


def _odds(scores: np.ndarray) -> np.ndarray:
    return scores.clip(1e-9) / (1 - scores).clip(1e-9)


def _is_sound(boxes: np.ndarray) -> np.ndarray:
    return (geometry.sides(boxes) >= 1).all(axis=1) & (np.abs(boxes) < 1e7).all(axis=1)


def thinned(hits: pyramid.Hits) -> pyramid.Hits:
    """The hits that survive suppression, best first."""
    rows = np.sort(np.argsort(-hits.scores, kind="stable")[:MOST_HITS])
    # Set side by side, the levels cannot touch, so one pass suppresses within each.
    apart = hits.windows[rows] + hits.level[rows, None] * [1e6, 0, 1e6, 0]
    rows = np.sort(rows[nms(apart, hits.scores[rows], _NMS_IN_LEVEL)[0]])
    rows = rows[nms(hits.windows[rows], hits.scores[rows], _NMS)[0]][:MOST_PROPOSALS]
    return pyramid.Hits(*(column[rows] for column in hits[:4]), hits.cells)  # type: ignore[call-arg]


def windows_of(hits: pyramid.Hits) -> np.ndarray:
    return geometry.windows_at(geometry.centres(hits.windows), geometry.sides(hits.windows)[:, 0])


def regressed(hits: pyramid.Hits) -> Faces:
    boxes = geometry.decode_boxes(hits.offsets, windows_of(hits))
    return Faces.without_landmarks(boxes, hits.scores)[_is_sound(boxes)]


def _voted(faces: Faces, winner: np.ndarray) -> Faces:
    """Each survivor becomes the mean of the boxes that agree with it, weighted by their odds."""
    weights = _odds(faces.scores.clip(max=0.995)) * (paired_box_iou(faces.boxes, faces.boxes[winner]) > _VOTE_IOU)
    values = np.column_stack([faces.boxes, faces.landmarks.reshape(-1, 10), np.ones(len(winner))])
    sums = np.zeros_like(values)
    np.add.at(sums, winner, weights[:, None] * values)
    means = sums[winner, :-1] / sums[winner, -1:]
    return Faces(means[:, :4], faces.scores, means[:, 4:].reshape(-1, 5, 2))
