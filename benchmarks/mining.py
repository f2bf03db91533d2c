"""What mining costs beyond its nets, and how often it takes an unlabelled face for a negative: mining.py BIG"""

import sys
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from common import BIN, header, row, scratch, timed

from mtcnn_data.images.picture import LazyImage
from mtcnn_data.sources.source import read_sources
from mtcnn_data.windows.overlap import match
from mtcnn_models import PNet, RNet, mine
from mtcnn_models.detection.mining import Miner
from mtcnn_models.detection.settings import MineSettings


def nets_alone(paths):
    miner = Miner([PNet.load(), RNet.load()], MineSettings(), "cpu")
    for path in paths:
        miner.proposals(LazyImage(LazyImage.fetch(path)), miner.settings.smallest, 24)


def overhead(wider, photos, work):
    began = time.perf_counter()
    joblib.Parallel(-1)(joblib.delayed(nets_alone)(part) for part in np.array_split(photos.location, 40))
    alone = time.perf_counter() - began
    run = timed(BIN / "mtcnn-models", "mine", wider, "--size", 24, "--out", work)
    header("Photos", "mine --size 24, s", "P-Net alone, s", "Ratio")
    row(len(photos), run.seconds, alone, run.seconds / alone)


def leaks(photos, work):
    """Keeps only the largest face's label in the val photos that have 2 to 10 faces."""
    faces = dict(zip(photos.location, np.split(photos.faces, photos.first[1:]), strict=True))
    paths = photos.location[(photos.split == 2) & (photos.count >= 2) & (photos.count <= 10)]
    kept = [[path, *max(faces[path], key=lambda box: box[2] - box[0])[:4]] for path in paths]
    pd.DataFrame(kept, columns=["image", "x1", "y1", "x2", "y2"]).to_csv(work / "one.csv", index=False)
    header("Role", "Size", "Negatives", "On a hidden face (IoU over 0.4), %")
    for role in ("complete", "partial"):
        for built in mine(work / "one.csv", size=[24, 48], out=work, name=role, roles={"one": role}):
            rows, wrong = pd.read_parquet(built.manifest).query("label == 0"), 0
            for image, group in rows.groupby("image"):
                windows = np.ascontiguousarray(group[["crop_x1", "crop_y1", "crop_x2", "crop_y2"]], float)
                wrong += (match(windows, faces[str((work / image).resolve())])[1] > 0.4).sum()
            row(role, built.description.size, len(rows), float(100 * wrong / len(rows)))


if __name__ == "__main__":
    wider = Path(sys.argv[1]).resolve() / "wider"
    with scratch() as name:
        photos = read_sources(wider, "boxes")[0].photos()
        leaks(photos, Path(name))
        overhead(wider, photos, name)
