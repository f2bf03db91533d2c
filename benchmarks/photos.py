"""PhotoLoader against stock webdataset with OpenCV, in tiles a CPU-second on one thread: photos.py BIG [PHOTOS]

The stock pipeline chooses its windows and makes its targets with our functions, so both do the same work on tiles of
the same kind. It decodes, cuts, mirrors, blurs and recolours with OpenCV.
"""

import json
import statistics
import sys
import time
from functools import partial

import cv2
import numpy as np
from common import TINY, header, row, scratch

from mtcnn_data import PhotoLoader, as_webdataset, build_photos
from mtcnn_data.core.geometry import FLIPPED
from mtcnn_data.loaders.photo_augment import PhotoAugment
from mtcnn_data.loaders.tiles import random_views, tile_targets
from mtcnn_data.records.photos.layout import FaceLists

TILE, BATCH, MIN_FACE = 160, 64, 8
AUGMENT = PhotoAugment()
REPEATS = 1 if TINY else 3


def opencv_tile(photo, window, interpolation, rng):
    x1, y1, x2, y2 = window[:4].round().astype(int)
    height, width = photo.shape[:2]
    crop = photo[max(y1, 0) : y2, max(x1, 0) : x2]
    margins = np.maximum([-y1, y2 - height, -x1, x2 - width], 0).tolist()
    if any(margins):
        crop = cv2.copyMakeBorder(crop, *margins, cv2.BORDER_CONSTANT)
    tile = cv2.resize(crop, (TILE, TILE), interpolation=interpolation)
    if window[FLIPPED]:
        tile = cv2.flip(tile, 1)
    if rng.random() < AUGMENT.blur:
        tile = cv2.GaussianBlur(tile, (0, 0), rng.uniform(0.5, 3))
    return np.stack(cv2.split(cv2.transform(tile, np.eye(3, 4) + rng.normal(0, 0.1, (3, 4)))))


def opencv_tiles(samples, per_photo, interpolation):
    rng = np.random.default_rng(0)
    for sample in samples:
        photo = cv2.imdecode(np.frombuffer(sample["jpg"], np.uint8), cv2.IMREAD_COLOR_RGB)
        labels = json.loads(sample["json"])
        boxes, landmarks, ignore = (np.array(labels[name]) for name in ("boxes", "landmarks", "ignore"))
        size = np.array(photo.shape[1::-1])
        boxes = boxes.clip(0, np.tile(size, 2))
        views = random_views(boxes[~ignore], size, True, per_photo, TILE, MIN_FACE, AUGMENT, rng)
        repeated = (np.concatenate([values] * per_photo) for values in (boxes, landmarks.reshape(-1, 5, 2), ignore))
        faces = FaceLists(np.full(per_photo, len(boxes)), *repeated)
        targets = tile_targets(faces, np.full(per_photo, labels["role"]), views, TILE, MIN_FACE)
        for at, window in enumerate(views.windows):
            yield opencv_tile(photo, window, interpolation, rng), targets.ignore[at], targets.boxes[at].tolist()


def stock(manifest, per_photo, interpolation):
    tiles = partial(opencv_tiles, per_photo=per_photo, interpolation=interpolation)
    return as_webdataset(manifest).compose(tiles).batched(BATCH)


def rate(batches):
    began = time.process_time()
    return sum(len(batch[0]) for batch in batches) / (time.process_time() - began)


def main(big, photos=400):
    cv2.setNumThreads(1)
    with scratch() as work:
        (built,) = build_photos(f"{big}/wider", out=work, limit=8 if TINY else int(photos), workers=1)
        header("Tiles a decode", "PhotoLoader", "Stock, antialiased as ours", "Stock, plain bilinear")
        for per_photo in (1, 8):
            loaders = [
                PhotoLoader(built.manifest, BATCH, tile=TILE, tiles_per_photo=per_photo, min_face=MIN_FACE),
                stock(built.manifest, per_photo, cv2.INTER_AREA),
                stock(built.manifest, per_photo, cv2.INTER_LINEAR),
            ]
            next(iter(loaders[0]))  # loads the kernels
            rounds = [[rate(loader) for loader in loaders] for _ in range(REPEATS)]
            row(per_photo, *(round(statistics.median(rates)) for rates in zip(*rounds, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
