import json
import shutil

import numpy as np
import pandas as pd
import servers
from batches import flat
from support import OFFSETS

from mtcnn_data import CropLoader, as_webdataset, read_images


def test_stock_webdataset_from_an_awkward_folder(out, rows, tmp_path):
    moved = shutil.copytree(out, tmp_path / "a #1? [x] {a,b}::c")
    samples = list(as_webdataset(moved / "manifests/crops-12", "val").decode("rgb8").to_tuple("__key__", "ppm"))
    assert [key for key, _ in samples] == rows.query("split == 'val'")["key"].tolist()
    assert len(flat(CropLoader(moved / "manifests/crops-12", split="val"))) == len(samples)


def test_a_frames_rows_and_edits_are_in_the_samples(out, rows):
    frame = rows.query("split == 'val' and kind == 'positive'").iloc[[0, 1, 1, 2, 3]].reset_index(drop=True)
    frame["split"] = ["train"] * 4 + ["val"]
    frame.loc[2, ["label", *OFFSETS]] = [0, *[np.nan] * 4]
    frame.loc[3, "dx1"] = 0.25
    samples = list(as_webdataset(frame, root=out).decode("rgb8").to_tuple("__key__", "ppm", "json"))
    keys, images, notes = zip(*samples, strict=True)
    assert list(keys) == frame["key"][:4].tolist() and np.array_equal(images, read_images(frame[:4], out))
    assert [(note["label"], note["kind"], note["has_box"]) for note in notes[1:3]] == [
        (1, "positive", True),
        (0, "negative", False),
    ]
    assert notes[2]["box"] == [0] * 4 and notes[3]["box"][0] == 0.25


def test_a_frames_identities_are_in_the_samples(out, faces):
    frame = pd.read_parquet(faces)[:2].assign(identity=["ann", None])
    assert [json.loads(sample["json"])["identity"] for sample in as_webdataset(frame, None, root=out)] == ["ann", ""]


def test_filters_choose_the_samples(crops, rows):
    samples = as_webdataset(crops, "val", where=[("kind", "==", "part")])
    assert [sample["__key__"] for sample in samples] == rows.query("split == 'val' and label == 2")["key"].tolist()


def test_samples_show_no_password_or_token(out):
    with servers.web(out, query="token=secret", login="me:secret") as server:
        url = f"http://me:secret@{server.host}/manifests/crops-12?token=secret"
        sample = next(iter(as_webdataset(url, "val", where=[("label", "==", 1)])))
    assert sample["__url__"] == f"http://{server.host}/shards/crops-12/val-000000.tar"
