"""One detector over photo files, one at a time: detect.py ours|list|facenet WEIGHTS PATHS.txt OUT.npz

Also stores the nets' outputs on fixed crops. `facenet` runs in an environment of its own.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch

name, weights, listing, out = sys.argv[1:]
paths, nets = Path(listing).read_text().splitlines(), {}
crops = [torch.randint(256, (64, 3, size, size), generator=torch.Generator().manual_seed(0)) for size in (12, 24, 48)]

if name == "facenet":
    from facenet_pytorch import MTCNN
    from PIL import Image

    model = MTCNN()

    def detect(path):
        boxes, scores = model.detect(Image.open(path).convert("RGB"))
        return np.empty((0, 5)) if boxes is None else np.column_stack([boxes, scores]).astype(float)

    for net, x in zip((model.pnet, model.rnet, model.onet), crops, strict=True):
        boxes, *points, scores = (y.detach().flatten(1) for y in net((x - 127.5) / 128))
        nets[f"net{x.shape[2]}"] = torch.cat(
            [scores[:, 1:], boxes, *(p.view(-1, 2, 5).mT.flatten(1) for p in points)], 1
        )
else:
    from mtcnn_models import Detector

    model = Detector(weights)

    def table(faces):
        return np.column_stack([faces.boxes, faces.scores])

    def detect(path):
        return table(model(path))

    for net, x in zip(model.stages.nets, crops, strict=True):
        y = net(x)
        nets[f"net{net.size}"] = torch.cat([y.scores[:, None], y.boxes, y.landmarks], 1)[
            :, : 15 if net.size == 48 else 5
        ].detach()

for path in paths[:3]:
    detect(path)
began = time.perf_counter()
found = [table(faces) for faces in model(paths)] if name == "list" else [detect(path) for path in paths]
print((time.perf_counter() - began) * 1000 / len(paths))
np.savez(out, *found, **nets)
