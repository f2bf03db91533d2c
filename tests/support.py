"""Small datasets and checks that many tests share."""

import csv
import hashlib
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner
from PIL import Image

from mtcnn_data.core.geometry import POINT_COLUMNS
from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.columns import FLAW
from mtcnn_data.sources.photo import OTHER_CLASS
from mtcnn_data.sources.source import read_sources

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
POINTS = list(POINT_COLUMNS)
OFFSETS = ["dx1", "dy1", "dx2", "dy2"]
WINDOW = ["crop_x1", "crop_y1", "crop_x2", "crop_y2"]


def texture(width=200, height=160, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 8 + 1, width // 8 + 1, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.BICUBIC)


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def photo(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image or texture()).save(path, **options)
    return path


def own_dataset(folder, rows):
    """A table of (name, box, and perhaps ten landmark values), with a photo for each name that lacks one."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "labels.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["image", "x1", "y1", "x2", "y2", *POINTS], *rows])
    for seed, (name, *_) in enumerate(rows):
        if not (folder / name).exists():
            photo(folder / name, texture(seed=seed))
    return folder


def labels(source, need="boxes", open_photos=True, **options):
    """What the readers make of a source: each photo's boxes, by path."""
    (read,) = read_sources(source, need, LabelSettings(**options), open_photos=open_photos)
    photos = read.photos()
    each = zip(photos.image, photos.each_faces(), strict=True)
    return {image: rows[rows[:, FLAW] != OTHER_CLASS, :4].tolist() for image, rows in each}


def rows_of(built):
    return pd.read_parquet(built[0].manifest)


def skipped_of(built):
    return pd.read_parquet(f"{built[0].manifest}.skipped.parquet")


def tree(folder):
    """Every file's checksum, but for the locks."""
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(folder).as_posix(): hashlib.sha1(path.read_bytes()).hexdigest() for path in files}


def flip_byte(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


def iou(a, b):
    width, height = (max(0, min(a[i + 2], b[i + 2]) - max(a[i], b[i])) for i in (0, 1))
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return width * height / (areas - width * height) if width * height else 0.0


def cli(line, *more, status=0):
    """Runs a command in this process. An exception that would be a traceback fails the test."""
    import mtcnn_data.cli
    import mtcnn_models.cli

    program, *words = line.split()
    main = {"data": mtcnn_data.cli.main, "models": mtcnn_models.cli.main}[program]
    result = CliRunner().invoke(main, [*words, *map(str, more)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=400, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun(*arguments, **options):
    ranks = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    return run(BIN / "torchrun", *ranks, ROOT / "tests/rank.py", *arguments, **options)
