"""The classic detector, as detection and mining both run it: P-Net scans a pyramid, and R-Net and O-Net refine."""

from collections.abc import Sequence

import numpy as np
import torch

from mtcnn_data.core import geometry
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.windows.overlap import nms
from mtcnn_models.detection import pyramid
from mtcnn_models.detection.boxes import box_voting, is_valid, odds, sigmoid
from mtcnn_models.detection.faces import Faces
from mtcnn_models.detection.on_device import AnyImage, Pixels
from mtcnn_models.detection.pyramid import Candidates
from mtcnn_models.detection.runner import run_net
from mtcnn_models.detection.stages import CropPredictions, Stages, window_log_odds
from mtcnn_models.mtcnn.net import Net
from mtcnn_models.mtcnn.settings import Scoring

PNET, RNET, ONET = range(3)
MAX_PROPOSALS = 30_000  # that reach R-Net from one photo; the lowest scores give way
_NMS_IOU_IN_LEVEL = 0.5
_NMS_IOU = 0.7


class ClassicStages(Stages):
    """P-Net, and then R-Net and O-Net as far as they are needed. `factor` is the scale between pyramid levels."""

    nets: Sequence[Net]
    scoring: Sequence[Scoring]

    def __init__(self, nets: Sequence[Net], scoring: Sequence[Scoring], factor: float, device: str | None) -> None:
        super().__init__(nets, scoring, device)
        self.factor = factor

    def check_size(self, picture: LazyImage, min_face: float) -> None:
        """Raises BadPhoto if the pyramid would be too large."""
        pyramid.scales(picture, min_face, self.factor)

    def propose(self, pictures: Sequence[AnyImage], min_faces: Sequence[float]) -> list[list[Faces]]:
        """Each picture's faces after P-Net, and after R-Net."""
        proposed = [regress_boxes(nms_candidates(candidates)) for candidates in self.scan(pictures, min_faces)]
        return [proposed, self.refine(RNET, pictures, proposed)]

    def finish(
        self, thresholds: Sequence[float], pictures: Sequence[AnyImage], proposals: Sequence[Faces]
    ) -> list[list[Faces]]:
        """What O-Net keeps at each threshold."""
        return self._refine_at(thresholds, ONET, pictures, proposals)

    def scan(self, pictures: Sequence[AnyImage], min_faces: Sequence[float]) -> list[Candidates]:
        """The windows that P-Net accepts in each picture, down to that picture's smallest face in pixels."""
        pyramids = [
            pyramid.scales(picture, side, self.factor) for picture, side in zip(pictures, min_faces, strict=True)
        ]
        scoring = self.scoring[PNET]
        least_log_odds = torch.tensor(scoring.threshold, device="cpu").logit().item()

        def accept(tile: Pixels) -> pyramid.Cells:
            outputs = run_net(self.running_nets[PNET], tile[None], self.device)
            log_odds = outputs.log_odds[0] + scoring.bias
            rows, columns = (log_odds >= least_log_odds).nonzero().T
            cells = rows, columns, log_odds[rows, columns].sigmoid(), outputs.boxes[0, :, rows, columns].T
            return pyramid.Cells(*(values.cpu().numpy() for values in cells))

        return pyramid.scan(pictures, pyramids, accept, self.device)

    def refine(self, stage: int, pictures: Sequence[AnyImage], proposals: Sequence[Faces]) -> list[Faces]:
        """What `RNET` or `ONET` keeps of each picture's proposals, with new boxes and scores, best first."""
        return self._refine_at([self.scoring[stage].threshold], stage, pictures, proposals)[0]

    def _refine_at(
        self, thresholds: Sequence[float], stage: int, pictures: Sequence[AnyImage], proposals: Sequence[Faces]
    ) -> list[list[Faces]]:
        """`refine` at each of several thresholds, as `result[threshold][picture]`. The net runs once."""
        windows = [geometry.squares(faces.boxes) for faces in proposals]
        predictions = self.predict_crops(self.running_nets[stage], pictures, windows)
        by_picture = list(zip(proposals, windows, predictions, strict=True))
        return [[self._select(stage, threshold, *of_one) for of_one in by_picture] for threshold in thresholds]

    def _select(
        self, stage: int, threshold: float, proposals: Faces, windows: np.ndarray, predictions: CropPredictions
    ) -> Faces:
        """Scores one picture's windows, and keeps those that pass the threshold and suppression."""
        scoring = self.scoring[stage]
        log_odds = window_log_odds(predictions, windows, scoring)
        if stage == ONET:
            log_odds += scoring.blend * (np.log(odds(proposals.scores)) - log_odds)
        scores = sigmoid(log_odds)
        boxes = geometry.decode_boxes(predictions.offsets, windows)
        passed = (scores >= threshold) & is_valid(boxes)
        faces = Faces.without_landmarks(boxes[passed], scores[passed])
        if stage == RNET:
            kept, _ = nms(windows[passed], faces.scores, _NMS_IOU)
            return faces[kept]
        if self.nets[ONET].has_landmarks:
            landmarks = geometry.decode_points(predictions.landmarks[passed].reshape(-1, 5, 2), windows[passed])
            faces = Faces(faces.boxes, faces.scores, landmarks)
        kept, winners = nms(faces.boxes, faces.scores, _NMS_IOU, of_smaller=True)
        return (box_voting(faces, winners) if scoring.vote else faces)[kept]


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
    return Faces.without_landmarks(boxes, candidates.scores)[is_valid(boxes)]
