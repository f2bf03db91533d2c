import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import ROOT, cli, own_dataset, write

from mtcnn_data import build
from mtcnn_data.sources.source import read_sources
from mtcnn_models import ONet, PNet, RNet, train
from mtcnn_models.evaluation.detector import DetectorEvaluation

V1 = ROOT / "tests/fixtures/v1"


@pytest.fixture
def photos(tmp_path):
    return own_dataset(tmp_path / "set", [[f"{index}.jpg", 60, 40, 130, 120] for index in range(60)])


def test_val_is_the_trained_weights_own(photos):
    build(photos, size=[12, 24, 48], workers=1, val_share=0.4)
    for net in (PNet, RNet, ONet):
        train(net.name, f"manifests/crops-{net.size}", "far/away", steps=1, batch_size=4)
    held_out = pd.read_parquet("manifests/crops-12").query("split == 'val'")["image"].nunique()
    result = cli("models evaluate wider --json --min-face 60 --weights far/away", photos)
    assert json.loads(result.stdout)["photos"] == held_out > 10


def test_a_photo_that_cannot_be_read_is_named_and_the_rest_are_scored():
    line = f"models evaluate landmarks data --json --weights {V1}/models"
    shutil.copytree(V1 / "data/facepoint", "data")
    listed = Path("data/testImageList.txt").read_text().replace("\\", "/").splitlines()
    first, *rest = (Path("data", row.split()[0]) for row in listed)
    first.write_bytes(first.read_bytes()[:300])
    result = cli(line)
    assert f"{first.name} cannot be read" in result.stderr
    scores = json.loads(result.stdout)
    assert (scores["faces"], scores["found"]) == (len(rest), 1) and scores["error"] < 0.2
    for path in rest:
        path.write_bytes(b"no photo")
    assert "none of the photos to score can be read" in cli(line, status=1).stderr


def test_landmarks_that_were_not_learnt_are_not_scored():
    for net in (PNet.load(V1 / "models"), RNet.load(V1 / "models"), ONet.load(V1 / "models")):
        net.metadata["has_landmarks"] = False
        net.save("boxes")
    assert "learnt no landmarks" in cli("models evaluate landmarks --weights boxes", V1 / "data", status=1).stderr
    (source,) = read_sources(V1 / "data/celeba", "boxes")
    assert DetectorEvaluation("boxes").summary(source).keys() == {"split", "boxes"}
    assert DetectorEvaluation(V1 / "models").summary(source).keys() == {"split", "boxes", "landmarks"}


@pytest.mark.parametrize(("classes", "faces"), [("mask", 1), ("mask,face", 2)])
def test_the_classes_flag_says_which_boxes_are_faces(photos, classes, faces):
    write(photos / "labels.csv", "image,x1,y1,x2,y2,class\n0.jpg,0,0,60,60,face\n0.jpg,100,0,160,60,mask\n")
    result = cli(f"models evaluate wider --json --split train --min-face 60 --classes {classes}", photos)
    assert json.loads(result.stdout)["easy"]["faces"] == faces
