"""Every label worked out again from the annotation files, with none of the product's code."""

import math

import numpy as np
import pytest
from support import OFFSETS, POINTS, WINDOW, iou

KINDS = ["negative", "positive", "part", "landmark"]


def annotations(folder):
    """Boxes and landmarks by (source, file name), parsed without the product's readers."""
    faces = {}

    def rows(pattern):
        return [line.split() for path in folder.glob(pattern) for line in path.read_text().splitlines()]

    points = {row[0]: row[1:] for row in rows("celeba/**/list_landmarks_celeba.txt")[2:]}
    for name, *box in rows("celeba/**/list_bbox_celeba.txt")[2:]:
        x, y, w, h = map(float, box)
        faces["celeba", name] = [([x, y, x + w, y + h], np.array(points[name], float))]
    for name, left, right, top, bottom, *marks in rows("facepoint/*ImageList.txt"):
        faces["facepoint", name.split("\\")[1]] = [
            (list(map(float, (left, top, right, bottom))), np.array(marks, float))
        ]
    for row in rows("wider/wider_face_split/*_gt.txt"):
        if row[0].endswith(".jpg"):
            listed = faces["wider", row[0].split("/")[1]] = []
        elif len(row) > 1:
            x, y, w, h = map(float, row[:4])
            listed.append(([x, y, x + w, y + h], None))
    return faces


def check_labels(rows, faces, landmark_iou=0.65):
    for row in rows.to_dict("records"):
        window, listed = [row[name] for name in WINDOW], faces[row["source"], row["image"].rpartition("/")[2]]
        side, best = window[2] - window[0], max((iou(window, box) for box, _ in listed), default=0)
        assert side == pytest.approx(window[3] - window[1], abs=1e-3) and row["iou"] == pytest.approx(best, abs=1e-5)
        assert [best < 0.3, best > 0.65, 0.4 <= best <= 0.65, best > landmark_iou][row["label"]]
        assert row["kind"] == KINDS[row["label"]]
        offsets, marks = [math.nan] * 4, np.full((5, 2), np.nan)
        box, points = listed[row["face"]] if row["label"] else (None, None)
        if row["label"] in (1, 2):
            x1, y1, x2, y2 = ((edge - own) / side for edge, own in zip(box, window, strict=True))
            offsets = [-x2, y1, -x1, y2] if row["flipped"] else [x1, y1, x2, y2]
        if points is not None:
            about = points[::2] - (window[0] + side / 2) - 1j * (points[1::2] - (window[1] + side / 2))
            turned = about * np.exp(1j * math.radians(row["angle"])) / side
            seen = np.column_stack([0.5 + turned.real * (-1 if row["flipped"] else 1), 0.5 - turned.imag])
            if ((seen >= 0) & (seen <= 1)).all():
                marks = seen[[1, 0, 2, 4, 3]] if row["flipped"] else seen
        assert np.allclose(
            [row[name] for name in OFFSETS + POINTS], [*offsets, *marks.ravel()], atol=1e-5, equal_nan=True
        )
        assert row["label"] != 3 or np.isfinite(marks).all()
