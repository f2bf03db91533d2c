"""`mtcnn-data labels` in each format, and `preview SOURCE`, beside plainly copying the photos: labels.py BIG"""

import shutil
import sys
from pathlib import Path

from common import BIN, TINY, header, linked_celeba, row, scratch, timed, warm

COPY = "import shutil, sys; shutil.copytree(sys.argv[1], sys.argv[2], copy_function=shutil.copyfile)"

with scratch() as folder:
    source, out = linked_celeba(Path(sys.argv[1], "celeba"), Path(folder, "celeba"), 10_000), Path(folder, "out")
    header("10,000 CelebA photos", "Seconds", "MB")
    commands = {"Copying them in Python": [sys.executable, "-c", COPY, source / "img_celeba", out]}
    for format in ("coco", "yolo", "voc", "csv"):
        commands[f"labels --format {format}"] = [BIN / "mtcnn-data", "labels", source, "--format", format, "--out", out]
    commands["preview"] = [BIN / "mtcnn-data", "preview", source, "--out", out / "sheet.png"]
    for name, command in commands.items():
        runs = []
        for _ in range(1 if TINY else 3):
            warm(source)
            runs.append(timed(*command))
            shutil.rmtree(out)
        row(name, *sorted(runs)[len(runs) // 2][:2])
