"""How boxes overlap: IoU against labels, and non-maximum suppression.

Boxes and windows are rows that begin with x1, y1, x2, y2. Any further columns are ignored.
"""

import numpy as np
from numba import njit

from mtcnn_data.images.kernel import compiled


@njit(inline="always", error_model="numpy")
def overlap(a: np.ndarray, i: int, b: np.ndarray, j: int, of_smaller: bool) -> float:
    """The intersection of `a[i]` and `b[j]`, over their union or over the smaller of them."""
    width = min(a[i, 2], b[j, 2]) - max(a[i, 0], b[j, 0])
    height = min(a[i, 3], b[j, 3]) - max(a[i, 1], b[j, 1])
    if not min(width, height) > 0:
        return 0.0
    area, other = (a[i, 2] - a[i, 0]) * (a[i, 3] - a[i, 1]), (b[j, 2] - b[j, 0]) * (b[j, 3] - b[j, 1])
    return width * height / (min(area, other) if of_smaller else area + other - width * height)


@compiled
def paired_box_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The IoU of each box with the one in the same row."""
    ious = np.empty(len(a))
    for index in range(len(a)):
        ious[index] = overlap(a, index, b, index, False)
    return ious


@compiled
def closest(windows: np.ndarray, index: int, boxes: np.ndarray) -> tuple[int, float]:
    """The box with the highest IoU against one window (-1 if none touches it), and that IoU."""
    best, highest = -1, 0.0
    for other in range(len(boxes)):
        iou = overlap(windows, index, boxes, other, False)
        if iou > highest:
            best, highest = other, iou
    return best, highest


@compiled
def match(windows: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of N windows, the (N,) index of the box that it overlaps most, or -1, and the (N,) IoU with it."""
    best, highest = np.empty(len(windows), np.int64), np.empty(len(windows))
    for index in range(len(windows)):
        best[index], highest[index] = closest(windows, index, boxes)
    return best, highest


@compiled
def _nms(boxes: np.ndarray, order: np.ndarray, limit: float, of_smaller: bool) -> np.ndarray:
    """Each box's winner. `boxes` are sorted by x1, so that each is compared only with those near enough to overlap.

    `order` lists them from the best to the worst.
    """
    widest = 0.0
    for box in boxes:
        widest = max(widest, box[2] - box[0])
    winner = np.full(len(boxes), -1)
    for index in order:
        if winner[index] >= 0:
            continue
        winner[index] = index
        left, right = boxes[index, 0], boxes[index, 2]
        # A box that starts further to the left than this ends before `left`, or is too wide for the IoU to pass.
        reach = widest if of_smaller else min(widest, (right - left) * (1 - limit) / limit)
        other = index
        while other > 0 and boxes[other - 1, 0] >= left - reach:
            other -= 1
        while other < len(boxes) and boxes[other, 0] < right:
            if winner[other] < 0 and overlap(boxes, index, boxes, other, of_smaller) > limit:
                winner[other] = index
            other += 1
    return winner


def nms(boxes: np.ndarray, scores: np.ndarray, limit: float, of_smaller: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Greedy non-maximum suppression. Of boxes with equal scores, the earlier wins.

    Args:
        boxes: (N, 4) or wider.
        scores: (N,).
        limit: A box is suppressed by a better one that overlaps it by more than this.
        of_smaller: Measure overlap against the smaller box's area, and not against the union.

    Returns:
        The indices of the boxes that are kept, best first; and for each of the N boxes its winner, which is the kept
        box that suppressed it, or itself.
    """
    by_left = np.argsort(boxes[:, 0], kind="stable")
    by_score = np.argsort(-scores, kind="stable")
    place = np.empty_like(by_left)  # of each box in `by_left`
    place[by_left] = np.arange(len(by_left))
    sorted_winners = _nms(np.ascontiguousarray(boxes[by_left, :4]), place[by_score], limit, of_smaller)
    winners = by_left[sorted_winners][place]
    return by_score[winners[by_score] == by_score], winners
