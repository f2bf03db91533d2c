"""What mining costs beyond its nets, and how often it takes an unlabelled face for a negative: mining.py BIG"""

import sys
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from common import BIN, TINY, header, row, scratch, timed

from mtcnn_data.core.process import tune_own_process
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.sources.photo import SPLITS
from mtcnn_data.sources.source import read_sources
from mtcnn_data.windows.overlap import match
from mtcnn_models import PNet, mine
from mtcnn_models.detection.miner import Miner
from mtcnn_models.detection.settings import MineSettings

WORKERS = 1 if TINY else joblib.cpu_count()
TINY_PHOTOS = 3


def pnet_alone(paths):
    if WORKERS > 1:
        tune_own_process()  # as the command's workers do
    miner = Miner([PNet.load()], MineSettings(), "cpu")
    for path in paths:
        miner.proposer.propose(LazyImage(LazyImage.fetch(path)), miner.settings.smallest, [24])


def overhead(wider, photos, work):
    began = time.perf_counter()
    parts = np.array_split(photos.location, min(40, len(photos)))
    joblib.Parallel(WORKERS)(joblib.delayed(pnet_alone)(part) for part in parts)
    alone = time.perf_counter() - began
    flags = ["--size", 24, "--workers", WORKERS, "--device", "cpu", "--limit", TINY_PHOTOS if TINY else 0]
    run = timed(BIN / "mtcnn-models", "mine", wider, *flags, "--out", work)
    header("Photos", "mine --size 24, s", "P-Net alone, s", "Ratio")
    row(len(photos), run.seconds, alone, run.seconds / alone)


def leaks(photos, work):
    """Keeps only the largest face's label in the val photos that have 2 to 10 faces."""
    faces = dict(zip(photos.location, photos.each_faces(), strict=True))
    chosen = (photos.split == SPLITS.index("test")) & (photos.count >= 2) & (photos.count <= 10)
    paths = photos.location if TINY else photos.location[chosen]
    kept = [[path, *max(faces[path], key=lambda box: box[2] - box[0])[:4]] for path in paths]
    pd.DataFrame(kept, columns=["image", "x1", "y1", "x2", "y2"]).to_csv(work / "one.csv", index=False)
    header("Role", "Size", "Negatives", "On a hidden face (IoU over 0.4), %")
    for role in ("complete", "partial"):
        for built in mine(work / "one.csv", size=[24, 48], out=work, name=role, roles={"one": role}, workers=WORKERS):
            negatives = pd.read_parquet(built.manifest).query("label == 0")
            wrong = 0
            for image, group in negatives.groupby("image"):
                windows = np.ascontiguousarray(group[["crop_x1", "crop_y1", "crop_x2", "crop_y2"]], float)
                _, ious = match(windows, faces[str((work / image).resolve())])
                wrong += (ious > 0.4).sum()
            row(role, built.description.size, len(negatives), float(100 * wrong / max(len(negatives), 1)))


if __name__ == "__main__":
    wider = Path(sys.argv[1]).resolve() / "wider"
    (source,) = read_sources(wider, "boxes")
    photos = source.photos(np.arange(TINY_PHOTOS if TINY else len(source)))
    with scratch() as name:
        leaks(photos, Path(name))
        overhead(wider, photos, name)
