import math
import shutil

import pytest
import torch

from mtcnn_data import UserError
from mtcnn_data.loaders.faces import FaceBatch
from mtcnn_models import train
from mtcnn_models.core.weights import BUNDLED
from mtcnn_models.facenet.settings import FaceNetSettings
from mtcnn_models.facenet.task import FaceNetTask, triplet_loss


def test_an_anchor_is_never_its_own_positive():
    embeddings, labels = torch.eye(3)[[0, 0, 1, 2]], torch.tensor([0, 0, 1, 1])
    loss = triplet_loss(embeddings, FaceBatch(None, labels, torch.tensor([5, 5, 6, 7])))
    assert loss.item() == pytest.approx(math.log(1 + 2 * math.exp(14 * 0.2)))  # rows 6 and 7 alone count


def test_a_trained_start_places_each_persons_centre_once(faces):
    task = FaceNetTask([faces], FaceNetSettings(start=str(BUNDLED), input_size=64, augment=False))
    drawn = task.people.detach().clone()
    task.begin_step(5, 10)  # as on resuming
    assert task.net.size == 64 and torch.equal(task.people, drawn)
    task.begin_step(0, 10)
    assert task.net.training
    batch = next(iter(task.loader))
    cosines = task.net.eval().describe(batch.images) @ torch.nn.functional.normalize(task.people).T
    assert (cosines.argmax(dim=1) == batch.labels).float().mean() > 0.6


def test_a_damaged_val_shard_stops_comparison_training(out, tmp_path):
    shutil.copytree(out, tmp_path, dirs_exist_ok=True)
    (tmp_path / "shards/faces-32/val-000000.tar").unlink()
    with pytest.raises(UserError, match=r"val-000000\.tar is missing"):
        train("facenet", "manifests/faces-32", steps=1)
