"""What the detection benchmarks share: WIDER's photos as arrays, and each detector as a function of one."""

import sys

import cv2
import numpy as np
from common import TINY

from mtcnn_data.sources.photo import SPLITS
from mtcnn_data.sources.source import read_sources
from mtcnn_models import Detector
from mtcnn_models.detection.faces import Faces


def arguments():
    """BIG, and by name the further weights that `NAME=PATH` arguments give."""
    big, *named = sys.argv[1:]
    return big, dict(each.split("=", 1) for each in named)


def wider(big, split):
    """The source, and the photos of one of its stated splits. Its val list is "test"."""
    (source,) = read_sources(f"{big}/wider", "boxes")
    rows = np.flatnonzero(source.split == SPLITS.index(split))
    return source, source.photos(rows[:2] if TINY and split == "test" else rows)


def pixels(path):
    return cv2.imread(path, cv2.IMREAD_COLOR_RGB)


def peer(path):
    """YuNet in OpenCV at a threshold of 0.3 for an ONNX file, and else our detector on a folder of weights."""
    if not path.endswith(".onnx"):
        return Detector(path)
    model = cv2.FaceDetectorYN.create(path, "", (320, 320), 0.3, 0.45)

    def detect(rgb):
        model.setInputSize(rgb.shape[1::-1])
        found = model.detect(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1]
        found = np.empty((0, 15)) if found is None else found.astype(float)
        return Faces.without_landmarks(np.hstack([found[:, :2], found[:, :2] + found[:, 2:4]]), found[:, 14])

    return detect
