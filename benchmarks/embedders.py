"""Photos embedded a second of CPU time, from JPEG files, on one thread.

python benchmarks/embedders.py BIG [EMBEDDER.onnx YUNET.onnx]

With the two files it also times that embedder, here and behind YuNet. It must take -1..1, a face at a time.
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from common import TINY, header, row

from mtcnn_models import Comparer

PHOTOS = 2 if TINY else 200
ROUNDS = 1 if TINY else 3


def peers(embedder, yunet):
    """YuNet and OpenCV's alignment, with the embedder in either runtime."""
    from mtcnn_models.comparison.onnx_file import read_model, start_session

    detector = cv2.FaceDetectorYN.create(yunet, "", (250, 250), 0.6)
    aligner = cv2.FaceRecognizerSF.create(embedder, "")
    session = start_session(read_model(Path(embedder)), Path(embedder).parent)
    net = cv2.dnn.readNetFromONNX(embedder)

    def blobs(paths):
        for image in map(cv2.imread, paths):
            detector.setInputSize(image.shape[1::-1])
            if (faces := detector.detect(image)[1]) is not None:
                face = aligner.alignCrop(image, faces[0])
                yield cv2.dnn.blobFromImage(face, 1 / 127.5, mean=(127.5,) * 3, swapRB=True)

    def in_opencv(blob):
        net.setInput(blob)
        return net.forward()

    name = session.get_inputs()[0].name
    return {
        "YuNet, that file in ONNX Runtime": lambda paths: [session.run(None, {name: blob}) for blob in blobs(paths)],
        "YuNet, that file in OpenCV": lambda paths: list(map(in_opencv, blobs(paths))),
    }


def rate(embed, paths):
    began = time.process_time()
    embed(paths)
    return len(paths) / (time.process_time() - began)


if __name__ == "__main__":
    if not TINY:
        torch.set_num_threads(1)
        cv2.setNumThreads(1)
    photos = sorted(map(str, Path(sys.argv[1], "lfw").rglob("*.jpg")))
    photos = photos[:: max(1, len(photos) // PHOTOS)][:PHOTOS]
    embedders = {"Bundled FaceNet": Comparer(device="cpu").embed}
    if files := sys.argv[2:]:
        embedders |= {"The ONNX file": Comparer(files[0], device="cpu").embed, **peers(*files)}
    for embed in embedders.values():
        embed(photos[:8])
    rates = [[rate(embed, photos) for embed in embedders.values()] for _ in range(ROUNDS)]
    header("Embedder", "Photos a CPU-second")
    for name, median in zip(embedders, np.median(rates, axis=0), strict=True):
        row(name, float(median))
