"""A detector's scores: average precision by WIDER FACE's protocol, recall after each stage, and landmark error."""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mtcnn_data.core import geometry
from mtcnn_data.core.errors import UserError
from mtcnn_data.sources.columns import BOX, FLAW, LANDMARKS
from mtcnn_data.sources.folder import Folder
from mtcnn_data.sources.photo import OTHER_CLASS, SOUND
from mtcnn_data.sources.source import Source
from mtcnn_data.windows.overlap import match
from mtcnn_models.detection.faces import Faces

Scores = dict[str, Any]  # as `--json` prints them
Curves = dict[str, tuple[np.ndarray, np.ndarray]]  # recall and precision, by the curve's label

LEVELS = {"easy": 50, "medium": 30, "hard": 10}  # least face heights in pixels, for photos that the official lists lack
_LIST_FOLDERS = ("eval_tools/ground_truth", "ground_truth", "wider_face_split", ".")
_MATCH_IOU = 0.5
_FOUND_IOU = 0.3  # lower, because landmark sets draw their boxes by other conventions
_THRESHOLDS = 1000
_INCLUSIVE = np.array([0.0, 0, 1, 1])  # the official scorer counts both end pixels


class Seen(NamedTuple):
    """A photo that a detector has been run on.

    Attributes:
        image: Its path within its source.
        faces: Its labelled faces, as rows of the source's face columns.
        stages: What is left after each net, by its name. The last is "onet".
    """

    image: str
    faces: np.ndarray
    stages: dict[str, Faces]


class GroundTruth(NamedTuple):
    """A photo's (N, 4) labelled boxes, and by level an (N,) mask of those that count. The others are ignored."""

    boxes: np.ndarray
    counted: dict[str, np.ndarray]


def score_boxes(source: Source, seen: Sequence[Seen]) -> tuple[Scores, Curves]:
    """AP and each stage's recall by level, the false faces, and a precision-recall curve for each level."""
    lists = official_lists(source)
    names = [photo.image.rpartition("/")[2].rpartition(".")[0] for photo in seen]
    official = all(name in lists for name in names)
    truths = [lists[name] for name in names] if official else [_by_height(photo.faces) for photo in seen]
    by_stage = {net: [photo.stages[net] for photo in seen] for net in seen[0].stages}
    final = by_stage["onet"]

    scores: Scores = {"photos": len(seen), "levels": "official" if official else "by face height"}
    curves = {}
    for level in LEVELS:
        precision, recall = precision_recall(final, truths, level)
        ap = average_precision(precision, recall)
        recalls = {f"recall_{net}": _recall(found, truths, level) for net, found in by_stage.items()}
        scores[level] = {"ap": ap, "faces": _count(truths, level), **recalls}
        curves[f"{level} (AP {ap:.3f})"] = recall[precision > 0], precision[precision > 0]
    ious = [_match(found.boxes, truth.boxes)[1] for found, truth in zip(final, truths, strict=True)]
    scores["false_faces"] = int((np.concatenate(ious) < _MATCH_IOU).sum())
    scores["boxes_per_photo"] = [float(np.mean([len(faces) for faces in found])) for found in by_stage.values()]
    return scores, curves


def official_lists(source: Source) -> dict[str, GroundTruth]:
    """The official scorer's ground truth by photo name, or none if the source lacks its three .mat files."""
    from scipy.io import loadmat

    folder = Folder(source.url)
    lists: dict[str, GroundTruth] = {}
    for level in LEVELS:
        files = (folder.file(f"{place}/wider_{level}_val.mat") for place in _LIST_FOLDERS)
        file = next(filter(None, files), None)
        if file is None:
            return {}
        table = loadmat(io.BytesIO(file.read()))
        # Each column is a cell for each event, which holds a cell for each photo.
        columns = (np.concatenate(table[name][:, 0])[:, 0] for name in ("file_list", "face_bbx_list", "gt_list"))
        for name, xywh, counted_numbers in zip(*columns, strict=True):
            boxes = xywh.astype(np.float64).reshape(-1, 4)
            boxes[:, 2:] += boxes[:, :2]
            truth = lists.setdefault(str(name[0]), GroundTruth(boxes, {}))
            truth.counted[level] = np.isin(np.arange(1, len(boxes) + 1), counted_numbers)
    return lists


