"""Which cells learn each face, and the proposal net's losses."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from mtcnn_data.loaders.photos import PhotoBatch
from mtcnn_models.proposal.net import STRIDES, Predictions, decode
from mtcnn_models.training.task import mean_of

_FACE_SIDES = ((0, 40), (14, torch.inf))  # in pixels, of the faces that each map may learn
_NEIGHBOURS = torch.cartesian_prod(torch.arange(-1, 2), torch.arange(-1, 2))


class Matches(NamedTuple):
    """P cells that each learn a face."""

    cells: Tensor  # (P,) positions in `flatten` of the maps
    predicted: Predictions  # (P,)
    boxes: Tensor  # (P, 4) of their faces
    landmarks: Tensor  # (P, 5, 2)
    has_landmarks: Tensor  # (P,)


def flatten(maps: Sequence[Tensor]) -> Tensor:
    """A value for each cell of (N, H, W) maps, as one vector."""
    return torch.cat([cells.flatten() for cells in maps])


def box_ious(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The IoU and the generalised IoU (Rezatofighi et al., 2019) of (..., 4) boxes with their counterparts."""

    def area(top_left: Tensor, bottom_right: Tensor) -> Tensor:
        sides = (bottom_right - top_left).clamp(min=0)
        return sides[..., 0] * sides[..., 1]

    shared = area(a[..., :2].maximum(b[..., :2]), a[..., 2:].minimum(b[..., 2:]))
    union = area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared
    hull = area(a[..., :2].minimum(b[..., :2]), a[..., 2:].maximum(b[..., 2:]))
    return shared / union, shared / union - (hull - union) / hull


def match_cells(maps: Sequence[Tensor], batch: PhotoBatch, cells_per_face: int) -> Matches:
    """Gives each face the cells near its centre that predict it best.

    This is task-aligned assignment (Feng et al., 2021). A cell that several faces want learns the one that it
    predicts best.
    """
    tiles, slots = batch.has_box.nonzero().T
    boxes = batch.boxes[tiles, slots]
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    sides = boxes[:, 2:] - boxes[:, :2]
    mean_sides = sides.prod(dim=1, keepdim=True).sqrt()

    # Each face's candidates are the 3 x 3 cells about its centre, on each map.
    cells, predictions, allowed = [], [], []
    first_cell = 0
    for values, stride, (least, most) in zip(maps, STRIDES, _FACE_SIDES, strict=True):
        count, side = values.shape[:2]
        places = (centres / stride).long()[:, None] + _NEIGHBOURS.to(boxes.device)
        is_in_face = (((places + 0.5) * stride - centres[:, None]).abs() <= sides[:, None] / 2).all(dim=2)
        allowed.append(is_in_face & (mean_sides >= least) & (mean_sides < most))
        columns, rows = places.clamp(0, side - 1).unbind(dim=2)
        predictions.append(decode(values[tiles[:, None], rows, columns], columns, rows, stride))
        cells.append(first_cell + (tiles[:, None] * side + rows) * side + columns)
        first_cell += count * side * side
    candidates = Predictions(*(torch.cat(field, dim=1) for field in zip(*predictions, strict=True)))

    with torch.no_grad():
        ious, _ = box_ious(candidates.boxes, boxes[:, None])
        fit = torch.where(torch.cat(allowed, dim=1), ious**4 * candidates.logits.sigmoid().sqrt(), -1)
        best_fit, best = fit.topk(min(cells_per_face, fit.shape[1]), dim=1)
        best_cells = torch.cat(cells, dim=1).gather(1, best)
        claims = fit.new_zeros(first_cell).scatter_reduce_(0, best_cells.flatten(), best_fit.flatten(), "amax")
        faces, ranks = (best_fit >= claims[best_cells]).nonzero().T
    predicted = Predictions(*(field[faces, best[faces, ranks]] for field in candidates))
    labels = (field[tiles[faces], slots[faces]] for field in (batch.boxes, batch.landmarks, batch.has_landmarks))
    return Matches(best_cells[faces, ranks], predicted, *labels)


def ignored_cells(batch: PhotoBatch) -> Tensor:
    """For each cell in `flatten`'s order, whether the pixel at its centre must not be taught as background."""
    return flatten([batch.ignore[:, stride // 2 :: stride, stride // 2 :: stride] for stride in STRIDES])


def quality_focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy, weighted by the squared error so that easy background hardly counts (Li et al., 2020)."""
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none") * (logits.sigmoid() - targets).square()


def losses(maps: Sequence[Tensor], matches: Matches, ignored: Tensor) -> dict[str, Tensor]:
    """The `score`, `box` and `landmarks` losses. A matched cell's score learns the IoU of its own box."""
    ious, generalised_ious = box_ious(matches.predicted.boxes, matches.boxes)
    quality = ious.detach()
    logits = flatten([values[..., 0] for values in maps])
    targets = torch.zeros_like(logits).index_put_((matches.cells,), quality)
    counted = (~ignored).index_fill_(0, matches.cells, True)
    # The floor keeps a batch with hardly a face from outweighing the others.
    score = (quality_focal_loss(logits, targets) * counted).sum() / quality.sum().clamp(min=len(maps[0]))

    face_sides = (matches.boxes[:, 2:] - matches.boxes[:, :2]).mean(dim=1)
    distances = (matches.predicted.landmarks - matches.landmarks).abs().sum(dim=2).mean(dim=1) / face_sides
    return {
        "score": score,
        "box": mean_of(1 - generalised_ious, quality + 0.1),
        "landmarks": mean_of(distances, matches.has_landmarks),
    }
