"""Faces with ONNX Runtime alone, after `mtcnn-models export`: python pipelines/detect_onnx.py detector.onnx PHOTO"""

import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1])
image = np.asarray(ImageOps.exif_transpose(Image.open(sys.argv[2])).convert("RGB"))  # uint8 (H, W, 3)
boxes, scores, landmarks = session.run(["boxes", "scores", "landmarks"], {"image": image})
for box, score, points in zip(boxes, scores, landmarks, strict=True):
    print(f"{score:.3f}", box.round().tolist(), points.round().tolist())
