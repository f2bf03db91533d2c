"""Writes RecordIO files as MXNet does, and finds the pictures again. For the tests and the benchmarks."""

import io
import struct
import tarfile
from pathlib import Path

import pandas as pd

MAGIC = struct.pack("<I", 0xCED7230A)


def stored_record(label, picture=b"", id=0):
    """A record's bytes in the file. `label` is a number or a list."""
    labels = label if isinstance(label, list) else []
    data = struct.pack(f"<IfQQ{len(labels)}f", len(labels), 0 if labels else label, id, 0, *labels) + picture
    cuts, at = [], data.find(MAGIC)
    while at >= 0:
        cuts += [at] if at % 4 == 0 else []
        at = data.find(MAGIC, at + 1)
    parts = [data[start + 4 : stop] for start, stop in zip([-4, *cuts], [*cuts, None], strict=True)]
    places = [1, *[2] * (len(parts) - 2), 3] if cuts else [0]
    framed = (
        MAGIC + struct.pack("<I", place << 29 | len(part)) + part for place, part in zip(places, parts, strict=True)
    )
    return b"".join(framed) + bytes(-len(data) % 4)


def write_recordio(path, records):
    """Writes `path` and its index, from (key, label, picture) in the order of the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file, open(path.with_suffix(".idx"), "w") as index:
        for key, label, picture in records:
            index.write(f"{key}\t{file.tell()}\n")
            file.write(stored_record(label, picture, key))
    return path


def insightface_records(pictures, photos_each):
    """Faces from key 1, then the header at key 0, then a record for each person, as InsightFace orders them."""
    end = 1
    for end, picture in enumerate(pictures, 2):
        yield end - 1, (end - 2) // photos_each, picture
    firsts = range(1, end, photos_each)
    yield 0, [end, end + len(firsts)], b""
    for person, first in enumerate(firsts):
        yield end + person, [first, min(first + photos_each, end)], b""


def encoded(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def stored_jpegs(built):
    """The JPEG files in a build's shards, by `image`."""
    manifest, jpegs = Path(built[0].manifest), {}
    for shard, rows in pd.read_parquet(manifest).groupby("shard"):
        with tarfile.open(manifest.parent.parent / shard) as tar:
            jpegs |= {row.image: tar.extractfile(f"{row.key}.jpg").read() for row in rows.itertuples()}
    return jpegs
