"""What `audit` finds of planted faults, and its time after embedding.

python benchmarks/audit.py BIG [tuning]    planted faults, among the scoring half of the people or the tuning half
python benchmarks/audit.py BIG ROWS...     the time for these numbers of rows: repeated faces, made-up embeddings
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from common import TINY, header, row, scratch, timed
from face_sets import PHOTOS_EACH, SIZE, build_command, repeated_faces, with_cpu_seconds
from PIL import Image, ImageFilter, ImageOps

from mtcnn_data.core.arrays import hashes
from mtcnn_models import align
from mtcnn_models.audit.run import audit

VAL_SHARE = 0.03  # of pipelines/facenet.toml
MOST_PHOTOS = 2 if TINY else 15  # of a person
# Each is saved as a JPEG file of the given quality.
COPIES = {
    "recompressed": (lambda photo: photo, 30),
    "resized": (lambda photo: photo.reduce(2), 90),
    "mirrored": (ImageOps.mirror, 90),
}
REPEATED = 1000  # `repeated_faces` shows the same picture again after this many
AFTER_EMBEDDING = """
import sys
from mtcnn_data.store.dataset import StoredDataset
from mtcnn_models.audit.run import audit_embedded
manifest, table, out = sys.argv[1:]
print(audit_embedded([StoredDataset.open(manifest)], [table], out).counts["duplicate"])
"""


def unseen_people(big, name, tuning):
    """The photos of each person in one half of the people whom the bundled FaceNet was not trained on."""
    folders = sorted({path.parent for path in (big / name).rglob("*.jpg")})
    codes = hashes(folder.name for folder in folders)
    if TINY:
        return [sorted(folder.iterdir())[:MOST_PHOTOS] for folder in folders[:6]]
    chosen = (codes // np.uint64(10_000) % np.uint64(2) == 0) == tuning
    if name == "identities":
        chosen &= codes % np.uint64(10_000) < VAL_SHARE * 10_000
    people = [[path for path in sorted(folder.iterdir()) if not is_crop(path)] for folder in np.array(folders)[chosen]]
    return [photos[:MOST_PHOTOS] for photos in people if len(photos) >= 5]


def is_crop(path):
    with Image.open(path) as photo:
        return photo.size == (64, 64)


def plant(people, folder):
    """Writes the identity folders `audited` and `against`. A photo's name starts with its fault, or with `clean`."""
    random = np.random.default_rng(0)
    strangers = people[::10]
    people = [photos for at, photos in enumerate(people) if at % 10]

    def place(person, fault, path, change=None, quality=None):
        target = folder / person / f"{fault}-{path.parent.name}-{path.name}"
        target.parent.mkdir(parents=True, exist_ok=True)
        if change:
            change(Image.open(path).convert("RGB")).save(target, quality=quality)
        else:
            target.symlink_to(path.resolve())

    for at, photos in enumerate(strangers):
        if at % 2:
            for path in photos[:4]:
                place(f"audited/{random.integers(len(people))}", "stranger", path)
        else:
            for path in photos[:2]:
                place(f"against/stranger{at}", "clean", path)
    for at, photos in enumerate(people):
        half = len(photos) // 2
        if at % 20 < 2:
            fault, elsewhere = [("alias", f"audited/{at}b"), ("leak", f"against/{at}")][at % 20]
            for index, path in enumerate(photos):
                place(f"audited/{at}" if index >= half else elsewhere, fault, path)
            continue
        for path, draw in zip(photos, random.random(len(photos)), strict=True):
            if draw < 0.03:
                place(f"audited/{(at + random.integers(1, len(people))) % len(people)}", "moved", path)
            elif draw < 0.04:
                place(f"audited/{at}", "blurred", path, lambda photo: photo.filter(ImageFilter.GaussianBlur(5)), 90)
            elif draw < 0.12:
                fault = random.choice(list(COPIES))
                place(f"audited/{at}", "original", path)
                place(f"audited/{at}", fault, path, *COPIES[fault])
            else:
                place(f"audited/{at}", "clean", path)


