"""The single-pass detector as one torch module, which is traced into detector.onnx.

It follows `SinglePassStages` step by step, in operators that every ONNX runtime has. It runs only under the tracer,
where sizes are tensors, and it has no branch that depends on the photo.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mtcnn_data.core import geometry
from mtcnn_data.images.kernel import SHORTEST_STEP, level_for
from mtcnn_models.detection import boxes as voting
from mtcnn_models.detection import canvas, levels, single_pass
from mtcnn_models.detection.stages import SMALL_SIDE, Stages
from mtcnn_models.mtcnn.net import Layer, ONet, Outputs, normalised
from mtcnn_models.proposal.net import SIDE_STEP, STRIDES, decode

_LEVELS = 8  # of the canvas and of the crops: enough for a face of 6,000 px
_SUPPRESSION_ROUNDS = 4  # each settles one more link in a chain of overlapping boxes
# Stands in for a face, so that no tensor is empty. It has the lowest score, and is dropped at the end.
_PLACEHOLDER = torch.tensor([[-9e4, -9e4, -9e4 + 99, -9e4 + 99, *[0] * 10, -99]])


class _Candidates(NamedTuple):
    """N boxes in the photo's pixels."""

    points: Tensor  # (N, 14): the box's corners and the five landmarks
    log_odds: Tensor  # (N,)


class _Level(NamedTuple):
    """The photo at one of its halving scales."""

    pixels: Tensor  # (1, 3, H + 3, W + 3): the last row and column repeat, since ONNX rounds a resized side down
    height: Tensor
    width: Tensor


class _NonMaxSuppression(torch.autograd.Function):
    """The indices of the (N, 4) boxes that are kept, best first, as ONNX's own operator."""

    @staticmethod
    def forward(context: Any, boxes: Tensor, scores: Tensor) -> Tensor:
        return torch.tensor([[0, 0, len(boxes[0]) - 1]])  # the trace needs only its type and shape

    @staticmethod
    def symbolic(graph: Any, boxes: Any, scores: Any) -> Any:
        limits = torch.tensor([single_pass.MAX_CANDIDATES]), torch.tensor([single_pass.PROPOSAL_NMS_IOU])
        return graph.op("NonMaxSuppression", boxes, scores, *(graph.op("Constant", value_t=each) for each in limits))


