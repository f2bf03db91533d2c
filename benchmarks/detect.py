"""The classic nets against facenet-pytorch, from files: detect.py BIG [PUBLISHED_WEIGHTS FACENET_PYTHON]

A detector whose argument is left out or empty is not run.
"""

import sys
from pathlib import Path

import numpy as np
from common import BIN, HERE, TINY, header, row, scratch, timed
from PIL import Image

from mtcnn_data.sources.photo import SPLITS
from mtcnn_data.sources.source import read_sources
from mtcnn_models.detection.faces import Faces
from mtcnn_models.evaluation.detection import LEVELS, Seen, score_boxes


def detectors(published="", facenet_python=""):
    """By label: the Python to run `peers/detect.py` with, and its first two arguments."""
    found = {}
    if facenet_python:
        found["facenet-pytorch"] = (facenet_python, "facenet", "")
    if published:
        found["ours, published weights"] = (sys.executable, "ours", published)
        found["the same, as one list"] = (sys.executable, "list", published)
    found["ours, bundled classic nets"] = (sys.executable, "ours", "pyramid")
    return found


def scores(source, photos, saved):
    """AP at each level, the faces found and the false faces, from what `peers/detect.py` saved."""
    seen = []
    for at, (image, labelled) in enumerate(zip(photos.image, photos.each_faces(), strict=True)):
        table = saved[f"arr_{at}"].astype(float)
        faces = Faces.without_landmarks(table[:, :4], table[:, 4])
        seen.append(Seen(image, labelled, {"onet": faces[np.argsort(-faces.scores)]}))
    result, _ = score_boxes(source, seen)
    precision = " / ".join(f"{result[level]['ap']:.3f}" for level in LEVELS)
    return precision, round(result["hard"]["recall_onet"] * result["hard"]["faces"]), result["false_faces"]


def side_by_side(source, photos, detectors, work):
    (work / "full").write_text("\n".join(photos.location))
    for at, path in enumerate(photos.location):
        image = Image.open(path)
        image.thumbnail((400, 400))
        image.save(work / f"{at}.jpg", quality=90)
    (work / "small").write_text("\n".join(f"{work}/{at}.jpg" for at in range(len(photos))))

    header("Detector", "ms, WIDER val", "ms, 400 px", "AP easy / medium / hard", "Faces found", "False faces", "MB")
    saved = {}
    for label, (python, *arguments) in detectors.items():
        small = timed(python, HERE / "peers/detect.py", *arguments, work / "small", work / "out")
        full = timed(python, HERE / "peers/detect.py", *arguments, work / "full", work / "out")
        saved[label] = dict(np.load(work / "out.npz"))
        row(label, float(full.output), float(small.output), *scores(source, photos, saved[label]), full.parent_mb)
    theirs, ours = saved.get("facenet-pytorch"), saved.get("ours, published weights")
    if theirs and ours:
        difference = max(np.abs(theirs[name] - ours[name]).max() for name in ours if name.startswith("net"))
        print("\nLargest difference between the nets' outputs:", difference)


def large_photos(path, work):
    width, height = (150, 100) if TINY else (6000, 4000)
    Image.open(path).resize((width, height)).save(work / "24 megapixels.jpg")
    noise = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    Image.fromarray(noise).save(work / "24 megapixels of noise.ppm")
    header("One photo, whole command", "Seconds", "MB")
    for photo in sorted(work.glob("24 *")):
        run = timed(BIN / "mtcnn-models", "detect", photo)
        row(photo.stem, run.seconds, run.parent_mb)


if __name__ == "__main__":
    big, *peers = sys.argv[1:]
    (wider,) = read_sources(f"{big}/wider", "boxes")
    scored = wider.photos(np.arange(3) if TINY else np.flatnonzero(wider.split == SPLITS.index("test")))
    with scratch() as name:
        side_by_side(wider, scored, detectors(*peers), Path(name))
        large_photos(scored.location[0], Path(name))
