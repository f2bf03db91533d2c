"""`mtcnn-data build` against per-crop loops: build.py BIG SAMPLES [WORKERS]

BIG holds wider/ and facepoint/; SAMPLES holds celeba/.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import BIN, HERE, header, linked_celeba, row, scratch, timed, warm

MANY = ["--positives", 10, "--parts", 10, "--negatives", 30, "--landmarks", 20]
WORK = {"12 px, default": (12, []), "12 px, many": (12, MANY), "48 px, many": (48, MANY)}
COLUMNS = ["crop_x1", "crop_y1", "crop_x2", "crop_y2", "angle", "flipped", "dx1", "dy1", "dx2", "dy2"]
PEER_CROPS = 80_000  # above this the peers cut every nth photo, and their loop's time is scaled up


def ours(source, work, size, flags, workers):
    shutil.rmtree(work / "ours", ignore_errors=True)
    return timed(
        BIN / "mtcnn-data", "build", source, "--size", size, *flags, "--workers", workers, "--out", work / "ours"
    )


def peers(source, work, size, workers):
    rows = pd.read_parquet(work / f"ours/manifests/crops-{size}", columns=["image", *COLUMNS]).sort_values("image")
    shutil.rmtree(work / "ours")
    photos, seconds = rows["image"].unique(), {}
    for method in ("opencv", "pillow", "decode"):
        chosen = rows if method == "decode" else rows[rows["image"].isin(photos[:: -(-len(rows) // PEER_CROPS)])]
        count = chosen.groupby("image").size()
        paths, values = [f"{source}/{name}" for name in count.index], chosen[COLUMNS].to_numpy(np.float32)
        np.savez(
            work / "windows",
            paths=paths,
            edges=np.cumsum([0, *count]),
            values=values[: len(values) * (method != "decode")],
        )
        run = timed(sys.executable, HERE / "peers/cut.py", method, work / "windows.npz", work / "peer", size, workers)
        seconds[method] = run.seconds + float(run.output) * (len(rows) / len(chosen) - 1)
        shutil.rmtree(work / "peer")
    return len(photos), len(rows), seconds


def main(big, samples, workers=2):
    with scratch() as name:
        work = Path(name)
        celeba = linked_celeba(Path(samples) / "celeba", work / "celeba", 10_000)
        sources = {"CelebA": celeba, "FacePoint": Path(big) / "facepoint", "WIDER": Path(big) / "wider"}
        ours(Path(samples) / "celeba", work, 12, [], 1)  # compiles the kernels
        header("Work", "Set", "Photos", "Crops", "Ours, s", "x OpenCV", "x Pillow", "/ decoding", "Worker MB")
        for label, (size, flags) in WORK.items():
            for set_name, source in sources.items():
                warm(source)
                run = ours(source, work, size, flags, workers)
                photos, crops, seconds = peers(source, work, size, workers)
                ratios = (
                    seconds["opencv"] / run.seconds,
                    seconds["pillow"] / run.seconds,
                    run.seconds / seconds["decode"],
                )
                row(label, set_name, photos, crops, run.seconds, *ratios, run.worker_mb)
        header("CelebA, 12 px", "Seconds", "Parent MB")
        for count in (2, 16):
            row(f"--workers {count}", *ours(celeba, work, 12, [], count)[:2])


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(int, sys.argv[3:]))
