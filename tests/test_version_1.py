"""Shards, manifests and weights of format version 1 open whole, and give what they gave when they were written."""

import hashlib
import json
import shutil
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
import torch
from support import ROOT, cli, tree

from mtcnn_data import CropLoader, FaceLoader, PairLoader, as_webdataset, build, build_faces, read_images
from mtcnn_models import Comparer, Detector

V1 = ROOT / "tests/fixtures/v1"
EXPECTED = json.loads((V1 / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["datasets"])
def test_every_row_and_picture_is_read(name):
    expected, rows = EXPECTED["datasets"][name], pd.read_parquet(V1 / "manifests" / name)
    images = read_images(rows, root=V1)
    assert (len(images), list(rows.columns)) == (expected["rows"], expected["columns"])
    assert np.allclose(images.mean(axis=(0, 1, 2)), expected["mean_rgb"], atol=0.1)
    if "sha1" in expected:  # JPEG decoders may round differently, so faces have no checksum
        assert hashlib.sha1(images.tobytes()).hexdigest() == expected["sha1"]


@pytest.mark.parametrize("name", EXPECTED["datasets"])
def test_every_view_opens_them(name, tmp_path):
    manifest = V1 / "manifests" / name
    assert f"{EXPECTED['datasets'][name]['rows']} rows checked" in cli("data verify", manifest).stdout
    assert json.loads(cli("data inspect --json", manifest).stdout)["format_version"] == 1
    for view in ("preview", "report", "export"):
        cli(f"data {view}", manifest)
    assert {path.name for path in tmp_path.iterdir()} == {f"{name}.preview.png", f"{name}.report.html", "export"}


@pytest.mark.parametrize("name", ["crops-12", "mined-24"])
def test_crop_loaders_give_every_row(name):
    manifest = V1 / "manifests" / name
    rows = pd.read_parquet(manifest)
    for source in (manifest, rows):
        (batch,) = CropLoader(source, batch_size=512, split=None, root=V1)
        assert sorted(batch.rows.tolist()) == list(range(len(rows)))
        assert batch.labels.tolist() == rows["label"][batch.rows.numpy()].tolist()
        assert np.array_equal(batch.images.permute(0, 2, 3, 1), read_images(rows, root=V1)[batch.rows])
    assert sum(1 for _ in as_webdataset(manifest, split=None)) == len(rows)


def test_face_loaders_give_people_and_listed_pairs():
    manifest = V1 / "manifests/faces-32"
    pairs = pd.read_parquet(f"{manifest}.pairs.parquet")
    same = torch.cat([batch.same for batch in PairLoader(manifest, split="test")])
    assert (len(same), int(same.sum())) == (len(pairs), pairs["same"].sum())
    batch = next(iter(FaceLoader(manifest, people=2, photos=2, split=None)))
    assert batch.images.shape == (4, 3, 32, 32)


def test_their_build_commands_find_nothing_to_do(tmp_path):
    for folder in ("manifests", "shards"):
        shutil.copytree(V1 / folder, tmp_path / folder)
    before = tree(tmp_path)
    built = build(V1 / "data", size=12, positives=1, parts=1, negatives=1, landmarks=1)
    built += build_faces(V1 / "data", size=32)
    assert [result.status for result in built] == ["unchanged", "unchanged"]
    assert before.items() <= tree(tmp_path).items()


def test_the_nets_find_the_same_faces():
    detector = Detector(V1 / "models")
    for photo, expected in EXPECTED["detections"].items():
        faces = detector(V1 / photo)
        assert len(faces.boxes) == len(expected["boxes"]) > 0
        assert np.allclose(faces.boxes, expected["boxes"], atol=0.1)
        assert np.allclose(faces.scores, expected["scores"], atol=0.005)
        assert np.allclose(faces.landmarks.reshape(-1, 10), expected["landmarks"], atol=0.1)


def test_facenet_keeps_its_scores_and_its_threshold():
    comparer = Comparer(V1 / "models")
    for expected in EXPECTED["comparisons"]:
        match = comparer(V1 / expected["a"], V1 / expected["b"])
        assert 1 - match.score == pytest.approx(1 - expected["score"], rel=0.02)  # drawn faces all score near 1
        assert match.same == expected["same"]


@pytest.mark.parametrize(
    ("name", "command", "counts"),
    [
        ("crops-12", build, {"size": 12, "positives": 1, "parts": 1, "negatives": 1, "landmarks": 1}),
        ("faces-32", build_faces, {"size": 32}),
    ],
)
def test_a_lost_shard_is_rebuilt_to_the_same_bytes(tmp_path, name, command, counts):
    recorded = json.loads((V1 / f"manifests/{name}.json").read_text())["versions"]
    if any(version(library) != recorded[library] for library in recorded.keys() - {"mtcnn-data"}):
        pytest.skip("other library versions may give other bytes")
    for folder in ("manifests", "shards"):
        shutil.copytree(V1 / folder, tmp_path / folder)
    before = tree(tmp_path)
    (tmp_path / "shards" / name / "train-000000.tar").unlink()
    assert command(V1 / "data", **counts)[0].status == "mended" and tree(tmp_path) == before
