"""Average precision by WIDER FACE's protocol, recall after each stage, and landmark error."""

import io
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mtcnn_data.building.plan import TEST, hold_out
from mtcnn_data.core import geometry
from mtcnn_data.core.console import progress
from mtcnn_data.core.errors import BadPhoto, UserError, log
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.settings import Common
from mtcnn_data.sources.columns import BOX, FLAW, LANDMARKS
from mtcnn_data.sources.discover import Sources
from mtcnn_data.sources.folder import Folder
from mtcnn_data.sources.photo import SOUND, SPLITS
from mtcnn_data.sources.source import Source, read_sources
from mtcnn_data.windows.overlap import match
from mtcnn_models.detection.detector import Detector, groups
from mtcnn_models.detection.stages import Faces
from mtcnn_models.mtcnn.settings import NETS

LEVELS = {"easy": 50, "medium": 30, "hard": 10}  # face heights, for photos that the official lists lack
_SPLIT_NAMES = {
    "train": "its train split",
    "val": "its val split (for WIDER and FacePoint, photos held out of train)",
    "test": "its test split (WIDER's val list, or FacePoint's test list)",
}
_MATCH_IOU = 0.5
_FOUND_IOU = 0.3  # landmark sets draw their boxes by other conventions
_THRESHOLDS = 1000
_INCLUSIVE = np.array([0.0, 0, 1, 1])  # the official scorer counts both end pixels


class Seen(NamedTuple):
    image: str
    faces: np.ndarray  # labelled
    stages: Sequence[Faces]


def scoring_set(source: Source, split: str | None, limit: int) -> tuple[str, np.ndarray]:
    """The photos to score: the test split, or without one those that a default build holds out."""
    hold_out(source, Common.val_share)
    split = split or ("test" if (source.split == TEST).any() else "val")
    return split, source.sample(limit, np.flatnonzero(source.split == SPLITS.index(split)))


def look(detector: Detector, source: Source, rows: np.ndarray) -> list[Seen]:
    photos, found = source.photos(rows), list[tuple[Faces, ...]]()

    def pictures() -> Iterator[LazyImage]:
        for image, open_picture in zip(photos.image, photos.pictures(), strict=True):
            try:
                yield open_picture().decode_whole()
            except BadPhoto as error:
                raise UserError(f"{source.url}/{image} cannot be read: {error}. Replace it.") from None

    with progress(len(rows), "photos") as bar:
        for group in groups(pictures()):
            found += zip(*detector.by_stage(group), strict=True)
            bar.update(len(group))
    return [Seen(*parts) for parts in zip(photos.image, photos.each_faces(), found, strict=True)]


def official_lists(source: Source) -> dict[str, tuple[np.ndarray, dict[str, np.ndarray]]]:
    """By photo name: the official scorer's boxes, and which of them count at each level."""
    from scipy.io import loadmat

    folder, lists = Folder(source.url), dict[str, tuple[np.ndarray, dict[str, np.ndarray]]]()
    for level in LEVELS:
        places = ("eval_tools/ground_truth", "ground_truth", "wider_face_split", ".")
        file = next(filter(None, (folder.file(f"{place}/wider_{level}_val.mat") for place in places)), None)
        if file is None:
            return {}
        table = loadmat(io.BytesIO(file.read()))
        columns = (np.concatenate(table[name][:, 0])[:, 0] for name in ("file_list", "face_bbx_list", "gt_list"))
        for name, boxes, kept in zip(*columns, strict=True):
            corners = boxes.astype(np.float64).reshape(-1, 4)
            corners[:, 2:] += corners[:, :2]
            lists.setdefault(str(name[0]), (corners, {}))[1][level] = np.isin(np.arange(1, len(corners) + 1), kept)
    return lists


