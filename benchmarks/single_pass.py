"""The bundled detectors beside others, on decoded arrays, one photo a call: single_pass.py BIG [NAME=WEIGHTS ...]

WEIGHTS is YuNet's ONNX file, or a folder of weights. The detectors take turns on each photo, on as many threads as
OMP_NUM_THREADS says.
"""

import os
import time
from collections import defaultdict

import cv2
import numpy as np
import torch
from common import header, row, scratch
from detectors import arguments, peer, pixels, wider

from mtcnn_data.core import geometry
from mtcnn_data.windows.overlap import match
from mtcnn_models import Detector
from mtcnn_models.detection.faces import Faces
from mtcnn_models.evaluation.detection import LEVELS, Seen, score_boxes
from mtcnn_models.export import export_onnx

FEW, LARGE = 3, 80  # a photo of a few large faces has at most so many, each so many pixels high


def exported(threads):
    """detector.onnx in ONNX Runtime. Its idle threads must not spin, since the others run between its calls."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    with scratch() as work:
        session = onnxruntime.InferenceSession(export_onnx(Detector().weights, work)[-1], options)
    return lambda rgb: Faces(*session.run(None, {"image": rgb}))


def run(detectors, paths, longest=None):
    """By label, the faces of each photo and the mean milliseconds. `longest` shrinks the photos to that side."""
    found, seconds = defaultdict(list), defaultdict(float)
    for detect in detectors.values():
        detect(pixels(paths[0]))
    for start in range(0, len(paths), 8):  # a few photos a turn, so that one library's threads have gone to sleep
        photos = [pixels(path) for path in paths[start : start + 8]]
        if longest:
            scales = [longest / max(photo.shape) for photo in photos]
            photos = [
                cv2.resize(each, None, None, s, s, cv2.INTER_AREA) for each, s in zip(photos, scales, strict=True)
            ]
        for label, detect in detectors.items():
            began = time.perf_counter()
            found[label] += [detect(photo) for photo in photos]
            seconds[label] += time.perf_counter() - began
    return found, {label: 1000 * total / len(paths) for label, total in seconds.items()}


def right_and_false(found, labelled):
    """The scores of the detections that match a label at an IoU of 0.5, and of the others."""
    pairs = zip(found, labelled, strict=True)
    is_right = np.concatenate([match(faces.boxes.astype(float), labels)[1] >= 0.5 for faces, labels in pairs])
    scores = np.concatenate([faces.scores for faces in found])
    return scores[is_right], scores[~is_right]


def few_large_faces(photos, found):
    """Each detector at its own threshold, and the default one at the threshold that gives as many false faces."""
    labelled = photos.each_faces()
    chosen = [
        at for at, faces in enumerate(labelled) if 0 < len(faces) <= FEW and geometry.sides(faces)[:, 1].min() >= LARGE
    ]
    chosen = chosen or [0]
    labelled = [labelled[at] for at in chosen]
    lenient = Detector(threshold=0)
    right, false = right_and_false([lenient(pixels(photos.location[at])) for at in chosen], labelled)
    cuts = np.append(np.sort(false)[::-1], 0)
    faces = sum(map(len, labelled))
    header(f"{len(chosen)} photos of a few large faces", f"Found, of {faces}", "False", "Default, at as many false")
    for label, each in found.items():
        their_right, their_false = map(len, right_and_false([each[at] for at in chosen], labelled))
        row(label, their_right, their_false, int((right > cuts[min(their_false, len(false))]).sum()))


def main():
    big, named = arguments()
    threads = torch.get_num_threads()
    cv2.setNumThreads(threads)
    source, photos = wider(big, "test")
    detectors = {
        "Default": Detector(),
        "detector.onnx": exported(threads),
        "min_face=10, threshold=0.3": Detector(min_face=10, threshold=0.3),
        "Classic nets": Detector("pyramid"),
    } | {name: peer(path) for name, path in named.items()}
    found, milliseconds = run(detectors, photos.location)
    _, small_milliseconds = run(detectors, photos.location[::4], longest=400)
    header(f"Threads: {threads}", "ms", "ms at 400 px", "AP easy / medium / hard", "Faces found", "False faces")
    for label, faces in found.items():
        each = zip(photos.image, photos.each_faces(), faces, strict=True)
        scores, _ = score_boxes(source, [Seen(image, labels, {"onet": final}) for image, labels, final in each])
        ap = " / ".join(f"{scores[level]['ap']:.3f}" for level in LEVELS)
        recalled = round(scores["hard"]["recall_onet"] * scores["hard"]["faces"])
        row(label, milliseconds[label], small_milliseconds[label], ap, recalled, scores["false_faces"])

    pairs = list(zip(found["Default"], found.pop("detector.onnx"), strict=True))
    agreed = sum(int((match(a.boxes.astype(float), b.boxes.astype(float))[1] > 0.9).sum()) for a, b in pairs)
    header("Faces of Detector", "Faces of detector.onnx", "With an IoU over 0.9")
    row(sum(len(a) for a, _ in pairs), sum(len(b) for _, b in pairs), agreed)
    few_large_faces(photos, found)


if __name__ == "__main__":
    main()
