"""Every command and public call, on an input and on one ten times as large: width.py BIG

The inputs are photos drawn at random from the large sets. The baseline of a command is the least that its work
allows, as named in its row, measured as a whole command in the same run.
"""

import json
import random
import sys
from itertools import islice
from pathlib import Path

import pandas as pd
from common import BIN, HERE, TINY, header, row, scratch, timed, warm

from mtcnn_data.core.geometry import POINT_COLUMNS
from mtcnn_data.sources.source import read_sources

FACE_COUNTS = (16,) if TINY else (400, 4000)  # of each input, which also has an eighth as many WIDER photos
DATA, MODELS = BIN / "mtcnn-data", BIN / "mtcnn-models"
CROPS, FACES = "manifests/crops-12", "manifests/faces-64"


def python(code):
    return [sys.executable, "-c", code]


def floor(*arguments):
    return [sys.executable, "-P", HERE / "peers/floors.py", *arguments]


BASELINES = {
    "import click": python("import click"),
    "import torch": python("import torch"),
    "import NumPy, pyarrow": python("import numpy, pyarrow.parquet"),
    "decode, write as many bytes": floor("decode", "photos", "shards/crops-12"),
    "the same for three sizes": floor("decode", "photos", "shards/all-*"),
    "decode, shrink and encode": floor("shrink", "people"),
    "sha1sum the shards": ["sh", "-c", "sha1sum shards/crops-12/*"],
    "pandas reads the manifest": python(f"import pandas; pandas.read_parquet('{CROPS}')"),
    "untar the shards": ["sh", "-c", "mkdir all; cat shards/crops-12/train* | tar -xiC all --wildcards '*.ppm'"],
    "stock webdataset": floor("webdataset", "shards/crops-12/train*"),
    "a bare PyTorch loop": floor("train", CROPS),
    "Detector on the photos": floor("detect", "photos"),
    "Detector on the faces": floor("detect", "people"),
    "Detector on FacePoint": floor("detect", "facepoint"),
}
STEPS = {
    "mtcnn-data --help": ([DATA, "--help"], "import click"),
    "mtcnn-models --help": ([MODELS, "--help"], "import click"),
    "build": ([DATA, "build", "labels.csv", "--size", 12], "decode, write as many bytes"),
    "build, three sizes": (
        [DATA, "build", "labels.csv", *["--size", "12", "--size", "24", "--size", "48", "--name", "all"]],
        "the same for three sizes",
    ),
    "build, finished": ([DATA, "build", "labels.csv", "--size", 12], "import NumPy, pyarrow"),
    "build-faces": ([DATA, "build-faces", "people", "--size", 64], "decode, shrink and encode"),
    "inspect": ([DATA, "inspect", CROPS], "pandas reads the manifest"),
    "verify": ([DATA, "verify", CROPS], "sha1sum the shards"),
    "preview": ([DATA, "preview", CROPS], "pandas reads the manifest"),
    "report": ([DATA, "report", CROPS], "pandas reads the manifest"),
    "export": ([DATA, "export", CROPS], "untar the shards"),
    "read_images": (
        python(f"import pandas, mtcnn_data as d; d.read_images(pandas.read_parquet('{CROPS}'))"),
        "pandas reads the manifest",
    ),
    "CropLoader": (python(f"import mtcnn_data as d\nfor _ in d.CropLoader('{CROPS}'): pass"), "import torch"),
    "FaceLoader": (python(f"import mtcnn_data as d\nfor _ in d.FaceLoader('{FACES}'): pass"), "import torch"),
    "PairLoader": (python(f"import mtcnn_data as d\nfor _ in d.PairLoader('{FACES}'): pass"), "import torch"),
    "as_webdataset": (python(f"import mtcnn_data as d\nfor _ in d.as_webdataset('{CROPS}'): pass"), "stock webdataset"),
    "train pnet, an epoch": ([MODELS, "train", "pnet", CROPS, "--epochs", 1], "a bare PyTorch loop"),
    "detect": ([MODELS, "detect", "photos"], "Detector on the photos"),
    "mine": ([MODELS, "mine", "labels.csv", "--size", 48], "Detector on the photos"),
    "evaluate wider": ([MODELS, "evaluate", "wider", "labels.csv", "--split", "train"], "Detector on the photos"),
    "evaluate landmarks": ([MODELS, "evaluate", "landmarks", "marks.csv", "--split", "train"], "Detector on FacePoint"),
    "align": ([MODELS, "align", "people", "--size", 64, "--name", "aligned"], "Detector on the faces"),
    "compare --pairs": ([MODELS, "compare", "--pairs", "pairs.csv"], "Detector on the faces"),
    "evaluate pairs": ([MODELS, "evaluate", "pairs", "pairs.csv"], "Detector on the faces"),
}