class TracedDetector(nn.Module):
    """From a uint8 (H, W, 3) RGB photo to its faces' boxes (N, 4), scores (N,) and landmarks (N, 5, 2), best first."""

    def __init__(self, stages: Stages, min_face: float) -> None:
        super().__init__()
        self.proposal_net, self.onet = stages.running_nets
        self.proposal_scoring, self.scoring = stages.scoring
        self.min_face = min_face

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The final faces."""
        pyramid = [_level(image.permute(2, 0, 1)[None])]
        while len(pyramid) <= _LEVELS + level_for(1 / self.proposal_scoring.scale(self.min_face), 1):
            pyramid.append(_halved(pyramid[-1]))
        # Stretching the levels is linear, so it can wait until there are fewer pixels.
        gain, lift = _stretch(pyramid[0].pixels) if self.proposal_scoring.stretch else torch.tensor([1.0, 0.0])
        pixels, places, scales = self._canvas(pyramid, gain, lift)
        proposals = _voted(self._candidates(pixels, places, scales), self.proposal_scoring.threshold)
        points, log_odds = self._corrected(proposals, pyramid, gain, lift)

        scores = log_odds.sigmoid()
        passed = (scores[:-1] >= self.scoring.threshold).nonzero()[:, 0]
        passed = torch.cat([passed, scores.argmin()[None]])  # a spare row, so that `topk` has one
        best_first = passed[scores[passed].sort(descending=True)[1]]
        is_kept = _not_within_better(points[best_first, :4])
        kept = best_first[:-1][is_kept[:-1].nonzero()[:, 0]]
        return points[:, :4][kept], scores[kept], points[:, 4:].reshape(-1, 5, 2)[kept]

    def _canvas(self, pyramid: list[_Level], gain: Tensor, lift: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """As `Canvas`: the pixels, each level's (L, 4) place, and its scale. A level too small to use has no width."""
        short_side = torch.minimum(pyramid[0].height, pyramid[0].width)
        scales = [self.proposal_scoring.scale(self.min_face) / 2**level for level in range(_LEVELS)]
        first, *others = (_scaled(pyramid, scale) * gain + lift for scale in scales)
        height, width = first.shape[2:]
        zero = 0 * width
        places = [[zero, zero, width, height]]
        left, top, row_height = zero, height + canvas.GAP, others[0].shape[2]
        row = []
        for scale, level in zip(scales[1:], others, strict=True):
            is_used = (short_side * scale >= canvas.SMALLEST_LEVEL).long()
            padded = F.pad(level, [0, canvas.GAP, 0, row_height - level.shape[2]])
            row.append(padded[..., : padded.shape[3] * is_used])
            places.append(
                [left * is_used, top * is_used, (left + level.shape[3]) * is_used, (top + level.shape[2]) * is_used]
            )
            left = left + row[-1].shape[3]
        corners = torch.stack([torch.stack(place) for place in places])  # type: ignore[arg-type]
        ends = (corners[:, 2:].amax(dim=0) + SIDE_STEP - 1) // SIDE_STEP * SIDE_STEP
        upper = F.pad(first, [0, ends[0] - width, 0, canvas.GAP])  # type: ignore[list-item]
        lower = F.pad(torch.cat(row, dim=3), [0, ends[0], 0, SIDE_STEP])[..., : ends[0]]  # type: ignore[list-item]
        return torch.cat([upper, lower], dim=2)[:, :, : ends[1]], corners.float(), torch.tensor(scales)

    def _candidates(self, pixels: Tensor, places: Tensor, scales: Tensor) -> _Candidates:
        """As `SinglePassStages._candidates`, and then the placeholder."""
        scoring = self.proposal_scoring
        found = []
        for values, stride in zip(self.proposal_net(pixels), STRIDES, strict=True):
            width = values.shape[2]
            cells = values.flatten(0, 2)
            passed = (cells[:, 0] >= single_pass.LEAST_LOGIT).nonzero()[:, 0]
            passed = torch.cat([passed, torch.zeros(1, dtype=torch.long)])  # a spare row, as reshaping needs one
            logits, boxes, landmarks = decode(cells[passed], passed % width, passed // width, stride)
            found.append(torch.cat([boxes, landmarks.flatten(1), logits[:, None]], dim=1)[:-1])
        rows = torch.cat([*found, _PLACEHOLDER])

        centres = (rows[:, None, :2] + rows[:, None, 2:4]) / 2
        is_on = ((centres >= places[:, :2]) & (centres < places[:, 2:])).float().amin(dim=2)
        level = is_on.argmax(dim=1)
        points = (rows[:, :14] - places[level, :2].repeat(1, 7)) / scales[level, None]
        is_large_enough = _sides(points).amax(dim=1) >= single_pass.SMALLEST_SHARE * self.min_face
        is_placeholder = rows[:, 14] == _PLACEHOLDER[0, 14]
        kept = (((is_on.amax(dim=1) > 0) & is_large_enough) | is_placeholder).nonzero()[:, 0]
        return _Candidates(points[kept], scoring.gain * rows[kept, 14] + scoring.bias)

    def _corrected(self, proposals: _Candidates, pyramid: list[_Level], gain: Tensor, lift: Tensor) -> _Candidates:
        """As `SinglePassStages._corrected`, before suppression."""
        scoring, (points, log_odds) = self.scoring, proposals
        longer_sides = _sides(points).amax(dim=1)
        is_refined = (longer_sides >= self.proposal_scoring.refined_from) | (log_odds == log_odds.min())
        rows = is_refined.nonzero()[:, 0]
        boxes = points[rows, :4]
        is_large = (longer_sides[rows] >= single_pass.LARGE_SIDE) & (
            log_odds[rows].sigmoid() >= single_pass.LIKELY_SCORE
        )
        outputs, landmarks = self._views(boxes, is_large, lambda *squares: _crops(pyramid, *squares) * gain + lift)
        corner, side = _squares(boxes, 1)

        logits = outputs.logits
        own = logits[:, 0] if self.onet.widths[0] == 1 else logits[:, 1] - logits[:, 0]
        own = own + scoring.bias - scoring.small * (SMALL_SIDE / side[:, 0]).clamp(min=1).log()
        blended = scoring.blend * log_odds[rows] + (1 - scoring.blend) * own
        onet_boxes = torch.cat([corner, corner + side], dim=1) + outputs.boxes * side
        boxes = boxes + self.proposal_scoring.onet_box_share * (onet_boxes - boxes)
        refined = torch.cat([boxes, landmarks], dim=1)

        if not self.proposal_net.has_landmarks:
            points = _without_landmarks(points)
        source = (is_refined.long().cumsum(dim=0) - 1).clamp(min=0)
        points = torch.where(is_refined[:, None], refined[source], points)
        log_odds = torch.where(is_refined, blended[source], log_odds)
        return _Candidates(points if self.onet.has_landmarks else _without_landmarks(points), log_odds)

    def _views(self, boxes: Tensor, is_large: Tensor, cut: Callable[..., Tensor]) -> tuple[Outputs, Tensor]:
        """O-Net's outputs on the first view of (N, 4) boxes, and the (N, 10) landmarks that all their views give."""
        rows = torch.ones_like(is_large).nonzero()[:, 0]
        large = is_large.nonzero()[:, 0]
        views = [(rows, 1.0, False), *((large, *view) for view in single_pass.FURTHER_VIEWS)]
        owners = torch.cat([chosen for chosen, _, _ in views])
        zooms = torch.cat([0.0 * chosen + zoom for chosen, zoom, _ in views])[:, None]
        is_mirrored = torch.cat([0 * chosen + int(mirrored) for chosen, _, mirrored in views])[:, None] > 0
        corner, side = _squares(boxes[owners], zooms)
        outputs = _run_onet(self.onet, cut(corner, side, is_mirrored))

        points = outputs.landmarks.reshape(-1, 5, 2)
        mirrored = points[:, geometry.MIRRORED_POINTS] * torch.tensor([-1, 1]) + torch.tensor([1, 0])
        points = corner[:, None] + side[:, None] * torch.where(is_mirrored[:, None], mirrored, points)
        is_of = (rows[:, None] == owners).float()  # (N, views)
        landmarks = is_of @ points.flatten(1) / is_of.sum(dim=1, keepdim=True)
        return Outputs(*(values[rows] for values in outputs)), landmarks


def _squares(boxes: Tensor, zooms: Tensor | float) -> tuple[Tensor, Tensor]:
    """As `geometry.squares`, of zoomed boxes: the (N, 2) top left corners and the (N, 1) sides."""
    side = (zooms * _sides(boxes).amax(dim=1, keepdim=True)).round().clamp(min=1)
    return ((boxes[:, :2] + boxes[:, 2:] - side) / 2).round(), side


def _stretch(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """As `stretch_levels`: the gain and the lift of each channel."""
    low, high = pixels.amin(dim=(2, 3), keepdim=True), pixels.amax(dim=(2, 3), keepdim=True)
    span = high - low
    gain = (levels.FULL_RANGE / span.clamp(min=1)).clamp(1, levels.MOST_GAIN)
    return gain, low * (255 - gain * span) / (255 - span).clamp(min=1) - low * gain


def _level(pixels: Tensor) -> _Level:
    return _Level(F.pad(pixels, [0, 3, 0, 3], mode="replicate").float(), *pixels.shape[2:])


def _halved(level: _Level) -> _Level:
    """The mean of each 2 x 2 pixels. ONNX Runtime resizes three times as fast as it pools."""
    halved = F.interpolate(level.pixels, scale_factor=0.5, mode="bilinear")
    return _level(halved[:, :, : (level.height + 1) // 2, : (level.width + 1) // 2])


def _scaled(pyramid: list[_Level], scale: float) -> Tensor:
    """As `LazyImage.scaled`."""
    at = level_for(1 / scale, 1)
    level, factor = pyramid[at], scale * 2**at
    height, width = ((side * factor).round().long().clamp(min=1) for side in (level.height, level.width))
    scaled = F.interpolate(level.pixels, scale_factor=factor, mode="bilinear")[:, :, :height, :width]
    # `Detector` has whole levels, and a box that differs only slightly can give O-Net another window.
    return (scaled + 0.4).to(torch.uint8).float()  # OpenCV's fixed-point resize rounds a little low


def _crops(pyramid: list[_Level], corner: Tensor, side: Tensor, is_mirrored: Tensor) -> Tensor:
    """As `LazyImage.cut`: O-Net's (N, 3, S, S) crops of the squares at (N, 2) corners with (N, 1) sides."""
    size = ONet.size
    steps = (torch.arange(size) + 0.5) / size - 0.5
    # Each sample's x and y are a product of this with the square's centre and sides, which is far the quickest way.
    offsets = torch.cartesian_prod(steps, steps).flip(1)
    basis = torch.cat([torch.eye(2).repeat(1, size * size), torch.eye(2).repeat(1, size * size) * offsets.flatten()])
    squares = torch.cat([corner + side / 2, torch.where(is_mirrored, -side, side), side], dim=1)
    wanted = ((side[:, 0] / size / SHORTEST_STEP).log() / math.log(2)).floor().clamp(0, _LEVELS - 1)
    crops, order = [], []
    for at, (pixels, _, _) in enumerate(pyramid[:_LEVELS]):
        order.append((wanted == at).nonzero()[:, 0])
        extent = torch.stack([pixels.shape[3], pixels.shape[2]] * 2) * 2**at  # type: ignore[list-item]
        from_minus_one_to_one = 2 * squares[order[-1]] / extent - torch.tensor([1, 1, 0, 0])
        grid = (from_minus_one_to_one @ basis).reshape(1, -1, size * size, 2)
        crops.append(F.grid_sample(pixels, grid, padding_mode="border", align_corners=False))
    in_order = torch.cat(crops, dim=2)[0].transpose(0, 1)[torch.cat(order).sort()[1]]
    return in_order.reshape(-1, 3, size, size)


def _run_onet(net: ONet, crops: Tensor) -> Outputs:
    """`net.maps`. With positive slopes the pool may come before PReLU, which is then a quarter of the work."""
    x = normalised(crops)
    for layer in net.layers:
        assert isinstance(layer, Layer)
        is_rising = layer.slope.detach().numpy().min() >= 0
        x = F.prelu(layer.pool(layer.mapped(x)), layer.slope) if is_rising else layer(x)
    return net.outputs(x)


def _voted(candidates: _Candidates, threshold: float) -> _Candidates:
    """As `SinglePassStages.propose`. The placeholder stays last."""
    points, log_odds = candidates
    boxes = points[:, :4]
    kept = _NonMaxSuppression.apply(boxes[None], log_odds[None, None])[:, 2]
    shared, areas, their_areas = _overlaps(boxes[kept], boxes)
    ious = shared / (areas + their_areas - shared)
    is_suppressed = (ious > single_pass.PROPOSAL_NMS_IOU).float()
    is_winner = is_suppressed * (is_suppressed.cumsum(dim=0) == 1)  # the best of those that would suppress it
    surest = math.log(voting.SUREST_VOTE / (1 - voting.SUREST_VOTE))
    weights = is_winner * (ious > voting.VOTE_IOU) * log_odds.clamp(-20, surest).exp()
    odds = weights.sum(dim=1)
    passed = ((odds / (1 + odds) >= threshold) | (log_odds[kept] == log_odds.min())).nonzero()[:, 0]
    return _Candidates((weights @ points / odds[:, None])[passed], odds[passed].log())


def _not_within_better(boxes: Tensor) -> Tensor:
    """As `nms` by the smaller box: which of (N, 4) boxes, best first, are kept."""
    shared, areas, their_areas = _overlaps(boxes, boxes)
    rank = torch.ones_like(boxes[:, 0]).cumsum(dim=0)
    beats = (
        (shared / torch.minimum(areas, their_areas) > single_pass.FINAL_NMS_SHARE) & (rank[:, None] < rank)
    ).float()
    is_kept = torch.ones_like(rank)
    for _ in range(_SUPPRESSION_ROUNDS):
        is_kept = (is_kept @ beats == 0).float()
    return is_kept


def _overlaps(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of (N, 4) and (M, 4) boxes: the (N, M) areas that they share, and their own as (N, 1) and (M,)."""
    width, height = (
        (torch.minimum(a[:, axis + 2, None], b[:, axis + 2]) - torch.maximum(a[:, axis, None], b[:, axis])).relu()
        for axis in (0, 1)
    )
    return width * height, _sides(a).prod(dim=1, keepdim=True), _sides(b).prod(dim=1)


def _sides(boxes: Tensor) -> Tensor:
    return boxes[:, 2:4] - boxes[:, :2]


def _without_landmarks(points: Tensor) -> Tensor:
    return torch.cat([points[:, :4], points[:, 4:] * torch.nan], dim=1)
