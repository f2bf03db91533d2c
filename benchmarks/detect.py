"""Detection against facenet-pytorch and YuNet: detect.py BIG PUBLISHED_WEIGHTS FACENET_PYTHON YUNET.onnx"""

import sys
from pathlib import Path

import numpy as np
from common import BIN, HERE, header, row, scratch, timed
from PIL import Image

from mtcnn_data.sources.source import read_sources
from mtcnn_models.detection.stages import Faces
from mtcnn_models.evaluation.detection import LEVELS, Seen, score_boxes

big, published, facenet_python, yunet = sys.argv[1:]
(source,) = read_sources(f"{big}/wider", "boxes")
scored = source.photos(np.flatnonzero(source.split == 2))
detectors = {
    "facenet-pytorch": (facenet_python, "facenet", ""),
    "ours, published weights": (sys.executable, "ours", published),
    "the same, as one list": (sys.executable, "list", published),
    "ours, bundled weights": (sys.executable, "ours", ""),
    "YuNet": (sys.executable, "yunet", yunet),
}

with scratch() as name:
    work, outputs = Path(name), {}
    (work / "full").write_text("\n".join(scored.location))
    for at, path in enumerate(scored.location):
        (image := Image.open(path)).thumbnail((400, 400))
        image.save(work / f"{at}.jpg", quality=90)
    (work / "small").write_text("\n".join(f"{work}/{at}.jpg" for at in range(len(scored))))

    header("Detector", "ms, WIDER val", "ms, 400 px", "AP easy / medium / hard", "Faces found", "False faces", "MB")
    for label, (python, kind, weights) in detectors.items():
        small, full = (
            timed(python, HERE / "peers/detect.py", kind, weights, work / s, work / "out") for s in ("small", "full")
        )
        outputs[label] = saved = dict(np.load(work / "out.npz"))
        found = [saved[f"arr_{at}"] for at in range(len(scored))]
        found = [faces[np.argsort(-faces[:, 4])].astype(float) for faces in found]
        seen = [
            Seen(image, None, [Faces(f[:, :4], f[:, 4], None)] * 3)
            for image, f in zip(scored.image, found, strict=True)
        ]
        result = score_boxes(source, seen)[0]
        precision = " / ".join(f"{result[level]['ap']:.3f}" for level in LEVELS)
        hits = round(result["hard"]["recall_onet"] * result["hard"]["faces"])
        row(label, float(full.output), float(small.output), precision, hits, result["false_faces"], full.parent_mb)
    theirs, ours = list(outputs.values())[:2]
    print(
        "\nLargest difference between the nets' outputs:",
        max(np.abs(theirs[k] - ours[k]).max() for k in ours if "net" in k),
    )

    header("One photo, whole command", "Seconds", "MB")
    Image.open(scored.location[0]).resize((6000, 4000)).save(work / "24 megapixels.jpg")
    Image.fromarray(np.random.default_rng(0).integers(256, size=(4000, 6000, 3), dtype=np.uint8)).save(
        work / "24 megapixels of noise.ppm"
    )
    for path in sorted(work.glob("24 *")):
        row(path.stem, *timed(BIN / "mtcnn-models", "detect", path)[:2])