def lay_out(big, folder, count):
    rng = random.Random(count)
    for name, table, wanted in (("wider", "labels.csv", count // 8), ("facepoint", "marks.csv", count)):
        photos, rows = read_sources(big / name, "boxes")[0].photos(), []
        for at in rng.sample(range(len(photos)), wanted):
            (link := folder / f"{'photos' if name == 'wider' else name}/{at}.jpg").parent.mkdir(
                parents=True, exist_ok=True
            )
            link.symlink_to(photos.location[at])
            rows += [[link, *face] for face in photos.faces[photos.first[at] :][: photos.count[at], :14]]
        pd.DataFrame(rows, columns=["image", "x1", "y1", "x2", "y2", *POINT_COLUMNS]).to_csv(
            folder / table, index=False
        )
    (folder / "people").mkdir()
    for person in rng.sample(sorted((big / "identities").iterdir()), count // 5):
        (folder / "people" / person.name).symlink_to(person)
    paths = [path for person in sorted((folder / "people").iterdir()) for path in sorted(person.iterdir())]
    pairs = [(a, b, int(a.parent == b.parent)) for step in (1, 7) for a, b in zip(paths, paths[step:], strict=False)]
    pd.DataFrame(pairs, columns=["a", "b", "label"]).to_csv(folder / "pairs.csv", index=False)


def steps(folders):
    header("Step", "Small, s", "Large, s", "Large, MB", "Baseline", "Its time, s", "Large / baseline")
    floors = {}
    for label, (command, baseline) in STEPS.items():
        runs = [timed(*command, cwd=folder) for folder in folders]
        small, large = runs[0], runs[-1]
        if baseline not in floors:
            floors[baseline] = timed(*BASELINES[baseline], cwd=folders[-1]).seconds
        least, megabytes = floors[baseline], max(large.parent_mb, large.worker_mb)
        row(label, small.seconds, large.seconds, megabytes, baseline, least, large.seconds / least)


def once(big, small):
    header("Once", "Seconds", "MB")
    pair = sorted(next((big / "identities").iterdir()).iterdir())[:2]
    recipe = HERE.parent / "pipelines/demo.toml"
    commands = {
        "demo": [DATA, "demo", "demo", *(["--photos", 20] if TINY else [])],
        "cascade on the demo": [MODELS, "cascade", "demo/data", "--out", "demo", "--recipe", recipe],
        "detect, one photo": [MODELS, "detect", pair[0]],
        "compare, one pair": [MODELS, "compare", *pair, "--assume-face"],
        "export to ONNX": [MODELS, "export"],
    }
    for label, command in commands.items():
        if TINY and command[1] in ("cascade", "export"):  # slow at any size, so only their arguments are parsed
            command = [*command, "--help"]
        row(label, *timed(*command, cwd=small)[:2])


def waiting(large):
    header("Net", "Share of a step spent waiting for data, %")
    nets = {"pnet": ("all-12", 600), "rnet": ("all-24", 100), "onet": ("all-48", 40), "facenet": ("faces-64", 20)}
    for net, (dataset, count) in islice(nets.items(), 1 if TINY else None):
        flags = ["--steps", 2 if TINY else count, "--out", "waiting"]
        timed(MODELS, "train", net, f"manifests/{dataset}", *flags, cwd=large)
        rows = (large / f"waiting/{net}.metrics.jsonl").read_text().splitlines()[1:]  # after the first batch
        row(net, 100 * sum(json.loads(line)["data_wait"] for line in rows) / len(rows))


if __name__ == "__main__":
    with scratch() as name:
        big = Path(sys.argv[1]).resolve()
        folders = [Path(name) / str(count) for count in FACE_COUNTS]
        for folder, count in zip(folders, FACE_COUNTS, strict=True):
            lay_out(big, folder, count)
        warm(name)
        steps(folders)
        once(big, folders[0])
        waiting(folders[-1])
