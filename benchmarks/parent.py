"""The part of a build that no worker shares, and the parent's memory at the limits: parent.py SAMPLES"""

import json
import os
import sys
from pathlib import Path

from common import TINY, header, linked_celeba, row, scratch, timed

from mtcnn_data.core.limits import ANNOTATION_BYTES

# Runs a command, and prints the CPU seconds of this process and of its workers, and its own peak memory.
COMMAND = """
import contextlib, io, os, resource, sys
from mtcnn_data.cli import main
with contextlib.redirect_stdout(io.StringIO()):
    main(sys.argv[1:], standalone_mode=False)
own, megabytes = os.times(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 // 10**6
import psutil
living = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
print(own.user + own.system, own.children_user + own.children_system + living, megabytes)
"""
COCO_PHOTOS = 10 if TINY else 200_000


def build(label, source, work, *flags):
    command = sys.executable, "-P", "-c", COMMAND, "build", source, "--size", 12, "--out", work, *flags
    run = timed(*command, env=os.environ | {"XDG_CACHE_HOME": str(work / "cache")})
    own, workers, megabytes = run.output.split()
    row(label, run.seconds, float(own), float(workers), int(megabytes))


def coco_at_the_limit(folder):
    """As many plain boxes as fit, on the photos of a linked CelebA."""
    images = [{"id": at, "file_name": f"img_celeba/{at:07d}.jpg"} for at in range(COCO_PHOTOS)]
    with open(folder / "coco.json", "w") as file:
        file.write(f'{{"images": {json.dumps(images)}, "categories": [{{"id": 1, "name": "face"}}], "annotations": [')
        count = 0
        while file.tell() < (2000 if TINY else ANNOTATION_BYTES - 200_000):
            notes = [
                {"id": at, "image_id": at % COCO_PHOTOS, "category_id": 1, "bbox": [at % 90, at % 70, 40.5, 50.25]}
                | {"area": 2035.125, "iscrowd": 0}
                for at in range(count, count + (10 if TINY else 1000))
            ]
            file.write(", " * bool(count) + json.dumps(notes)[1:-1])
            count += len(notes)
        file.write("]}")
    return folder / "coco.json", count


with scratch() as name:
    work, sample = Path(name), Path(sys.argv[1]) / "celeba"
    header("Step", "Seconds", "Parent's CPU, s", "Workers' CPU, s", "Parent MB")
    source = linked_celeba(sample, work / "small", 100_000)
    build("--dry-run, 100,000 photos", source, work, "--dry-run")
    build("build, 100,000 photos", source, work)
    build("the same again", source, work)
    source = linked_celeba(sample, work / "large", 2_000_000)
    build("--dry-run, 2,000,000 photos", source, work, "--dry-run")
    coco, boxes = coco_at_the_limit(linked_celeba(sample, work / "coco", COCO_PHOTOS))
    build(f"--dry-run, 1 GB of COCO with {boxes:,} boxes", coco, work, "--dry-run")
