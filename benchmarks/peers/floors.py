"""The least that a command's work allows, written plainly: floors.py NAME [ARGUMENT...]"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from glob import glob


def photos(folder):
    return glob(f"{folder}/**/*.jpg", recursive=True)


def on_all_cores(function, items):
    import cv2

    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        list(pool.map(function, items))


def decode(folder, shards):
    """Decodes the photos, and writes zeros in place of each shard."""
    import cv2

    def write(shard):
        with open(f"zeros-{shard.replace('/', '-')}", "wb") as file:
            file.writelines([bytes(1 << 19)] * (os.path.getsize(shard) >> 19))

    on_all_cores(lambda path: cv2.imread(path).shape, photos(folder))
    on_all_cores(write, glob(f"{shards}/*.tar"))


def shrink(folder):
    import cv2

    def small(path):
        return cv2.imencode(".jpg", cv2.resize(cv2.imread(path), (64, 64), interpolation=cv2.INTER_AREA))

    on_all_cores(small, photos(folder))


def detect(folder):
    from mtcnn_models import Detector

    Detector()(photos(folder))


def webdataset(shards):
    import webdataset

    sum(1 for _ in webdataset.WebDataset(glob(shards), shardshuffle=False))


def train(manifest):
    """P-Net for an epoch's steps, on one batch that is already in memory."""
    import torch

    from mtcnn_data import CropLoader
    from mtcnn_models import PNet

    loader, net = CropLoader(manifest, 256), PNet()
    batch, optimiser = next(iter(loader)), torch.optim.AdamW(net.parameters())
    for _ in range(len(loader)):
        sum(output.square().mean() for output in net(batch.images)).backward()
        optimiser.step()
        optimiser.zero_grad()


globals()[sys.argv[1]](*sys.argv[2:])
