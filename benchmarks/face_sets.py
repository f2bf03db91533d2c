"""RecordIO to shards, against the usual converter and a plain copy; and memory: face_sets.py BIG [ROWS]

The file repeats 1,000 real faces at 112 px, each copy with its own number in a JPEG comment, and 55 faces a person.
"""

import os
import resource
import shutil
import sys
from pathlib import Path

import cv2
from common import BIN, HERE, TINY, header, row, scratch, timed, warm
from packs import insightface_records, write_recordio

SIZE, PHOTOS_EACH = 112, 55
TIMED_ROWS = 120 if TINY else 50_000
FIRST_BATCH = """
import sys, time
from mtcnn_data import FaceLoader
began = time.perf_counter()
next(iter(FaceLoader(sys.argv[1], batch_size=256)))
print(time.perf_counter() - began)
"""


def repeated_faces(big, path, rows):
    photos = sorted(Path(big, "identities").glob("*/*.jpg"))[:1000]
    faces = [cv2.resize(cv2.imread(str(photo)), (SIZE, SIZE), interpolation=cv2.INTER_AREA) for photo in photos]
    jpegs = [cv2.imencode(".jpg", face)[1].tobytes() for face in faces]
    numbered = (b"\xff\xd8\xff\xfe\0\x0c%010d" % at + jpegs[at % len(jpegs)][2:] for at in range(rows))
    return write_recordio(path, insightface_records(numbered, PHOTOS_EACH))


def build_command(records, out):
    return [BIN / "mtcnn-data", "build-faces", records, "--size", SIZE, "--out", out, *["--workers", 1] * TINY]


def with_cpu_seconds(command, **options):
    """`timed`, and the CPU time of the command with its workers."""

    def spent():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    return timed(*command, **options), spent() - before


def speed(big, work, environment):
    records, out = repeated_faces(big, work / "timed/train.rec", TIMED_ROWS), work / "out"
    commands = {
        "The usual converter": [sys.executable, HERE / "peers/convert.py", records, out],
        "build-faces": build_command(records, out),
        "A plain copy": ["cp", "--reflink=never", "-r", records.parent, out],
    }
    header(f"{TIMED_ROWS:,} faces", "Seconds", "CPU-seconds")
    for name, command in commands.items():
        warm(records.parent)
        run, cpu_seconds = with_cpu_seconds(command, env=environment)
        row(name, run.seconds, cpu_seconds)
        shutil.rmtree(out)


def memory(big, work, environment, rows):
    records, manifest = repeated_faces(big, work / "large/train.rec", rows), work / f"out/manifests/faces-{SIZE}"
    header(f"{rows:,} faces", "Seconds", "Parent, MB", "Largest worker, MB")
    row("build-faces", *timed(*build_command(records, work / "out"), env=environment)[:3])
    row("inspect", *timed(BIN / "mtcnn-data", "inspect", manifest)[:3])
    loaded = timed(sys.executable, "-c", FIRST_BATCH, manifest)
    row("FaceLoader's first batch, after the imports", float(loaded.output), loaded.parent_mb, "")


if __name__ == "__main__":
    with scratch() as folder:
        uncached = os.environ | {"XDG_CACHE_HOME": folder}
        speed(sys.argv[1], Path(folder), uncached)
        memory(sys.argv[1], Path(folder), uncached, int(sys.argv[2]) if sys.argv[2:] else 120 if TINY else 300_000)