def planted_manifests(people, folder):
    plant(people, folder)
    return [
        align(folder / name, size=SIZE, name=name, out=folder, workers=1)[0].manifest for name in ("audited", "against")
    ]


def score(name, manifest, findings):
    """Prints the share of each planted fault that was found. A pair counts if either of its sides is flagged."""
    rows = pd.read_parquet(manifest).set_index("key")
    rows[["fault", "photo"]] = rows["image"].str.rpartition("/")[2].str.split("-", n=1, expand=True)
    rows["person"] = rows["photo"].str.rpartition("-")[0]

    def found(faults, kind, by):
        planted = rows[rows["fault"].isin(faults)]
        flagged = rows.loc[findings.loc[findings["finding"] == kind, "key"]]
        cases = planted[by].drop_duplicates()
        return f"{cases.isin(flagged[by]).sum()} of {len(cases)}"

    clean = rows[rows["fault"] == "clean"]
    false = findings[findings["key"].isin(clean.index)]
    kinds = ", ".join(f"{count} {kind}" for kind, count in false["finding"].value_counts().items())
    row(
        name,
        len(rows),
        found(COPIES, "duplicate", "photo"),
        found(["moved", "stranger"], "mislabelled", "photo"),
        found(["alias"], "same_person", "person"),
        found(["leak"], "leak", "person"),
        found(["blurred"], "poor_face", "photo"),
        f"{false['key'].nunique()} of {len(clean):,} ({kinds})",
    )


def planted_faults(big, tuning):
    header("People", "Faces", "Copies", "Wrong names", "Second names", "Leaked people", "Blurred", "Clean rows flagged")
    for name in ("identities",) if TINY else ("lfw", "identities"):
        with scratch() as folder:
            audited, against = planted_manifests(unseen_people(big, name, tuning), Path(folder))
            score(name, audited, pd.read_parquet(audit(audited, f"{folder}/audit", against).findings))


def drawn_embeddings(manifest, table):
    """Writes made-up vectors that are spread as the bundled FaceNet's are, and returns the number of copies."""
    rows = pd.read_parquet(manifest, columns=["image"])
    place = rows["image"].str.rpartition("/")[2].astype(int).to_numpy() - 1  # in the RecordIO file
    random = np.random.default_rng(0)
    scales = np.exp(-np.arange(128, dtype=np.float32) / 25)

    def drawn(count):
        return random.standard_normal((count, len(scales)), np.float32) * scales

    vectors = drawn(len(rows) // PHOTOS_EACH + 1)[np.arange(len(rows)) // PHOTOS_EACH] + 0.8 * drawn(len(rows))
    copies = np.arange(REPEATED, len(rows))
    copies = copies[(copies % 50 == 0) & (copies // REPEATED % 2 == 1)]
    vectors[copies] = vectors[copies - REPEATED] + 0.2 * drawn(len(copies))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    embeddings = pa.FixedSizeListArray.from_arrays(vectors[place].ravel(), len(scales))
    pq.write_table(pa.table({"usable": np.ones(len(rows), bool), "embedding": embeddings}), table, 4096)
    return len(copies)


def after_embedding(big, counts):
    header("Rows", "Seconds", "CPU-seconds", "MB", "Copies found")
    for count in counts:
        with scratch() as folder:
            records = repeated_faces(big, Path(folder, "set/train.rec"), count)
            timed(*build_command(records, folder), env=os.environ | {"XDG_CACHE_HOME": folder})
            records.unlink()
            manifest, table = f"{folder}/manifests/faces-{SIZE}", f"{folder}/embeddings.parquet"
            copies = drawn_embeddings(manifest, table)
            run, cpu_seconds = with_cpu_seconds([sys.executable, "-c", AFTER_EMBEDDING, manifest, table, folder])
            row(count, run.seconds, cpu_seconds, run.parent_mb, f"{int(run.output):,} of {copies:,}")


if __name__ == "__main__":
    big, *words = sys.argv[1:]
    counts = [int(word) for word in words if word.isdigit()]
    if not counts:
        planted_faults(Path(big), tuning="tuning" in words)
    if counts or TINY:
        after_embedding(big, counts or [20])
