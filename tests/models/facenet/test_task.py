import math
import shutil

import pandas as pd
import pytest
import torch
from support import photo, texture

from mtcnn_data import UserError, build_faces
from mtcnn_data.loaders.faces import FaceBatch
from mtcnn_models import Comparer, FaceNet, train
from mtcnn_models.core.weights import BUNDLED
from mtcnn_models.facenet.settings import FaceNetSettings
from mtcnn_models.facenet.task import FaceNetTask, triplet_loss


def test_an_anchor_is_never_its_own_positive():
    embeddings, labels = torch.eye(3)[[0, 0, 1, 2]], torch.tensor([0, 0, 1, 1])
    loss = triplet_loss(embeddings, FaceBatch(None, labels, torch.tensor([5, 5, 6, 7])))
    assert loss.item() == pytest.approx(math.log(1 + 2 * math.exp(14 * 0.2)))  # rows 6 and 7 alone count


def test_a_trained_start_places_each_persons_centre_once(faces):
    task = FaceNetTask([faces], FaceNetSettings(start=str(BUNDLED), augment=False))
    drawn = task.people.detach().clone()
    task.begin_step(5, 10)  # as on resuming
    assert task.net.size == 64 and torch.equal(task.people, drawn)
    task.begin_step(0, 10)
    assert task.net.training
    batch = next(iter(task.loader))
    cosines = task.net.eval().describe(batch.images) @ torch.nn.functional.normalize(task.people).T
    assert (cosines.argmax(dim=1) == batch.labels).float().mean() > 0.6


@pytest.fixture(scope="module")
def split_by(tmp_path_factory):
    """Face datasets by the share of people in their val split."""
    people = tmp_path_factory.mktemp("people")
    for seed in range(40):
        photo(people / f"person{seed // 2}/{seed}.jpg", texture(32, 32, seed))
    out = tmp_path_factory.mktemp("split")
    return {
        share: build_faces(people, size=32, val_share=share, out=out / str(share), workers=1)[0].manifest
        for share in (0, 0.6)
    }


def test_training_fits_thresholds_on_the_distinct_val_pairs(split_by, caplog):
    train("facenet", split_by[0.6], steps=1, batch_size=8)
    photos = (pd.read_parquet(split_by[0.6])["split"] == "val").sum()
    assert 0.01 > FaceNet.load("models").calibration.thresholds.rates[0] > 2 / photos**2
    assert 0 < Comparer("models", false_match_rate=0.01).threshold < 1 and "--fit" not in caplog.text


def test_training_without_a_val_split_says_how_to_fit(split_by, caplog):
    train("facenet", split_by[0], steps=1, batch_size=8)
    assert FaceNet.load("models").calibration is None and "no verdict" in caplog.text and "--fit" in caplog.text


@pytest.mark.parametrize("input_size", [None, 32])
def test_a_start_keeps_its_input_size_and_with_it_its_calibration(split_by, input_size):
    net = FaceNetTask([split_by[0]], FaceNetSettings(start=str(BUNDLED), input_size=input_size)).finished()
    assert (net.size, net.calibration) == ((32, None) if input_size else (64, FaceNet.load().calibration))


def test_a_damaged_val_shard_stops_comparison_training(out, tmp_path):
    shutil.copytree(out, tmp_path, dirs_exist_ok=True)
    (tmp_path / "shards/faces-32/val-000000.tar").unlink()
    with pytest.raises(UserError, match=r"val-000000\.tar is missing"):
        train("facenet", "manifests/faces-32", steps=1)