def precision_recall(
    found: Sequence[Faces], truths: Sequence[GroundTruth], level: str
) -> tuple[np.ndarray, np.ndarray]:
    """Precision and recall at 1,000 falling thresholds of the score, scaled to 0..1 over all photos.

    A labelled face is recalled by its best-scored match, and further matches count as false. A match with a face that
    does not count at this level is neither right nor false.
    """
    is_right, is_judged = [], []
    for faces, truth in zip(found, truths, strict=True):
        best, iou = _match(faces.boxes, truth.boxes)
        matched = np.flatnonzero(iou >= _MATCH_IOU)
        judged = np.ones(len(faces), bool)
        judged[matched] = truth.counted[level][best[matched]]
        _, firsts = np.unique(best[matched], return_index=True)  # the faces come best first
        right = np.zeros(len(faces), bool)
        right[matched[firsts]] = True
        is_right.append(right & judged)
        is_judged.append(judged)

    score = np.concatenate([faces.scores for faces in found]).astype(np.float64)
    if len(score):
        score = (score - score.min()) / np.ptp(score) if np.ptp(score) else np.ones_like(score)
    threshold = np.ceil((1 - score) * _THRESHOLDS - 1).clip(0).astype(int)  # the first that each detection passes
    right_so_far = np.bincount(threshold, np.concatenate(is_right), _THRESHOLDS).cumsum()
    judged_so_far = np.bincount(threshold, np.concatenate(is_judged), _THRESHOLDS).cumsum()
    return right_so_far / np.maximum(judged_so_far, 1), right_so_far / max(_count(truths, level), 1)


def average_precision(precision: np.ndarray, recall: np.ndarray) -> float:
    """The area under the curve, with each precision raised to the best at any higher recall, as in PASCAL VOC."""
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(np.diff(recall, prepend=0) @ envelope)


def score_landmarks(seen: Sequence[Seen]) -> Scores:
    """The share of faces with landmarks that are found, and their points' mean distance from the labelled ones.

    Distances are shares of the distance between the labelled eyes.
    """
    by_photo = []
    total = 0
    for photo in seen:
        is_face = photo.faces[:, FLAW] != OTHER_CLASS
        labelled = photo.faces[is_face & np.isfinite(photo.faces[:, LANDMARKS]).all(axis=1)]
        found = photo.stages["onet"]
        best, iou = match(labelled, found.boxes.astype(np.float64))
        is_found = iou >= _FOUND_IOU
        points = labelled[is_found, LANDMARKS].reshape(-1, 5, 2)
        eye_distance = np.linalg.norm(points[:, :1] - points[:, 1:2], axis=2).clip(1)
        by_photo.append(np.linalg.norm(found.landmarks[best[is_found]] - points, axis=2) / eye_distance)
        total += len(labelled)
    if not total:
        raise UserError("These photos have no landmarks to score against. Use FacePoint or CelebA.")
    errors = np.concatenate(by_photo)
    if not len(errors):
        return {"faces": total, "found": 0.0, "error": None, "by_point": {}}
    by_point = dict(zip(geometry.POINTS, errors.mean(axis=0).tolist(), strict=True))
    return {"faces": total, "found": len(errors) / total, "error": float(errors.mean()), "by_point": by_point}


def _match(boxes: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each box, the index of the best of the others and its IoU, as the official scorer measures it."""
    return match(boxes + _INCLUSIVE, others + _INCLUSIVE)


def _count(truths: Sequence[GroundTruth], level: str) -> int:
    return int(sum(truth.counted[level].sum() for truth in truths))


def _recall(found: Sequence[Faces], truths: Sequence[GroundTruth], level: str) -> float:
    recalled = 0
    for faces, truth in zip(found, truths, strict=True):
        _, iou = _match(truth.boxes[truth.counted[level]], faces.boxes)
        recalled += int((iou >= _MATCH_IOU).sum())
    return recalled / max(_count(truths, level), 1)


def _by_height(faces: np.ndarray) -> GroundTruth:
    """Flawed boxes are ignored. One of another class is dropped if it touches a face, whose match it could take."""
    is_face = faces[:, FLAW] != OTHER_CLASS
    _, iou_with_a_face = match(faces, faces[is_face])
    faces = faces[is_face | (iou_with_a_face == 0)]
    usable = faces[:, FLAW] == SOUND
    heights = geometry.sides(faces)[:, 1]
    return GroundTruth(faces[:, BOX], {level: usable & (heights >= least) for level, least in LEVELS.items()})
