"""The default detector: the proposal net looks at a photo once, and O-Net judges the boxes that are large enough."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mtcnn_data.core import geometry
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.windows.overlap import nms
from mtcnn_models.detection import canvas
from mtcnn_models.detection.boxes import box_voting, is_valid, odds, sigmoid
from mtcnn_models.detection.faces import Faces
from mtcnn_models.detection.on_device import AnyImage
from mtcnn_models.detection.stages import CropPredictions, Stages, window_log_odds
from mtcnn_models.detection.threads import Batch, Result, call_on_all_cores
from mtcnn_models.proposal.net import SIDE_STEP, STRIDES, Predictions, ProposalNet, decode
from mtcnn_models.proposal.settings import ProposalScoring

LEAST_LOGIT = -1.5  # of a cell that votes
PROPOSAL_NMS_IOU = 0.4
FINAL_NMS_SHARE = 0.7  # of the smaller box; this also drops the "faces" within a large one
SMALLEST_SHARE = 0.6  # of `min_face`; smaller boxes are dropped
MAX_CANDIDATES = 100_000  # cells of one photo; the lowest scores give way
# A large face's landmarks are the mean of these views too, which takes a tenth off their error: (zoom, is mirrored).
FURTHER_VIEWS = ((0.87, False), (0.87, True), (1.05, True))
LARGE_SIDE, LIKELY_SCORE = 72, 0.75  # the least of a proposal that gets those views
_BAND_PIXELS = 6_000_000  # of the canvas at a time, which bounds the memory
_REACH = 192  # rows above and below a cell that the net's default layout sees


class _Windows(NamedTuple):
    """O-Net's windows on one picture's proposals."""

    refined: np.ndarray  # (R,) the proposals that O-Net judges
    large: np.ndarray  # (L,) those of them that get `FURTHER_VIEWS`
    of_all_views: np.ndarray  # R windows, and then L for each further view


class SinglePassStages(Stages):
    """The proposal net, and O-Net unless they only mine."""

    @cached_property
    def running_nets(self) -> Sequence[Any]:
        """The nets on the device, with the proposal net's BatchNorm folded in."""
        proposal, *others = super().running_nets
        return [proposal.fused(), *others]

    def check_size(self, picture: LazyImage, min_face: float) -> None:
        """Raises BadPhoto if the canvas would be too large."""
        self._scales(picture, min_face)

    def propose(self, pictures: Sequence[AnyImage], min_faces: Sequence[float]) -> list[list[Faces]]:
        """Each picture's proposals, after suppression and voting."""

        def proposals(at: int) -> Faces:
            candidates = self._candidates(pictures[at], min_faces[at])
            kept, winners = nms(candidates.boxes, candidates.scores, PROPOSAL_NMS_IOU)
            # Many cells see a true face, on several levels. A false one seldom has more than a few.
            faces = box_voting(candidates, winners, add_odds=True)[kept]
            return faces[faces.scores >= self.scoring[0].threshold]

        return [self.run_batches(proposals, range(len(pictures)), pictures)]

    def run_batches(
        self, function: Callable[[Batch], Result], batches: Sequence[Batch], pictures: Sequence[AnyImage]
    ) -> list[Result]:
        """One picture needs torch's threads for its canvas. They spin afterwards, so they take its crops too."""
        if len(pictures) == 1:
            return call_on_all_cores(lambda: list(map(function, batches)), self.device)
        return super().run_batches(function, batches, pictures)

    def _candidates(self, picture: AnyImage, min_face: float) -> Faces:
        """What each cell that may vote says, in the photo's pixels."""
        scoring: ProposalScoring = self.scoring[0]
        scales = self._scales(picture, min_face)
        if not scales:
            return Faces.without_landmarks(np.empty((0, 4)), np.empty(0))
        with torch.inference_mode(), torch.autocast(self.device.type, enabled=False):
            sheet = canvas.Canvas(picture, scales)
            found = zip(*_passing_cells(self.running_nets[0], sheet.pixels), strict=True)
            logits, boxes, landmarks = (torch.cat(field).cpu().numpy() for field in found)
        levels = sheet.levels_at(geometry.centres(boxes))
        boxes = sheet.in_photo(boxes.reshape(-1, 2, 2), levels).reshape(-1, 4)
        faces = Faces(boxes, sigmoid(scoring.gain * logits + scoring.bias), sheet.in_photo(landmarks, levels))
        is_large_enough = geometry.sides(boxes).max(axis=1) >= SMALLEST_SHARE * min_face
        faces = faces[(levels >= 0) & is_large_enough & is_valid(boxes)]
        return faces if len(faces) <= MAX_CANDIDATES else faces[np.argsort(-faces.scores)[:MAX_CANDIDATES]]

    def finish(
        self, thresholds: Sequence[float], pictures: Sequence[AnyImage], proposals: Sequence[Faces]
    ) -> list[list[Faces]]:
        """The proposals as O-Net corrects them. On a tiny face it knows less than the net that saw the surroundings."""
        windows = [self._windows(faces) for faces in proposals]
        predictions = self.predict_crops(self.running_nets[1], pictures, [each.of_all_views for each in windows])
        finals = [self._corrected(*of_one) for of_one in zip(proposals, windows, predictions, strict=True)]
        return [[faces[faces.scores >= threshold] for faces in finals] for threshold in thresholds]

    def _windows(self, proposals: Faces) -> _Windows:
        """What O-Net looks at in one picture."""
        sides = geometry.sides(proposals.boxes).max(axis=1)
        refined = np.flatnonzero(sides >= self.scoring[0].refined_from)
        large = refined[(sides[refined] >= LARGE_SIDE) & (proposals.scores[refined] >= LIKELY_SCORE)]
        views = [geometry.squares(proposals.boxes[refined])]
        for zoom, is_mirrored in FURTHER_VIEWS:
            zoomed = geometry.windows_at(geometry.centres(proposals.boxes[large]), zoom * sides[large])
            views.append(geometry.squares(zoomed))
            views[-1][:, geometry.FLIPPED] = is_mirrored
        return _Windows(refined, large, np.concatenate(views))

    def _corrected(self, proposals: Faces, windows: _Windows, predictions: CropPredictions) -> Faces:
        """One picture's faces, best first."""
        proposal_scoring, scoring = self.scoring
        proposal_net, onet = self.running_nets
        rows, first_views = windows.refined, slice(len(windows.refined))
        log_odds = np.log(odds(proposals.scores))
        onet_log_odds = window_log_odds(predictions, windows.of_all_views, scoring)[first_views]
        log_odds[rows] += (1 - scoring.blend) * (onet_log_odds - log_odds[rows])
        boxes = proposals.boxes.copy()
        onet_boxes = geometry.decode_boxes(predictions.offsets, windows.of_all_views)[first_views]
        boxes[rows] += proposal_scoring.onet_box_share * (onet_boxes - boxes[rows])
        landmarks = np.full_like(proposals.landmarks, np.nan)
        if onet.has_landmarks:
            if proposal_net.has_landmarks:
                landmarks[:] = proposals.landmarks
            points = geometry.decode_points(predictions.landmarks.reshape(-1, 5, 2), windows.of_all_views)
            landmarks[rows] = points[first_views]
            further = points[len(rows) :].reshape(len(FURTHER_VIEWS), -1, 5, 2)
            landmarks[windows.large] = np.mean([landmarks[windows.large], *further], axis=0)
        faces = Faces(boxes, sigmoid(log_odds), landmarks)[is_valid(boxes)]
        kept, _ = nms(faces.boxes, faces.scores, FINAL_NMS_SHARE, of_smaller=True)
        return faces[kept]

    def _scales(self, picture: AnyImage, min_face: float) -> list[float]:
        return canvas.scales(picture, self.scoring[0].scale(min_face))


def _passing_cells(net: ProposalNet, pixels: Tensor) -> Iterator[Predictions]:
    """The cells of an (H, W, 3) canvas that reach `LEAST_LOGIT`, band by band and map by map."""
    height, width, _ = pixels.shape
    band = SIDE_STEP * max(_BAND_PIXELS // width // SIDE_STEP, 2 * _REACH // SIDE_STEP)
    for top in range(0, height, band):
        first = max(top - _REACH, 0)
        maps = net(pixels[None, first : top + band + _REACH].permute(0, 3, 1, 2))
        for values, stride in zip(maps, STRIDES, strict=True):
            own = values[0, (top - first) // stride :][: band // stride]
            rows, columns = (own[..., 0] >= LEAST_LOGIT).nonzero().T
            yield decode(own[rows, columns], columns, rows + top // stride, stride)