def precision_recall(photos: list[tuple[Faces, np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """From each photo's detections, labelled boxes and which of those count. The others are ignored."""
    judged = []
    for found, boxes, counts in photos:
        best, iou = match(found.boxes + _INCLUSIVE, boxes + _INCLUSIVE)
        hit = np.flatnonzero(iou >= _MATCH_IOU)
        proposal, first = np.ones(len(iou)), np.zeros(len(iou))
        proposal[hit] = counts[best[hit]]
        firsts = hit[np.unique(best[hit], return_index=True)[1]]
        first[firsts] = counts[best[firsts]]
        judged.append(np.stack([found.scores, first, proposal]))
    score, recalled, proposed = np.concatenate(judged, axis=1)
    if len(score):
        score = (score - score.min()) / np.ptp(score) if np.ptp(score) else np.ones_like(score)
    bins = np.ceil((1 - score) * _THRESHOLDS - 1).clip(0).astype(int)
    hits, tries = (np.bincount(bins, weights, _THRESHOLDS).cumsum() for weights in (recalled, proposed))
    return hits / np.maximum(tries, 1), hits / max(sum(counts.sum() for *_, counts in photos), 1)


def average_precision(precision: np.ndarray, recall: np.ndarray) -> float:
    return float(np.diff(recall, prepend=0) @ np.maximum.accumulate(precision[::-1])[::-1])


def score_boxes(source: Source, seen: list[Seen]) -> tuple[dict[str, Any], dict[str, tuple[Any, Any]]]:
    """The scores, and a precision-recall curve for each level."""
    lists, names = official_lists(source), [photo.image.rpartition("/")[2].rpartition(".")[0] for photo in seen]
    official = all(name in lists for name in names)
    truth = [
        lists[name] if official else (photo.faces[:, BOX], _by_height(photo))
        for name, photo in zip(names, seen, strict=True)
    ]
    result: dict[str, Any] = {"photos": len(seen), "levels": "official" if official else "by face height"}
    curves = {}
    for level in LEVELS:
        rows = [(photo.stages[-1], boxes, counts[level]) for photo, (boxes, counts) in zip(seen, truth, strict=True)]
        precision, recall = precision_recall(rows)
        total = int(sum(counts.sum() for *_, counts in rows))
        result[level] = {"ap": average_precision(precision, recall), "faces": total}
        for stage, net in enumerate(NETS.values()):
            ious = [
                match(b[c] + _INCLUSIVE, p.stages[stage].boxes + _INCLUSIVE)[1]
                for p, (_, b, c) in zip(seen, rows, strict=True)
            ]
            result[level][f"recall_{net}"] = float((np.concatenate(ious) >= _MATCH_IOU).sum() / max(total, 1))
        curves[f"{level} (AP {result[level]['ap']:.3f})"] = recall[precision > 0], precision[precision > 0]
    best = np.concatenate([match(found.boxes + _INCLUSIVE, boxes + _INCLUSIVE)[1] for found, boxes, _ in rows])
    result["false_faces"] = int((best < _MATCH_IOU).sum())
    result["boxes_per_photo"] = [float(np.mean([len(p.stages[stage].boxes) for p in seen])) for stage in range(3)]
    return result, curves


def _by_height(photo: Seen) -> dict[str, np.ndarray]:
    usable, heights = photo.faces[:, FLAW] == SOUND, geometry.sides(photo.faces)[:, 1]
    return {level: usable & (heights >= least) for level, least in LEVELS.items()}


def score_landmarks(seen: list[Seen]) -> dict[str, Any]:
    """Errors are mean distances over the five points, as a share of the distance between the eyes."""
    errors, total = [], 0
    for photo in seen:
        faces, found = photo.faces[np.isfinite(photo.faces[:, LANDMARKS]).all(axis=1)], photo.stages[-1]
        best, iou = match(faces, found.boxes.astype(np.float64))
        points = faces[iou >= _FOUND_IOU, LANDMARKS].reshape(-1, 5, 2)
        distances = np.linalg.norm(found.landmarks[best[iou >= _FOUND_IOU]] - points, axis=2)
        errors.append(distances / np.linalg.norm(points[:, :1] - points[:, 1:2], axis=2).clip(1))
        total += len(faces)
    if not total:
        raise UserError("These photos have no landmarks to score against. Use FacePoint or CelebA.")
    error = np.concatenate(errors)
    means = dict(zip(geometry.POINTS, error.mean(axis=0).tolist(), strict=True)) if len(error) else {}
    return {
        "faces": total,
        "found": len(error) / total,
        "error": float(error.mean()) if means else None,
        "by_point": means,
    }


def _has_landmarks(source: Source) -> bool:
    return any(np.isfinite(photos.faces[:, LANDMARKS]).any() for _, photos in source.batches(np.arange(len(source))))


def look_at(
    detector: Detector, sources: Sources, split: str | None, limit: int, landmarks: bool
) -> tuple[Source, list[Seen]]:
    """Runs the detector on the source that suits best: fully labelled for boxes, FacePoint for landmarks."""
    read = read_sources(sources, "boxes")
    if landmarks:
        source = max(read, key=lambda s: (_has_landmarks(s), s.role == "landmarks"))
    else:
        source = min(read, key=lambda s: ("complete", "partial", "landmarks").index(s.role))
    split, rows = scoring_set(source, split, limit)
    if not len(rows):
        raise UserError(f"{source.url} has no photos in its {split} split. Choose another with --split.")
    log.info("%s. Scoring %s of %s.", source, f"{len(rows):,}", _SPLIT_NAMES[split])
    return source, look(detector, source, rows)
