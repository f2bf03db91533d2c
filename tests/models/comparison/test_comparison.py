import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from support import cli, photo, rows_of, texture, write

from mtcnn_data import UserError
from mtcnn_models import Comparer, FaceNet, align
from mtcnn_models.evaluation.pairs import score
from mtcnn_models.facenet.scores import auc, calibrate


@pytest.fixture(scope="module")
def comparer():
    return Comparer()


def test_scores_by_hand():
    scores, same = np.array([0.9, 0.6, 0.6, 0.2]), np.array([True, True, False, False])
    assert auc(scores, same) == 0.875
    result = score(np.tile([0.3, 0.1], 10), np.tile([True, False], 10), np.arange(20) // 2)
    assert (result["accuracy"], result["fold_accuracy"], result["true_accept_rate"]) == (0.5, 1, {"0.1": 1})


def test_calibration_finds_the_true_curve():
    rng, same = np.random.default_rng(0), np.arange(20_000) % 4 == 0
    assert calibrate(rng.normal(0.1 + 0.4 * same, 0.2), same) == pytest.approx([10, 0.3], rel=0.05)


def test_only_clarity_above_the_floor_is_discounted():
    net, a, b = FaceNet(32), torch.tensor([[1.0, 0.0]]), torch.tensor([[0.6, 0.8]])
    assert net.similarity(a, 0.5 * b).item() == pytest.approx(0.6)
    net.metadata["discount"] = [0.5, 0.8]
    scores = [net.similarity(a, length * b).item() for length in (1, 0.8, 0.1)]
    assert scores == pytest.approx([0.4, 0.5, 0.5])


@pytest.mark.parametrize("value", [0.0, float("nan")])
def test_constant_or_nan_embeddings_are_an_error(demo, tmp_path, value):
    net = FaceNet.load()
    net.bottleneck.weight.data.fill_(value)
    net.norm.bias.data.fill_(1)
    net.save(tmp_path / "broken")
    assert "NaN" in cli("models evaluate pairs --weights broken", demo / "lfw", status=1).stderr


def test_pictures_without_a_face_are_still_compared(comparer, tmp_path):
    match = comparer(np.zeros((3, 5, 3), np.uint8), photo(tmp_path / "a.jpg"))
    assert 0 <= match.score <= 1 and match.found == (False, False)
    assert "No face was found in a.jpg" in cli("models compare a.jpg a.jpg").stdout
    with pytest.raises(UserError, match=r"b\.jpg cannot be read"):
        comparer("a.jpg", "b.jpg")


def test_a_list_embeds_each_photo_once(tmp_path, monkeypatch):
    for name in ("a.jpg", "b.jpg", "=c.jpg"):
        photo(tmp_path / name)
    embedded, describe = [], FaceNet.describe
    monkeypatch.setattr(
        FaceNet, "describe", lambda self, images: embedded.append(len(images)) or describe(self, images)
    )
    write(tmp_path / "list.csv", "A;B\na.jpg;b.jpg\nb.jpg;a.jpg\n=c.jpg;a.jpg\n")
    rows = pd.read_csv(io.StringIO(cli("models compare --pairs list.csv").stdout))
    assert embedded == [3] and rows["a"].tolist() == ["a.jpg", "b.jpg", "./=c.jpg"] and rows["same"].all()
    assert "`label` column" in cli("models evaluate pairs list.csv", status=1).stderr


def test_a_list_keeps_its_names_and_a_lost_pair_fails_the_command(tmp_path):
    names = [str(photo(tmp_path / f"{at}.jpg", texture(24, 24))) for at in range(21)]
    write(tmp_path / "lists/mine.csv", "a,b\ngone.jpg,gone.jpg\n" + "".join(f"{name},{name}\n" for name in names))
    result = cli("models compare --pairs lists/mine.csv", status=1)
    assert pd.read_csv(io.StringIO(result.stdout))["a"].tolist() == names and "1 of 22 pairs" in result.stderr


def test_real_pairs(real, comparer):
    lfw = json.loads(cli("models evaluate pairs --json --plot roc.png", real / "lfw").stdout)
    assert lfw["pairs"] == 120 and lfw["models"]["facenet"]["accuracy"] > 0.88
    assert json.loads(cli("models evaluate pairs --json", real / "contest").stdout)["models"]["facenet"]["auc"] > 0.85
    a, b = (real / f"contest/data/0/{name}.jpg" for name in "ab")
    assert comparer(a, b).score == pytest.approx(comparer(b, a).score, abs=1e-4)


def test_align_counts_the_photos_without_a_face(real, tmp_path):
    for path in sorted((real / "facepoint/lfw_5590").iterdir())[:3]:
        (tmp_path / "loose").mkdir(exist_ok=True)
        shutil.copy(path, tmp_path / "loose")
    photo(tmp_path / "loose/none.jpg")
    assert "No face was found in 1 photos" in cli("models align loose --size 64").stderr
    assert rows_of(align("loose", size=64)).query("not aligned")["image"].tolist() == ["none.jpg"]
