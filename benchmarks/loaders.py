"""The loaders against webdataset, litdata and mosaicml-streaming: loaders.py BIG [s3://BUCKET]

With a bucket, it measures reading from the S3 server at AWS_ENDPOINT_URL instead.
"""

import json
import os
import runpy
import sys
import time
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
from common import HERE, TINY, header, row, scratch, timed

from mtcnn_data import CropLoader, build, build_faces
from mtcnn_data.io import storage

STREAM = [sys.executable, HERE / "peers/stream.py"]
# The others are installed apart, so a tiny run does without them.
PEERS = ["webdataset"] if TINY else ["litdata", "webdataset", "mosaic"]


def rate(name, place, workers=0, cold=False, **options):
    """Records a second, measured in a new process. `cold` first drops the dataset from the page cache."""
    if TINY:
        return runpy.run_path(str(STREAM[1]))["rate"](name, str(place), workers, json.dumps(options))
    if cold:
        os.sync()
        for path in Path(place).parent.parent.rglob("*.*"):
            if path.is_file():
                with open(path) as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    run = timed(*STREAM, name, place, workers, json.dumps(options), env=os.environ | {"COLD": "1" * cold})
    return int(run.output.split()[-1])


def prepared(big, work, size):
    """Builds crops, and gives the place of each loader's copy of them."""
    sources = [f"{big}/wider", f"{big}/facepoint"]
    crowd = 60 if size == 12 else 2
    (built,) = build(sources, size=size, out=work / f"{size}/ours", crowd=crowd, workers=1 if TINY else None)
    peers = work / f"{size}/peers"
    if not TINY:
        timed(*STREAM, "convert", built.manifest, peers)
    ours = dict.fromkeys(["CropLoader", "webdataset"], built.manifest)
    return ours | {"litdata": peers / "litdata", "mosaic": peers / "mosaic"}


def local(big, work):
    header("Size", "Case", "Ours", *PEERS, "x fastest peer")
    for size in (12,) if TINY else (12, 48):
        places = prepared(big, work, size)
        manifest = places["CropLoader"]
        cases = {"plain": {}, "2 workers": {"workers": 2}, "cold cache": {"cold": True}}
        for case, options in cases.items():
            rates = [rate(name, places[name], **options) for name in ("CropLoader", *PEERS)]
            row(size, case, *rates, rates[0] / max(rates[1:]))
            if case == "plain":
                for extra in ({"ratio": [3, 1, 1, 2]}, {"augment": True}):
                    ours = rate("CropLoader", manifest, **extra)
                    row(size, next(iter(extra)), ours, *[""] * len(PEERS), ours / max(rates[1:]))
        if size == 12:
            images, loader = pd.read_parquet(manifest, columns=["image", "split"]), CropLoader(manifest)
    train = images.query("split == 'train'")["image"]
    header("Distinct photos in a batch of 512", "Full shuffle")
    distinct = [images["image"][batch.rows.numpy()].nunique() for batch in loader][:-1]
    row(float(np.mean(distinct)), float(np.mean([train.sample(512, random_state=n).nunique() for n in range(50)])))

    faces(big, work)


def faces(big, work):
    """Faces a CPU-second, as the best of three epochs."""
    cpu_rate = runpy.run_path(str(STREAM[1]))["cpu_rate"]
    cases = {
        "FaceLoader by rows": ("FaceLoader", {"batch_size": 512}),
        "FaceLoader by people": ("FaceLoader", {}),
        "PairLoader": ("PairLoader", {}),
        "webdataset with OpenCV": ("webdataset-opencv", {}),
    }
    header("Faces", *cases, "By rows, x webdataset")
    sizes = [64] if TINY else [64, 112, 160]
    for built in build_faces(f"{big}/identities", size=sizes, out=work, workers=1 if TINY else None):
        runs = [
            [cpu_rate(name, built.manifest, json.dumps(options)) for name, options in cases.values()]
            for _ in range(1 if TINY else 3)
        ]
        best = np.max(runs, axis=0).tolist()
        row(f"{built.description.size} px", *best, best[0] / best[-1])


def remote(big, work, bucket):
    litdata = prepared(big, work, 12)["litdata"]
    filesystem = fsspec.filesystem("s3")
    filesystem.put(f"{work}/12/ours/", f"{bucket}/ours/", recursive=True)
    filesystem.put(f"{litdata}/", f"{bucket}/litdata/", recursive=True)
    manifest, shards = f"{bucket}/ours/manifests/crops-12", filesystem.glob(f"{bucket}/ours/shards/*/train*")
    os.sync()  # or the first loader would share the machine with the uploads' writeback
    began = time.perf_counter()
    length = sum(storage.each(lambda path: len(filesystem.cat_file(path)), shards))
    bandwidth = length / (time.perf_counter() - began)
    header("Workers", "Ours", "litdata", "webdataset", "The server's bandwidth, in our records")
    for workers in (0, 2):
        places = {"CropLoader": manifest, "litdata": f"{bucket}/litdata", "webdataset": manifest}
        row(workers, *(rate(name, place, workers) for name, place in places.items()), round(bandwidth / 2048))

    log, read = work / "requests", storage.read

    def counted(url, start=0, stop=None):
        with open(log, "a") as file:
            print(stop - start if stop else 0, file=file)
        return read(url, start, stop)

    from torch.utils.data import DataLoader

    storage.read = counted  # forked workers inherit it
    for rank in range(4):
        list(DataLoader(CropLoader(manifest, rank=rank, world_size=4), None, num_workers=2, collate_fn=len))
    header("Bytes fetched by 4 ranks of 2 workers, over the split's bytes")
    row(sum(map(int, log.read_text().split())) / length)


if __name__ == "__main__":
    with scratch() as folder:
        (remote if sys.argv[2:] else local)(sys.argv[1], Path(folder), *sys.argv[2:])
