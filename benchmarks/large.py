"""Time and memory at the size of all CelebA: large.py SAMPLES"""

import sys
from pathlib import Path

from common import BIN, header, linked_celeba, row, scratch, timed

FIRST_BATCH = """
import itertools, json, sys, time
from mtcnn_data import CropLoader
began = time.perf_counter()
batches = iter(CropLoader([sys.argv[1]] * int(sys.argv[2]), ratio=json.loads(sys.argv[3])))
next(batches)
print(time.perf_counter() - began)
sum(1 for _ in itertools.islice(batches, 600))
"""

with scratch() as name:
    work, sample = Path(name), Path(sys.argv[1]) / "celeba"
    manifest, source = work / "manifests/crops-12", linked_celeba(sample, work / "one", 202_599)
    command = [BIN / "mtcnn-data", "build", source, "--size", 12, "--positives", 3, "--out", work]
    header("Step", "Seconds", "Parent MB", "Worker MB")
    row("build, 202,599 photos to 3 million rows", *timed(*command)[:3])
    row("the same again", *timed(*command)[:3])
    for view in ("inspect", "preview", "report", "verify"):
        row(view, *timed(BIN / "mtcnn-data", view, manifest, cwd=work)[:3])
    for copies in (1, 10):
        for ratio in ("null", "[3,1,1,2]"):
            run = timed(sys.executable, "-c", FIRST_BATCH, manifest, copies, ratio)
            row(
                f"first batch of {3 * copies} million rows{', ratio' * (ratio != 'null')}",
                float(run.output),
                run.parent_mb,
                0,
            )
