"""What `cascade --start bundled` gains in four minutes: fine_tuning.py BIG [heads|camera]

Each case changes 300 of WIDER's train photos, fine-tunes on them, and scores other photos, changed likewise. Only
faces of 24 px and more count; smaller ones are marked to be ignored.
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from common import BIN, TINY, header, row, scratch, timed
from detectors import pixels, wider

from mtcnn_data.core import geometry
from mtcnn_data.sources.columns import BOX, FLAW, LANDMARKS
from mtcnn_data.sources.photo import TRAIN
from mtcnn_data.windows.overlap import match, paired_box_iou
from mtcnn_models import Detector
from mtcnn_models.evaluation import coco
from mtcnn_models.evaluation.detector import DetectorEvaluation
from mtcnn_models.evaluation.scoring_set import scoring_set

PHOTOS, MINUTES, LEAST_HEIGHT = 300, 4, 24
SAME_FACE_IOU = 0.3  # low enough that a box in the other convention still finds its face


def heads(rgb, faces):
    """Whole-head boxes: higher and wider than the face, and further back the more the head is turned."""
    width, height = geometry.sides(faces).T
    nose = faces[:, LANDMARKS][:, 4]
    turn = np.nan_to_num((nose - geometry.centres(faces)[:, 0]) / width.clip(1)).clip(-0.5, 0.5)
    left, right = (0.12 + 0.9 * turn.clip(0)) * width, (0.12 - 0.9 * turn.clip(max=0)) * width
    return rgb, faces[:, BOX] + np.column_stack([-left, -0.3 * height, right, 0.03 * height])


def camera(rgb, faces):
    """A false-colour camera with a striped sensor, as cheap thermal ones are. No net has been trained for it."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    stripes = np.random.default_rng(int(grey.sum())).normal(0, 14, (len(grey) // 2 + 1, 1)).repeat(2, axis=0)
    striped = (grey + stripes[: len(grey)]).clip(0, 255).astype(np.uint8)
    return cv2.applyColorMap(striped, cv2.COLORMAP_TURBO)[..., ::-1], faces[:, BOX]


def changed(photos, change, rows):
    """Each photo's pixels, and its labels."""
    labelled = photos.each_faces()
    for at in rows:
        faces = labelled[at][(geometry.sides(labelled[at]) > 0).all(axis=1)]
        rgb, boxes = change(pixels(photos.location[at]), faces)
        yield rgb, coco.Labels(boxes, (faces[:, FLAW] > 0) | (geometry.sides(faces)[:, 1] < LEAST_HEIGHT))


def write_source(folder, examples):
    folder.mkdir()
    rows = []
    for number, (rgb, labels) in enumerate(examples):
        cv2.imwrite(str(folder / f"{number}.jpg"), rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95])
        rows += [[f"{number}.jpg", *box, int(ignore)] for box, ignore in zip(*labels, strict=True)]
    pd.DataFrame(rows, columns=["image", "x1", "y1", "x2", "y2", "ignore"]).to_csv(folder / "labels.csv", index=False)


def matched(detector, examples):
    """The (N, 4) detections that found a face and their (N, 4) labels, the recall, and the number of false faces."""
    found, wanted, faces, false = [], [], 0, 0
    for rgb, labels in examples:
        boxes = detector(rgb).boxes.astype(float)
        counted = labels.boxes[~labels.is_crowd]
        best, ious = match(counted, boxes)
        found.append(boxes[best[ious >= SAME_FACE_IOU]])
        wanted.append(counted[ious >= SAME_FACE_IOU])
        faces += len(counted)
        false += int((match(boxes, labels.boxes)[1] < SAME_FACE_IOU).sum())
    return np.concatenate(found), np.concatenate(wanted), sum(map(len, found)) / faces, false


def report(label, found, wanted, recall, false):
    row(label, f"{paired_box_iou(found, wanted).mean():.3f}" if len(found) else "-", f"{recall:.3f}", false)


def constant_correction(start, examples):
    """Moves each edge by its median error on some examples, as a share of the box's side."""
    found, wanted, *_ = matched(start, examples)
    shares = np.median((wanted - found) / np.tile(geometry.sides(found), 2), axis=0)
    return lambda boxes: boxes + shares * np.tile(geometry.sides(boxes), 2)


def easy_ap(big, weights):
    scores, _ = DetectorEvaluation(weights, limit=2 if TINY else None).wider(f"{big}/wider")
    return f"{scores['easy']['ap']:.3f}"


def training_and_scoring_photos(big, change):
    """Heads follow the landmarks, which WIDER val lacks. They are scored on the photos that the start held out."""
    source, val = wider(big, "test")
    held_out = scoring_set(source, Detector(), "val", 0).rows
    train = source.photos(np.setdiff1d(np.flatnonzero(source.split == TRAIN), held_out))
    return train, source.photos(held_out) if change is heads else val


def measure(big, change, work):
    train, val = training_and_scoring_photos(big, change)
    rows, val_rows = np.random.default_rng(0).permutation(len(train))[: 20 if TINY else PHOTOS], range(len(val))
    write_source(work / "photos", changed(train, change, rows))
    (work / "recipe.toml").write_text("train = {steps = 2, batch_size = 8}" if TINY else "")
    flags = ["--start", "bundled", "--minutes", MINUTES, "--recipe", work / "recipe.toml", "--out", work]
    run = timed(BIN / "mtcnn-models", "cascade", work / "photos", *flags)
    result = json.loads((work / "models/scores.json").read_text())
    header("Case", "Seconds", "Kept", "Share of the way", "Steps", "Threshold")
    row(
        change.__name__,
        run.seconds,
        result["kept"],
        result["share_of_the_way"],
        str(result["steps"]),
        result["after"]["threshold"],
    )

    start, tuned = Detector(), Detector(work / "models")
    header("Detector", "Mean IoU", "Recall", "False faces")
    found, *rest = matched(start, changed(val, change, val_rows))
    report("The start", found, *rest)
    if change is heads:
        report(
            "The start, corrected by a constant", constant_correction(start, changed(train, heads, rows))(found), *rest
        )
    report("Fine-tuned", *matched(tuned, changed(val, change, val_rows)))
    if change is camera:
        unchanged = changed(val, lambda rgb, faces: (rgb, faces[:, BOX]), val_rows)
        report("The start, on the ordinary photos", *matched(start, unchanged))
        header("Easy AP on the ordinary photos, before", "After")
        row(easy_ap(big, None), easy_ap(big, work / "models"))


if __name__ == "__main__":
    for case in (heads, camera):
        if sys.argv[2:] in ([], [case.__name__]):
            with scratch() as name:
                measure(sys.argv[1], case, Path(name))
